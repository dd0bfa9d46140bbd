"""The likelihood by importance sampling, around where the chains have been.

A subject's proposal mixes a normal with its draws' moments, a wider one, and the prior, which bounds the
weights. A batch is a lattice rule with a random shift: unbiased, and independent of every other batch.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.estimate.saem.iterations import Iterations, Run
from kinfold.estimate.saem.kernel import Solver
from kinfold.estimate.space import Population

# A batch's draws from each part of the mixture. A lattice needs a prime.
_COUNTS = (127, 61, 13)
BATCH = sum(_COUNTS)
# Rounds of batches go on until the objective's Monte Carlo error is this small, or the draws run out.
_WANTED_ERROR = 0.05
_BATCHES_PER_ROUND, _MOST_ROUNDS = 8, 16
# For a linear model, and for one that needs a solver's steps.
_MOST_DRAWS, _MOST_COSTLY_DRAWS = 2_000_000, 400_000
_NUMBERS_AT_ONCE = 2**21


class Proposal:
    def __init__(self, population: Population, means: Floats, variances: Floats) -> None:
        self.population = population
        own, axes = np.linalg.eigh(variances)
        own = np.maximum(own, 1e-14)
        # Directions that the levels say nothing about are not widened: among many, that is costly.
        known = np.minimum(own, 1)
        spreads = np.sqrt([own * (1.15 - 0.15 * known), own / (0.25 + 0.75 * known), np.ones_like(own)])
        # Standardised effects, turned onto each subject's own axes, make every part's variance diagonal.
        self._axes, self._spreads = axes, spreads[:, :, None]
        self._centres = np.multiply.outer([1, 1, 0], means[:, None] @ axes)

    def draw(self, subjects: Indices, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """A batch for each entry, and -2 log of its density as a deviance counts the prior's."""
        from scipy.special import ndtri

        centres, spreads = self._centres[:, subjects], self._spreads[:, subjects]
        parts = []
        for count, centre, spread in zip(_COUNTS, centres, spreads, strict=True):
            shifted = _lattice(count, centre.shape[2]) + rng.random(centre.shape)
            parts.append(centre + spread * ndtri(np.maximum(shifted - np.floor(shifted), 1e-16)))
        points = np.concatenate(parts, axis=1)
        scores = (points - centres) / spreads
        logs = -np.einsum("pjka,pjka->pjk", scores, scores) / 2 - np.log(spreads).sum(3)
        top = logs.max(0)
        density = np.tensordot(np.divide(_COUNTS, BATCH), np.exp(logs - top), 1)
        return points @ self._axes[subjects].mT, -2 * (top + np.log(density))


