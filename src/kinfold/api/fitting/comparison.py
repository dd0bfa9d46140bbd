"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from kinfold.analyses.selection.nesting import estimated
from kinfold.api.fitting.result import METHOD_NAMES
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Grid, Summary
from kinfold.model import Model
from kinfold.model.declarations import name_key
from kinfold.record import Record

if TYPE_CHECKING:
    import pandas as pd

CONTENTS = Contents("compare", ("fits", "tests", "estimates"))


@dataclass(frozen=True, eq=False)
class Compared(Record):
    method: str
    converged: bool | None
    # How many quantities the fit estimated.
    estimated: int
    ofv: float
    aic: float
    bic: float
    # Above the lowest. None for a fit that cannot be ranked, and `remark` then says why.
    delta_aic: float | None
    delta_bic: float | None
    remark: str


@dataclass(frozen=True, eq=False)
class RatioTest(Record):
    reduced: str
    full: str
    # The fall in -2 log-likelihood.
    delta_ofv: float
    df: int
    # None where the full model fits worse, and so has not reached its optimum.
    p_value: float | None
    # The null value is a bound, which the p-value allows for.
    boundary: bool
    hypothesis: str


@dataclass(frozen=True, eq=False)
class Entry(Record):
    value: float
    se: float | None
    unit: str | None
    fixed: bool


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """`model` is that of the fit with the lowest AIC."""

    _KEYS: ClassVar[tuple[str, ...]] = ("fits", "ranking", "tests", "parameters")

    fits: Mapping[str, Compared]
    # By AIC, best first.
    ranking: list[str]
    tests: list[RatioTest]
    _models: Mapping[str, Model]

    @cached_property
    def parameters(self) -> Mapping[str, Mapping[str, Entry]]:
        """By name and then by fit. A random effect stands for its SD, and "a,b" for a correlation."""
        found: dict[str, dict[str, Entry]] = {}
        spellings: dict[tuple[str, ...], str] = {}
        for fit, model in self._models.items():
            free, units = estimated(model), {p.name: p.unit for p in model.parameters}
            errors = {}
            if known := model.uncertainty:
                sds = np.sqrt(known.covariance.diagonal()).tolist()
                errors = dict(zip(map(name_key, known.names), sds, strict=True))
            values = (
                {p.name: p.value for p in model.parameters} | {e.name: e.sd for e in model.effects} | free
            )
            for name, value in values.items():
                entry = Entry(value, errors.get(name_key(name)), units.get(name), name not in free)
                found.setdefault(spellings.setdefault(name_key(name), name), {})[fit] = entry
        return found

    @property
    def table(self) -> "pd.DataFrame":
        return self._table("fits")

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name == "fits":
            return pd.DataFrame([{"fit": fit, **each} for fit, each in self.fits.items()])
        if name == "tests":
            return pd.DataFrame(list(map(dict, self.tests)), columns=list(RatioTest.__annotations__))
        groups = self.parameters.items()
        return pd.DataFrame(
            [{"name": key, "fit": fit, **each} for key, fits in groups for fit, each in fits.items()]
        )

    def _summary(self) -> Summary:
        fits = [
            (
                *(name, METHOD_NAMES.get(each.method, each.method), each.estimated),
                *map(_rounded, (each.ofv, each.aic, each.bic, each.delta_aic, each.delta_bic)),
            )
            for name, each in self.fits.items()
        ]
        tests = [
            (
                *(test.reduced, test.full, _rounded(test.delta_ofv), test.df),
                None if test.p_value is None else f"{test.p_value:.3g}",
                test.hypothesis + " (on a bound)" * test.boundary,
            )
            for test in self.tests
        ]
        effects = {effect.name for model in self._models.values() for effect in model.effects}
        estimates = [
            (f"SD of {name}" if name in effects else name, *(_shown(found.get(fit)) for fit in self.fits))
            for name, found in sorted(
                self.parameters.items(), key=lambda pair: ("," in pair[0], pair[0] in effects)
            )
        ]
        grids = [
            Grid(("fit", "method", "estimated", "OFV", "AIC", "BIC", "dAIC", "dBIC"), fits),
            Grid(("reduced", "full", "dOFV", "df", "p", "hypothesis"), tests),
            Grid(("estimate (SE)", *self.fits), estimates),
        ]
        lowest = f": {self.ranking[0]} has the lowest AIC" if len(self.ranking) > 1 else ""
        return Summary(f"{len(self.fits)} fits of the same rows{lowest}", grids, self.warnings)

    def _report(self) -> str:
        from kinfold.report.intervals import comparison_report

        summary = self._summary()
        tables = [grid for grid in summary.grids if grid.rows]
        return comparison_report(self._models, summary.title, tables, self.warnings, self.provenance)


def _rounded(value: float | None) -> str | None:
    return None if value is None or np.isnan(value) else f"{value:z.2f}"


def _shown(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    precision = "(fixed)" if entry.fixed else None if entry.se is None else f"({entry.se:.3g})"
    return " ".join(filter(None, (f"{entry.value:.4g}", precision, entry.unit)))
