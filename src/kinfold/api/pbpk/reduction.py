"""The result of `lump`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kinfold.analyses.pbpk.lumping import Comparison, Reduced, compare_courses
from kinfold.analyses.pbpk.lumping.scoring import Score
from kinfold.api.folders import REDUCED
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Grid, Summary
from kinfold.model import Model
from kinfold.record import Record
from kinfold.text import percent

if TYPE_CHECKING:
    import pandas as pd

LUMP_CONTENTS = Contents("lump", ("lumps", "sizes", "courses"), has_model=True, others=(REDUCED,))


@dataclass(frozen=True, eq=False)
class Errors(Record):
    """The mean and the largest of |reduced / full - 1|, as fractions."""

    error: float
    max_error: float


@dataclass(frozen=True, eq=False)
class Candidate(Errors):
    # What the search made least.
    criterion: float
    groups: list[list[str]]


@dataclass(frozen=True, eq=False)
class Size(Candidate):
    states: int
    candidates: int
    exhaustive: bool


@dataclass(frozen=True, eq=False)
class LumpedRate(Record):
    lump: str
    # At the model's values, and the prior's median.
    value: float
    median: float
    unit: str | None
    # By the delta method, and by Monte Carlo.
    cv: float | None
    sampled_cv: float | None
    replaces: list[str]
    shared: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Result):
    """`model` is the reduced model. Errors are those of the worst output, as fractions."""

    _KEYS = (
        "states", "groups", "lumps", "error", "max_error", "outputs", "at_medians", "at_values", "as_fixed",
        "criterion", "candidates", "scored", "exhaustive", "runners_up", "sizes", "rates", "fixed", "removed",
        "reference", "judged_on",
    )  # fmt: skip

    _reduced: Reduced

    @property
    def full(self) -> Model:
        return self._reduced.full

    @property
    def states(self) -> int:
        return len(self.groups)

    @property
    def groups(self) -> list[list[str]]:
        """The members of each state of the reduced model."""
        return self._candidate(self._reduced.score).groups

    @property
    def lumps(self) -> dict[str, list[str]]:
        return dict(zip(self._reduced.names.values(), self.groups, strict=True))

    @property
    def error(self) -> float:
        """The mean of |reduced / full - 1| over times, subjects and draws."""
        return self._reduced.score.error

    @property
    def max_error(self) -> float:
        return self._reduced.score.max_error

    @property
    def outputs(self) -> dict[str, Errors]:
        score = self._reduced.score
        return dict(zip(self._reduced.scenario.outputs, map(Errors, score.errors, score.peaks), strict=True))

    @property
    def at_medians(self) -> Candidate:
        return self._candidate(self._reduced.at_medians)

    @property
    def at_values(self) -> Errors:
        """As `simulate` runs the two models."""
        return Errors(self._reduced.at_values.error, self._reduced.at_values.max_error)

    @property
    def as_fixed(self) -> Errors:
        """Over the draws, while the parameters in `fixed` that no rate stands for keep their values."""
        return Errors(self._reduced.as_fixed.error, self._reduced.as_fixed.max_error)

    @property
    def criterion(self) -> dict[str, Any]:
        name = self._reduced.request.criterion
        return {"name": name, "value": self._reduced.ranking.best.by(name)}

    @property
    def candidates(self) -> int:
        """The partitions of this size that the constraints allow."""
        return self._reduced.ranking.allowed

    @property
    def scored(self) -> int:
        return self._reduced.ranking.scored

    @property
    def exhaustive(self) -> bool:
        return self._reduced.ranking.exhaustive

    @property
    def runners_up(self) -> list[Candidate]:
        return list(map(self._candidate, self._reduced.ranking.finalists[1:]))

    @property
    def sizes(self) -> list[Size]:
        """The best partition of each size that was tried."""
        return [
            Size(
                **self._candidate(each.best),
                states=len(each.best.partition),
                candidates=each.allowed,
                exhaustive=each.exhaustive,
            )
            for each in self._reduced.sizes
        ]

    @property
    def rates(self) -> dict[str, LumpedRate]:
        names, units = self._reduced.names, self.model.units_by_name
        return {
            r.name: LumpedRate(
                names[r.lump],
                r.value,
                r.median,
                units[r.name],
                r.cv,
                r.sampled_cv,
                [*r.replaces],
                [*r.shared],
            )
            for r in self._reduced.written.rates
        }

    @property
    def fixed(self) -> list[str]:
        """Parameters that were free in the full model."""
        return self._reduced.fixed

    @property
    def removed(self) -> list[str]:
        return self._reduced.removed

    @property
    def reference(self) -> dict[str, float | str]:
        """The covariates of the subject for whom the rates are stated."""
        return self._reduced.scenario.described_reference(self.full)

    @property
    def judged_on(self) -> dict[str, int]:
        """Each pair is one draw with one subject. Every scored candidate met `screening_pairs` of them."""
        pairs = self._reduced.pairs
        return {
            "draws": pairs.draws,
            "subjects": len({*pairs.subjects.tolist()}),
            "pairs": len(pairs),
            "screening_pairs": self._reduced.ranking.screening,
        }

    @cached_property
    def _comparison(self) -> Comparison:
        return compare_courses(self._reduced)

    def _candidate(self, score: Score) -> Candidate:
        groups = [[self._reduced.labels[state] for state in lump] for lump in score.partition]
        return Candidate(score.error, score.max_error, score.by(self._reduced.request.criterion), groups)

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name == "lumps":
            rows = [(state, lump) for lump, members in self.lumps.items() for state in members]
            return pd.DataFrame(rows, columns=["state", "lump"])
        if name == "sizes":
            return pd.DataFrame(
                [{"states": 0, **size, "groups": _merged(size.groups)} for size in self.sizes]
            )
        courses = self._comparison
        return pd.concat(
            pd.DataFrame(
                {"model": model, "name": name, "time": courses.time, "p05": low, "p50": mid, "p95": high}
            )
            for model, spreads in (("full", courses.full), ("reduced", courses.reduced))
            for name, (low, mid, high) in spreads.items()
        )

    def _report(self) -> str:
        from kinfold.report.reduction import reduction_report

        return reduction_report(
            self._reduced, self._comparison, warnings=self.warnings, provenance=self.provenance
        )

    def _summary(self) -> Summary:
        reduced, medians = self._reduced, self.at_medians
        facts = [
            ("mean error", f"{percent(self.error)} (largest {percent(self.max_error)})"),
            *[("at the medians", f"{percent(medians.error)} (largest {percent(medians.max_error)})")]
            * (reduced.pairs.draws > 1),
            ("judged on", reduced.basis),
            ("search", reduced.ranking.account),
        ]
        rates = [
            (name, r.value, r.unit, r.median if r.cv else None, percent(r.cv), ", ".join(r.replaces))
            for name, r in self.rates.items()
        ]
        sizes = [(s.states, percent(s.error), percent(s.max_error), _merged(s.groups)) for s in self.sizes]
        grids = [
            Grid((), facts),
            Grid(("state", "holds"), [(name, ", ".join(members)) for name, members in self.lumps.items()]),
            Grid(("rate", "value", "unit", "prior median", "CV", "in place of"), rates),
            Grid(("states", "mean error", "largest", "merged"), sizes if len(sizes) > 1 else ()),
        ]
        return Summary(
            f"{self.full.name}: {len(self.full.states)} states lumped to {self.states}", grids, self.warnings
        )


def _merged(groups: list[list[str]]) -> str:
    return ", ".join("+".join(group) for group in groups if len(group) > 1)
