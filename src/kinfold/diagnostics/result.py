"""The diagnostics of one fit. Each is worked out when it is first asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.diagnostics import covariates, npde, residuals, vpc
from kinfold.diagnostics.columns import moved_aside
from kinfold.diagnostics.curves import Curve, curves
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.individuals import individual_table
from kinfold.diagnostics.parameters import parameter_table
from kinfold.errors import KinfoldError
from kinfold.estimate import Estimation
from kinfold.simulation import simulate_replicates

if TYPE_CHECKING:
    import pandas as pd

_RESIDUALS = ("RES", "IRES", "IWRES", "CWRES", "NPDE", "NPD")
_ADDED = ("PRED", "IPRED", *_RESIDUALS, "TAD")


def diagnose(
    estimation: Estimation, events: Events, seed: int = 0, *, dose_normalised: bool = False
) -> "Diagnostics":
    """`events` is the table that was fitted. `seed` drives the simulations behind NPDE and the VPC."""
    if estimation.engine.schedule is not events.schedule:
        raise ValueError("events must be the very object that the estimation was made from")
    return Diagnostics(estimation, events, seed, dose_normalised)


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The frames are shared with later callers: copy before changing them. docs/report.md lists columns."""

    estimation: Estimation
    events: Events
    seed: int
    # Whether the VPC divides by the latest dose.
    dose_normalised: bool

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        """A row for each parameter, each random effect's SD, and each correlation."""
        return parameter_table(self.estimation)

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """Every input row with its own columns, then predictions and residuals in the unit of its DV."""
        import pandas as pd

        events, fitted = self.events, self._fitted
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
    def samples(self) -> "pd.DataFrame":
        """The scored rows alone, in the model's units; `subject` and `endpoint` are positions."""
        import pandas as pd

        fitted, observations = self._fitted, self.events.schedule.observations
        own, sds = residuals.differences(fitted, fitted.individual), residuals.residual_sds(fitted)
        simulated = self._simulated
        scores = (np.nan,) * 2 if isinstance(simulated, str) else npde.simulation_scores(fitted, simulated)
        return pd.DataFrame(
            {
                "subject": fitted.subject,
                "endpoint": observations.endpoint,
                "TIME": self.events.schedule.time[observations.step],
                "TAD": self.events.time_after_dose[observations.step],
                "DV": observations.value,
                "CENS": observations.censoring,
                "PRED": fitted.at_samples(fitted.typical),
                "IPRED": fitted.at_samples(fitted.individual),
                "RES": residuals.differences(fitted, fitted.typical),
                "IRES": own,
                "IWRES": own / sds,
                "CWRES": residuals.conditional_residuals(fitted, own, sds),
                "NPDE": scores[0],
                "NPD": scores[1],
            }
        )

    @cached_property
    def individuals(self) -> "pd.DataFrame":
        """Per subject: ID, OBJ, random effects, their conditional SDs, and individual parameters."""
        return individual_table(self._fitted)

    @cached_property
    def checks(self) -> tuple[vpc.PredictiveCheck, ...]:
        """For each endpoint, against time and, where that differs, time after dose."""
        simulated = self._simulated
        if isinstance(simulated, str):
            return ()
        return tuple(vpc.predictive_checks(self._fitted, simulated, self.dose_normalised))

    @cached_property
    def coverage(self) -> dict[str, float]:
        """By endpoint, the share of samples inside their own 90% interval. Empty if the simulation failed."""
        simulated, observations = self._simulated, self.events.schedule.observations
        if isinstance(simulated, str):
            return {}
        inside, endpoints = vpc.inside_own_interval(observations, simulated), self.estimation.model.endpoints
        return {
            endpoints[position].name: float(inside[observations.endpoint == position].mean())
            for position in np.unique(observations.endpoint).tolist()
        }

    @cached_property
    def vpc(self) -> "pd.DataFrame":
        """The tables of all `checks`. It has no rows if the simulation failed."""
        import pandas as pd

        tables = [check.table for check in self.checks]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=vpc.COLUMNS)

    @cached_property
    def covariates(self) -> "pd.DataFrame":
        """Per subject, the first value of each covariate, declared or not."""
        return covariates.baseline_covariates(self._fitted)

    @cached_property
    def covariate_effects(self) -> "pd.DataFrame":
        """What a forest plot shows: ratios of typical values, with 95% intervals."""
        return covariates.covariate_effects(self._fitted)

    def curves(self, subjects: Sequence[int], most_periods: int) -> list[Curve]:
        """Smooth PRED and IPRED for the subjects at these positions."""
        return curves(self._fitted, subjects, most_periods)

    @cached_property
    def replicates(self) -> int:
        """How many data sets are simulated."""
        return npde.replicate_count(self._fitted)

    @property
    def over_posterior(self) -> bool:
        """Whether each simulated data set has population values of its own."""
        return False

    @property
    def simulation_failure(self) -> str | None:
        return self._simulated if isinstance(self._simulated, str) else None

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What is missing from `rows` or was renamed there, and why. It needs all that `rows` needs."""
        notes = [f"The data's own column {old} is kept as {new}." for old, new in self._moved.items()]
        if any(sentence.startswith("TIME ") for sentence in self.events.conversions):
            notes.append(f"TAD is in the model's unit, {self.estimation.model.time_unit}, and TIME is not.")
        return (*notes, *self._fitted.failures(), *self._gaps())

    def _gaps(self) -> Iterator[str]:
        for_cwres, for_npde = residuals.MOST_SAMPLES_FOR_CWRES, self.replicates // npde.REPLICATES_PER_SAMPLE
        reasons = {
            "IWRES": "It needs an error with an SD; Student's has none with 2 degrees of freedom or fewer.",
            "CWRES": f"It needs all of a subject's IWRES, and at most {for_cwres:,} samples per subject.",
            "NPDE": f"It needs simulations that vary, and here at most {for_npde:,} samples per subject.",
        }
        if self.simulation_failure:
            del reasons["NPDE"]
            yield f"There are no NPDE, NPD or VPC, since the simulation failed. {self.simulation_failure}"
        for name, reason in reasons.items():
            lost = np.flatnonzero(self.samples[name].isna() & self._fitted.measured)
            if len(lost):
                place = self.events.locate(int(self.events.schedule.observations.step[lost[0]]))
                yield f"{name} is empty on {len(lost):,} of the measured rows, first at {place}. {reason}"

    @cached_property
    def _fitted(self) -> Fitted:
        return Fitted(self.estimation, self.events)

    @cached_property
    def _moved(self) -> dict[str, str]:
        return moved_aside(self.events.frame.columns, _ADDED, "_input")

    @cached_property
    def _simulated(self) -> Floats | str:
        """Of shape (samples, replicates), or why not. Dropping failed replicates would bias the rest."""
        model, machine, schedule = self.estimation.model, self.estimation.engine.machine, self.events.schedule
        try:
            drawn = simulate_replicates(
                model,
                self.events,
                machine,
                replicates=self.replicates,
                seed=self.seed,
                uncertainty=self.over_posterior,
            ).observations
        except KinfoldError as error:
            return str(error)
        return drawn.T[schedule.row[schedule.observations.step]]
