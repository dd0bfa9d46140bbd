"""The objective near a run's estimates, from importance draws: its value, gradient and Hessian."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.modes import Modes
from kinfold.estimate.objective import SEARCH_TOLERANCE, Evaluation, Objective
from kinfold.estimate.region import Region
from kinfold.estimate.saem.importance import BATCH, Proposal, integrate, normalised
from kinfold.estimate.saem.iterations import Iterations, Run
from kinfold.estimate.saem.kernel import Solver
from kinfold.estimate.space import Population
from kinfold.estimate.starts import timing_effects

# Over all subjects: for a gradient, and at most for one along each coordinate, where the weights are uneven.
_GRADIENT_DRAWS, _HESSIAN_DRAWS = 8000, 600_000
# For differences of the likelihood itself: the draws, and the step in standard errors.
_VALUE_DRAWS, _VALUE_STEP = 40_000, 0.5


class _Sample(NamedTuple):
    points: Floats
    densities: Floats


class SampledObjective(Objective):
    """`best` is at the estimates. Elsewhere only the gradient differs, by the Hessian on common draws."""

    _least_draws = _GRADIENT_DRAWS

    def __init__(self, iterations: Iterations, run: Run, at_modes: Evaluation, precise: bool = True) -> None:
        solver, penalty, self._rng = iterations.solver, iterations.penalty, iterations.rng
        super().__init__(solver.engine, solver.space, "focei", penalty)
        self.run, self._solver, self._report = run, solver, iterations.report
        self.integral = integrate(iterations, run, precise)
        self._proposal = Proposal(run.population, self.integral.means, self.integral.variances)
        self._columns: dict[int, Floats] = {}
        added, _, curvature = penalty(run.population) if penalty else (0.0, 0, 0)
        self._prior_curvature: Floats | int = curvature
        self._base = replace(
            at_modes,
            value=float(self.integral.shares.sum()) + added,
            shares=self.integral.shares,
            information=(run.information + self._prior_curvature) * np.outer(~run.blocked, ~run.blocked),
        )
        # Independent evaluations at the estimates, whose mean is `best`.
        self.repeats = list[Evaluation]()
        self.refine()

    def refine(self) -> None:
        """Double the draws behind `best`."""
        self.repeats += [
            self._scored(self._solver.rough, self._base.x, self._drawn())
            for _ in range(len(self.repeats) or 2)
        ]
        self.best = replace(
            max(self.repeats, key=lambda each: each.value),
            scores=np.mean([each.scores for each in self.repeats], axis=0),
            gradient=np.mean([each.gradient for each in self.repeats], axis=0),
        )

    def __call__(
        self,
        x: Floats,
        near: Evaluation | None = None,
        tolerance: float = SEARCH_TOLERANCE,
        only_if_below: float = np.inf,
    ) -> Evaluation:
        """The first move along a coordinate sets the step of the differences."""
        move, gradient = x - self.best.x, self.best.gradient
        for k in np.flatnonzero(move).tolist():
            if k not in self._columns:
                with np.errstate(all="ignore"):
                    self._columns[k] = self._column(k, move[k]) - self._bend(k)
            gradient = gradient + move[k] * self._columns[k]
        return replace(self.best, gradient=gradient)

    def curvature_inverse(self, modes: Modes) -> Floats:
        return self.integral.variances

    def improved(self) -> Population:
        """The best of several lengths of a scoring step."""
        step, sample = Region(self.space, self.best).step(self.best.information, 0.5)[0], self._drawn()
        places = [self.space.population(self.best.x + length * step) for length in (0.25, 0.5, 1, 2, 4)]
        return min(
            filter(None, places),
            key=lambda at: (
                self._shares(self._solver.rough, at.x, sample).sum()
                + (self._penalty(at)[0] if self._penalty else 0)
            ),
            default=self.run.population,
        )

    def _bend(self, k: int) -> Floats:
        """The curvature that a log or logit scale adds where some gradient remains."""
        move = 1e-5 * (np.arange(len(self.best.x)) == k)
        up, down = (self.space.natural(self.best.x + way * move).jacobian[k, k] for way in (1, -1))
        return np.where(move, self.best.gradient * np.nan_to_num((up - down) / (up + down)) / 1e-5, 0)

    def _column(self, k: int, step: float) -> Floats:
        """Where all is smooth, a short step to one side will do. Kinks need many draws to cross them."""
        kinks = ("abs", "min", "max", "lt", "le")
        nodes = self.engine.equations.nodes
        if timing_effects(self.engine).any() or any(node.operation in kinks for node in nodes):
            return (self._gradient(k, step) - self._gradient(k, -step)) / (2 * step)
        return (self._gradient(k, step / 10) - self._anchor) / (step / 10)

    def _gradient(self, k: int, step: float) -> Floats:
        x = self._base.x.copy()
        x[k] += step
        found = self._scored(self._solver.rough, x, self._sample)
        return found.gradient + (0 if np.isfinite(found.value) else np.nan)

    @functools.cached_property
    def _anchor(self) -> Floats:
        return self._gradient(0, 0)

    @functools.cached_property
    def _sample(self) -> _Sample:
        """One heavy or steep draw can ruin a Hessian, so each one's influence is capped (Ionides 2008)."""
        points, densities = self._drawn()
        draws, (_, count, n) = self._solver.rough.gradients(self.run.population, points), points.shape
        pulls = draws.gradients[:, :, :n]
        steepness = np.maximum((pulls @ self.run.frames.variances * pulls).sum(2) / (2 * n), 1)
        influence = normalised(draws.deviances - densities)[0] * count * steepness
        return _Sample(points, densities - 2 * np.log(np.maximum(influence / np.sqrt(count), 1)))

    def _drawn(self) -> _Sample:
        count, n = self.integral.means.shape
        wanted = min(_GRADIENT_DRAWS * self.integral.rounds, _HESSIAN_DRAWS / (1 + len(self.space.names)))
        batches = max(round(max(wanted, self._least_draws) / (count * BATCH)), 1)
        points, densities = self._proposal.draw(self.engine.everyone.repeat(batches), self._rng)
        return _Sample(points.reshape(count, -1, n), densities.reshape(count, -1))

    def _scored(self, solver: Solver, x: Floats, sample: _Sample) -> Evaluation:
        if (population := self.space.population(x)) is None:
            return replace(self._base, value=np.inf)
        scores = self._scores(solver, population, sample)
        self._report(1)
        gradient = scores.sum(0) + (self._penalty(population)[1] if self._penalty else 0)
        gradient = gradient * ~self.run.blocked
        value = self._base.value if np.isfinite(gradient).all() else np.inf
        return replace(self._base, population=population, value=value, scores=scores, gradient=gradient)

    def _scores(self, solver: Solver, population: Population, sample: _Sample) -> Floats:
        frames = self.run.linearisation.frames(population)
        points, centres = self.run.frames.carried(sample.points, self.run.centres, frames)
        draws = solver.gradients(population, points)
        # The move is affine, so its Jacobian is the same for all of a subject's draws.
        weights, shares = normalised(draws.deviances - sample.densities)
        scores, _ = frames.scores(centres, draws, weights[:, :, None])
        return np.where(np.isfinite(shares)[:, None], scores, np.nan)

    def _shares(self, solver: Solver, x: Floats, sample: _Sample) -> Floats:
        if (population := self.space.population(x)) is None:
            return np.full(len(sample.points), np.inf)
        old, new, centres = self.run.frames, self.run.linearisation.frames(population), self.run.centres
        points, _ = old.carried(sample.points, centres, new)
        corners, moved = old.carried(centres[:, None] + np.eye(centres.shape[1]), centres, new)
        _, shares = normalised(solver.deviances(population, self.engine.everyone, points) - sample.densities)
        return np.asarray(shares - 2 * np.linalg.slogdet(corners - moved[:, None])[1])


