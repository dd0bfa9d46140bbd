"""Residuals and checks by simulation, for any model on any table, whether or not it was fitted to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.diagnostics import npde, residuals, vpc
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.npde_tests import Calibrated, NpdeTests, calibrated_tests
from kinfold.errors import KinfoldError
from kinfold.model import Model
from kinfold.simulation import simulate_replicates
from kinfold.simulation.streams import checking_seed

if TYPE_CHECKING:
    import pandas as pd


class Checks(ABC):
    """Each is worked out when it is first asked for."""

    seed: int

    @property
    @abstractmethod
    def fitted(self) -> Fitted: ...

    @property
    @abstractmethod
    def style(self) -> vpc.Style: ...

    @property
    def model(self) -> Model:
        return self.fitted.model

    @cached_property
    def samples(self) -> "pd.DataFrame":
        """The scored rows alone, in the model's units; `subject` and `endpoint` are positions."""
        import pandas as pd

        fitted, events, simulated = self.fitted, self.fitted.events, self._simulated
        observations = events.schedule.observations
        own, sds = residuals.differences(fitted, fitted.individual), residuals.residual_sds(fitted)
        missing = dict.fromkeys(("PWRES", "NPDE", "NPD"), np.nan)
        return pd.DataFrame(
            {
                "subject": fitted.subject,
                "endpoint": observations.endpoint,
                "TIME": events.schedule.time[observations.step],
                "TAD": events.time_after_dose[observations.step],
                "DV": observations.value,
                "CENS": observations.censoring,
                "PRED": fitted.at_samples(fitted.typical),
                "IPRED": fitted.at_samples(fitted.individual),
                "RES": residuals.differences(fitted, fitted.typical),
                "IRES": own,
                "IWRES": own / sds,
                **self._conditional(own, sds),
                **(missing if isinstance(simulated, str) else npde.simulation_scores(fitted, simulated)),
            }
        )

    @cached_property
    def calibrated_npde(self) -> dict[str, Calibrated]:
        """By endpoint. Empty if the simulation failed."""
        simulated = self._simulated
        return {} if isinstance(simulated, str) else calibrated_tests(self.fitted, simulated, self.seed)

    @cached_property
    def npde(self) -> dict[str, NpdeTests]:
        """The same, with the classical tests."""
        return {name: tests.with_classical() for name, tests in self.calibrated_npde.items()}

    @cached_property
    def checks(self) -> tuple[vpc.PredictiveCheck, ...]:
        """For each endpoint, against time and, where that differs, time after dose."""
        return self.checks_of(True)

    def checks_of(self, stratum: Flags | bool) -> tuple[vpc.PredictiveCheck, ...]:
        """The same for some of `samples`."""
        simulated = self._simulated
        if isinstance(simulated, str):
            return ()
        return tuple(vpc.predictive_checks(self.fitted, simulated, self.style, np.asarray(stratum)))

    @cached_property
    def coverage(self) -> dict[str, float]:
        """By endpoint, the share of samples inside their own 90% interval. Empty if the simulation failed."""
        simulated, observations = self._simulated, self.fitted.events.schedule.observations
        if isinstance(simulated, str):
            return {}
        inside, endpoints = vpc.inside_own_interval(observations, simulated), self.model.endpoints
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
    def replicates(self) -> int:
        """How many data sets are simulated."""
        return npde.replicate_count(self.fitted)

    @property
    def over_posterior(self) -> bool:
        """Whether each simulated data set has population values of its own."""
        return False

    @property
    def simulation_failure(self) -> str | None:
        return self._simulated if isinstance(self._simulated, str) else None

    def gaps(self) -> Iterator[str]:
        """What is missing from `samples`, and why."""
        events = self.fitted.events
        yield from self.fitted.failures()
        for_cwres, for_npde = residuals.MOST_SAMPLES_FOR_CWRES, self.replicates // npde.REPLICATES_PER_SAMPLE
        reasons = {
            "IWRES": "It needs an error with an SD; Student's has none with 2 degrees of freedom or fewer.",
            "CWRES": f"It needs all of a subject's IWRES, and at most {for_cwres:,} samples per subject.",
            "NPDE": f"It needs simulations that vary, and here at most {for_npde:,} samples per subject.",
        }
        if self.simulation_failure:
            del reasons["NPDE"]
            yield f"There are no NPDE, NPD or VPC, since the simulation failed. {self.simulation_failure}"
        if "CWRES" not in self.samples:
            del reasons["CWRES"]
        for name, reason in reasons.items():
            lost = np.flatnonzero(self.samples[name].isna() & self.fitted.measured)
            if len(lost):
                place = events.locate(int(events.schedule.observations.step[lost[0]]))
                yield f"{name} is empty on {len(lost):,} of the measured rows, first at {place}. {reason}"

    def _conditional(self, differences: Floats, sds: Floats) -> dict[str, Floats]:
        """Further residuals from the individual ones and their SDs."""
        return {}

    @cached_property
    def _simulated(self) -> Floats | str:
        """Of shape (samples, replicates), or why not. Dropping failed replicates would bias the rest."""
        events, schedule = self.fitted.events, self.fitted.events.schedule
        try:
            drawn = simulate_replicates(
                self.model,
                events,
                self.fitted.engine.machine,
                replicates=self.replicates,
                seed=checking_seed(self.seed),
                uncertainty=self.over_posterior,
            ).observations
        except KinfoldError as error:
            return str(error)
        return drawn.T[schedule.row[schedule.observations.step]]
