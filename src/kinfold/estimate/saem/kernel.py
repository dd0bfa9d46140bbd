"""What a lane does for one chain of a subject's random effects: Metropolis steps, then a gradient, in rounds.

A point u is standardised, so that the effects are root @ u, and its deviance includes u'u.
"""

import functools
from typing import NamedTuple

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import read_row
from kinfold.engine.status import curable
from kinfold.estimate.likelihood import Scorer, observation_arguments
from kinfold.estimate.matrices import Square
from kinfold.estimate.space import Population, Space

# In one iteration: draws from the prior, random walks, and joint moves. Many effects get more moves.
_PRIORS, _WALKS, _JOINTS = 2, 6, 2
# Per solver step. The error in a deviance, about 1e-4, is far below that of any sampling.
_ROUGH_TOLERANCE = 1e-4


class Draws(NamedTuple):
    """The arrays begin with (subjects, draws)."""

    points: Floats
    # Infinite where the model fails; the gradient is then 0.
    deviances: Floats
    # Of half the deviance: in the n effects, then in the m free parameters.
    gradients: Floats


class Normals(NamedTuple):
    """Per subject, a normal approximation to its conditional distribution."""

    centres: Floats
    # Times its transpose, the variance; and its inverse.
    factors: Floats
    whiteners: Floats


