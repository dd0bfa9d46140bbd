"""The normal quantile plot."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.report.canvas import GREY, Canvas, centred
from kinfold.report.page import Panel

_MOST_POINTS = 150


def quantile_panel(canvas: Canvas, values: Floats, label: str, title: str, size: str, sd: float = 1) -> Panel:
    """The line is where a normal distribution with mean 0 and this SD would lie."""
    from scipy.special import ndtri

    ordered = np.sort(values[np.isfinite(values)])
    expected = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    across = centred("Normal quantile", expected, 2)
    # Evenly spaced along the axis, which keeps every point of the tails and thins only the solid middle.
    shown = np.unique(expected.searchsorted(np.linspace(expected[0], expected[-1], _MOST_POINTS)))
    shown = shown if len(ordered) > _MOST_POINTS else np.arange(len(ordered))
    canvas.begin(across, centred(label, ordered, 2 * sd), size)
    canvas.line([across.low, across.high], [sd * across.low, sd * across.high], GREY, 0.8)
    canvas.points(expected[shown], ordered[shown])
    return canvas.finish(title)
