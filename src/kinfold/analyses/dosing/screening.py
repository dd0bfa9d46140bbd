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
        near, sides = np.zeros(len(self._terms), bool), [few < end for end in target.values()]
        if not (sides := [below for below in sides if below.any() and not below.all()]):
            return few.repeat(STRIDE), near
        # Among draws without a steady state there is no order to learn.
        ranks, bounded = _ranks(few), np.isfinite(few)
        slopes = np.linalg.lstsq(self._terms[FEW][bounded], self._normal[ranks[bounded]])[0]
        places = _ranks(self._terms @ slopes)
        own, rising = places[FEW], np.sort(places[FEW])
        usual = STRIDE * (2 * float(np.quantile(abs(_ranks(own) - ranks)[bounded], 0.9)) + 2)
        for below in sides:
            end = rising[below.sum() - 1 : below.sum() + 1].mean()
            # A poor regression shows in those of the few that it puts on the wrong side.
            furthest = abs(own - end)[below != (own < end)].max(initial=0)
            near |= abs(places - end) <= max(usual, 1.5 * furthest)
        return np.sort(few)[rising.searchsorted(places).clip(0, len(few) - 1)], near


def _ranks(values: Floats | Indices) -> Indices:
    return values.argsort(kind="stable").argsort().astype(np.int32)
