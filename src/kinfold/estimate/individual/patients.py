"""A model with its values fixed, and the likelihood of each subject of a table.

A point u is a subject's standardised random effects: its prior is standard normal, and effects = root @ u.
"""

import functools
import math

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.estimate.fitting import engine_to_fit, log_jacobians
from kinfold.estimate.likelihood import Scorer, observation_arguments
from kinfold.estimate.modes import ModeFinder, Modes
from kinfold.estimate.objective import SEARCH_TOLERANCE
from kinfold.estimate.space import Space
from kinfold.estimate.starts import observation_counts
from kinfold.model import Model


class Patients:
    def __init__(self, model: Model, events: Events, machine: jit.Machine) -> None:
        self.model, self.events = model, events
        self.engine = engine = engine_to_fit(model, events, machine)
        space = Space(model, engine.layout)
        population = space.population(space.start)
        assert population is not None, "the model has checked its correlations"
        self.parameters, self.root = model.parameter_values(), population.root
        # (subjects, entries): the effects that a subject has, and that are not switched off.
        self.varying: Flags = engine.layout.present & self.root.any(1)
        self.counts = observation_counts(engine)
        self._finder = ModeFinder(engine, use_expected=False)
        self._observations = observation_arguments(engine)

    @functools.cached_property
    def constants(self) -> Floats:
        """Per subject: what turns a deviance into -2 log density of DV, which compares across models."""
        schedule = self.engine.schedule
        measured = (schedule.observations.censoring == 0) * math.log(2 * math.pi)
        subjects = schedule.subject_of(schedule.observations.step)
        return np.bincount(subjects, measured + log_jacobians(self.engine), len(self.counts)).astype(float)

    def deviances(self, subjects: Indices, points: Floats) -> Floats:
        """Of the levels alone, for a job per row. Infinite where the model cannot give them."""
        found, jobs = np.zeros(len(subjects)), len(subjects)
        arguments = {
            **job_rows("parameters", self.parameters, jobs, len(self.parameters)),
            **job_rows("effects", points @ self.root.T, jobs, len(self.root)),
            **self._observations,
            "deviances": found,
        }
        censored = bool(self.engine.schedule.observations.censoring.any())
        return np.where(self.engine.run(_kernel, (censored,), subjects, arguments).status, np.inf, found)

    def search(self, subjects: Indices, starts: Floats) -> Modes:
        """The nearest mode from each start."""
        return self._finder(
            subjects,
            self.parameters,
            self.root,
            starts,
            directions=_NO_PARAMETERS,
            tolerance=SEARCH_TOLERANCE,
        )


_NO_PARAMETERS = np.empty(0, np.int32)


@functools.lru_cache(maxsize=64)
def standard_points(count: int, dimensions: int, seed: int, stream: int = 0) -> Floats:
    """Scrambled Sobol points as standard normals. `count` is a power of 2."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    uniform = Sobol(max(dimensions, 1), seed=np.random.default_rng([seed, stream])).random(count)[
        :, :dimensions
    ]
    points: Floats = ndtri(uniform + 2.0**-31)
    points.flags.writeable = False
    return points


def _kernel(plan: Plan, censored: bool) -> None:
    job, deviance = current_job(), jit.Cell()
    parameters = read_row("parameters", job, plan.equations.parameter_count)
    effects = read_row("effects", job, jit.size("effect_count"))
    walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=0)
    scorer = Scorer(deviance.array, censored)
    for step in walk.steps():
        scorer.add(walk, step)
    jit.Buffer("deviances")[job] = deviance.value
    walk.failure.report(job)
