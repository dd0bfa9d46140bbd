"""The objective's path during the search."""

from collections.abc import Iterator, Sequence

import numpy as np

from kinfold.report.canvas import BLUE, Canvas, Scale, spanning
from kinfold.report.page import Gallery
from kinfold.report.ticks import linear_ticks


def convergence_galleries(canvas: Canvas, trace: Sequence[float]) -> Iterator[Gallery]:
    if len(trace) < 2:
        return
    values, steps = np.array(trace), np.arange(len(trace))
    whole = {place: name for place, name in linear_ticks(0, steps[-1], 6).items() if place.is_integer()}
    across = Scale("Step", -0.04 * steps[-1], 1.04 * steps[-1], names=whole)
    # The first fall dwarfs the rest, so the end of the search shows only as a distance on a log scale.
    left = np.where(values > values[-1], values - values[-1], np.nan)
    panels = []
    for heights, label, log in ((values, "Objective", False), (left, "Above its final value", True)):
        canvas.begin(across, spanning(label, heights, log=log), (4.9, 2.3))
        canvas.line(steps, heights, BLUE, marker="o" if len(trace) < 100 else None, markersize=2.5)
        panels.append(canvas.finish())
    caption = "The objective after each accepted step. A search that ends well closes in faster and faster."
    yield Gallery("Convergence", caption, tuple(panels), size="wide")