class DifferencedObjective(SampledObjective):
    """For jumps that the frames do not hold still. Differences of the likelihood itself see them."""

    _least_draws = _VALUE_DRAWS

    def refine(self) -> None:
        if not self.repeats:
            # The linearised model knows nothing of what the jumps tell; the spread of the scores does.
            linearised, (count, size) = self.run.information, self._base.scores.shape
            trust, sample = (count - 1) / (count + size), self._drawn()
            for _ in range(2):
                scores = np.nan_to_num(self._scores(self._solver.rough, self.run.population, sample))
                spread = (scores - scores.mean(0)).T @ scores / 2
                information = trust * spread + (1 - trust) * linearised + self._prior_curvature
                self._base = replace(self._base, information=information)
        super().refine()

    def _steps(self) -> Floats:
        errors = np.sqrt(2 / (self._base.information.diagonal() + 1e-300))
        return np.asarray(np.minimum(_VALUE_STEP * errors, 0.2 * Region(self.space, self._base).scales))

    def _column(self, k: int, step: float) -> Floats:
        step = 2 * float(self._steps()[k])
        return (self._gradient(k, step) - self._gradient(k, -step)) / (2 * step)

    def _scores(self, solver: Solver, population: Population, sample: _Sample) -> Floats:
        x, steps = population.x, self._steps()
        changes = [
            self._shares(solver, x + move, sample) - self._shares(solver, x - move, sample)
            for move in np.diag(steps)
        ]
        return np.asarray(np.transpose(changes) / (2 * steps))
