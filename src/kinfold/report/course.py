"""A patient's curve over the population's, as one panel."""

from collections.abc import Mapping, Sequence

import numpy as np

from kinfold.analyses.dosing.course import Course
from kinfold.data.clock import Clock
from kinfold.report.canvas import BLUE, GREY, INK, RED, Canvas, Scale, spanning
from kinfold.report.page import Panel
from kinfold.report.wording import with_unit

LEGEND = (
    ("posterior-area", "this patient, median and 95%"),
    ("prior-area", "the population"),
    ("sample", "level"),
    ("dose", "dose given"),
)


def course_panel(
    canvas: Canvas,
    course: Course,
    unit: str | None,
    time_unit: str | None,
    size: str | tuple[float, float] = "wide",
    clock: Clock | None = None,
    limits: Sequence[float] = (),
) -> Panel:
    """`limits` are drawn across, as the ends of a target."""
    time, patient, population = course.time, course.patient, course.population
    # The population's upper end can dwarf the patient.
    top = np.fmin(population.upper, 1.3 * np.nanmax([*patient.upper, *course.levels, 0]))
    label = with_unit(course.output, unit)
    up = spanning(label, [0], patient.lower, patient.upper, top, course.levels, limits)
    across = spanning(with_unit("Time", time_unit), time)
    canvas.begin(
        Scale("Time", across.low, across.high, names=_dates(clock, across)) if clock else across, up, size
    )
    for band, colour, alpha, style in ((population, GREY, 0.18, "--"), (patient, BLUE, 0.3, "-")):
        known = np.isfinite(band.lower + band.upper)
        canvas.band(time[known], band.lower[known], band.upper[known], colour, alpha)
        canvas.line(time, band.median, colour, 1.3 if band is patient else 0.8, linestyle=style)
    for limit in limits:
        canvas.line([across.low, across.high], [limit, limit], RED, 0.8, linestyle=":")
    if time[-1] > course.now:
        canvas.line([course.now] * 2, [up.low, up.high], INK, 0.8)
    for doses, colour in (
        (course.dose_times[: course.given], GREY),
        (course.dose_times[course.given :], RED),
    ):
        canvas.points(
            doses, np.full(len(doses), up.low), colour, "|", markeredgewidth=1.5, markersize=11, alpha=1
        )
    canvas.observed(
        course.level_times, course.levels, course.censoring.astype(float), INK, alpha=1, markersize=5
    )
    return canvas.finish()


def _dates(clock: Clock, across: Scale) -> Mapping[float, str]:
    """At midnights, or at round hours of a short course."""
    hours = (across.high - across.low) / clock.hour
    step = next((h for h in (1, 3, 6, 12) if hours / h <= 5), 24 * int(np.ceil(hours / 24 / 7))) * clock.hour
    midnight = -(clock.start % 86400) / 3600 * clock.hour
    times = np.arange(midnight + step * np.ceil((across.low - midnight) / step), across.high, step).tolist()
    texts = (clock.text(time).removesuffix(clock.zone) for time in times)
    return {
        time: text[:-6] if step >= 24 * clock.hour else text for time, text in zip(times, texts, strict=True)
    }
