"""The iterations: draw the effects, then take a damped scoring step on the complete data's gradient.

That is SAEM with an M-step of one Newton iteration (Gu and Kong 1998), which needs no sufficient statistics.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.estimate.priors import Penalty
from kinfold.estimate.saem.frames import Frames, Linearisation
from kinfold.estimate.saem.kernel import Normals, Solver
from kinfold.estimate.space import Population, Space

# The share of a scoring step that is taken while exploring, and the power by which it then falls.
_GAIN, _DECAY = 0.5, 0.7
_BLOCK_GAIN, _BLOCK_DRAWS = 0.3, 2000
# On a log or logit scale.
_LONGEST_STEP = 0.3
# Early on no SD's logarithm falls faster, so that the chains can still roam (simulated annealing).
_COOLING = 0.03
# A rise in the deviance that is no noise of a step.
_CLIFF = 10


@dataclass(frozen=True)
class Run:
    # (iterations + 1, coordinates), of which the first `burn_in` explored.
    path: Floats
    burn_in: int
    linearisation: Linearisation
    # At the mean of the later iterates, as are the objective's expected Hessian and the subjects' centres.
    frames: Frames
    information: Floats
    centres: Floats
    # Per subject, the mean and variance of its standardised draws after the burn-in.
    means: Floats
    variances: Floats
    # The coordinates of a lag that presses against a sampling time, as against a bound.
    blocked: Flags

    @property
    def population(self) -> Population:
        return self.frames.population

    def moved(self, to: Population, means: Floats) -> "Run":
        """After one more short step, which the subjects' `means` follow."""
        frames = self.linearisation.frames(to)
        means, centres = self.frames.carried(means[:, None], self.centres, frames)
        path = np.vstack([self.path, to.x])
        return replace(self, path=path, frames=frames, centres=centres, means=means[:, 0])


