"""Minima next door. The objective jumps where a subject changes its mode, and a descent cannot see past."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.region import Region
from kinfold.estimate.starts import timing_inputs

# In standard errors.
_HOP = 2.0
# On the logarithmic scale. A narrow SD hides the mode of a subject whose dose is very late or early.
_WIDENING = 1.0
_RANDOM_HOPS = 6
_MOST_STEPS = 3
# How much more the objective may fall than the expected information promises.
_OPTIMISM = 2.0
WORTH_MOVING = 0.05


def hops(objective: Objective, at: Evaluation, rough: bool) -> list[Floats]:
    """Moves that change the timing of doses, if that is random; and any others, if `at` is on a jump."""
    engine, space = objective.engine, objective.space
    effects = timing_inputs(engine, "effect")
    if not (effects or rough):
        return []
    scales = Region(space, at).scales
    covariance = np.linalg.inv(at.information / 2 + np.diag(scales**-2.0))
    parameters = np.flatnonzero(np.isin(space.free, timing_inputs(engine, "parameter")))
    sds = len(space.free) + np.flatnonzero(np.isin(space.variances.free_sds, effects))
    # The other estimates follow, so that the smooth part of the objective rises least.
    moves = [_HOP * covariance[k] / np.sqrt(covariance[k, k]) for k in (*parameters, *sds)]
    if rough:
        values, vectors = np.linalg.eigh(covariance)
        draws = np.random.default_rng(0).normal(size=(_RANDOM_HOPS, len(values)))
        moves += list(draws @ (vectors * np.sqrt(abs(values))) @ vectors.T)
    return [*_WIDENING * np.eye(len(at.x))[sds], *(way * move for move in moves for way in (1, -1))]


def lower_beyond(objective: Objective, best: Evaluation, move: Floats) -> Evaluation | None:
    """A lower point that a few Newton steps reach after the move. They stop once none is in prospect."""
    at, goal = objective(best.x + move), best.value - WORTH_MOVING
    at = at and objective.explore(at)
    for left in range(_MOST_STEPS, -1, -1):
        if at is None or not np.isfinite(at.value):
            return None
        if at.value < goal:
            return at
        step, expected = Region(objective.space, at).step(at.information, 1.0)
        if not left or at.value - _OPTIMISM * expected > goal:
            return None
        at = objective(at.x + step, at)
    return None
