"""Groups of virtual subjects on one regimen, and their exposures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kinfold import jit
from kinfold.analyses.pbpk.scaling.children import Columns
from kinfold.analyses.pbpk.scaling.regimen import Regimen
from kinfold.arrays import Floats
from kinfold.data import Events, read_events
from kinfold.errors import AnalysisError
from kinfold.model import Model
from kinfold.simulation import simulate_exposure, simulate_replicates
from kinfold.simulation.exposure import with_accumulator
from kinfold.simulation.population import Population
from kinfold.simulation.probes import Probes

if TYPE_CHECKING:
    import pandas as pd

METRICS = ("auc24", "auc", "peak", "trough")
PERCENTILES = (5, 50, 95)
# The share of an AUC that may lie beyond the horizon.
_TAIL = 1e-6
_INSTANT = 1e-8
_LONGEST_DAYS = 20_000


@dataclass(frozen=True)
class Cohort:
    """Subjects are numbered from 1 in every cohort, so that all cohorts share their random effects."""

    covariates: Columns
    count: int
    # Without random effects.
    typical: bool = False


@dataclass(frozen=True)
class Trial:
    model: Model
    regimen: Regimen
    target: str
    machine: jit.Machine
    seed: int
    # When a single course has left the body. None if it never does, or if the doses are repeated.
    horizon: float | None = None
    # By when it has peaked, which may be after the first day.
    latest_peak: float = -math.inf

    def table(self, cohort: Cohort, factor: ArrayLike = 1.0) -> "pd.DataFrame":
        """The event table. `factor` multiplies every dose, for all subjects or for each."""
        import pandas as pd

        regimen, model = self.regimen, self.model
        rows: list[dict[str, Any]] = [
            {
                "TIME": regimen.start + each.time,
                "EVID": 1,
                "AMT": each.amount,
                "CMT": model.states[each.state].name,
                "RATE": each.amount / each.duration if each.duration > 0 else each.duration,
                "II": each.interval,
                "ADDL": each.doses - 1,
                "SS": each.steady,
            }
            for each in regimen.series
        ]
        if regimen.opening < regimen.start:
            rows.insert(0, dict.fromkeys(rows[0], 0) | {"TIME": regimen.opening, "EVID": 2, "CMT": None})
        subject, row = np.divmod(np.arange(cohort.count * len(rows)), len(rows))
        table = pd.DataFrame(rows).iloc[row].reset_index(drop=True)
        table.insert(0, "ID", subject + 1)
        factors = np.broadcast_to(factor, cohort.count)[subject]
        table["AMT"] *= factors
        table["RATE"] *= np.where(table["RATE"] > 0, factors, 1)
        for need in (need for need in model.covariates if need.name not in table):
            values = cohort.covariates[need.name][subject]
            is_text = need.levels and isinstance(need.levels[0], str)
            table[need.name] = np.array(need.levels)[values.astype(int)] if is_text else values
        return table.assign(
            **{name: 1 for name in model.needs.occasions if name != "dose" and name not in table}
        )

    def exposures(
        self, cohort: Cohort, factor: ArrayLike = 1.0, draws: int = 0, only: str | None = None
    ) -> Mapping[str, Floats]:
        """By metric, (parameter draws or 1, subjects). With `only` another, there is no peak."""
        events, (start, end) = self._events(cohort, factor), self.regimen.window
        population = Population(
            self.model, events.schedule.subjects, replicates=draws or 1, seed=self.seed,
            uncertainty=bool(draws), typical=cohort.typical,
        )  # fmt: skip
        levels, areas = self._at(
            events, population, [start, end - _INSTANT * (end - start), *filter(None, [self.horizon])]
        )
        total = areas[-1] - areas[0] if self.horizon or self.regimen.is_repeated else np.nan * areas[0]
        found = {
            "auc24": (areas[1] - areas[0]) * self.regimen.day / (end - start),
            "auc": total,
            "trough": levels[1],
        }
        if only in (None, "peak"):
            found["peak"] = simulate_exposure(
                self.model, events, self.machine, self.target, (start, max(end, self.latest_peak)),
                replicates=draws or 1, seed=self.seed, uncertainty=bool(draws), typical=cohort.typical,
            ).peak  # fmt: skip
        return found

    def profiles(self, cohort: Cohort, factor: float, times: Floats) -> Floats:
        """(PERCENTILES, times), without residual error."""
        events = self._events(cohort, factor).with_times(times)
        drawn = simulate_replicates(
            self.model, events, self.machine, replicates=1, seed=self.seed, outputs=[self.target]
        )
        is_added = events.frame["EVID"].to_numpy() != 1
        values = drawn.outputs[self.target][0][is_added].reshape(cohort.count, -1)[:, -len(times) :]
        return np.asarray(np.percentile(values, PERCENTILES, axis=0))

    def with_horizon(self, typical: Cohort) -> "Trial":
        """Several times what the slowest typical subject needs, to leave room for slower individuals."""
        regimen, start = self.regimen, self.regimen.start
        events, trial = self._events(typical, 1.0), self
        span = max(regimen.day, 2 * (regimen.end - start))
        while not regimen.is_repeated and span < _LONGEST_DAYS * regimen.day:
            try:
                found = simulate_exposure(
                    self.model, events, self.machine, self.target, (start, start + span), typical=True
                )
            except AnalysisError:
                break
            late = 4 * (float(found.peak_time.max()) - start)
            if (found.auc > 0).all() and (abs(found.trough) * span < _TAIL * found.auc).all():
                return replace(self, horizon=start + 4 * span, latest_peak=max(start + late, regimen.end))
            if late < span and trial is self:
                trial = replace(self, latest_peak=start + span)
            span *= 4
        return trial

    def _at(self, events: Events, population: Population, times: list[float]) -> Floats:
        """(the value and its integral, times, replicates, subjects), without the costly search for peaks."""
        events = events.with_times([max(times) + self.regimen.day / 24])
        starts, shape = (
            events.schedule.starts.astype(np.intp),
            (population.replicates, len(events.schedule.subjects)),
        )
        replicate, subject = np.indices(shape).reshape(2, -1)
        probes = Probes(
            events,
            population,
            self.machine,
            starts[subject],
            starts[subject + 1] - 1,
            replicate.astype(np.int32),
        )
        node = self.model.nodes_by_name[self.target]
        equations, area = with_accumulator(self.model.equations, node)
        job = np.tile(np.arange(len(subject)), len(times))
        return probes.values(equations, [node, area], job, np.repeat(times, len(subject))).reshape(
            2, len(times), *shape
        )

    def _events(self, cohort: Cohort, factor: ArrayLike) -> Events:
        return read_events(self.table(cohort, factor), self.model.needs, scored=False)
