"""Each subject's conditional mode, and the derivatives there that the population objective needs.

Random effects are standardised: eta = root @ u, with u standard normal. So no variance matrix is ever
inverted, and one that is nearly singular does no harm. The subject's deviance l includes u'u.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine, Outcome, Status
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.engine.status import curable
from kinfold.estimate.likelihood import Likelihood, Sums, observation_arguments
from kinfold.estimate.matrices import Square
from kinfold.estimate.search import MOST_TRIALS, Search


@dataclass(frozen=True)
class Modes:
    """One entry per job. The directions are the n entries of u, then the m chosen parameters.

    In memory the jobs run fastest, so that `einsum` works across subjects, and not on tiny matrices.
    """

    point: Floats  # (n,)
    deviance: Floats
    gradient: Floats  # (n + m,) of l
    information: Floats  # (n + m, n + m): half of l's expected Hessian, whose first block is H
    mixed: Floats  # (n, m): half of l's exact second derivatives
    expected_inverse: Floats  # (n, n): of H
    expected_log_determinant: Floats
    log_determinant_slopes: Floats  # (n + m,) of log det H
    # Of K, half of l's exact Hessian in u. Where K is not positive, they are H's inverse and not finite.
    exact_inverse: Floats
    exact_log_determinant: Floats
    trials: Floats
    status: Indices
    step: Indices
    fell_back: Flags

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, self.step, self.fell_back)

    @staticmethod
    def joined(parts: Sequence["Modes"]) -> "Modes":
        return Modes(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Modes)))

    def chosen(self, jobs: Indices) -> "Modes":
        return Modes(*(getattr(self, field.name)[jobs] for field in fields(self)))

    def adopt(self, jobs: Indices, other: "Modes", chosen: Indices | slice) -> None:
        for field in fields(self):
            getattr(self, field.name)[jobs] = getattr(other, field.name)[chosen]


@dataclass(frozen=True)
class Levels:
    """Observations to score in place of the table's, in the form of `observation_arguments`."""

    lower: Floats
    upper: Floats
    # Per job: what to add to an observation's number in the table to find it here.
    shifts: Indices


class ModeFinder:
    def __init__(self, engine: Engine, use_expected: bool) -> None:
        self.engine = engine
        self._settings = (bool(engine.schedule.observations.censoring.any()), use_expected)
        self._observations = observation_arguments(engine)
        # How far rounding, or the choice of steps, may move a deviance.
        self._noise = 1e-12 if engine.plans[0].structure.linear else 1e-5

    def __call__(
        self,
        subjects: Indices,
        parameters: Floats,
        root: Floats,
        start: Floats,
        *,
        directions: Indices,
        tolerance: float,
        fell_back: Flags | None = None,
        levels: Levels | None = None,
        second_order: bool = True,
        scale_informs: bool = True,
    ) -> Modes:
        """Search until l is expected to fall by less than `tolerance`. If that is infinite, do not move.

        Without `second_order`, K, `mixed` and the slopes of log det H are left out. Without `scale_informs`,
        H lacks what the size of the residual error says about the random effects.
        """
        jobs, n, m = len(subjects), len(root), len(directions)
        shapes = [(n,), (), (n + m,), (n + m, n + m), (n, m), (n, n), (), (n + m,), (n, n), (), ()]
        outputs = {name: np.zeros((*shape, jobs)) for name, shape in zip(_OUTPUTS, shapes, strict=True)}
        arguments = {
            **job_rows("parameters", parameters, jobs, self.engine.equations.parameter_count),
            **job_rows("start", start, jobs, n),
            **self._observations,
            **({"shifts": np.zeros(jobs, np.int32)} if levels is None else vars(levels)),
            **outputs,
            "second_order": int(second_order),
            "scale_informs": int(scale_informs),
            "root": np.ascontiguousarray(root),
            "directions": directions,
            "job_count": jobs,
            "direction_count": n + m,
            "search_limits": np.array([tolerance, self._noise]),
        }
        outcome = self.engine.run(_kernel, self._settings, subjects, arguments, fell_back)
        by_job: dict[str, Any] = {
            name: array.transpose(-1, *range(array.ndim - 1)) for name, array in outputs.items()
        }
        return Modes(**by_job, **vars(outcome))


_OUTPUTS = [field.name for field in fields(Modes) if field.name not in ("status", "step", "fell_back")]


