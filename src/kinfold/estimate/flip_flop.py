"""Solutions in which two rates are exchanged, which the data can hardly tell apart."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.engine.losses import loss_rates
from kinfold.estimate.objective import Objective

EXCHANGED = (
    "The search first ended with absorption slower than elimination (flip-flop). The solution with the two "
    "exchanged fits better, and was kept; bound the absorption rate if it is truly the slower."
)
FLIP_FLOP = (
    "Absorption is estimated to be slower than elimination (flip-flop). Oral data alone can hardly tell "
    "this from the solution with the two exchanged and a larger volume: check which is plausible."
)


def mirror_image(objective: Objective, x: Floats) -> Floats | None:
    """If a depot empties more slowly than the lone compartment that it feeds: x with the rates swapped."""
    engine, space = objective.engine, objective.space
    pair = engine.plans[0].structure.oral_pair
    if pair is None or engine.plans[0].dosed != pair[:1] or not len(space.free):
        return None

    rates = loss_rates(engine, space.parameters(x)[0][None])[0, pair]
    return exchanged(objective, x, pair) if 0 < rates[0] < rates[1] else None


def exchanged(objective: Objective, x: Floats, pair: tuple[int, int]) -> Floats | None:
    """The nearest x at which two states lose their contents at each other's rates, if there is one."""
    engine, space = objective.engine, objective.space

    def log_rates(points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            parameters = np.array([space.parameters(point)[0] for point in points])
            return np.log(loss_rates(engine, parameters)[:, pair])

    (rates,) = log_rates(x[None])
    x, axes = x.copy(), np.eye(len(space.free), len(x))
    for _ in range(4):
        found = log_rates(np.vstack([x, x + 1e-6 * axes]))
        if not np.isfinite(found).all():
            return None
        slopes = (found[1:] - found[0]) / 1e-6
        # If one of the rates is fixed, there is no other solution to confuse this one with.
        if np.linalg.matrix_rank(slopes, 1e-6) < 2:
            return None
        x += np.linalg.pinv(slopes.T) @ (rates[::-1] - found[0]) @ axes
    return x
