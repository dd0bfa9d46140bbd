"""A model with its values fixed, and the likelihood of each subject of a table.

A point u is a subject's standardised random effects: its prior is standard normal, and effects = root @ u.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.estimate.fitting import engine_to_fit, log_jacobians
from kinfold.estimate.laplace import log_determinant
from kinfold.estimate.likelihood import Scorer, observation_arguments
from kinfold.estimate.methods import needs_exact_hessian
from kinfold.estimate.modes import Levels, ModeFinder, Modes
from kinfold.estimate.objective import SEARCH_TOLERANCE
from kinfold.estimate.space import Space
from kinfold.estimate.starts import observation_counts
from kinfold.jit import cache
from kinfold.model import Model


class Patients:
    def __init__(self, model: Model, events: Events, machine: jit.Machine) -> None:
        self.model, self.events = model, events
        self.engine = engine = engine_to_fit(model, events, machine)
        space = Space(model, engine.layout)
        population = space.population(space.start)
        assert population is not None, "the model has checked its correlations"
        self.parameters, self.root = model.parameter_values(), population.root
        self.sds: Floats = np.array([effect.sd for effect in model.effects], float)[engine.layout.effect]
        # (subjects, entries): the effects that a subject has, and that are not switched off.
        self.varying: Flags = engine.layout.present & self.root.any(1)
        self.counts = observation_counts(engine)
        self._exact = needs_exact_hessian(engine)
        self._finder = ModeFinder(engine, use_expected=False)
        self.bounds = observation_arguments(engine)

    @functools.cached_property
    def constants(self) -> Floats:
        """Per subject: what turns a deviance into -2 log density of DV, which compares across models."""
        schedule = self.engine.schedule
        measured = (schedule.observations.censoring == 0) * math.log(2 * math.pi)
        subjects = schedule.subject_of(schedule.observations.step)
        return np.bincount(subjects, measured + log_jacobians(self.engine), len(self.counts)).astype(float)

    def deviances(self, subjects: Indices, points: Floats) -> Floats:
        """Of the levels alone, for a job per row. Infinite where the model cannot give them."""
        found = np.zeros(len(subjects))
        return np.where(self._score(subjects, points @ self.root.T, found, {}), np.inf, found)

    def level_deviances(self, effects: Floats, **bounds: Floats) -> Floats:
        """(the first subject's levels, rows of `effects`), infinite from a failure on.

        Against an open interval from `lower` to `upper`, a deviance is -2 log of a tail.
        """
        found = np.full((int(self.counts[0]), len(effects)), np.inf)
        self._score(np.zeros(len(effects), np.int32), effects, found, bounds)
        return found

    def _score(
        self, subjects: Indices, effects: Floats, found: Floats, bounds: Mapping[str, Floats]
    ) -> Indices:
        jobs = len(subjects)
        arguments = {
            **job_rows("parameters", self.parameters, jobs, len(self.parameters)),
            **job_rows("effects", effects, jobs, len(self.root)),
            **self.bounds,
            **bounds,
            "deviances": found,
            "level_stride": jobs if found.ndim > 1 else 0,
        }
        return self.engine.run(_kernel, (), subjects, arguments).status

    def observations_of(self, subject: int) -> slice:
        """Its place in `Schedule.observations`."""
        schedule = self.engine.schedule
        return slice(*np.searchsorted(schedule.observations.step, schedule.starts[subject : subject + 2]))

    def objectives(self, modes: Modes) -> Floats:
        """Each subject's share of the objective that `fit` reports."""
        return modes.deviance + (log_determinant(modes) if self._exact else modes.expected_log_determinant)

    def search(self, subjects: Indices, starts: Floats) -> Modes:
        """The nearest mode from each start."""
        return self._search(subjects, self.root, starts, SEARCH_TOLERANCE, second_order=self._exact)

    def glance(self, subjects: Indices, starts: Floats) -> Modes:
        """As `search`, but only to within about a tenth of a posterior SD."""
        return self._search(subjects, self.root, starts, _GLANCE, second_order=False)

    def search_given(
        self, subject: int, values: Floats, ridge: float
    ) -> Callable[[Indices, Floats], tuple[Floats, Floats]]:
        """A search in which each row of `values` stands for the subject's measured DV; censored ones stay.

        It takes rows and starts, and gives points and their deviances, in which the prior counts `ridge`
        times. Where a search fails, the deviance is infinite.
        """
        own, stretch = self.observations_of(subject), math.sqrt(ridge)
        measured = self.engine.schedule.observations.censoring[own] == 0
        with np.errstate(divide="ignore", invalid="ignore"):
            scored = np.where(self.engine.logged[own][measured], np.log(values), values)
        lower, upper = (
            np.tile(np.asarray(self.bounds[end])[own], (len(values), 1)) for end in ("lower", "upper")
        )
        lower[:, measured] = upper[:, measured] = scored

        def search(rows: Indices, starts: Floats) -> tuple[Floats, Floats]:
            levels = Levels(lower, upper, (rows * len(measured) - own.start).astype(np.int32))
            subjects, root = np.full(len(rows), subject, np.int32), self.root / stretch
            found = self._search(subjects, root, starts * stretch, _ROUGH, levels=levels, second_order=False)
            return found.point / stretch, np.where(found.status, np.inf, found.deviance)

        return search

    def linearised_variances(self, points: Floats) -> Floats:
        """(subjects, entries): each effect's posterior variance, were the model linear around these points.

        The residual variance is held at its value there. NaN where the model fails.
        """
        everyone = self.engine.everyone
        found = self._search(everyone, self.root, points, math.inf, second_order=False, scale_informs=False)
        variances = ((self.root @ found.expected_inverse) * self.root).sum(2)
        return np.where(found.status[:, None], np.nan, variances)

    def _search(
        self, subjects: Indices, root: Floats, starts: Floats, tolerance: float, **options: Any
    ) -> Modes:
        return self._finder(
            subjects, self.parameters, root, starts, directions=_NO_PARAMETERS, tolerance=tolerance, **options
        )


_NO_PARAMETERS = np.empty(0, np.int32)
# It leaves a mode within a hundredth of a posterior SD, which no regression on modes can tell.
_ROUGH = 1e-5
_GLANCE = 1e-2


@functools.lru_cache(maxsize=64)
def standard_points(count: int, dimensions: int, seed: int, stream: int = 0) -> Floats:
    """Scrambled Sobol points as standard normals. `count` is a power of 2.

    They are kept on disk, since importing SciPy's statistics takes ten times as long as dosing a patient.
    """
    import scipy

    key = f"sobol-{scipy.__version__}-{count}-{dimensions}-{seed}-{stream}"
    content = cache.load(key)
    if content is None:
        from scipy.special import ndtri
        from scipy.stats.qmc import Sobol

        sequence = Sobol(max(dimensions, 1), seed=np.random.default_rng([seed, stream]))
        content = ndtri(sequence.random(count)[:, :dimensions] + 2.0**-31).tobytes()
        cache.save(key, content)
    return np.frombuffer(content).reshape(count, dimensions)


def _kernel(plan: Plan) -> None:
    """Each level's deviance; or with a `level_stride` of 0, their sum."""
    job, deviance, stride = current_job(), jit.Cell(), jit.size("level_stride")
    parameters = read_row("parameters", job, plan.equations.parameter_count)
    effects = read_row("effects", job, jit.size("effect_count"))
    walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=0)
    scorer = Scorer(deviance.array, censored=True)
    for step in walk.steps():
        deviance.value = jit.where(jit.real(stride) > 0, 0, deviance.value)
        scored = scorer.add(walk, step)
        with jit.when(scored & walk.failure.alive):
            level = jit.Buffer("observation", "int32")[step]
            jit.Buffer("deviances")[level * stride + job] = deviance.value
    walk.failure.report(job)