def _kernel(plan: Plan, censored: bool, use_expected: bool) -> None:
    """First-order passes until no lane searches, then one of second order; all through the same code."""
    job, n, everything = current_job(), jit.size("effect_count"), jit.size("direction_count")
    root, inverse, exact = Square(n), Square(n), Square(n)
    for a in jit.count(n):
        for b in jit.count(n):
            root[a, b] = jit.Buffer("root")[a * n + b]
    values = read_row("parameters", job, plan.equations.parameter_count)
    search = Search(read_row("start", job, n), n)
    sums = Sums(jit.Array(1), Square(everything), jit.Array(everything))
    gradient = jit.Array(everything)
    status, failed_step, obstacle, finished = (jit.Cell() for _ in range(4))

    def write(name: str, number: jit.Number, position: jit.Number = 0) -> None:
        jit.Buffer(name)[jit.size("job_count") * position + job] = number

    for trial in jit.repeat_while(lambda: finished.value.equals(0), MOST_TRIALS + 1):
        last_pass = 1 - jit.highest(search.going.value)
        paired = n * last_pass * jit.size("second_order")
        directions = jit.Directions(n + (everything - n) * last_pass, paired, everything, n)
        with jit.when((search.going.value > 0) | ((last_pass > 0) & search.started)):
            with jit.when(last_pass > 0):
                inverse.copy_from(search.information)
                write("expected_log_determinant", inverse.invert())
            deviance, fault, step = jit.Cell(), jit.Cell(), jit.Cell()
            with jit.differentiating(directions):
                parameters, effects = _start_pass(plan, job, values, search.trial, root, sums, directions)
                walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order=2)
                likelihood = Likelihood(sums, directions, censored, jit.Buffer("shifts", "int32")[job])
                for position in walk.steps():
                    likelihood.add(walk, position, inverse if use_expected else None)
                deviance.value = sums.deviance[0]
                slopes = jit.Cell()
                for a in jit.count(directions.first):
                    gradient[a] = jit.derivative(sums.deviance, 0, a) / 2
                    slopes.value += gradient[a] + sums.information[a, a]
                    for b in jit.count(a):
                        sums.information[b, a] = sums.information[a, b]
                for a in jit.count(directions.paired):
                    for b in jit.count(a, n):
                        exact[a, b] = exact[b, a] = jit.derivative(sums.deviance, 0, a, b) / 2 + a.equals(b)
                    for b in jit.count(n, everything):
                        second = jit.derivative(sums.deviance, 0, a, b) / 2
                        write("mixed", second, a * (everything - n) + b - n)
                walk.failure.require(jit.finite(slopes.value), Status.NOT_FINITE)
                fault.value, step.value = walk.failure.status.value, walk.failure.step.value
            for a in jit.count(n):
                deviance.value += search.trial[a] * search.trial[a]
                gradient[a] += search.trial[a]
                sums.information[a, a] += 1

            # A trial that fails is only rejected; but a search that such trials hem in may need more means.
            with jit.when(~search.started | (last_pass > 0) | (fault.value > 0)):
                status.value, failed_step.value = fault.value, step.value
            obstacle.value = jit.where(curable(fault.value), fault.value, obstacle.value)
            with jit.when(last_pass.equals(0)):
                write("trials", trial + 1)
                tried = jit.where(fault.value > 0, float("nan"), deviance.value)
                search.update(tried, gradient, sums.information, trial >= MOST_TRIALS - 1)
            with jit.when(last_pass > 0):
                hemmed_in = (obstacle.value > 0) & (inverse.multiply(gradient, search.step) > 1e-4)
                status.value = jit.where(hemmed_in, obstacle.value, status.value)
                write("deviance", deviance.value)
                log_determinant = exact.invert()
                write("exact_log_determinant", log_determinant)
                for a in jit.count(n):
                    write("point", search.trial[a], a)
                    for b in jit.count(n):
                        write("expected_inverse", inverse[a, b], a * n + b)
                        entry = jit.where(jit.finite(log_determinant), exact[a, b], inverse[a, b])
                        write("exact_inverse", entry, a * n + b)
                for a in jit.count(everything):
                    write("gradient", 2 * gradient[a], a)
                    write("log_determinant_slopes", sums.log_determinant_slopes[a], a)
                    for b in jit.count(everything):
                        write("information", sums.information[a, b], a * everything + b)
        finished.value = last_pass
    write("status", status.value)
    write("failed_step", failed_step.value)


def _start_pass(
    plan: Plan,
    job: jit.Value,
    values: jit.Array,
    point: jit.Array,
    root: Square,
    sums: Sums,
    directions: jit.Directions,
) -> tuple[jit.Array, jit.Array]:
    """Empty the sums; return the parameters and random effects, with their directions seeded."""
    n = root.size
    sums.deviance[0] = 0
    for a in jit.count(directions.first):
        sums.log_determinant_slopes[a] = 0
        for b in jit.count(a + 1):
            sums.information[a, b] = 0
    parameters, effects, product = jit.Array(values.length), jit.Array(n), jit.Array(n)
    root.multiply(point, product)
    for a in jit.count(n):
        effects[a] = product[a]
        for b in jit.count(n):
            jit.seed(effects, a, b, root[a, b])
    for position in jit.count(values.length):
        parameters[position] = values[position]
    for direction in jit.count(n, directions.first):
        position = jit.highest(jit.Buffer("directions", "int32")[direction - n])
        jit.seed(parameters, position, direction, 1.0)
    return parameters, effects
