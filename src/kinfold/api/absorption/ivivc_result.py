"""What `ivivc` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kinfold.analyses.absorption.formulation import formulation_of
from kinfold.analyses.absorption.ivivc.correlation import Correlation, Formulation
from kinfold.analyses.absorption.ivivc.relation import Relation
from kinfold.analyses.absorption.ivivc.validation import Limits, Validation
from kinfold.api.absorption.labels import label_among
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Grid, Summary
from kinfold.errors import one_of
from kinfold.model import Model
from kinfold.report.wording import decimals, figures, with_unit

if TYPE_CHECKING:
    import pandas as pd

CONTENTS = Contents("ivivc", ("predictions", "errors", "levels"))


@dataclass(frozen=True, eq=False, repr=False)
class Ivivc(Result):
    """`model` is the reference, with an input. Errors are in percent of what was observed."""

    _KEYS: ClassVar = (
        "passed", "relation", "internal", "external", "limits", "formulations", "units", "conversions",
    )  # fmt: skip

    units: Mapping[str, str | None]
    limits: Limits
    internal: Validation
    external: Validation | None
    conversions: list[str]
    _found: Correlation

    @property
    def passed(self) -> bool:
        return self.internal.passed and (self.external is None or self.external.passed)

    @property
    def relation(self) -> Relation:
        return self._found.relation

    @property
    def formulations(self) -> Mapping[str, Formulation]:
        return self._found.formulations

    def formulation(self, form: str) -> Model:
        """The reference, releasing each dose as predicted for `form`. It serves `simulate`."""
        name = one_of("FORM", label_among(form, self.formulations) or str(form), self.formulations)
        prediction = self.formulations[name].prediction
        return formulation_of(self.model, np.array(prediction.time), np.array(prediction.absorbed))

    def table(self, name: str = "predictions") -> "pd.DataFrame":
        """`predictions` has the curves, `errors` Cmax and AUC, and `levels` the sampling times."""
        import pandas as pd

        one_of("table", name, CONTENTS.tables)
        frames = (
            pd.DataFrame({"FORM": form, "role": each.role, **columns}).rename(columns={"time": "TIME"})
            for form, each in self.formulations.items()
            if (columns := _columns(name, each))
        )
        return pd.concat(frames, ignore_index=True)

    def _table(self, name: str) -> "pd.DataFrame":
        return self.table(name)

    def _summary(self) -> Summary:
        title = f"Level A correlation: {'passed' if self.passed else 'NOT PASSED'}"
        return Summary(title, list(self._grids()), self.warnings)

    def _report(self) -> str:
        from kinfold.report.correlation import correlation_report

        return correlation_report(
            self._found, self.model, self.units, list(self._grids()),
            passed=self.passed, warnings=self.warnings, conversions=self.conversions,
            provenance=self.provenance,
        )  # fmt: skip

    def _grids(self) -> Iterator[Grid]:
        relation, limits, time = self.relation, self.limits, self.units["time"]
        yield Grid(
            ("intercept", "slope", "time scale", with_unit("time shift", time), "R²"),
            [[decimals(each, 3) for each in relation.values()]],
        )
        level = self.units["level"]
        measures = [
            header
            for name, unit in (("Cmax", level), ("AUC", level and time and f"{time}*{level}"))
            for header in (with_unit(name, unit), f"{name} predicted", f"{name} error %")
        ]
        yield Grid(
            (
                "FORM",
                "role",
                "subjects",
                with_unit("dose", self.units["dose"]),
                *measures,
                with_unit("until", time),
            ),
            [
                (name, each.role, each.subjects, figures(each.dose), *_cells(each), figures(each.until))
                for name, each in self.formulations.items()
            ],
        )
        inside, outside = self.internal, self.external
        rows = [
            ("internal, mean", inside.cmax.mean, inside.auc.mean, limits.mean, ""),
            ("internal, largest", inside.cmax.largest, inside.auc.largest, limits.each, inside.outcome),
        ]
        if outside:
            rows.append(
                (
                    "external, largest",
                    outside.cmax.largest,
                    outside.auc.largest,
                    limits.external,
                    outside.outcome,
                )
            )
        yield Grid(
            ("absolute error %", "Cmax", "AUC", "limit", "outcome"),
            [
                (name, decimals(cmax, 1), decimals(auc, 1), f"{limit:g}", end)
                for name, cmax, auc, limit, end in rows
            ],
        )


def _cells(found: Formulation) -> Iterator[str]:
    for each in (found.cmax, found.auc):
        yield from (figures(each.observed), figures(each.predicted), decimals(each.error, 1))


def _columns(table: str, found: Formulation) -> Mapping[str, Any] | None:
    if table != "errors":
        return found.prediction if table == "predictions" else found.samples
    cells = {name: found[name] for name in ("subjects", "dose", "until")}
    for name in ("cmax", "auc"):
        cells |= {f"{name}_{part}": np.nan if value is None else value for part, value in found[name].items()}
    return {name: [cell] for name, cell in cells.items()}
