"""The result of `predictive`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kinfold.api.reach import reach_grid
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.diagnostics.exposures import ExposureCheck, ExposureChecks
from kinfold.diagnostics.extrapolation import Beyond
from kinfold.diagnostics.vpc import COLUMNS
from kinfold.simulation.parameters import uncertainty_kind

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Result):
    _KEYS = ("conclusion", "replicates", "uncertainty", "units", "checks", "extrapolation")

    _checks: ExposureChecks
    # By ID, the subjects who are outside the model's ranges.
    extrapolation: dict[str, Beyond]

    @property
    def replicates(self) -> int:
        return self._checks.replicates

    @property
    def uncertainty(self) -> str | None:
        """What the parameters were drawn from, as in `simulate`. None where they were held."""
        return uncertainty_kind(self.model) if self._checks.is_drawn else None

    @property
    def checks(self) -> list[ExposureCheck]:
        return self._checks.exposures

    @property
    def units(self) -> dict[str, dict[str, str | None]]:
        """By endpoint and metric."""
        from kinfold.report.exposure_tables import units_of

        return units_of(self.model)

    @property
    def conclusion(self) -> str:
        from kinfold.report.exposure_tables import conclusion

        return conclusion(self._checks)

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each of `checks`."""
        import pandas as pd

        return pd.DataFrame(map(dict, self.checks), columns=list(ExposureCheck.__annotations__))

    @cached_property
    def vpc(self) -> "pd.DataFrame":
        """A row for each group, bin and statistic."""
        import pandas as pd

        columns = ["by", "group", *COLUMNS]
        parts = [
            check.table.assign(by=by, group=group)[columns]
            for (by, group), checks in self._checks.strata.items()
            for check in checks
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def _table(self, name: str) -> "pd.DataFrame":
        return self.vpc if name == "vpc" else self.table

    def _report(self) -> str:
        from kinfold.report.exposures import exposure_report

        outside = reach_grid("ID", self.extrapolation, 50)
        return exposure_report(self._checks, outside, self.warnings, self.provenance)

    def _summary(self) -> Summary:
        from textwrap import wrap

        from kinfold.report.exposure_tables import basis, tables

        grids = [Grid((), [(line,) for line in wrap(self.conclusion, 110)])]
        grids += [Grid(*table) for table in tables(self._checks).values()]
        grids.append(reach_grid("ID", self.extrapolation))
        return Summary(f"{self.name}: exposures against {basis(self._checks)}", grids, self.warnings)
