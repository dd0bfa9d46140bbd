"""What Laplace's method needs beyond FOCEI: log det K, with K the exact Hessian, and its slopes."""

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.estimate.modes import ModeFinder, Modes
from kinfold.estimate.space import Population, Space

# As a multiple of the prior's curvature. Below it the normal approximation is far wider than the prior.
_LEAST_CURVATURE = 0.25
# In standard errors of one subject.
_DIFFERENCE_STEP = 1e-4
_NUMBERS_AT_ONCE = 2**15


def log_determinant(modes: Modes) -> Floats:
    """On a kink K need not be positive, and the expected Hessian stands in."""
    exact = modes.exact_log_determinant
    return np.where(np.isfinite(exact), exact, modes.expected_log_determinant)


def guard(modes: Modes) -> Floats:
    """What the search adds to log det K, so that it is not drawn to where one subject's K is singular.

    There the objective falls without limit, though the likelihood does not. Below `_LEAST_CURVATURE` the
    logarithm of an eigenvalue gives way to a parabola with the same value and slope.
    """
    added = np.zeros(len(modes.deviance))
    squares = (modes.exact_inverse**2).sum((1, 2))
    wide = np.flatnonzero((squares > _LEAST_CURVATURE**-2) & np.isfinite(squares))
    if len(wide):
        shares = 1 / np.maximum(np.linalg.eigvalsh(modes.exact_inverse[wide]) * _LEAST_CURVATURE, 1)
        added[wide] = ((shares**2 - 1) / 2 - np.log(shares)).sum(1)
    return added


def doubtful(modes: Modes) -> Indices:
    """The subjects for which the approximation does not hold."""
    return np.flatnonzero((guard(modes) > 0.1) | ~np.isfinite(modes.exact_log_determinant)).astype(np.int32)


def slopes(find: ModeFinder, space: Space, population: Population, modes: Modes) -> Floats:
    """Of the guarded log det K, by central differences; exact ones would need third derivatives."""
    found = np.zeros_like(modes.gradient)
    if modes.status.any():
        return found
    count, n = modes.point.shape
    steps = _DIFFERENCE_STEP / np.sqrt(modes.information.diagonal(axis1=1, axis2=2).mean(0))
    sizes = abs(population.slopes) + abs(population.parameters[space.free])
    steps[n:] = np.fmin(steps[n:], _DIFFERENCE_STEP * sizes)
    # A call costs as much as a few hundred small jobs, so it takes as many directions as fit.
    calls = min(1 + len(steps) * count * n * n // _NUMBERS_AT_ONCE, len(steps))
    for directions in np.array_split(np.arange(len(steps)), calls):
        moves, copies = np.multiply.outer([1, -1], np.diag(steps)[directions]), 2 * len(directions)
        parameters = np.tile(population.parameters, (copies, 1))
        parameters[:, space.free] += moves.reshape(copies, -1)[:, n:]
        moved = find(
            np.tile(find.engine.everyone, copies),
            parameters.repeat(count, 0),
            population.root,
            (modes.point + moves[:, :, None, :n]).reshape(copies * count, n),
            directions=space.free[:0],
            tolerance=np.inf,
            fell_back=np.tile(modes.fell_back, copies),
        )
        up, down = (log_determinant(moved) + guard(moved)).reshape(2, -1, count)
        # Across a kink, a failure or the edge of positive K there is no slope to find.
        continuous = (abs(up - down) < 0.05) & ~moved.status.reshape(2, -1, count).any(0)
        found[:, directions] = np.where(continuous, (up - down) / (2 * steps[directions, None]), 0).T
    return found
