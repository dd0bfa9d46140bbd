"""Sequential Monte Carlo, for a posterior too curved or too large for importance sampling.

Particles start from the prior and take on the likelihood in steps. After each they are resampled, and
moved by Crank-Nicolson proposals around their own normal fit, which stay efficient in many dimensions.
"""

from collections.abc import Callable

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import AnalysisError
from kinfold.estimate.individual.cloud import normalised, systematic
from kinfold.estimate.individual.patients import standard_points

_PARTICLES = 32768
_MOST_STAGES, _MOST_MOVES = 100, 60
# Moves go on until the particles' correlation with where they started is below this.
_FORGOTTEN = 0.25
_ACCEPTANCE = 0.3


def tempered(
    deviances: Callable[[Floats], Floats], dimensions: int, seed: int
) -> tuple[Floats, float, float]:
    """Equally weighted points, the log of the likelihood's mean over the prior, and an effective size."""
    generator = np.random.default_rng(seed)
    points = standard_points(_PARTICLES, dimensions, seed)
    misfit, power, log_evidence, step, memory = deviances(points), 0.0, 0.0, 0.5, 0.0
    for _ in range(_MOST_STAGES if np.isfinite(misfit).any() else 0):
        rise = _next_rise(misfit, 1 - power)
        weights, log_mean, _ = normalised(-rise * misfit / 2)
        chosen, power, log_evidence = systematic(weights, _PARTICLES), power + rise, log_evidence + log_mean
        points, misfit = points[chosen], misfit[chosen]

        centre = points.mean(0)
        spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)) + 1e-14 * np.eye(dimensions))
        factor = axes * np.sqrt(spreads)
        origin = scores = (points - centre) @ (axes / np.sqrt(spreads))
        energy = power * misfit + (points**2).sum(1) - (scores**2).sum(1)
        for _ in range(_MOST_MOVES):
            tried = np.sqrt(1 - step**2) * scores + step * generator.standard_normal(scores.shape)
            moved = centre + tried @ factor.T
            their_misfit = deviances(moved)
            their_energy = power * their_misfit + (moved**2).sum(1) - (tried**2).sum(1)
            taken = their_energy - energy < 2 * generator.standard_exponential(_PARTICLES)
            scores, points = (np.where(taken[:, None], *pair) for pair in ((tried, scores), (moved, points)))
            misfit, energy = np.where(taken, their_misfit, misfit), np.where(taken, their_energy, energy)
            step = min(step * np.exp(taken.mean() - _ACCEPTANCE), 1)
            memory = float(max(((scores * origin).mean(0) / scores.std(0)).max(), 0))
            if memory < _FORGOTTEN:
                break
        if power >= 1 - 1e-12:
            return points, log_evidence, _PARTICLES / 2 * (1 - memory) / (1 + memory)
    raise AnalysisError("no values of the random effects come near these levels")


def _next_rise(misfit: Floats, most: float) -> float:
    """The step in the likelihood's power that leaves half of the particles effective."""
    low, high, wanted = most * 1e-15, most, np.isfinite(misfit).sum() / 2
    if normalised(-most * misfit / 2)[2] >= wanted:
        return most
    for _ in range(16):
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if normalised(-middle * misfit / 2)[2] >= wanted else (low, middle)
    return low
