"""Groups of sampling times for a visual predictive check."""

import numpy as np

from kinfold.arrays import Floats

_FEWEST_SAMPLES = 10
_MOST_CUTS = 400
# The price of one more bin, in squared distance on axes of length 1. Evenly spread times then get about
# 9 bins for 150 samples, and about 20 at most.
_PRICE = 0.07
_PRICE_PER_SAMPLE = 4e-5


def bin_starts(times: Floats) -> list[int]:
    """The position in the sorted `times` at which each bin begins. Equal times share a bin.

    Equal counts alone would cut through the cluster around a nominal time. This is k-means, solved exactly,
    on two axes: the rank, and a logarithm that stretches the early times, where the curve moves fastest.
    """
    # Times after dose that are equal on paper differ by rounding, as 11 hours do when counted in days.
    apart = np.append(True, np.diff(times) > 1e-9 * abs(times).max())
    times = times[apart][apart.cumsum() - 1]
    elapsed, count = times - times[0], len(times)
    if not elapsed[-1]:
        return [0]
    axis = np.log1p(elapsed / np.quantile(elapsed[elapsed > 0], 0.2))
    axis /= axis[-1]
    # Candidates are the widest gaps, and a regular grid in case those all lie in one tail.
    gaps = np.diff(axis)
    widest = np.argsort(-gaps, kind="stable")[: _MOST_CUTS // 2] + 1
    regular = np.linspace(0, count - 1, _MOST_CUTS // 2).astype(int)
    cuts = np.append(np.unique(times.searchsorted(times[np.concatenate([widest, regular])])), count)
    rank = (times.searchsorted(times) + times.searchsorted(times, side="right")) / (2 * count)
    places = np.pad([axis, rank], ((0, 0), (1, 0)))
    sums, squares = (values.cumsum(axis=1).T[cuts] for values in (places, places**2))
    price = max(_PRICE, _PRICE_PER_SAMPLE * count)
    costs, previous = np.zeros(len(cuts)), np.zeros(len(cuts), int)
    for end in range(1, len(cuts)):
        sizes = cuts[end] - cuts[:end]
        scatter = (squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / sizes[:, None]).sum(axis=1)
        options = np.where(sizes >= min(_FEWEST_SAMPLES, count), costs[:end] + scatter + price, np.inf)
        previous[end], costs[end] = options.argmin(), options.min()
    starts = [previous[-1]]
    while starts[-1]:
        starts.append(previous[starts[-1]])
    return [int(cuts[start]) for start in reversed(starts)]
