"""The report of an extrapolation to children."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kinfold.analyses.pbpk.population import age_text
from kinfold.analyses.pbpk.scaling.cohorts import PERCENTILES
from kinfold.analyses.pbpk.scaling.extrapolating import Extrapolation
from kinfold.analyses.pbpk.scaling.observed import Observed
from kinfold.arrays import Flags, Floats
from kinfold.diagnostics.bins import bin_starts
from kinfold.errors import AnalysisError
from kinfold.model import Model
from kinfold.report.canvas import BLUE, GREY, INK, RED, Canvas, Scale, open_canvas, spanning
from kinfold.report.page import Gallery, Panel, render
from kinfold.report.wording import figures, with_unit

Units = Mapping[str, str | None]

_MOST_PROFILES = 9
_CHILDREN = ("individual", "children's median"), ("outer-band", "5th to 95th percentile")
_ADULTS = ("typical", "adults' median"), ("prior-area", "adults' 5th to 95th percentile")
# Shares of the window. Most happens soon after a dose.
_GRID = np.linspace(0.02, 1, 70) ** 2 * (1 - 1e-9)


def scaling_report(
    found: Extrapolation,
    observed: Observed | None,
    units: Units,
    *,
    provenance: Mapping[str, object],
    original: Model,
    **context: object,
) -> str:
    with open_canvas() as canvas:
        galleries = {
            "dose": _doses(canvas, found, units),
            "exposure": _exposures(canvas, found, units),
            "profiles": _profiles(canvas, found, units),
            "observed": observed and _observed(canvas, found, observed, units),
        }
    return render(
        "scaling.html",
        model=original,
        match=found.match,
        galleries=galleries,
        provenance=provenance,
        **context,
    )


def _by_age(
    canvas: Canvas, found: Extrapolation, label: str, rows: Floats, *others: Floats, log: bool = False
) -> Floats:
    """Begins a panel, and gives the ages on its axis."""
    ages = np.array([each.age for each in found.children])
    ages, unit = (12 * ages, "months") if ages[-1] <= 2 else (ages, "years")
    canvas.begin(spanning(with_unit("Age", unit), ages), spanning(label, rows, *others, [0], log=log))
    return ages


def _curve(canvas: Canvas, x: Floats, rows: Floats) -> None:
    """`rows` are the lower ends, the middles and the upper ends."""
    if (known := np.isfinite(rows).all(0)).sum() > 1:
        canvas.band(x[known], rows[0, known], rows[2, known], BLUE)
    else:
        canvas.bars([x, x], rows[::2], BLUE, 6, alpha=0.25)
    canvas.line(x, rows[1], BLUE, marker="o", markersize=3)


def _doses(canvas: Canvas, found: Extrapolation, units: Units) -> Gallery:
    factors = np.array([[x.factor_interval[0], x.factor, x.factor_interval[1]] for x in found.children]).T
    amounts, panels = factors * found.trial.regimen.amount, []
    for title, weights in (("Dose", 1), ("Dose per kg", np.array([each.weight for each in found.children]))):
        rows = amounts / weights
        _curve(canvas, _by_age(canvas, found, with_unit(title, units["dose"]), rows), rows)
        panels.append(canvas.finish(title))
    legend = [
        ("individual", "matching dose"),
        *[("outer-band", "95% interval")] * bool(found.trial.model.uncertainty),
    ]
    caption = (
        f"At this dose the children's median {found.match} is the adults'. Per kg is of the reference weight."
    )
    caption += " The interval takes the scaling as exact." * bool(found.trial.model.uncertainty)
    return Gallery("Dose against age", caption, tuple(panels), tuple(legend))


def _exposures(canvas: Canvas, found: Extrapolation, units: Units) -> Gallery:
    panels = []
    for title, is_matched in (("at the adult's dose", False), ("at the matching dose", True)):
        for metric in (found.match if found.match.startswith("auc") else "auc24", "peak", "trough"):
            rows = np.array([(x.matched if is_matched else x.spread)[metric] for x in found.children]).T
            adults = found.adults.spread[metric]
            is_wide = bool(adults[0] > 0 and np.nanmax(rows, initial=0) > 30 * adults[0])
            ages = _by_age(canvas, found, with_unit(metric, units[metric]), rows, adults, log=is_wide)
            across = [ages[0] - 100, ages[-1] + 100]
            canvas.band(across, [adults[0]] * 2, [adults[2]] * 2, GREY, 0.2)
            canvas.line(across, [adults[1]] * 2, GREY, linestyle="--")
            _curve(canvas, ages, rows)
            panels.append(canvas.finish(f"{metric} {title}"))
    caption = "The spread is between subjects, without residual error."
    return Gallery("Exposure against age", caption, tuple(panels), (*_CHILDREN, *_ADULTS))


def _profiles(canvas: Canvas, found: Extrapolation, units: Units) -> Gallery:
    trial, title = found.trial, "Profiles at the matching dose"
    start, end = trial.regimen.window
    times = start + (end - start) * _GRID
    dosed = [each for each in found.children if not math.isnan(each.factor)]
    shown = [
        dosed[k]
        for k in np.unique(
            np.linspace(0, len(dosed) - 1, min(len(dosed), _MOST_PROFILES)).round().astype(int)
        )
    ]
    try:
        adults = trial.profiles(found.adults.cohort, 1, times)
        curves = [trial.profiles(each.cohort, each.factor, times) for each in shown]
    except AnalysisError as error:
        return Gallery(title, str(error))
    across = spanning(with_unit("Time", trial.model.time_unit), times)
    up, panels = _level(with_unit(trial.target, units["peak"]), adults, *curves), []
    for each, rows in zip(shown, curves, strict=True):
        canvas.begin(across, up)
        canvas.band(times, adults[0], adults[2], GREY, 0.2)
        canvas.band(times, rows[0], rows[2], BLUE)
        canvas.line(times, adults[1], GREY, linestyle="--")
        canvas.line(times, rows[1], BLUE)
        dose = f"{figures(each.factor * trial.regimen.amount)} {units['dose'] or ''}"
        panels.append(canvas.finish(f"{age_text(each.age)}, {dose}"))
    caption = "Without residual error." if panels else "No age has a matching dose."
    return Gallery(title, caption, tuple(panels), (*_CHILDREN, *_ADULTS))


def _level(label: str, *values: Floats) -> Scale:
    """Logarithmic where the medians fall more than thirtyfold after their peak."""
    median = values[0][1]
    if not 0 < 30 * median[-1] < median.max():
        return spanning(label, *values, [0])
    scale = spanning(label, *values, log=True)
    return replace(scale, low=max(scale.low, median[-1] / 10, scale.high / 1e5))


def _observed(canvas: Canvas, found: Extrapolation, observed: Observed, units: Units) -> Gallery:
    ages = np.array([each.age for each in found.children])
    nearest = abs(observed.age[:, None] - ages).argmin(1)
    groups: Sequence[Flags] = [np.ones(len(nearest), bool)]
    if len(held := np.unique(nearest)) > 1:
        groups = [*groups, *(np.isin(nearest, part) for part in np.array_split(held, min(len(held), 5)))]
    labels = (
        with_unit("Time after dose", found.trial.model.time_unit),
        with_unit(found.trial.target, units["peak"]),
    )
    caption = (
        f"{observed.inside.mean():.0%} of {len(observed.value):,} samples lie inside their own 90% "
        "interval. Each child is simulated at its own age, weight, doses and times, with residual error; "
        "the band pools the children of a panel."
    )
    caption += f" {observed.censored:,} censored samples are left out." * bool(observed.censored)
    legend = (
        ("individual", "simulated median"),
        _CHILDREN[1],
        ("sample", "observed"),
        ("outside", "outside its own interval"),
    )
    return Gallery(
        "Observed children", caption, tuple(_overlay(canvas, observed, x, *labels) for x in groups), legend
    )


def _overlay(canvas: Canvas, observed: Observed, chosen: Flags, time_label: str, label: str) -> Panel:
    order = np.flatnonzero(chosen)[observed.time[chosen].argsort(kind="stable")]
    time, value, outside = observed.time[order], observed.value[order], ~observed.inside[order]
    distinct = np.unique(time, return_index=True)[1]
    bins = np.split(order, (distinct if len(distinct) <= 15 else bin_starts(time))[1:])
    rows = np.array([np.percentile(observed.simulated[:, each], PERCENTILES) for each in bins]).T
    canvas.begin(spanning(time_label, time), _level(label, rows, value))
    _curve(canvas, np.array([np.median(observed.time[each]) for each in bins]), rows)
    canvas.points(time, value, INK)
    canvas.points(
        time[outside], value[outside], RED, markersize=6, markerfacecolor="none", markeredgewidth=1, alpha=1
    )
    low, high = (
        age_text(float(f"{age:.2g}")) for age in (observed.age[order].min(), observed.age[order].max())
    )
    ages = low if low == high else f"{low} to {high}"
    return canvas.finish(f"{'All, ' * bool(chosen.all())}{ages}: {1 - outside.mean():.0%} inside")
