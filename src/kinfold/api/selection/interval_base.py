"""The shape that the results of `bootstrap`, `profile` and `sir` share."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import numpy as np

from kinfold.analyses.selection.intervals.anchor import Findings
from kinfold.api.fitting.result import METHOD_NAMES
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.record import Record
from kinfold.simulation.parameters import own_parameters, quantity

if TYPE_CHECKING:
    import pandas as pd

_Found = TypeVar("_Found", bound=Findings)


@dataclass(frozen=True, eq=False)
class Interval(Record):
    """At 95%. A limit is None where there is none, and `remark` then says why."""

    value: float
    median: float | None
    lower: float | None
    upper: float | None
    # The SD of the draws, and their mean less `value`. A profile has neither.
    se: float | None
    bias: float | None
    # The standard error that `fit` gives.
    asymptotic_se: float | None
    unit: str | None
    remark: str


@dataclass(frozen=True, eq=False)
class SdInterval(Interval):
    # `value`, under the key that it has in a fit.
    sd: float


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Result, Generic[_Found]):
    _KEYS: ClassVar[tuple[str, ...]] = ("method", "converged", "ofv", "parameters", "random", "correlations")
    _TITLE: ClassVar[str]

    _found: _Found

    @property
    def method(self) -> str:
        return self._found.anchor.problem.method

    @property
    def converged(self) -> bool:
        """Whether the method ran to a sound end. If not, the warnings say why."""
        return self._found.converged

    @property
    def ofv(self) -> float:
        return self._found.anchor.ofv

    @cached_property
    def parameters(self) -> Mapping[str, Interval]:
        return self._intervals({p.name: p.unit for p in self.model.parameters})

    @cached_property
    def random(self) -> Mapping[str, SdInterval]:
        found = self._intervals(dict.fromkeys(effect.name for effect in self.model.effects))
        return {name: SdInterval(**each, sd=each.value) for name, each in found.items()}

    @cached_property
    def correlations(self) -> Mapping[str, Interval]:
        return self._intervals(dict.fromkeys(name for name in self._found.anchor.names if "," in name))

    @property
    def table(self) -> "pd.DataFrame":
        return self._table("intervals")

    def _intervals(self, units: Mapping[str, str | None]) -> dict[str, Interval]:
        found, own, intervals = self._found, own_parameters(self.model), {}
        numbers = np.vstack([found.limits[[1, 0, 2]], found.errors, found.biases, found.anchor.errors])
        for name, unit in units.items():
            value = float(quantity(self.model, own, name)[0])
            if name in found.remarks:
                column = numbers[:, found.anchor.names.index(name)].tolist()
                median, lower, upper, se, bias, error = (None if math.isnan(x) else x for x in column)
                intervals[name] = Interval(
                    value, median, lower, upper, se, bias, error, unit, found.remarks[name]
                )
            elif name not in found.anchor.names:
                intervals[name] = Interval(value, value, value, value, None, None, None, unit, "fixed")
        return intervals

    def _groups(self) -> dict[str, Mapping[str, Interval]]:
        return {"parameter": self.parameters, "SD of": self.random, "correlation": self.correlations}

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        kinds = zip(("parameter", "sd", "correlation"), self._groups().values(), strict=True)
        rows = [{"name": key, "kind": kind, **each} for kind, group in kinds for key, each in group.items()]
        return pd.DataFrame(rows).drop(columns="sd", errors="ignore")

    @abstractmethod
    def _facts(self) -> list[tuple[str, str]]: ...

    def _summary(self) -> Summary:
        events, drawn = self._found.anchor.problem.events, len(self._found.draws) > 0
        counts = len(events.schedule.subjects), len(events.schedule.observations.step)
        facts = [
            ("data", "{}: {:,} subjects, {:,} observations".format(Path(events.name).name, *counts)),
            ("OFV", f"{self.ofv:.3f} ({METHOD_NAMES[self.method]})"),
            *self._facts(),
        ]
        shown = {"value": "estimate", "median": "median", "lower": "95% from", "upper": "to", "bias": "bias"}
        shown |= {"se": "SE", "asymptotic_se": "fit's SE", "unit": "unit", "remark": "remark"}
        grids = []
        for kind, group in self._groups().items():
            keys = [
                key
                for key in shown
                if any(each[key] not in (None, "") for each in group.values()) or key in ("lower", "upper")
            ]
            keys = [key for key in keys if drawn or key != "median"]
            rows = [(name, *(each[key] for key in keys)) for name, each in group.items()]
            grids.append(Grid((kind, *(shown[key] for key in keys)), rows))
        title = f"{self.name}, {self._TITLE}{'' if self.converged else ': NOT RELIABLE'}"
        return Summary(title, [Grid((), facts), *grids], self.warnings)

    def _report(self) -> str:
        from kinfold.report.intervals import intervals_report

        summary = self._summary()
        tables = [grid for grid in summary.grids if grid.rows]
        return intervals_report(
            self.model, self._found, summary.title, tables, self.warnings, self.provenance
        )