class Solver:
    def __init__(self, engine: Engine, space: Space) -> None:
        self.engine, self.space = engine, space
        # Per subject: whether to go straight to the second solver.
        self.stiff: Flags = np.zeros(len(engine.everyone), bool)
        self._settings = (bool(engine.schedule.observations.censoring.any()),)
        self._constants = {
            **observation_arguments(engine),
            **dict.fromkeys((*Normals._fields, "normal", "uniform"), np.zeros(0)),
            "walks": 0,
            "directions": space.free,
            "parameters_stride": 0,
            "start_stride": len(engine.layout),
        }

    @functools.cached_property
    def rough(self) -> "Solver":
        """About twice as fast: for all but the likelihood that is reported."""
        own = self.engine
        if own.plans[0].structure.linear:
            return self
        engine = Engine(own.equations, own.schedule, own.machine, tolerance=_ROUGH_TOLERANCE)
        other = Solver(engine, self.space)
        other.stiff = self.stiff
        return other

    def deviances(self, population: Population, subjects: Indices, points: Floats) -> Floats:
        return self._run(population, subjects, points, 0, 1, {"passes": 1}).deviances

    def gradients(self, population: Population, points: Floats) -> Draws:
        return self._run(population, self.engine.everyone, points, 1, 1, {"passes": 0})

    def step(
        self, population: Population, points: Floats, near: Normals, rounds: int, rng: np.random.Generator
    ) -> Draws:
        """So many more draws of the first chain, then of the second, and so on."""
        subjects, chains, n = points.shape
        walks, joints = min(2 * n, max(_WALKS, n // 3)), _JOINTS * (1 + (n > 3))
        draws, passes = subjects * chains * rounds, 1 + _PRIORS + walks + joints
        noise = {
            "normal": rng.standard_normal(draws * ((_PRIORS + joints) * n + walks)),
            "uniform": rng.random(draws * 2 * passes),
        }
        more = near._asdict() | noise | {"passes": passes, "walks": walks}
        return self._run(population, self.engine.everyone, points, 1, rounds, more)

    def _run(
        self,
        population: Population,
        subjects: Indices,
        start: Floats,
        slopes: int,
        rounds: int,
        more: dict[str, object],
    ) -> Draws:
        count, each, n = start.shape
        shape, width = (count, each * rounds), slopes * (n + len(self.space.free))
        found = Draws(np.empty((*shape, n)), np.empty(shape), np.empty((*shape, width)))
        arguments = {
            **self._constants,
            **found._asdict(),
            **more,
            "parameters": population.parameters,
            "start": np.ascontiguousarray(start),
            "root": np.ascontiguousarray(population.root),
            "direction_count": width,
            "rounds": rounds,
        }
        jobs = subjects.repeat(each)
        self.engine.run(_kernel, self._settings, jobs, arguments, self.stiff[jobs])
        return found


def _kernel(plan: Plan, censored: bool) -> None:
    job, n, width = current_job(), jit.size("effect_count"), jit.size("direction_count")
    chain, root, product = _Chain(job, n), Square(n), jit.Array(n)
    for a in jit.count(n):
        for b in jit.count(n):
            root[a, b] = jit.Buffer("root")[a * n + b]
    # The engine runs the job again, with more means, if any proposal needed them.
    obstacle, gradient = jit.Cell(), jit.Array(width)

    def walked(point: jit.Array, order: int) -> tuple[jit.Cell, jit.Value]:
        parameters, effects = read_row("parameters", job, plan.equations.parameter_count), jit.Array(n)
        root.multiply(point, product)
        for a in jit.count(n):
            effects[a] = product[a]
            if order:
                for b in jit.count(n):
                    jit.seed(effects, a, b, root[a, b])
        if order:
            for a in jit.count(n, width):
                jit.seed(parameters, jit.highest(jit.Buffer("directions", "int32")[a - n]), a, 1.0)
        walk = Walk(plan, job, parameters, effects, plan.equations.endpoint_nodes, order)
        deviance = jit.Cell()
        scorer = Scorer(deviance.array, censored)
        for step in walk.steps():
            scorer.add(walk, step)
        fault = walk.failure.status.value
        obstacle.value = jit.where(curable(fault), fault, obstacle.value)
        return deviance, fault

    for turn in jit.count(jit.size("rounds")):
        draw = job * jit.size("rounds") + turn
        for number in jit.count(jit.highest(jit.minimum(turn, 1)), jit.size("passes")):
            chain.propose(draw, number)
            deviance, fault = walked(chain.trial, 0)
            chain.judge(draw, number, jit.where(fault > 0, np.inf, deviance.value))
        result = jit.Cell(chain.deviance.value)
        with jit.when(jit.real(width) > 0):
            total, squares = jit.Cell(), chain.squares(chain.point)
            with jit.differentiating(jit.Directions(width, 0, width, 0)):
                deviance, fault = walked(chain.point, 1)
                for a in jit.count(width):
                    gradient[a] = jit.derivative(deviance.array, 0, a) / 2
                    total.value += gradient[a]
                result.value = jit.where(
                    (fault > 0) | ~jit.finite(total.value), np.inf, deviance.value + squares
                )
            for a in jit.count(n):
                gradient[a] += chain.point[a]
            for a in jit.count(width):
                jit.Buffer("gradients")[draw * width + a] = jit.where(
                    jit.finite(result.value), gradient[a], 0
                )
        for a in jit.count(n):
            jit.Buffer("points")[draw * n + a] = chain.point[a]
        jit.Buffer("deviances")[draw] = result.value
    jit.Buffer("status")[job] = obstacle.value


class _Chain:
    """Pass 0 scores the start. Then come draws from the prior, random walks along axes of the normal
    approximation, and moves of all effects that would leave that approximation unchanged.
    """

    def __init__(self, job: jit.Value, n: jit.Value) -> None:
        self.n = n
        self.point, self.trial = read_row("start", job, n), read_row("start", job, n)
        self.centre, self.offset, self.image = (jit.Array(n) for _ in range(3))
        self.factor, self.whitener = Square(n), Square(n)
        # `bias` is -2 log of the ratio of the proposal's densities, forth over back.
        self.deviance, self.bias = jit.Cell(np.inf), jit.Cell()
        subject = jit.Buffer("subjects", "int32")[job]
        with jit.when(jit.real(jit.size("passes")) > 1):
            for a in jit.count(n):
                self.centre[a] = jit.Buffer("centres")[subject * n + a]
                for b in jit.count(n):
                    self.whitener[a, b] = jit.Buffer("whiteners")[(subject * n + a) * n + b]
                    self.factor[a, b] = jit.Buffer("factors")[(subject * n + a) * n + b]

    def propose(self, draw: jit.Value, number: jit.Value) -> None:
        n, position = self.n, jit.real(number) - 1
        walks, joint = position - _PRIORS, position - _PRIORS - jit.size("walks")
        with jit.when((position >= 0) & (walks < 0)):
            for a in jit.count(n):
                self.trial[a] = self._normal(draw, jit.size("walks") + position * n + a)
            self.bias.value = self.squares(self.trial) - self.squares(self.point)
        with jit.when((walks >= 0) & (joint < 0)):
            # Lengths vary thirtyfold, which needs no tuning and survives a poor approximation.
            length = self._normal(draw, walks) * jit.exp(2.1 - 3.4 * self._uniform(draw, number, 0))
            turn = walks + jit.floor(n * self._uniform(draw, 0, 0))
            axis = turn - n * jit.floor((turn + 0.5) / n)
            for a in jit.count(n):
                self.offset[a] = jit.where(axis.equals(a), length, 0)
            self.factor.multiply(self.offset, self.image)
            for a in jit.count(n):
                self.trial[a] = self.point[a] + self.image[a]
            self.bias.value = 0
        with jit.when(joint >= 0):
            for a in jit.count(n):
                self.offset[a] = self._normal(draw, jit.size("walks") + (_PRIORS + joint) * n + a)
            self.factor.multiply(self.offset, self.image)
            fresh = jit.minimum(0.1 + 1.5 * self._uniform(draw, number, 0), 1)
            kept = jit.sqrt(1 - fresh * fresh)
            for a in jit.count(n):
                self.trial[a] = (
                    self.centre[a] + kept * (self.point[a] - self.centre[a]) + fresh * self.image[a]
                )
            self.bias.value = self._distance(self.trial) - self._distance(self.point)

    def judge(self, draw: jit.Value, number: jit.Value, of_levels: jit.Value) -> None:
        """Move to the trial, or stay. A chain that stands where the model fails takes any way out."""
        deviance, allowance = of_levels + self.squares(self.trial), jit.Cell()
        with jit.when(jit.real(number) > 0):
            allowance.value = self.bias.value - 2 * jit.log(self._uniform(draw, number, 1))
        accepted = (deviance < self.deviance.value + allowance.value) | jit.real(number).equals(0)
        with jit.when(accepted):
            self.deviance.value = deviance
            for a in jit.count(self.n):
                self.point[a] = self.trial[a]

    def _normal(self, draw: jit.Value, position: jit.Value) -> jit.Value:
        walks = jit.size("walks")
        return jit.Buffer("normal")[draw * (walks + (jit.size("passes") - 1 - walks) * self.n) + position]

    def _uniform(self, draw: jit.Value, number: jit.Value | int, which: int) -> jit.Value:
        return jit.Buffer("uniform")[2 * (draw * jit.size("passes") + number) + which]

    def squares(self, vector: jit.Array) -> jit.Value:
        total = jit.Cell()
        for a in jit.count(self.n):
            total.value += vector[a] * vector[a]
        return total.value

    def _distance(self, point: jit.Array) -> jit.Value:
        for a in jit.count(self.n):
            self.offset[a] = point[a] - self.centre[a]
        self.whitener.multiply(self.offset, self.image)
        return self.squares(self.image)
