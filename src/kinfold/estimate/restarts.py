"""Second tries, from the false minima into which distant initial values often lead."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.estimate.descent import MOST_EVALUATIONS, Descent, Ending, descend
from kinfold.estimate.flip_flop import EXCHANGED, FLIP_FLOP, mirror_image
from kinfold.estimate.hopping import WORTH_MOVING, hops, lower_beyond
from kinfold.estimate.identifiability import Identifiability, identifiability
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.pooling import pooled_optima
from kinfold.estimate.region import Region
from kinfold.estimate.roles import logarithm_parameters, noise_parameters

# What a flip-flop solution that the initial values did not lead to must gain: chi-squared's 95% point.
_SIGNIFICANT = 3.84
# Evaluations: for a second try to get below the first, and after which no more hops begin.
_PATIENCE, _HOPPING = 100, 1000
# Per observation: a deviance that shows a start to be absurd, and a fall that shows it to have been poor.
_HOPELESS, _FAR_FALL = 100.0, 0.25
# On the logarithmic scale: a parameter of such a start was 2.5 times off.
_FAR_MOVE = 0.9
# On that scale: a pooled fit this near to a minimum has found the same one.
_SAME_PLACE = 0.5
# The curvature at which a standard error on that scale is 0.5.
_SHARP = 8.0
# On the logarithmic scale: a coordinate that has gone this far may have run onto a plateau.
LONG_WAY = 2.0


def minimise(
    objective: Objective, first: Evaluation, progress: Callable[[int, float], None]
) -> tuple[Descent, Identifiability, list[str]]:
    """The whole search, with the results of `_with_restarts`."""
    if not len(first.x):
        descent = Descent(first, Ending.MINIMUM, (first.value,))
        return descent, identifiability(objective, first), []
    start = first
    if first.modes.deviance.sum() > _HOPELESS * len(objective.engine.schedule.observations.step):
        # So far out, the subjects' searches do not finish and the gradient is noise.
        pooled = [at for x in _pooled_starts(objective, first) if (at := objective(x))]
        start = min([first, *pooled], key=lambda at: at.value)
    descent = descend(objective, start, progress)
    if start is not first:
        descent = replace(descent, trace=(first.value, *descent.trace))
    return _with_restarts(objective, descent, progress)


def _with_restarts(
    objective: Objective, first: Descent, progress: Callable[[int, float], None]
) -> tuple[Descent, Identifiability, list[str]]:
    """The best descent, what it determines, and anything that the user should hear about it."""
    tries, space = _Tries(objective, first, progress), objective.space
    if lost := not first.converged or _began_far_off(objective, first):
        for x in _pooled_starts(objective, first.best):
            if not _is_at(objective, x, tries.kept):
                tries.improves(objective(x), wary=True)
    if (mirror := mirror_image(objective, tries.kept.best.x)) is not None:
        tries.improves(objective(mirror))
        if lost and tries.is_flipped(tries.kept):
            # The variances have adapted to the exchanged rates, and may hold the search there.
            tries.improves(objective(_with_initial_variances(objective, mirror)))
    _hop(objective, tries)
    known, x = identifiability(objective, tries.kept.best), tries.kept.best.x
    # Early steps, taken while everything else was still wrong, may have pushed these out of play.
    strayed = ~known.determined & (abs(x - space.start) > LONG_WAY)
    if strayed.any() and tries.improves(objective(np.where(strayed, space.start, x))):
        known = identifiability(objective, tries.kept.best)
    warnings = []
    if (mirror is not None or tries.kept is not first) and tries.is_flipped(tries.kept):
        warnings.append(FLIP_FLOP)
    elif mirror is not None or (tries.kept is not first and tries.is_flipped(first)):
        warnings.append(EXCHANGED)
    return tries.kept, known, warnings


class _Tries:
    """Keeps the best of several descents. Together they get as many evaluations as the first."""

    def __init__(self, objective: Objective, first: Descent, progress: Callable[[int, float], None]) -> None:
        self.kept, self._objective, self._progress = first, objective, progress
        self._most = objective.evaluations + MOST_EVALUATIONS

    def improves(self, start: Evaluation | None, wary: bool = False) -> bool:
        """If `wary`, a flip-flop solution must be significantly better."""
        objective, kept = self._objective, self.kept
        if start is None or not np.isfinite(start.value):
            return False
        most = min(objective.evaluations + _PATIENCE, self._most)
        known = kept.best if _is_sharp(objective, kept) else None
        other = descend(objective, start, self._progress, most, known)
        if other.ending is Ending.EXHAUSTED and (other.best.value < kept.best.value or not kept.converged):
            other = descend(objective, other.best, self._progress, self._most)
        gain = kept.best.value - other.best.value
        if not other.converged or gain < (WORTH_MOVING if kept.converged else -WORTH_MOVING):
            return False
        if wary and gain < _SIGNIFICANT and self.is_flipped(other) and not self.is_flipped(kept):
            return False
        self.kept = replace(other, trace=kept.trace + other.trace)
        return True

    def is_flipped(self, descent: Descent) -> bool:
        return mirror_image(self._objective, descent.best.x) is not None


def _hop(objective: Objective, tries: _Tries) -> None:
    most = objective.evaluations + _HOPPING
    while (before := tries.kept).converged:
        for move in hops(objective, before.best, before.is_rough):
            if objective.evaluations > most:
                return
            tries.improves(lower_beyond(objective, tries.kept.best, move))
        if tries.kept is before or not (before.is_rough or tries.kept.is_rough):
            return


def _with_initial_variances(objective: Objective, x: Floats) -> Floats:
    count = len(objective.space.free)
    return np.append(x[:count], objective.space.start[count:])


def _began_far_off(objective: Objective, descent: Descent) -> bool:
    """If so, the initial values say little about which of several minima is meant."""
    space, best = objective.space, descent.best
    if descent.trace[0] - best.value <= _FAR_FALL * len(objective.engine.schedule.observations.step):
        return False
    moves = abs(best.x - space.start)[: len(space.free)] / _scales(objective, best)
    # An error that grows may be making up for a false minimum; one that shrinks was perhaps only cautious.
    initial, final = (space.parameters(x)[0][space.free] for x in (space.start, best.x))
    cautious = _sizes_noise(objective) & (final > 0) & (final < initial)
    return bool((moves > np.where(cautious, LONG_WAY, _FAR_MOVE)).any())


def _is_at(objective: Objective, pooled: Floats, descent: Descent) -> bool:
    """But for the residual error, which in a pooled fit stands in for the random effects too."""
    space, best = objective.space, descent.best
    near = abs(pooled - best.x)[: len(space.free)] < _SAME_PLACE * _scales(objective, best)
    return _is_sharp(objective, descent) and bool((near | _sizes_noise(objective)).all())


def _is_sharp(objective: Objective, descent: Descent) -> bool:
    """A minimum with nothing on a plateau, beside which a lower one might lie unseen."""
    curvatures = descent.best.information.diagonal() * Region(objective.space, descent.best).scales ** 2
    return descent.converged and bool((curvatures > _SHARP).all())


def _sizes_noise(objective: Objective) -> Flags:
    return np.isin(objective.space.free, noise_parameters(objective.engine.equations))


def _scales(objective: Objective, at: Evaluation) -> Floats:
    """Per free parameter: the move that is like a factor of e."""
    space = objective.space
    is_logarithm = np.isin(space.free, logarithm_parameters(objective.engine.equations))
    return np.where(is_logarithm, 1.0, Region(space, at).scales[: len(space.free)])


def _pooled_starts(objective: Objective, at: Evaluation) -> list[Floats]:
    """Parameters from around the initial values and `at`, with the initial variances."""
    space, count = objective.space, len(objective.space.free)
    if not count:
        return []
    reached = np.where(abs(at.x - space.start) > 2 * LONG_WAY, space.start, at.x)
    centres, scales = np.array([space.start, reached])[:, :count], _scales(objective, at)
    return [_with_initial_variances(objective, x) for x in pooled_optima(objective, at, centres, scales)]
