"""The diagnostics of one fit. Each is worked out when it is first asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.diagnostics import covariates, residuals, vpc
from kinfold.diagnostics.checks import Checks
from kinfold.diagnostics.columns import moved_aside
from kinfold.diagnostics.curves import Curve, curves
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.individuals import individual_table
from kinfold.diagnostics.parameters import parameter_table
from kinfold.estimate import Estimation

if TYPE_CHECKING:
    import pandas as pd

_RESIDUALS = ("RES", "IRES", "IWRES", "CWRES", "PWRES", "NPDE", "NPD")
_ADDED = ("PRED", "IPRED", *_RESIDUALS, "TAD")


def diagnose(
    estimation: Estimation, events: Events, seed: int = 0, *, dose_normalised: bool = False
) -> "Diagnostics":
    """`events` is the table that was fitted. `seed` drives the simulations behind NPDE and the VPC."""
    if estimation.engine.schedule is not events.schedule:
        raise ValueError("events must be the very object that the estimation was made from")
    return Diagnostics(estimation, events, seed, dose_normalised)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Checks):
    """The frames are shared with later callers: copy before changing them. docs/report.md lists columns."""

    estimation: Estimation
    events: Events
    seed: int
    # Whether the VPC divides by the latest dose.
    dose_normalised: bool
    # By covariate: the reference of its effect, in place of its usual value. For a level, its code.
    centres: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def __repr__(self) -> str:
        return "Diagnostics, with the frames rows, parameters, individuals and vpc. See also show()."

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        """A row for each parameter, each random effect's SD, and each correlation."""
        return parameter_table(self.estimation)

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """Every input row with its own columns, then predictions and residuals in the unit of its DV."""
        import pandas as pd

        events, fitted = self.events, self.fitted
        steps = np.flatnonzero(events.schedule.row >= 0).astype(np.int32)
        factors = np.append(events.dv_factors, np.nan)[events.endpoint]
        added = {name: np.full(len(steps), np.nan) for name in _ADDED}
        added["PRED"] = fitted.read(fitted.typical, "prediction", events.endpoint, steps) / factors
        added["IPRED"] = fitted.read(fitted.individual, "prediction", events.endpoint, steps) / factors
        added["TAD"] = events.time_after_dose[steps]
        scored = events.schedule.row[events.schedule.observations.step]
        for name in _RESIDUALS:
            added[name][scored] = self.samples[name]
        for name in ("RES", "IRES"):
            added[name][scored] /= np.where(fitted.logged, 1, factors[scored])
        own = events.frame.rename(columns=self._moved)
        return pd.concat([own, pd.DataFrame(added, index=own.index)], axis=1)

    @cached_property
    def individuals(self) -> "pd.DataFrame":
        """Per subject: ID, OBJ, random effects, their conditional SDs, and individual parameters."""
        return individual_table(self.fitted, self.estimation)

    @cached_property
    def covariates(self) -> "pd.DataFrame":
        """Per subject, the first value of each covariate, declared or not."""
        return covariates.baseline_covariates(self.fitted)

    @cached_property
    def covariate_effects(self) -> "pd.DataFrame":
        """What a forest plot shows: ratios of typical values, with 95% intervals."""
        return covariates.covariate_effects(self.fitted, self.estimation.standard_errors, self.centres)

    def curves(self, subjects: Sequence[int], most_periods: int, endpoint: int | None = None) -> list[Curve]:
        """Smooth PRED and IPRED for the subjects at these positions, up to an endpoint's last sample."""
        return curves(self.fitted, subjects, most_periods, endpoint)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What is missing from `rows` or was renamed there, and why. It needs all that `rows` needs."""
        notes = [f"The data's own column {old} is kept as {new}." for old, new in self._moved.items()]
        if any(sentence.startswith("TIME ") for sentence in self.events.conversions):
            notes.append(f"TAD is in the model's unit, {self.estimation.model.time_unit}, and TIME is not.")
        return (*notes, *self.gaps())

    @cached_property
    def fitted(self) -> Fitted:
        return Fitted(self.estimation.model, self.estimation.engine, self.events, self.estimation.effects)

    @property
    def style(self) -> vpc.Style:
        return vpc.Style(by_dose=self.dose_normalised)

    def _conditional(self, differences: Floats, sds: Floats) -> dict[str, Floats]:
        root = self.estimation.effect_root
        return {"CWRES": residuals.conditional_residuals(self.fitted, root, differences, sds)}

    @cached_property
    def _moved(self) -> dict[str, str]:
        return moved_aside(self.events.frame.columns, _ADDED, "_input")
