"""How each subject's effects follow the population's values, which stands in for mu-referencing.

EM is fast where the missing data are so defined that they say little about the estimates (Meng and van Dyk
1997). Here they are the effects' distances from where the linearised model expects them. For a parameter
with a well-informed effect that is the usual mu-referencing; for any other it is found just the same.
By Fisher's identity the mean gradient of the complete data is the likelihood's, however poor the
linearisation: that only adds noise.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.jumps import Jumps
from kinfold.estimate.modes import ModeFinder
from kinfold.estimate.saem.kernel import Draws, Solver
from kinfold.estimate.space import Population

# The information that holds a jump in its place, as a multiple of the prior's.
_PINNED = 1e6
# The share of a jump's movement that may be left, and the draws per subject that look for a threshold.
_SLIP, _PROBES = 0.02, 32


@dataclass(frozen=True)
class Frames:
    """Per subject, for its n standardised effects and the m free parameters' coordinates."""

    population: Population
    # Of the effects given the levels, as in `Normals`.
    factors: Floats
    whiteners: Floats
    # Their variance, but 0 across any jump of the likelihood.
    variances: Floats
    # (n, m): the slopes of the effects.
    drifts: Floats
    # (n + m, n + m): the levels' own.
    levels_information: Floats

    def scores(self, centres: Floats, draws: Draws, weights: Floats | float) -> tuple[Floats, Floats]:
        """Each subject's share of the objective's gradient, and its mean point. Weights add up to 1."""
        at, points, (count, n) = self.population, draws.points, centres.shape
        gradients = draws.gradients * weights
        # A Newton step from each draw gives the same mean, with next to no noise.
        mean, pulls = gradients.sum(1), gradients[:, :, :n] @ self.variances
        stepped, pull = points * weights - pulls, mean[:, None, :n] @ self.variances
        by_parameter = mean[:, n:] * at.slopes + (mean[:, None, :n] @ self.drifts)[:, 0]
        identity, lower = _masks(n)
        shortfall = identity - self.variances - stepped.mT @ points + centres[:, :, None] * pull
        by_variance = shortfall.reshape(count, -1) @ (at.variance_slopes * lower).reshape(-1, n * n).T
        return 2 * np.concatenate([by_parameter, by_variance], axis=1), stepped.sum(1)

    def carried(self, points: Floats, centres: Floats, to: "Frames") -> tuple[Floats, Floats]:
        """Draws and their centres, moved to where they would lie for another population.

        An effect keeps its value as far as the levels determine it, and otherwise its standardised value.
        """
        old, new, (_, n, m) = self.population, to.population, self.drifts.shape
        rows = centres[:, None]
        pulls = (rows + rows @ self.levels_information[:, :n, :n]) @ (old.frame_inverse @ new.frame)
        moved = (pulls @ to.variances)[:, 0] + to.drifts @ (new.x[:m] - old.x[:m])
        offsets = points - rows
        unchanged = offsets @ (new.frame_inverse @ old.frame).T
        return moved[:, None] + unchanged + (offsets - unchanged) @ to.variances, moved

    def information(self) -> Floats:
        """The objective's expected Hessian."""
        (_, n, m), slopes, own = self.drifts.shape, self.population.variance_slopes, self.levels_information
        information = np.zeros((m + len(slopes),) * 2)
        information[:m, :m] = 2 * (own[:, n:, n:] + own[:, n:, :n] @ self.drifts).sum(0)
        learnt = np.eye(n) - self.variances
        for part in np.array_split(learnt, 1 + learnt.size * len(slopes) // 2**22):
            products, shape = part @ slopes[:, None], (len(slopes), part.size)
            information[m:, m:] += products.reshape(shape) @ products.mT.reshape(shape).T
        return information


@functools.cache
def _masks(n: int) -> tuple[Floats, Floats]:
    """The identity, and what turns the slope of a variance into that of its Cholesky factor."""
    return np.eye(n), np.tri(n) - np.eye(n) / 2


class Linearisation:
    """A running mean of the levels' expected information at the chains' draws, for unstandardised effects."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self._find = solver, ModeFinder(solver.engine, use_expected=True)
        self.jumps = Jumps(solver.engine, solver.space)
        size = len(solver.engine.layout) + len(solver.space.free)
        self._mean, self._pins = np.zeros((2, len(solver.engine.everyone), size, size))
        self._change = np.eye(size)

    def updated(self, population: Population, points: Floats, weight: float) -> Frames:
        solver, (count, chains, n) = self._solver, points.shape
        found = self._find(
            solver.engine.everyone.repeat(chains),
            population.parameters,
            population.root,
            points.reshape(-1, n),
            directions=solver.space.free,
            tolerance=np.inf,
            fell_back=solver.stiff.repeat(chains),
            second_order=False,
        )
        solver.stiff[:] = found.fell_back.reshape(count, chains).all(1)
        found.information[:, :n, :n] -= np.eye(n)
        usable = (found.status == 0) & (abs(found.information).max((1, 2)) < 1e100)
        latest = np.where(usable[:, None, None], found.information, 0).reshape(count, chains, -1).mean(1)
        change = np.diag(np.append(np.ones(n), population.slopes))
        change[:n, :n] = population.frame_inverse
        self._mean += weight * (change.T @ latest.reshape(self._mean.shape) @ change - self._mean)
        if self.jumps.pinned:
            # A gradient misses a jump that moves, so the effects must follow in a way that keeps it still.
            change[n:, n:] = np.eye(len(change) - n)
            normals = self.jumps.normals(population, points[:, 0])
            pins = np.array([_PINNED * rows.T @ rows / max(len(rows), 1) for rows in normals])
            self._pins = change.T @ pins @ change
        return self.frames(population)

    def frames(self, population: Population) -> Frames:
        n, change = len(population.frame), self._change
        change[:n, :n], identity = population.frame, _masks(n)[0]
        own = change.T @ self._mean @ change
        try:
            roots = np.linalg.cholesky(own[:, :n, :n] + identity)
        except np.linalg.LinAlgError:
            # Rounding, where the fit is very bad.
            roots = np.linalg.cholesky(
                own[:, :n, :n] + identity * (1 + 1e-6 * abs(own).max((1, 2), keepdims=True))
            )
        factors = np.ascontiguousarray(np.linalg.inv(roots).mT)
        variances = factors @ factors.mT
        if self.jumps.pinned:
            pins = change.T @ self._pins @ change
            own, variances = own + pins, np.linalg.inv(roots @ roots.mT + pins[:, :n, :n])
        return Frames(
            population,
            factors,
            np.ascontiguousarray(roots.mT, float),
            variances,
            -variances @ own[:, :n, n:],
            own,
        )

    def misses_a_jump(self, frames: Frames, centres: Floats, rng: np.random.Generator) -> bool:
        """Whether a jump moves in these frames, so that the gradients were wrong."""
        population, (count, n) = frames.population, centres.shape
        if not self.jumps.pinned and not self.jumps.thresholds:
            return False
        points = centres[:, None] + rng.standard_normal((count, _PROBES, n)) @ frames.factors.mT
        normals = self.jumps.normals(population, points[:, 0]) if self.jumps.pinned else []
        for rows, variances, drifts in zip(normals, frames.variances, frames.drifts, strict=False):
            across, pushes = rows[:, :n], rows[:, n:]
            slips = across @ variances, (across @ drifts + pushes) / (1 + abs(pushes).max(0, initial=0))
            if any((abs(slip) > _SLIP).any() for slip in slips):
                return True
        return self.jumps.straddled(population, points)
