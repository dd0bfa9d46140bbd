"""Summaries that guide the eye through a cloud of points."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.report.canvas import RED, Canvas

_FEWEST_POINTS = 12
_MOST_POINTS = 4000
_SPAN = 0.75


def draw_trend(canvas: Canvas, x: Floats, y: Floats, *, log_x: bool = False, log_y: bool = False) -> None:
    """A smooth on the scales that the reader sees."""
    with np.errstate(divide="ignore", invalid="ignore"):
        across, up = smooth(np.log(x) if log_x else x, np.log(y) if log_y else y)
    canvas.line(np.exp(across) if log_x else across, np.exp(up) if log_y else up, RED, 1.4)


def smooth(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Local linear regression with tricube weights (LOESS). It stops short of the few outermost points."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(known) > _MOST_POINTS:
        known = np.random.default_rng(0).choice(known, _MOST_POINTS, replace=False)
    x, y = x[known], y[known]
    if len(x) < _FEWEST_POINTS or not np.ptp(x):
        return np.empty(0), np.empty(0)
    # Only where there are points: across a gap, a local line would swing wildly.
    spread = np.quantile(x, np.linspace(0.01, 0.99, 21), method="closest_observation")
    nearest = abs(x - np.linspace(spread[0], spread[-1], 12)[:, None]).argmin(axis=1)
    grid = np.unique(np.append(spread, x[nearest]))
    offsets = (x - grid[:, None]) / np.ptp(x)
    span = _SPAN if len(x) < 1000 else _SPAN / 2
    reach = np.quantile(abs(offsets), span, axis=1, keepdims=True) * 1.01 + 1e-12
    near = np.minimum(abs(offsets) / reach, 1)
    weights = 1 - near * near * near
    weights *= weights * weights
    weights /= weights.sum(axis=1, keepdims=True)
    centre, level = np.vecdot(weights, offsets), weights @ y
    offsets -= centre[:, None]
    # Where all the weight falls on one sampling time there is no slope to find.
    slope = (weights * offsets) @ y / (np.vecdot(weights * offsets, offsets) + 1e-4 * reach[:, 0] ** 2)
    return grid, level - slope * centre


def correlation(x: Floats, y: Floats) -> float:
    """Pearson's, over the pairs that are known; NaN if there are too few or either is constant."""
    known = np.isfinite(x) & np.isfinite(y)
    if known.sum() < 3 or not (np.ptp(x[known]) and np.ptp(y[known])):
        return np.nan
    with np.errstate(all="ignore"):
        return float(np.corrcoef(x[known], y[known])[0, 1])
