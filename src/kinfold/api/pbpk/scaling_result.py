"""The result of `scale`: its JSON, tables and summary."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kinfold.analyses.pbpk.population import SPREAD, growth
from kinfold.analyses.pbpk.scaling.adults import Adults
from kinfold.analyses.pbpk.scaling.children import ChildModel
from kinfold.analyses.pbpk.scaling.cohorts import METRICS, PERCENTILES
from kinfold.analyses.pbpk.scaling.extrapolating import Extrapolation, Group
from kinfold.analyses.pbpk.scaling.observed import Observed
from kinfold.api.destination import Writer
from kinfold.api.folders import FITTED, SCALED
from kinfold.api.pbpk import scaling_grids as grids
from kinfold.api.records import plain
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Summary
from kinfold.arrays import Floats
from kinfold.diagnostics.extrapolation import Beyond
from kinfold.model import Model
from kinfold.record import Record
from kinfold.simulation.parameters import uncertainty_kind

if TYPE_CHECKING:
    import pandas as pd

CONTENTS = Contents("scale", ("ages", "children"), has_model=True, others=(SCALED,))
WITH_OBSERVED = Contents("scale", ("ages", "children", "observed"), has_model=True, others=(SCALED,))

_KINDS = {1: "volume or amount", 0.75: "clearance or rate", -0.25: "rate constant", 0.25: "time"}


@dataclass(frozen=True, eq=False)
class AgeGroup(Record):
    # In years, and the reference person's in kg.
    age: float
    weight: float
    # On the adults' regimen, by metric: p5, p50, p95, typical and interval.
    exposure: dict[str, dict[str, Any]]
    # amount, per_kg, factor and interval.
    dose: dict[str, Any]
    # At that dose, by metric: p5, p50 and p95.
    matched: dict[str, dict[str, float]]
    # None where no child is outside the ranges of the adults' model.
    extrapolation: Beyond | None


@dataclass(frozen=True, eq=False, repr=False)
class Scaling(Result):
    """`model` is the children's, which `children` can be simulated with."""

    _KEYS = (
        "output", "units", "match", "regimen", "adult", "ages", "quantities", "maturation", "covariates",
        "uncertainty", "observed", "illustration", "sources",
    )  # fmt: skip

    _original: Model
    _child: ChildModel
    _adults: Adults
    _table_subjects: int
    _found: Extrapolation
    _observed: Observed | None

    @property
    def output(self) -> str:
        return self._found.trial.target

    @property
    def match(self) -> str:
        return self._found.match

    @property
    def units(self) -> dict[str, str | None]:
        model, last = self.model, self._found.trial.regimen.last
        level = model.units_by_name[self.output]
        area = level and model.time_unit and f"{model.time_unit}*{level}"
        return {
            "auc24": area,
            "auc": area,
            "peak": level,
            "trough": level,
            "dose": model.states[last.state].unit,
        }

    @property
    def regimen(self) -> dict[str, Any]:
        regimen = self._found.trial.regimen
        return {
            "description": regimen.described(self.model),
            "amount": regimen.amount,
            "repeated": regimen.is_repeated,
            "window": [float(time) for time in regimen.window],
            "subjects": self._adults.keys,
        }

    @property
    def adult(self) -> dict[str, Any]:
        return {"weight": self._child.adult_weight, "exposure": _exposure(self._found.adults)}

    @cached_property
    def ages(self) -> list[AgeGroup]:
        adult, groups = self._found.trial.regimen.amount, []
        for each in self._found.children:
            amount = each.factor * adult
            interval = _interval(amount, each.factor_interval * adult)
            dose = {
                "amount": amount,
                "per_kg": amount / each.weight,
                "factor": each.factor,
                "interval": interval,
            }
            matched = {name: _spread(each.matched[name]) for name in METRICS}
            groups.append(AgeGroup(each.age, each.weight, _exposure(each), dose, matched, each.beyond))
        return groups

    @property
    def quantities(self) -> list[dict[str, Any]]:
        """How each that the exposure depends on follows size."""
        return [
            {
                "name": each.name,
                "kind": "absorption" if math.isnan(each.expected) else _KINDS.get(each.expected, "other"),
                "rule": each.rule,
                "exponent": round(each.exponent, 6) + 0.0,
            }
            for each in {(each.name, each.rule): each for each in self._child.decisions}.values()
        ]

    @property
    def maturation(self) -> dict[str, str]:
        return {name: curve.text for name, (_, curve) in self._child.curves.items()}

    @property
    def covariates(self) -> dict[str, str | float]:
        """Where the children's values come from."""
        return {name: role.source for name, role in self._child.roles.items()}

    @property
    def uncertainty(self) -> str | None:
        return uncertainty_kind(self.model) if self.model.uncertainty else None

    @property
    def observed(self) -> dict[str, Any] | None:
        if not (real := self._observed):
            return None
        counts = {
            "subjects": len({*real.subject}),
            "observations": len(real.value),
            "censored": real.censored,
        }
        return {**counts, "inside_90": float(real.inside.mean())}

    @property
    def illustration(self) -> bool:
        return "mavoglurant" in self.name.lower()

    @property
    def sources(self) -> list[str]:
        """The citations and assumptions behind the physiology and the virtual children."""
        curves = [module for _, curve in self._child.curves.values() for module in curve.modules]
        renal = [
            x
            for x in growth().modules
            if x.name == "gfr_maturation" and {"gfr", "egfr"} & {*self.covariates.values()}
        ]
        remarks = [
            text for x in (*self._original.modules, *curves, *renal) for text in (*x.sources, *x.notes)
        ]
        return list(dict.fromkeys([*growth().modules[0].sources, SPREAD, *remarks]))

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for the adults, whose AGE is empty, and one for each age."""
        import pandas as pd

        adult = {"age": math.nan, **self.adult, "dose": {"amount": self.regimen["amount"], "factor": 1.0}}
        table = pd.json_normalize(plain([*self.ages, adult]), sep="_").dropna(axis=1, how="all")
        return table.rename(
            columns=lambda name: name.removeprefix("exposure_").replace("_interval", "").upper()
        )

    @cached_property
    def children(self) -> "pd.DataFrame":
        """An event table of the virtual children at their matching doses, for the ages that have one."""
        import pandas as pd

        parts = []
        for place, each in enumerate(self._found.children):
            table = self._found.trial.table(each.cohort, each.factor)
            own, taken = table["ID"].to_numpy() - 1, {name.upper() for name in table.columns}
            body = {"AGE": each.people.age[own], "WT": each.people.weight[own]}
            table["ID"] += place * each.cohort.count
            parts.append(table.assign(**{name: values for name, values in body.items() if name not in taken}))
        return pd.concat(parts, ignore_index=True).dropna(subset="AMT", ignore_index=True)

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name != "observed" or not (real := self._observed):
            return self.children if name == "children" else self.table
        own = {"ID": real.subject, "AGE": real.age, "WT": real.weight, "TAD": real.time, "DV": real.value}
        bounds = {f"P{level}": values for level, values in zip(PERCENTILES, real.percentiles, strict=True)}
        return pd.DataFrame({**own, **bounds, "INSIDE": real.inside.astype(int)})

    def _writers(self) -> Mapping[str, Writer]:
        writers = super()._writers()
        return {**writers, SCALED: writers[FITTED]}

    def _summary(self) -> Summary:
        shown = [
            grids.facts(self),
            grids.doses(self),
            grids.extrapolation(self),
            grids.exposures(self, matched=False),
            grids.decisions(self),
        ]
        title = (
            f"{self.name}: doses that match the adults' median {self.match}; medians (5th to 95th percentile)"
        )
        return Summary(title, shown, self.warnings)

    def _report(self) -> str:
        from kinfold.report.scaling import scaling_report

        tables = {
            "facts": grids.facts(self),
            "doses": grids.doses(self),
            "extrapolation": grids.extrapolation(self),
            "unadjusted": grids.exposures(self, matched=False),
            "matched": grids.exposures(self, matched=True),
            "decisions": grids.decisions(self),
        }
        return scaling_report(
            self._found,
            self._observed,
            self.units,
            tables=tables,
            original=self._original,
            sources=self.sources,
            illustration=self.illustration,
            warnings=self.warnings,
            provenance=self.provenance,
        )


def _spread(percentiles: Floats) -> dict[str, float]:
    return {f"p{level}": value for level, value in zip(PERCENTILES, percentiles.tolist(), strict=True)}


def _interval(median: float, ends: Floats) -> dict[str, float] | None:
    return (
        None if math.isnan(ends[0]) else {"median": median, "lower": float(ends[0]), "upper": float(ends[1])}
    )


def _exposure(group: Group) -> dict[str, dict[str, Any]]:
    return {
        name: {
            **_spread(group.spread[name]),
            "typical": group.typical[name],
            "interval": _interval(float(group.spread[name][1]), group.interval[name]),
        }
        for name in METRICS
    }
