"""Each subject's samples with the fitted curves."""

from collections.abc import Iterator

import numpy as np

from kinfold.diagnostics import Curve, Diagnostics
from kinfold.errors import KinfoldError
from kinfold.report.canvas import BLUE, GREY, INK, Canvas, spanning
from kinfold.report.endpoints import EndpointView
from kinfold.report.page import Gallery, Panel
from kinfold.report.wording import shortened

MOST_SUBJECTS = 12
_MOST_PERIODS = 4
_LEGEND = (("sample", "observed"), ("individual", "IPRED"), ("typical", "PRED"))


def individual_galleries(canvas: Canvas, diagnostics: Diagnostics, view: EndpointView) -> Iterator[Gallery]:
    subjects, caption = _choose(view)
    try:
        curves = diagnostics.curves(subjects, _MOST_PERIODS + 1, view.position)
    except KinfoldError as error:
        yield Gallery("Individual fits", f"The curves could not be drawn. {error}")
        return
    several = {curve.subject for curve in curves if curve.period > 1}
    if any(curve.period > _MOST_PERIODS for curve in curves):
        caption += f" Only a subject's first {_MOST_PERIODS} periods are shown."
    for log in view.logs:
        panels = []
        for curve in curves:
            if curve.period <= _MOST_PERIODS:
                title = f"ID {shortened(diagnostics.events.schedule.subjects[curve.subject], 40)}"
                title += f", period {curve.period}" if curve.subject in several else ""
                panels.append(_panel(canvas, view, curve, title, log))
        doses = (("dose", "dose"),) if any(len(curve.dose_times) for curve in curves) else ()
        yield Gallery(
            "Individual fits, log scale" if log else "Individual fits",
            "The same subjects. Values of 0 or less cannot be shown." if log else caption,
            tuple(panels),
            (*_LEGEND, *doses, *view.censoring_legend),
            "small",
        )


def _choose(view: EndpointView) -> tuple[list[int], str]:
    """The first few would hide the bad fits, and the worst few would slander the model."""
    misfit = (view.samples["IWRES"] ** 2).groupby(view.samples["subject"]).mean()
    if len(misfit) <= MOST_SUBJECTS:
        return misfit.index.tolist(), "Every subject with samples. Each panel has its own axes."
    ranked = misfit.sort_values(kind="stable", na_position="first").index
    chosen = ranked[np.linspace(0, len(ranked) - 1, MOST_SUBJECTS).round().astype(int)]
    return chosen.tolist(), (
        f"{MOST_SUBJECTS} of the {len(ranked):,} subjects, evenly spaced from the closest fit to the worst "
        "by mean squared IWRES. Each panel has its own axes."
    )


def _panel(canvas: Canvas, view: EndpointView, curve: Curve, title: str, log: bool) -> Panel:
    own = np.isin(view.samples.index, curve.samples)
    time, observed = view["TIME"][own], view["DV"][own]
    typical, individual = curve.typical[view.position], curve.individual[view.position]
    reach = [each[np.isfinite(each)] for each in (typical, individual)]
    if log or view.is_logged:
        # The instants in which a curve rises from 0 would take up most of the axis.
        reach = [np.quantile(each, [0.2, 1]) for each in reach if len(each)]
        # Nor may a narrow range make a close fit look poor.
        reach += [view["IPRED"][own] / 2 if log else view["IPRED"][own] - np.log(2)]
        reach += [view["PRED"][own], view["IPRED"][own]]
    elif view["DV"].min() >= 0:
        reach.append(np.zeros(1))
    up = view.value_scale(view.label(), observed, *reach, log=log)
    canvas.begin(spanning(view.time_label(), curve.time, time), up, "small")
    canvas.line(curve.time, typical, GREY, 1, linestyle="--")
    canvas.line(curve.time, individual, BLUE)
    canvas.points(
        curve.dose_times, np.full(len(curve.dose_times), up.low), GREY, "|", markeredgewidth=1, markersize=9
    )
    canvas.observed(time, observed, view["CENS"][own], INK)
    return canvas.finish(title)
