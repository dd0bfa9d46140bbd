"""Which estimates sit on a bound, and which the data cannot determine."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags
from kinfold.estimate.objective import Evaluation
from kinfold.estimate.space import Space

# Curvature on a log or logit scale at which a standard error spans a factor of a million.
_FLAT = 1e-2
# Of the information scaled to a unit diagonal.
_NULL_EIGENVALUE = 1e-8


@dataclass(frozen=True)
class Identifiability:
    """Each has one entry per coordinate of the space."""

    on_bound: Flags
    without_influence: Flags
    # Only a combination of these is determined.
    confounded: Flags
    # With the rest held still, these have an invertible information.
    independent: Flags

    @property
    def determined(self) -> Flags:
        return self.independent & ~self.confounded


def identifiability(space: Space, at: Evaluation) -> Identifiability:
    diagonal = at.information.diagonal()
    flat = diagonal < _FLAT
    flat[space.unbounded] = ~(diagonal * (1 + at.x**2) > 1e-12)[space.unbounded]
    on_bound = flat & space.near_bound(at.x, at.gradient)
    confounded, independent = np.zeros(len(flat), bool), ~flat
    while independent.any():
        kept = np.flatnonzero(independent)
        values, vectors = np.linalg.eigh(
            at.information[np.ix_(kept, kept)] / np.sqrt(np.outer(diagonal[kept], diagonal[kept]))
        )
        if values[0] > _NULL_EIGENVALUE:
            break
        confounded[kept[abs(vectors[:, 0]) > 0.02]] = True
        independent[kept[abs(vectors[:, 0]).argmax()]] = False
    return Identifiability(on_bound, flat & ~on_bound, confounded, independent)
