"""The population objective, l + log det H summed over subjects at their modes, and its gradient.

FOCEI takes the expected Hessian for H and Laplace the exact one. The gradient allows for the modes
moving with the parameters, by the implicit function theorem (Almquist, Leander and Jirstrand 2015).
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.engine import Engine
from kinfold.estimate import laplace
from kinfold.estimate.kinks import KINK, round_off
from kinfold.estimate.modes import ModeFinder, Modes
from kinfold.estimate.priors import Penalty
from kinfold.estimate.space import Population, Space
from kinfold.estimate.starts import other_starts, timing_effects

Method = Literal["focei", "laplace"]

# Left undone by a mode search; a Newton step then removes its first-order effect.
SEARCH_TOLERANCE = 1e-9
_SAME_MODE = 1e-3
_INFORMATION_BINS = 32


@dataclass(frozen=True)
class Evaluation:
    """`value` includes any priors, and Laplace's guard.

    It is infinite if any subject failed; `modes` then says which and why.
    """

    population: Population
    modes: Modes
    value: float
    # Per subject: its share of the value, of the gradient in x, and its standardised mode.
    shares: Floats
    scores: Floats
    points: Floats
    gradient: Floats
    # The expected Hessian in x of the linearised model: never indefinite, and cheap.
    information: Floats

    @property
    def x(self) -> Floats:
        return self.population.x

    @property
    def effects(self) -> Floats:
        return _matvec(self.population.root, self.points)


class Objective:
    def __init__(self, engine: Engine, space: Space, method: Method, penalty: Penalty | None = None) -> None:
        self.engine, self.space, self.method, self._penalty = engine, space, method, penalty
        self.evaluations = 0
        self._find = ModeFinder(engine, use_expected=method == "focei")
        self._has_kinks = method == "focei" and timing_effects(engine).any()
        # The latest evaluation whose searches began at 0, which `explore` need not repeat.
        self._from_zero: Evaluation | None = None
        self._size = len(engine.layout)
        self._identity = np.eye(self._size)

    def curvature_inverse(self, modes: Modes) -> Floats:
        """The conditional variance of each subject's standardised effects, as this method sees it."""
        return modes.expected_inverse if self.method == "focei" else modes.exact_inverse

    def __call__(
        self,
        x: Floats,
        near: Evaluation | None = None,
        tolerance: float = SEARCH_TOLERANCE,
        only_if_below: float = math.inf,
    ) -> Evaluation | None:
        """The searches start from the modes that `near` predicts. None if x is no valid population.

        Laplace's costly gradient is left incomplete where the value is not below `only_if_below`.
        """
        with np.errstate(all="ignore"):
            population = self.space.population(x)
            if population is None:
                return None
            self.evaluations += 1
            start = np.zeros(self._size) if near is None else self._predict(near, population)
            modes = self._search(population, self.engine.everyone, start, tolerance, near)
            failed = np.flatnonzero(modes.status).astype(np.int32)
            if len(failed) and near is not None:
                modes.adopt(
                    failed, self._search(population, failed, near.points[failed], tolerance), slice(None)
                )
            if self.method == "laplace" and only_if_below < math.inf:
                rough = self._assemble(population, modes, complete=False)
                if not rough.value < only_if_below:
                    return rough
            found = self._assemble(population, modes)
            if near is None and tolerance == SEARCH_TOLERANCE:
                self._from_zero = found
            return found

    def explore(self, found: Evaluation) -> Evaluation:
        """Search afresh from fixed starts, so that the objective does not depend on the path taken.

        The mode that is reached from 0 stands, unless another is both higher and holds more of the
        likelihood: a narrow spike would describe the subject's share of the objective worse.
        """
        population, everyone = found.population, self.engine.everyone
        # Second derivatives cost as much as ten steps, and FOCEI needs them only at the modes that it keeps.
        brief = self.method == "focei" and not self._has_kinks
        search = partial(self._search, population, tolerance=SEARCH_TOLERANCE)
        with np.errstate(all="ignore"):
            if found is self._from_zero:
                modes = found.modes.chosen(everyone)
            else:
                modes = search(everyone, np.zeros(self._size), second_order=not brief)
            subjects, starts = other_starts(self.engine, modes)
            others = search(subjects, starts, second_order=not brief)
            (deviance, share), (other_deviance, other_share) = self._merits(modes), self._merits(others)
            better = np.flatnonzero(
                (other_deviance < deviance[subjects] - _SAME_MODE) & (other_share < share[subjects])
            )
            better = better[np.argsort(other_deviance[better], kind="stable")]
            improved, first = np.unique(subjects[better], return_index=True)
            modes.adopt(improved, others, better[first].astype(np.int32))
            same = abs(modes.deviance - found.modes.deviance) <= _SAME_MODE
            if self.method == "laplace":
                # Where a mode is about to vanish, points of equal deviance differ much in curvature.
                same &= abs(laplace.log_determinant(modes) - laplace.log_determinant(found.modes)) < 0.01
            else:
                # So do two on either side of a kink.
                same &= abs(modes.expected_log_determinant - found.modes.expected_log_determinant) < 0.05
            kept = np.flatnonzero((found.modes.status == 0) & (same | (modes.status > 0))).astype(np.int32)
            if len(kept) == len(everyone):
                return found
            modes.adopt(kept, found.modes, kept)
            if brief:
                changed = np.delete(everyone, kept)
                modes.adopt(changed, search(changed, modes.point[changed]), slice(None))
            return self._assemble(population, modes)

    def _merits(self, modes: Modes) -> tuple[Floats, Floats]:
        """Each job's deviance and its share of the objective; infinite where it failed."""
        width = modes.expected_log_determinant
        if self.method == "laplace":
            width = laplace.log_determinant(modes) + laplace.guard(modes)
        solved = modes.status == 0
        return np.where(solved, modes.deviance, np.inf), np.where(solved, modes.deviance + width, np.inf)

    def _search(
        self,
        population: Population,
        subjects: Indices,
        start: Floats,
        tolerance: float,
        near: Evaluation | None = None,
        second_order: bool = True,
    ) -> Modes:
        find = partial(
            self._find, parameters=population.parameters, root=population.root, directions=self.space.free
        )
        fell_back = None if near is None else near.modes.fell_back
        modes = find(
            subjects, start=start, tolerance=tolerance, fell_back=fell_back, second_order=second_order
        )
        if self._has_kinks:
            round_off(modes, lambda jobs, points: find(subjects[jobs], start=points, tolerance=np.inf))
        return modes

    def _predict(self, near: Evaluation, population: Population) -> Floats:
        old, count = near.population, len(self.space.free)
        change = population.x - old.x
        widening = (change[count:] @ _rows(old.variance_slopes)).reshape(self._size, self._size)
        pull = _matvec(widening, near.points) - _matvec(near.modes.mixed, change[:count] * old.slopes)
        moved = near.points + _matvec(near.modes.exact_inverse, pull)
        return _matvec(population.frame_inverse @ old.frame, moved)

    def _assemble(self, population: Population, modes: Modes, complete: bool = True) -> Evaluation:
        if self.method == "focei":
            log_determinant, slopes, guard = modes.expected_log_determinant, modes.log_determinant_slopes, 0.0
        else:
            log_determinant, guard = laplace.log_determinant(modes), laplace.guard(modes).sum()
            slopes = (
                laplace.slopes(self._find, self.space, population, modes) if complete else 0 * modes.gradient
            )
        shares, points, scores = self._by_subject(population, modes, log_determinant, slopes)
        value, gradient = float(shares.sum() + guard), scores.sum(0)
        information = self._information(population, modes)
        if self._penalty:
            added, slopes, curvature = self._penalty(population)
            value, gradient, information = value + added, gradient + slopes, information + curvature
        if modes.status.any() or not np.isfinite(value + gradient.sum() + information.sum()):
            value = np.inf
        return Evaluation(population, modes, value, shares, scores, points, gradient, information)

    def _by_subject(
        self, population: Population, modes: Modes, log_determinant: Floats, slopes: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Shares, modes and scores. Only one thread works here, so large arrays are changed in place."""
        n, m = self._size, len(self.space.free)
        # Twice the Newton step, backwards.
        back = _matvec(modes.exact_inverse, modes.gradient[:, :n])
        fall = np.einsum("ja,ja->j", back, modes.gradient[:, :n]) / 4
        smooth = fall < KINK
        shares = (
            modes.deviance
            + log_determinant
            - smooth * (np.einsum("ja,ja->j", back, slopes[:, :n]) / 2 + fall)
        )
        points = back * (-0.5 * smooth)[:, None]
        points += modes.point

        adjoint = _matvec(modes.exact_inverse, slopes[:, :n])
        back += adjoint
        scores = np.empty((len(population.x), len(shares)))
        by_parameter = np.add(modes.gradient[:, n:], slopes[:, n:], out=scores[:m].T)
        by_parameter -= _matvec(modes.mixed.mT, back)
        by_parameter *= population.slopes
        adjoint -= points
        by_variance = adjoint[:, :, None] * points[:, None, :]
        by_variance -= self.curvature_inverse(modes)
        np.einsum("jaa->ja", by_variance)[:] += 1
        np.einsum("kab,jab->kj", population.variance_slopes, by_variance, out=scores[m:])
        return shares, points, scores.T

    def _information(self, population: Population, modes: Modes) -> Floats:
        m = len(self.space.free)
        information = np.zeros((len(population.x),) * 2)
        information[:m, :m] = modes.unexplained.sum(0) * np.outer(2 * population.slopes, population.slopes)
        # Subjects are pooled to bound the work; that keeps every direction that any of them informs.
        edges, sizes = _bins(len(modes.deviance))
        learnt = (sizes * self._identity - np.add.reduceat(modes.expected_inverse, edges)) / np.sqrt(sizes)
        products = learnt @ population.variance_slopes[:, None]
        information[m:, m:] = _rows(products) @ _rows(products.mT).T
        return information


@lru_cache(maxsize=8)
def _bins(count: int) -> tuple[Indices, Floats]:
    """Where each pool of subjects begins, and its size."""
    edges = np.arange(0, count, -(-count // _INFORMATION_BINS), dtype=np.int32)
    return edges, np.diff(edges, append=count).astype(float)[:, None, None]


def _matvec(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...ab,...b->...a", matrices, vectors))


def _rows(array: Floats) -> Floats:
    return array.reshape(len(array), math.prod(array.shape[1:]))
