"""Which draws of a posterior need solving, where each costs a run for every candidate.

A few are solved. A regression on their effects puts all the others in order, and only those near the end
of a target can be on the wrong side of it.
"""

from statistics import NormalDist

import numpy as np

from kinfold.analyses.dosing.records import Target
from kinfold.arrays import Flags, Floats, Indices

STRIDE = 16
FEW = slice(STRIDE // 2, None, STRIDE)
# Solved draws for each term of the regression.
_SUPPORT = 4


def few_first(count: int) -> Indices:
    """The positions of the `FEW`, and then of the others."""
    positions = np.arange(count, dtype=np.int32)
    return np.append(positions[FEW], np.delete(positions, FEW))


class Screen:
    """`effects` are equally weighted draws in the order of a key. The `FEW` among them have been solved."""

    def __init__(self, effects: Floats) -> None:
        count, scores = len(effects) // STRIDE, effects[:, effects.std(0) > 0]
        scores = (scores - scores.mean(0)) / scores.std(0)
        self._normal = np.array([NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)])
        first, second = np.triu_indices(scores.shape[1])
        terms = [np.ones((len(effects), 1)), self._normal.repeat(STRIDE)[:, None], scores]
        terms.append(
            scores[:, first] * scores[:, second] if len(first) < count // _SUPPORT else scores[:, :0]
        )
        self._terms = np.hstack(terms)[:, : count // _SUPPORT]

    def __call__(self, few: Floats, target: Target) -> tuple[Floats, Flags]:
        """For all draws: a value of the `few` that has their rank, and whether they are too near an end."""
        near, (lowest, highest) = np.zeros(len(self._terms), bool), _reach(few)
        sides = [few < end for end in target.values() if lowest < end <= highest]
        if not sides:
            return few.repeat(STRIDE), near
        # Among draws without a steady state there is no order to learn.
        ranks, bounded = few.argsort(kind="stable").argsort(), np.isfinite(few)
        inverse = np.linalg.pinv(self._terms[FEW][bounded])
        guesses = self._terms @ (inverse @ self._normal[ranks[bounded]])
        # The regression is least sure of draws that are unlike those it has seen.
        doubts = np.sqrt(np.vecdot(self._terms @ (inverse @ inverse.T), self._terms))
        own, rising = guesses[FEW], np.sort(guesses[FEW])
        usual = 2 * float(np.quantile((abs(own - rising[ranks]) / doubts[FEW])[bounded], 0.9))
        for below in sides:
            low, high = np.r_[-np.inf, rising, np.inf][below.sum() : below.sum() + 2]
            distances = abs(guesses - guesses.clip(low, high)) / doubts
            # A poor regression shows in those of the few that it puts on the wrong side.
            near |= distances <= max(usual, 1.5 * distances[FEW][below != (own < high)].max(initial=0))
        return np.sort(few)[rising.searchsorted(guesses).clip(0, len(few) - 1)], near


def _reach(few: Floats) -> tuple[float, float]:
    """A little beyond their range, as half a percent of all draws can lie past the last of the few."""
    first, low, high, last = np.sort(few)[[0, len(few) // 10, -len(few) // 10, -1]].tolist()
    return first - (low - first) if low < np.inf else first, last + (last - high) if last < np.inf else last
