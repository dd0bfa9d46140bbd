"""Other, distant parameter values with the same ideal observations, which no local test can see.

Exchanging two rates or capacities multiplies one parameter by some factor, and multiplies or divides another
by the same. So each pair is searched along those two lines. Well conditioned models are also refitted from
scattered starts. A tie that is found has been checked; finding none proves nothing.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.sensitivity.ideal import Ideal
from kinfold.analyses.pbpk.sensitivity.rank import Rank, scattered
from kinfold.arrays import Flags, Floats

_MOST_PAIRED = 20
_ALONG_LINE = np.geomspace(0.02, 7, 20)
_MOST_DIPS, _SCATTERED_STARTS, _ITERATIONS, _MOST_TIES = 32, 32, 60, 8
# With a smaller singular value, long curved valleys fit about as well as a true tie would.
_WELL_CONDITIONED = 1e-5
_SAME_CURVES = 1e-8
_SAME_VALUE = 1e-3


@dataclass(frozen=True)
class Ties:
    # For each tie, the values that differ from the model's.
    alternatives: list[dict[str, float]]
    # The parameters that were too many to search.
    skipped: list[str]


def find_ties(ideal: Ideal, first: Ideal, rank: Rank, generator: np.random.Generator) -> Ties:
    """`first` has only one of the subjects, for a quick look along the lines."""
    coordinates = ideal.problem.coordinates
    movable = np.flatnonzero(rank.independent)
    starts = _dips(first, movable[:_MOST_PAIRED].tolist())
    moving = starts != 0
    if 0 < rank.rank <= _MOST_PAIRED and rank.singular_values[rank.rank - 1] > _WELL_CONDITIONED:
        starts = np.vstack([starts, scattered(ideal, _SCATTERED_STARTS, 3, generator) * rank.independent])
        moving = np.vstack([moving, np.tile(rank.independent, (_SCATTERED_STARTS, 1))])
    ends, misfits = _descend(ideal, starts, moving)
    ends = ends[(misfits < _SAME_CURVES) & coordinates.inside(coordinates.at(ends)).all(1)]
    changed = abs(ends) > _SAME_VALUE
    # If halfway there fits too, it is a flat stretch and not a second solution.
    apart = changed.any(1) & (ideal.misfits(coordinates.at(ends / 2)) > 100 * _SAME_CURVES)
    found: list[Floats] = []
    for end in sorted(ends[apart], key=lambda end: np.count_nonzero(abs(end) > _SAME_VALUE)):
        if all(abs(end - other).max() > _SAME_VALUE for other in found):
            found.append(end)
    alternatives = []
    for end in found[:_MOST_TIES]:
        values = coordinates.at(end[None])[0, coordinates.positions]
        alternatives.append(
            {coordinates.names[k]: float(values[k]) for k in np.flatnonzero(abs(end) > _SAME_VALUE)}
        )
    return Ties(alternatives, [coordinates.names[k] for k in movable[_MOST_PAIRED:]])


def _dips(ideal: Ideal, movable: list[int]) -> Floats:
    """Where the misfit falls most sharply along each pair's lines."""
    coordinates = ideal.problem.coordinates
    axes = np.eye(len(coordinates.names))
    pairs = itertools.combinations(movable, 2)
    rays = [a * axes[i] + b * axes[j] for i, j in pairs for a in (1, -1) for b in (1, -1)]
    x = np.reshape(rays, (len(rays), 1, len(axes))) * _ALONG_LINE[:, None]
    points = coordinates.at(x.reshape(-1, len(axes)))
    inside, misfits = coordinates.inside(points).all(1), np.full(x.shape[:2], np.nan)
    misfits.flat[np.flatnonzero(inside)] = ideal.misfits(points[inside])
    before, here, after = misfits[:, :-2], misfits[:, 1:-1], misfits[:, 2:]
    dips = (here < before) & ~(here > after)
    depth = here[dips] / np.fmax(before, np.where(np.isfinite(after), after, 0))[dips]
    return np.asarray(x[:, 1:-1][dips][np.argsort(depth, kind="stable")[:_MOST_DIPS]])


def _descend(ideal: Ideal, starts: Floats, moving: Flags) -> tuple[Floats, Floats]:
    """Levenberg-Marquardt from every start at once, so that the starts fill the engine's lanes."""
    coordinates, x = ideal.problem.coordinates, starts.copy()
    if not len(x):
        return x, np.empty(0)
    misfits, departures, slopes = ideal.linearised(coordinates.at(x))
    damping, going = np.full(len(x), 0.1), np.flatnonzero(np.isfinite(misfits))
    for _ in range(_ITERATIONS):
        if not len(going):
            break
        jacobian = slopes[going] * moving[going, None]
        normal = jacobian.mT @ jacobian
        ridge = (damping * misfits**2)[going] * departures.shape[1] + 1e-15 * normal.trace(0, 1, 2) + 1e-300
        normal += ridge[:, None, None] * np.eye(x.shape[1])
        step = -np.linalg.solve(normal, jacobian.mT @ departures[going, :, None])[..., 0]
        trial = x[going] + step / np.maximum(abs(step).max(1, keepdims=True), 1)
        tried = ideal.linearised(coordinates.at(trial))
        better = tried[0] < misfits[going]
        stalled = better & (tried[0] > 0.999 * misfits[going]) | (abs(step).max(1) < 1e-10)
        for kept, new in zip((x, misfits, departures, slopes), (trial, *tried), strict=True):
            kept[going[better]] = new[better]
        damping[going] *= np.where(better, 0.3, 10)
        going = going[~stalled & (damping[going] < 1e4) & (abs(x[going]).max(1) < 12)]
    return x, misfits
