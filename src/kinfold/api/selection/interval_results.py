"""The results of `bootstrap`, `profile` and `sir`: what each adds to the shape that they share."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from kinfold.analyses.selection.intervals.anchor import Findings
from kinfold.analyses.selection.intervals.bootstrap import Replicates
from kinfold.analyses.selection.intervals.profiles import Profiles
from kinfold.analyses.selection.intervals.sir import Resamples
from kinfold.api.selection.interval_base import Intervals
from kinfold.arrays import Flags, Floats
from kinfold.model import Model, Uncertainty
from kinfold.record import Record
from kinfold.simulation.parameters import DrawKind, draw_covariance, with_draws

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class SirRound(Record):
    samples: int
    failed: int
    # Of this round and those before it.
    ess: float
    mean_dofv: float


def model_with_draws(found: Findings) -> Model:
    """At the fit's estimates, with the draws as its uncertainty. A profile leaves the fit's own."""
    anchor, (columns, rows) = found.anchor, _complete(found)
    if not len(found.draws):
        return anchor.model
    names, draws = tuple(np.array(anchor.names)[columns].tolist()), found.draws[np.ix_(rows, columns)]
    uncertainty = Uncertainty(names, draw_covariance(draws)) if names and len(draws) > 1 else None
    kind: DrawKind = "sir" if isinstance(found, Resamples) else "bootstrap"
    return with_draws(replace(anchor.model, uncertainty=uncertainty), names, draws, kind)


def _complete(found: Findings) -> tuple[Flags, Flags]:
    """The quantities that have draws, and the draws that have them all."""
    columns = np.isfinite(found.errors)
    return columns, np.asarray(np.isfinite(found.draws[:, columns]).all(1))


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Intervals[Replicates]):
    """Percentile intervals. `model` carries the replicates as its uncertainty."""

    _KEYS = (*Intervals._KEYS, "replicates", "failed", "failures", "on_bound", "undetermined")
    _TITLE = "bootstrap"

    @property
    def replicates(self) -> int:
        return len(self._found.failures)

    @property
    def failed(self) -> int:
        return sum(self.failures.values())

    @property
    def failures(self) -> dict[str, int]:
        """By reason."""
        return dict(Counter(filter(None, self._found.failures)))

    @property
    def on_bound(self) -> dict[str, int]:
        return self._counted(self._found.on_bound)

    @property
    def undetermined(self) -> dict[str, int]:
        return self._counted(self._found.undetermined)

    @property
    def draws(self) -> "pd.DataFrame":
        """Every replicate, with what became of it."""
        return self._table("replicates")

    def _counted(self, flags: Flags) -> dict[str, int]:
        return {name: n for name, n in zip(self._found.anchor.names, flags.sum(0).tolist(), strict=True) if n}

    def _table(self, name: str) -> "pd.DataFrame":
        if name == "intervals":
            return super()._table(name)
        found, names = self._found, np.array(self._found.anchor.names)
        table, (columns, rows) = _numbered(found, "replicate", "ofv", found.ofvs), _complete(found)
        if name == "draws":
            return table.loc[rows, np.append([True, True], columns)]
        notes = {
            key: [" ".join(names[row]) for row in getattr(found, key)] for key in ("undetermined", "on_bound")
        }
        for key, column in (notes | {"failure": list(found.failures)}).items():
            table.insert(2, key, column, allow_duplicates=True)
        return table

    def _facts(self) -> list[tuple[str, str]]:
        column = self._origin.options["stratify"]
        within = f", within each {column}" if column else ""
        return [("replicates", f"{self.replicates:,}{within}; {self.failed:,} failed")]


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Intervals[Profiles]):
    """`median` is the estimate. `model` is the lowest optimum that was found."""

    _KEYS = (*Intervals._KEYS, "endings")
    _TITLE = "likelihood profiles"

    @property
    def endings(self) -> dict[str, dict[str, str]]:
        """By name, how each side ended: `crossed`, `bound`, `open` or `failed`."""
        sides = self._found.sides.items()
        return {name: {"lower": below["ending"], "upper": above["ending"]} for name, (below, above) in sides}

    @property
    def points(self) -> "pd.DataFrame":
        return self._table("profiles")

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name == "intervals":
            return super()._table(name)
        rows = [
            (key, *point) for key in self._found.sides for point in zip(*self._found.curve(key), strict=True)
        ]
        return pd.DataFrame(rows, columns=["name", "value", "dofv"])

    def _facts(self) -> list[tuple[str, str]]:
        return [("limits", "where the objective has risen by 3.84")]


@dataclass(frozen=True, eq=False, repr=False)
class Sir(Intervals[Resamples]):
    """`model` carries the resampled draws as its uncertainty."""

    _KEYS = (*Intervals._KEYS, "ess", "rounds")
    _TITLE = "sampling-importance-resampling"

    @property
    def ess(self) -> float:
        """How many independent samples the weighted ones are worth."""
        return self._found.rounds[-1].ess

    @property
    def rounds(self) -> list[SirRound]:
        return [SirRound(each.samples, each.failed, each.ess, each.mean_rise) for each in self._found.rounds]

    @property
    def draws(self) -> "pd.DataFrame":
        return self._table("draws")

    def _table(self, name: str) -> "pd.DataFrame":
        if name == "intervals":
            return super()._table(name)
        return _numbered(self._found, "draw", "dofv", self._found.rises)

    def _facts(self) -> list[tuple[str, str]]:
        rounds, count = self.rounds, len(self._found.anchor.names)
        return [
            ("samples", f"{sum(each.samples for each in rounds):,} in {len(rounds)} rounds"),
            ("effective size", f"{self.ess:,.0f}"),
            ("mean dOFV", f"{rounds[-1].mean_dofv:.2f}, for {count} estimated quantities"),
        ]


def _numbered(found: Findings, counter: str, measure: str, values: Floats) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(np.column_stack([values, found.draws]), columns=[measure, *found.anchor.names])
    table.insert(0, counter, np.arange(1, len(table) + 1), allow_duplicates=True)
    return table
