"""The path of the objective, or of SAEM's estimates, during the search."""

from collections.abc import Iterator, Sequence

import numpy as np

from kinfold.estimate.saem.search import History
from kinfold.report.canvas import AMBER, BLUE, Canvas, Scale, spanning
from kinfold.report.page import Gallery
from kinfold.report.ticks import linear_ticks

_MOST_PANELS, _MOST_POINTS = 60, 600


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
    if (np.diff(values) > 0).any():
        caption += " It rises where the search began anew, or where subjects' modes were chosen afresh."
    yield Gallery("Convergence", caption, tuple(panels), size="wide")


def iteration_galleries(canvas: Canvas, history: History) -> Iterator[Gallery]:
    space = history.space
    if not space.names:
        return
    steps = np.arange(0, len(history.path), -(-len(history.path) // _MOST_POINTS))
    paths, settling = (
        np.array([space.natural(x).free for x in history.path[steps]]).T,
        history.settling[steps],
    )
    exploring = ~settling | ~np.roll(settling, 1)
    panels = []
    for label, path, final in zip(
        space.labels[:_MOST_PANELS], paths, space.natural(history.estimates).free, strict=False
    ):
        # A distant start would leave no room to see the rest.
        shown = path[len(path) // 50 :]
        canvas.begin(spanning("Iteration", steps), spanning("", shown, final), "small")
        canvas.levels(final)
        canvas.line(steps, np.where(exploring, path, np.nan), AMBER, 0.8)
        canvas.line(steps, np.where(settling, path, np.nan), BLUE, 0.8)
        panels.append(canvas.finish(label.removeprefix("the ")))
    caption = (
        "Each estimate by iteration; the first few may lie off the scale. A path should wander about one "
        "level before the burn-in ends, and then settle. At the estimates, the sampled likelihood's "
        f"gradient promises a further fall of {history.remaining:.2g} in the objective; up to "
        f"{history.allowed:.2g} counts as converged."
    )
    caption += f" These are the first {_MOST_PANELS} of {len(paths)}." * (len(paths) > _MOST_PANELS)
    legend = ("chain-1", "burn-in"), ("chain-0", "settling"), ("reference", "estimate")
    yield Gallery("Convergence", caption, tuple(panels), legend, "small")