@dataclass(frozen=True)
class Iterations:
    solver: Solver
    penalty: Penalty | None
    chains: int
    rng: np.random.Generator
    # Called with how many more steps are done: iterations, and then rounds of importance draws.
    report: Callable[[int], None]

    def run(self, start: Population, modes: Floats, burn_in: int, averaging: int, free: Flags) -> Run:
        """The chains start at `modes`, and only the `free` coordinates move."""
        solver = self.solver.rough
        space, linearisation, total = solver.space, Linearisation(solver), burn_in + averaging
        centres, points, caution, due = modes.copy(), modes[:, None].repeat(self.chains, 1), 1.0, 0
        path, frames = np.tile(start.x, (total + 1, 1)), linearisation.frames(start)
        sound = frames, points, centres
        sums, squares, kept = np.zeros(modes.shape), np.zeros((*modes.shape, modes.shape[1])), 0
        cooled = slice(len(space.free), len(space.free) + len(space.variances.free_sds))
        lagging, cuts = linearisation.jumps.lagging, list[bool]()
        for k, end, gain in _blocks(burn_in, total, len(modes) * self.chains):
            population, rounds = frames.population, end - k
            if k >= due:
                frames = linearisation.updated(population, points, 1 if k < 20 else max(gain, 0.15))
                # While all else is wrong a lag may be pushed past a sample, and nothing would bring it back.
                stepper = _Stepper(space, frames, self.penalty, free & ~(lagging & (k < burn_in / 3)))
                due = k + min(1 + k // 6, 15 if k < burn_in else 40)
            near = Normals(centres, frames.factors, frames.whiteners)
            draws = solver.step(population, points, near, rounds, self.rng)
            self.report(rounds)
            path[k + 1 : end + 1] = population.x
            if draws.deviances.sum() < np.inf:
                scores, means = frames.scores(centres, draws, 1 / (self.chains * rounds))
                points = draws.points[:, rounds - 1 :: rounds]
                centres = centres + gain / 2 * (means - centres)
                sound, caution = (frames, points, centres), min(2 * caution, 1)
                if k >= burn_in:
                    sums += draws.points.sum(1)
                    squares += draws.points.mT @ draws.points
                    kept += self.chains * rounds
                step = caution * stepper.step(population, gain, scores.sum(0))
                if step[lagging].any():
                    share = _short_of_cliff(solver, population, points, step * lagging)
                    cuts += [share < 1] * (k >= burn_in)
                    if share < 1:
                        others = _Stepper(space, frames, self.penalty, free & ~lagging)
                        step = share * step + (1 - share) * caution * others.step(
                            population, gain, scores.sum(0)
                        )
                if k < burn_in / 2:
                    step[cooled] = np.maximum(step[cooled], -_COOLING)
                if step[lagging].any():
                    step[lagging] *= _short_of_cliff(solver, population, points, step * lagging)
                if moved := space.population(population.x + step):
                    old, frames = frames, linearisation.frames(moved)
                    points, centres = old.carried(points, centres, frames)
            else:
                # The last step took some chain to where the model fails.
                (frames, points, centres), caution = sound, max(caution / 4, 1e-3)
            path[end] = frames.population.x
        final = space.population(path[burn_in + averaging // 4 + 1 :].mean(0)) if free.any() else start
        last, frames = frames, linearisation.frames(final or sound[0].population)
        points, centres = last.carried(points, centres, frames)
        means = sums / kept if kept else centres
        variances = squares / max(kept, 1) - means[:, :, None] * means[:, None] * bool(kept)
        # A mean over several populations would hide a direction in which the information is 0.
        information = Linearisation(self.solver).updated(frames.population, points, 1).information()
        blocked = lagging & (2 * sum(cuts) > len(cuts))
        return Run(path, burn_in, linearisation, frames, information, centres, means, variances, blocked)


def _short_of_cliff(solver: Solver, at: Population, points: Floats, step: Floats) -> float:
    """The share of a lag's step to take. No gradient warns of the sample that it would leave without drug."""

    def deviance(share: float) -> float:
        moved = replace(at, parameters=solver.space.parameters(at.x + share * step)[0])
        return float(solver.deviances(moved, solver.engine.everyone, points[:, :1]).sum())

    most = deviance(0) + _CLIFF
    return next((share for share in (1, 0.3, 0.1) if deviance(share) < most), 0)


def _blocks(burn_in: int, total: int, chains: int) -> Iterator[tuple[int, int, float]]:
    """Each block's first iteration, its end, and its gain.

    Once the steps are small, several iterations draw at the same estimates and take their steps together.
    """
    gains, first = _GAIN * np.maximum(1 + (np.arange(total) - burn_in) / 2, 1) ** -_DECAY, 0
    while first < total:
        end = min(first + max(min(int(_BLOCK_GAIN / gains[first]), _BLOCK_DRAWS // chains), 1), total)
        yield first, end, float(gains[first:end].sum())
        first = end


class _Stepper:
    def __init__(self, space: Space, frames: Frames, penalty: Penalty | None, free: Flags) -> None:
        self._penalty, self._free, at = penalty, free, frames.population
        curvature = frames.information()
        curvature = curvature + (penalty(at)[2] if penalty else 0)
        # What counts as a large change: 1 on a transformed scale, or else enough to matter to a subject.
        scales, own = np.ones(len(at.x)), space.unbounded
        noticeable = np.sqrt(len(frames.drifts) / (abs(curvature[own, own]) + 1e-300))
        scales[own] = np.minimum(3 * noticeable, 1 + abs(at.x[own]) / 2)
        self._brakes = 1 / (_LONGEST_STEP * scales)
        # The ridge keeps what the data do not determine from wandering.
        ridge = 1e-4 * abs(curvature.diagonal()) + 0.05 / scales**2
        self._curvature = curvature * np.outer(free, free) + np.diag(ridge)

    def step(self, population: Population, gain: float, gradient: Floats) -> Floats:
        pull = gain * self._free * (gradient + self._penalty(population)[1] if self._penalty else gradient)
        step = np.linalg.solve(self._curvature + np.diag(abs(pull) * self._brakes), -pull)
        return np.asarray(step / (abs(step) * self._brakes).max(initial=1))
