"""A model's orders as half-spaces, and the smooth one-to-one map of all space onto them.

A wall where the density drops to 0 would end every trajectory that met it. So the sampler moves freely,
and each gap g = log(larger / smaller) that it proposes is bent to softplus(g), with the Jacobian counted.
The posterior is then exactly the one cut off at the wall.
"""

from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.engine import Engine, predict
from kinfold.errors import InputError
from kinfold.estimate.space import Space
from kinfold.model import Model, Order

# Far apart, to find a min, a max or an if wherever the sampler may go.
_PROBES, _REACH = 12, 6.0
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Gaps:
    """Each order's gap for a subject is `offsets + by_parameter @ x + by_effect @ effects`."""

    orders: tuple[Order, ...]
    # (subjects, orders), at the row where the subject's covariates leave the least room.
    offsets: Floats
    # (orders, free parameters) and (orders, entries of the layout)
    by_parameter: Floats
    by_effect: Floats

    def chosen(self, *, individual: bool) -> "Gaps":
        """Those with random effects, or else those that the population's parameters settle."""
        kept = self.by_effect.any(1) == individual
        orders = tuple(order for order, keep in zip(self.orders, kept, strict=True) if keep)
        return Gaps(orders, self.offsets[:, kept], self.by_parameter[kept], self.by_effect[kept])

    def typical(self, x: Floats) -> Floats:
        """The least gaps among subjects without random effects."""
        return np.asarray(self.offsets.min(0) + self.by_parameter @ x[: self.by_parameter.shape[1]])


def gaps_of(model: Model, engine: Engine, space: Space) -> Gaps:
    """The slopes are measured along each axis, and then tried at a few other points."""
    free, entries, count = len(space.free), len(engine.layout), len(model.orders)
    subjects = len(engine.everyone)
    if not count:
        return Gaps((), np.empty((subjects, 0)), np.empty((0, free)), np.empty((0, entries)))
    varies = np.append(np.ones(free), [model.effects[k].sd > 0 for k in engine.layout.effect])
    probes = np.random.default_rng(0).uniform(-_REACH, _REACH, (_PROBES // 2, len(varies)))
    moves = np.vstack([np.zeros(len(varies)), 0.25 * np.eye(len(varies)), probes, -probes]) * varies

    def logarithms(move: Floats) -> Floats:
        parameters = space.parameters(space.start[:free] + move[:free])[0]
        found = predict(engine, [order.ratio for order in model.orders], parameters, move[free:])
        return np.asarray(np.log(found.values))

    with np.errstate(all="ignore"):
        own = logarithms(moves[0])
        slopes = np.array([logarithms(move)[:, 0] - own[:, 0] for move in moves[1:-_PROBES]]).T / 0.25
        errors = np.max([abs(logarithms(m) - own - (slopes @ m)[:, None]) for m in moves[-_PROBES:]], 0)
    for order, error in zip(model.orders, errors.max(1), strict=True):
        if not error < _ROUNDING:
            raise InputError(
                f"The order {_text(order)} cannot be sampled. Both sides must be above 0, and their ratio "
                "a product of: fixed powers of parameters that are bounded by > 0 alone (a uniform or "
                "loguniform prior adds bounds), exponentials of random effects per subject, and terms in "
                "covariates and fixed numbers."
            )
    slopes[abs(slopes) < _ROUNDING] = 0
    least = np.minimum.reduceat(own, engine.schedule.starts[:-1], axis=1).T
    gaps = Gaps(model.orders, least - slopes[:, :free] @ space.start[:free], *np.hsplit(slopes, [free]))
    return _independent(gaps, space)


def _independent(gaps: Gaps, space: Space) -> Gaps:
    """Without the orders that always hold. Each of the others needs a direction of its own to bend."""
    moves = np.asarray(gaps.by_parameter.any(1) | gaps.by_effect.any(1))
    for order, moving, gap in zip(gaps.orders, moves, gaps.typical(space.start), strict=True):
        if not moving and gap <= 0:
            raise InputError(f"The order {_text(order)} does not hold, and nothing in it is estimated.")
    orders = tuple(order for order, moving in zip(gaps.orders, moves, strict=True) if moving)
    gaps = Gaps(orders, gaps.offsets[:, moves], gaps.by_parameter[moves], gaps.by_effect[moves])
    for individual in (True, False):
        part = gaps.chosen(individual=individual)
        slopes = part.by_effect if individual else part.by_parameter
        for count, order in enumerate(part.orders, 1):
            if np.linalg.matrix_rank(slopes[:count], _ROUNDING) < count:
                raise InputError(
                    f"The order {_text(order)} cannot be sampled together with those before it: each order "
                    f"needs a {'random effect' if individual else 'free parameter'} of its own to act on. "
                    "Remove an order that follows from the others, or use a bound for it."
                )
    return gaps


def _text(order: Order) -> str:
    return f"{order.smaller} < {order.larger}"


def bends(slopes: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """For gaps with these slopes: the widths of their bends, and the directions that move one gap each.

    The directions are those along which a normal with this covariance changes least. It may be a stack.
    """
    spread = slopes @ covariance
    variances = spread @ slopes.T
    return np.sqrt(variances.diagonal(axis1=-2, axis2=-1)), np.linalg.solve(variances, spread).astype(float)


def bend(gap: jit.Value, width: jit.Value) -> tuple[jit.Value, jit.Value]:
    """How far a gap must move to become softplus(gap), and the logarithm of that map's slope."""
    score = gap / width
    lift = jit.maximum(-score, 0) + jit.log(1 + jit.exp(-abs(score)))
    return width * lift, -lift