@functools.cache
def _lattice(count: int, dimensions: int) -> Floats:
    """Built component by component, each the best by the usual worst-case error (Sloan and Reztsov 2002)."""
    columns = np.outer(np.arange(count), np.arange(1, count // 2 + 1)) % count / count
    factors, product, chosen = 1 + 2 * (columns * (columns - 1) + 1 / 6), np.ones(count), []
    for _ in range(dimensions):
        chosen.append(int((product @ factors).round(9).argmin()))
        product = product * factors[:, chosen[-1]]
    return columns[:, chosen]


def normalised(excess: Floats) -> tuple[Floats, Floats]:
    """Normalised along the last axis, and -2 log of their mean before."""
    least = np.minimum(excess.min(-1, keepdims=True), 1e300)
    weights = np.exp((least - excess) / 2)
    total = weights.sum(-1, keepdims=True)
    return weights / np.maximum(total, 1e-300), (least - 2 * np.log(total / excess.shape[-1]))[..., 0]


@dataclass(frozen=True)
class Integral:
    """Per subject: its share of the objective with its Monte Carlo variance, and its effects' moments."""

    shares: Floats
    share_variances: Floats
    means: Floats
    variances: Floats
    # The mean number of rounds that a subject needed.
    rounds: float

    @property
    def error(self) -> float:
        return float(np.sqrt(self.share_variances.sum()))


def integrate(iterations: Iterations, run: Run, precise: bool) -> Integral:
    """A first round, which is not counted, mends the proposal where the chains mixed slowly."""
    solver = iterations.solver
    everyone, (count, n) = solver.engine.everyone, run.means.shape
    linearised = run.frames.factors @ run.frames.factors.mT
    # Few draws estimate a large variance matrix badly.
    trust = 1 / (1 + n * n / (len(run.path) - run.burn_in))
    variances = trust * run.variances + (1 - trust) * linearised
    pilot = _Batches(solver.rough, Proposal(run.population, run.means, variances), run.means)
    pilot.add(everyone, iterations)
    first = pilot.integral()
    if not precise:
        return first
    trust_pilot = np.nan_to_num(1 / (1 + n * n * np.maximum(first.share_variances, 1e-3)))[:, None]
    means = run.means + trust_pilot * (first.means - run.means)
    variances += trust_pilot[:, :, None] * (first.variances - variances)

    batches = _Batches(solver, Proposal(run.population, means, variances), means)
    subjects, spent = everyone, 0
    most = _MOST_DRAWS if solver.engine.plans[0].structure.linear else _MOST_COSTLY_DRAWS
    for _ in range(_MOST_ROUNDS):
        batches.add(subjects, iterations)
        found, spent = batches.integral(), spent + len(subjects) * _BATCHES_PER_ROUND * BATCH
        if not found.error > _WANTED_ERROR or spent > most:
            break
        gains = found.share_variances / batches.counts
        subjects = everyone[gains >= min(gains.sum() / count / 2, gains.max())]
    return found


class _Batches:
    def __init__(self, solver: Solver, proposal: Proposal, origins: Floats) -> None:
        self._solver, self._proposal, self._origins = solver, proposal, origins
        count, n = origins.shape
        self.counts = np.zeros(count)
        # Sums over batches, whose likelihoods are relative to that of the deviance in `_levels`.
        self._levels, self._masses, self._squares = np.full(count, 1e300), np.zeros(count), np.zeros(count)
        self._first, self._second = np.zeros((count, n)), np.zeros((count, n, n))

    def add(self, subjects: Indices, iterations: Iterations) -> None:
        n, draws = self._origins.shape[1], _BATCHES_PER_ROUND * BATCH
        for own in np.array_split(
            subjects, min(1 + len(subjects) * draws * n // _NUMBERS_AT_ONCE, len(subjects))
        ):
            points, densities = self._proposal.draw(own.repeat(_BATCHES_PER_ROUND), iterations.rng)
            points = points.reshape(len(own), draws, n)
            deviances = self._solver.deviances(self._proposal.population, own, points)
            iterations.report(1)
            excess = deviances - densities.reshape(len(own), draws)
            levels = np.minimum(self._levels[own], excess.min(1))
            weights = np.exp((levels[:, None] - excess) / 2) / BATCH
            old = np.exp((levels - self._levels[own]) / 2)
            masses, offsets = weights.reshape(len(own), -1, BATCH).sum(2), points - self._origins[own, None]
            weighted = offsets * weights[:, :, None]
            self._levels[own], self.counts[own] = levels, self.counts[own] + _BATCHES_PER_ROUND
            self._masses[own] = old * self._masses[own] + masses.sum(1)
            self._squares[own] = old**2 * self._squares[own] + (masses**2).sum(1)
            self._first[own] = old[:, None] * self._first[own] + weighted.sum(1)
            self._second[own] = old[:, None, None] * self._second[own] + weighted.mT @ offsets

    def integral(self) -> Integral:
        masses, counts = np.maximum(self._masses, 1e-300), self.counts
        relative = np.maximum(counts * self._squares / masses**2 - 1, 0) / (counts - 1)
        means = self._first / masses[:, None]
        variances = self._second / masses[:, None, None] - means[:, :, None] * means[:, None]
        # The logarithm of an unbiased mean is too low by half its relative variance.
        shares = self._levels - 2 * np.log(self._masses / counts) - relative
        return Integral(
            shares, 4 * relative, self._origins + means, variances, counts.mean() / _BATCHES_PER_ROUND
        )
