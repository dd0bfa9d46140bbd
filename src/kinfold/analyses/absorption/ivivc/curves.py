"""A formulation's dissolution as a smooth curve that never falls."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Floats
from kinfold.data.dissolution import Vessels

if TYPE_CHECKING:
    from scipy.interpolate import PchipInterpolator


@dataclass(frozen=True, eq=False)
class Curve:
    vessels: Vessels
    # From 0, with the shares of the dose that have dissolved.
    times: Floats
    shares: Floats
    # How far the vessels' mean falls below an earlier mean.
    fall: float

    def __call__(self, times: Floats) -> Floats:
        """After the last sample, what is left dissolves by first order, starting at the last rate."""
        end, last = self.times[-1], self.shares[-1]
        left, rate = max(1 - last, 1e-12), (last - self.shares[-2]) / (end - self.times[-2])
        tail = -left * np.expm1(-rate * np.maximum(times - end, 0) / left)
        return np.asarray((times >= 0) * self._spline(np.clip(times, 0, end)) + tail)

    def time_to(self, shares: Floats) -> Floats:
        """NaN for a share that was not measured."""
        fine = np.interp(
            np.linspace(0, 1, 20 * len(self.times)), np.linspace(0, 1, len(self.times)), self.times
        )
        return first_reaching(shares, fine, self(fine))

    @cached_property
    def _spline(self) -> "PchipInterpolator":
        from scipy.interpolate import PchipInterpolator

        return PchipInterpolator(self.times, self.shares)


def curve_of(vessels: Vessels) -> Curve:
    """Through the nearest rising values to the vessels' means. Shares above 1 stay: tablets have overage."""
    from scipy.optimize import isotonic_regression

    times, position, counts = np.unique(vessels.times, return_inverse=True, return_counts=True)
    means = np.bincount(position, vessels.dissolved) / counts
    # Rounded, as the spline divides by each rise.
    shares = np.maximum(isotonic_regression(means, weights=counts).x, 0).round(15)
    if times[0] > 0:
        times, shares = np.append(0, times), np.append(0, shares)
    return Curve(vessels, times, shares, float((np.maximum.accumulate(means) - means).max()))


def first_reaching(levels: Floats, times: Floats, rising: Floats) -> Floats:
    """NaN for a level outside the curve."""
    strictly = rising + 1e-12 * np.arange(len(rising))
    return np.asarray(np.interp(levels, strictly, times, np.nan, np.nan))
