"""The factor on the dose at which an exposure reaches a goal."""

import math
from collections.abc import Callable

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import AnalysisError

_TOLERANCE = 1e-4
_MOST_STEPS = 25
_LARGEST_STEP = math.log(5)


def matching_factor(exposure: Callable[[float], float], goal: float, guess: float) -> float:
    """NaN if there is none. Secants on log scales, kept within what is bracketed; exact at once if linear."""
    low, high, x = -math.inf, math.inf, math.log(guess)
    previous: tuple[float, float] | None = None
    for _ in range(_MOST_STEPS):
        try:
            ratio = exposure(math.exp(x)) / goal
        except AnalysisError:
            # A dose beyond what a saturable pathway can clear has no steady state.
            ratio = math.inf
        miss = math.log(ratio) if ratio > 0 else -math.inf
        if abs(miss) < _TOLERANCE:
            return math.exp(x)
        low, high = (low, x) if miss > 0 else (x, high)
        slope = (miss - previous[1]) / (x - previous[0]) if previous and x != previous[0] else 1.0
        previous = (x, miss) if math.isfinite(miss) else previous
        x -= float(np.clip(miss / slope if 0 < slope < math.inf else miss, -_LARGEST_STEP, _LARGEST_STEP))
        if not low < x < high:
            x = (low + high) / 2
    return math.nan


def interpolated_factors(factors: Floats, exposures: Floats, goals: Floats) -> Floats:
    """For each column of `exposures`, which has a row for each of the rising `factors`."""
    with np.errstate(all="ignore"):
        x, miss = np.log(factors), np.log(exposures / goals)
        left = np.clip((miss < 0).sum(0) - 1, 0, len(x) - 2)
        below, above = (np.take_along_axis(miss, (left + k)[None], 0)[0] for k in (0, 1))
        return np.asarray(np.exp(x[left] - below * (x[left + 1] - x[left]) / (above - below)))
