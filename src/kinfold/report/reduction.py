"""The report of a reduction by lumping."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from kinfold.analyses.pbpk.lumping import Comparison, Reduced
from kinfold.analyses.pbpk.lumping.scoring import Score
from kinfold.report.canvas import BLUE, RED, Canvas, open_canvas, spanning
from kinfold.report.diagram import diagram
from kinfold.report.page import Gallery, Panel, render
from kinfold.report.wording import figures, flattened, with_unit
from kinfold.text import percent

# Okabe and Ito's colours, paled so that text can be read on them.
_LUMP_COLOURS = ("#9ccbe8", "#f5cf7a", "#8fd6c2", "#e8b9d4", "#f0b08a", "#f7f1a0", "#c3b8e6", "#c9dd9a")
_LONE = "#f1f2f4"
_LEGEND = (("individual", "full"), ("trend", "reduced"))
# The lowest value shown on a log scale, as a share of the highest.
_DEPTH = 1e-6


def reduction_report(
    reduced: Reduced, comparison: Comparison, *, warnings: Iterable[str], provenance: Mapping[str, object]
) -> str:
    """One HTML document that needs no other file. Write it as UTF-8."""
    with open_canvas() as canvas:
        courses = list(_course_galleries(canvas, reduced, comparison))
        sizes = _size_gallery(canvas, reduced)

    def row(score: Score) -> list[str]:
        lumps = (lump for lump in score.partition if len(lump) > 1)
        merged = "; ".join(" + ".join(reduced.labels[state] for state in lump) for lump in lumps)
        return [percent(score.error), percent(score.max_error), figures(score.amounts, 4), merged]

    return render(
        "reduction.html",
        reduced=reduced,
        model=reduced.written.model,
        percent=percent,
        warnings=list(warnings),
        structure=_structure_gallery(reduced),
        courses=courses,
        sizes=sizes,
        size_rows=[
            [
                len(each.best.partition),
                f"{each.allowed:,}" if each.allowed < 1e9 else f"{each.allowed:.1e}",
                *row(each.best),
            ]
            for each in reduced.sizes
        ],
        finalists=[[place, *row(score)] for place, score in enumerate(reduced.ranking.finalists, 1)],
        # A fine grid of times would fill the page.
        provenance={
            name: text if len(text) < 300 else f"{text[:300]}..." for name, text in flattened(provenance)
        },
    )


def _structure_gallery(reduced: Reduced) -> Gallery:
    palette, lumps = itertools.cycle(_LUMP_COLOURS), list(reduced.names)
    colours = [next(palette) if len(lump) > 1 else _LONE for lump in lumps]
    order = [state for lump in lumps for state in lump]
    home = {state: place for place, lump in enumerate(lumps) for state in lump}
    links, leaving = reduced.balance.links, np.flatnonzero(reduced.balance.eliminating).tolist()
    panels = (
        diagram(
            f"Full: {len(order)} states",
            [reduced.labels[state] for state in order],
            [colours[home[state]] for state in order],
            [(order.index(source), order.index(target)) for source, target in links],
            [order.index(state) for state in leaving],
        ),
        diagram(
            f"Reduced: {len(lumps)} states",
            list(reduced.names.values()),
            colours,
            sorted(
                {(home[source], home[target]) for source, target in links if home[source] != home[target]}
            ),
            sorted({home[state] for state in leaving}),
        ),
    )
    caption = "States of one colour form one lump, and grey ones stay alone. A red arrow is elimination."
    return Gallery("Both models", caption, panels, size="wide")


def _course_galleries(canvas: Canvas, reduced: Reduced, comparison: Comparison) -> Iterator[Gallery]:
    model, time = reduced.written.model, comparison.time
    across = spanning(with_unit("Time", model.time_unit), time)

    def both(name: str, size: str, title: str = "") -> Panel:
        spreads = np.array([comparison.full[name], comparison.reduced[name]])
        finite = spreads[np.isfinite(spreads)]
        logged = bool(len(finite)) and finite.min() >= 0 and finite.max() > 0
        shown = finite[finite >= _DEPTH * finite.max()] if logged else finite
        canvas.begin(across, spanning(with_unit(name, model.units_by_name[name]), shown, log=logged), size)
        for (low, middle, high), colour, dashes in zip(spreads, (BLUE, RED), ("-", "--"), strict=True):
            known = np.isfinite(low + high)
            if known.any():
                canvas.band(time[known], low[known], high[known], colour, 0.16)
            canvas.line(time, middle, colour, linestyle=dashes)
        return canvas.finish(title or name)

    def error(name: str) -> Panel:
        low, middle, high = percents = 100 * comparison.errors[name]
        canvas.begin(
            spanning(across.label, time, log=time.min() > 0),
            spanning("Reduced / full \N{MINUS SIGN} 1 (%)", percents, 0),
            "wide",
        )
        canvas.levels(0)
        if (known := np.isfinite(middle)).any():
            canvas.band(time[known], low[known], high[known], RED, 0.2)
        canvas.line(time, middle, RED)
        return canvas.finish(f"Error in {name}")

    spread = f"Lines are medians, and bands hold 90% of {comparison.draws:,} draws from the priors."
    caption = f"Subject {comparison.subject}, without random effects. {spread * (comparison.draws > 1)}"
    panels = [panel for name in comparison.errors for panel in (both(name, "wide"), error(name))]
    yield Gallery("Outputs", caption, tuple(panels), _LEGEND, "wide")
    lumps = tuple(both(name, "small") for name in reduced.names.values())
    caption = "Each state of the reduced model, beside the sum of its members in the full one."
    yield Gallery("Lump by lump", caption, lumps, _LEGEND, "small")


def _size_gallery(canvas: Canvas, reduced: Reduced) -> Gallery | None:
    if len(reduced.sizes) < 2:
        return None
    best = [each.best for each in reduced.sizes]
    sizes = [len(score.partition) for score in best]
    means, peaks = 100 * np.array([(score.error, score.max_error) for score in best]).T
    across = replace(spanning("States", sizes), names={size: str(size) for size in sizes})
    canvas.begin(
        across,
        spanning("Relative error (%)", means, peaks, 100 * reduced.request.allowed_error, log=True),
        "wide",
    )
    canvas.levels(100 * reduced.request.allowed_error)
    for errors, colour in ((peaks, RED), (means, BLUE)):
        canvas.line(sizes, errors, colour, marker="o", markersize=4)
    legend = (("individual", "mean"), ("trend", "largest"), ("reference", "tolerance"))
    caption = (
        "The best partition of each size. The smallest whose mean error is within the tolerance was chosen."
    )
    return Gallery("Error against size", caption, (canvas.finish(),), legend, "stacked")
