"""The result of a covariate search: a fit of the final model, with how it was found and how far it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from kinfold.analyses.selection.allometry import Allometry
from kinfold.analyses.selection.design import Correlated, Precision
from kinfold.analyses.selection.findings import Findings
from kinfold.analyses.selection.inclusion import Stability
from kinfold.analyses.selection.rivals import Divergence
from kinfold.analyses.selection.stepwise import Step
from kinfold.api.destination import Writer
from kinfold.api.fitting.result import Fit
from kinfold.api.folders import FINAL, FITTED
from kinfold.api.summary import Grid
from kinfold.record import Record
from kinfold.text import percent

if TYPE_CHECKING:
    import pandas as pd

    from kinfold.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False)
class Selected(Record):
    parameter: str
    covariate: str
    form: str
    # Whether it was asked for with `keep`, and so never tested.
    kept: bool
    # The value or level at which its factor is 1.
    centre: float | str
    # Its names among `parameters`.
    coefficients: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class CovariateSearch(Fit):
    """It can be given wherever a model can. docs/covariates.md describes the keys."""

    _KEYS: ClassVar[tuple[str, ...]] = (
        *("selected", "steps", "base_ofv", "left_out", "correlated", "precision", "divergence", "allometry"),
        *("bootstrap", *Fit._KEYS),
    )

    # The IDs of the subjects that lack a column, and are in no fit.
    left_out: list[str]
    _findings: Findings

    @cached_property
    def selected(self) -> list[Selected]:
        selection = self._findings.selection
        case, plan = selection.case, selection.case.plan
        return [
            Selected(
                *each.pair,
                each.form,
                each in plan.kept,
                case.centre_as_written(each.covariate),
                [name for name in plan.coefficients[each] if name in self.parameters],
            )
            for each in selection.relations
        ]

    @property
    def steps(self) -> list[Step]:
        return list(self._findings.selection.steps)

    @property
    def base_ofv(self) -> float:
        return self._findings.selection.base_ofv

    @property
    def correlated(self) -> list[Correlated]:
        return self._findings.correlated

    @property
    def precision(self) -> list[Precision]:
        return self._findings.precision

    @property
    def divergence(self) -> list[Divergence]:
        return [each.divergence for each in self._findings.comparisons]

    @property
    def allometry(self) -> list[Allometry]:
        return self._findings.allometry

    @property
    def bootstrap(self) -> Stability | None:
        return self._findings.stability

    @cached_property
    def diagnostics(self) -> "Diagnostics":
        """Covariates' effects are relative to the search's centres."""
        return replace(super().diagnostics, centres=self._findings.selection.case.centres)

    def _stored(self) -> dict[str, Any]:
        return self.to_dict()

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name != "steps":
            return super()._table(name)
        return pd.DataFrame(list(map(dict, self.steps)), columns=list(Step.__dataclass_fields__))

    def _writers(self) -> Mapping[str, Writer]:
        writers = super()._writers()
        return {**writers, FINAL: writers[FITTED]}

    def _report(self) -> str:
        from kinfold.report.covariates import covariate_report

        return covariate_report(
            self._findings, self.diagnostics, warnings=self.warnings, provenance=self.provenance
        )

    def _facts(self) -> list[tuple[str, str]]:
        relations = ", ".join(map(str, self._findings.selection.relations)) or "nothing"
        return [("selected", relations), ("OFV at the start", f"{self.base_ofv:.3f}"), *super()._facts()]

    def _grids(self) -> list[Grid]:
        steps = [
            (s.step, s.decision, str(s.relation), s.delta_ofv, f"{s.threshold:.2f}", f"{s.p_value:.2g}")
            for s in self.steps
            if s.decision in ("added", "removed", "failed")
        ]
        shares = self.bootstrap.inclusion if self.bootstrap else []
        return [
            Grid(("step", "decision", "relation", "change in OFV", "threshold", "p"), steps),
            Grid(
                ("relation", "selected in the bootstrap"),
                [(f"{row.covariate} on {row.parameter}", percent(row.frequency)) for row in shares],
            ),
            *super()._grids(),
        ]
