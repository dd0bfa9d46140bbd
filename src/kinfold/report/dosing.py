"""The report of `dose`: a page for each patient."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kinfold.analyses.dosing.case import Case
from kinfold.analyses.dosing.course import Course
from kinfold.analyses.dosing.records import MEASURES, Advice, Measure
from kinfold.analyses.dosing.request import Request, number
from kinfold.data.clock import Clock
from kinfold.errors import KinfoldError
from kinfold.report import advice as words
from kinfold.report.canvas import open_canvas
from kinfold.report.course import LEGEND, course_panel
from kinfold.report.page import render
from kinfold.report.wording import flattened

_SHOWN_REGIMENS, _SHOWN_EVENTS = 6, 8
# By measure, a `low` and a `high`. An open end is infinite, or None as in JSON.
Ends = Mapping[Measure, Mapping[str, float | None]]


def dosing_report(
    request: Request,
    subjects: Mapping[str, Advice],
    cases: Mapping[str, Case],
    plot: Callable[[str], str],
    warnings: Sequence[str],
    conversions: Sequence[str],
    provenance: Mapping[str, Any],
) -> str:
    """`plot` gives the address of a patient's image."""
    pages = [
        {
            "subject": subject,
            "advice": advice,
            "verdict": words.verdict(request, advice),
            "objections": words.objections(advice),
            "cautions": [*words.cautions(advice), *warnings],
            "facts": list(words.facts(request, advice)),
            "table": words.regimen_table(request, advice, words.leading(advice, _SHOWN_REGIMENS)),
            **(_drawn(request, cases[subject], subject, plot) if subject in cases else {}),
        }
        for subject, advice in subjects.items()
    ]
    return render(
        "dosing.html",
        model=request.model,
        request=request,
        models=words.models(request),
        targets=" and ".join(map(request.target, request.targets)),
        units=", ".join(f"{name} in {unit}" for name in MEASURES if (unit := request.unit_of(name))),
        pages=pages,
        legend=LEGEND,
        limits=_limits(request.targets),
        notice=words.NOTICE,
        conversions=conversions,
        provenance=provenance,
        options=list(flattened(provenance["options"])),
    )


def plot_of(course: Course, units: Mapping[str, Any], targets: Ends, clock: Clock | None) -> str:
    """A data URL. `units` and `targets` are those of the result."""
    with open_canvas() as canvas:
        return course_panel(
            canvas, course, units["trough"], units["time"], (8.6, 2.7), clock, _limits(targets)
        ).image


def _limits(targets: Ends) -> list[float]:
    """The ends of the targets that are levels."""
    ends = (end for name, target in targets.items() if name != "auc24" for end in target.values())
    return [end for end in ends if end is not None and math.isfinite(end)]


def _drawn(request: Request, case: Case, subject: str, plot: Callable[[str], str]) -> dict[str, object]:
    chart, given, model = case.outlook.chart, case.given, request.model

    def listing(times: Sequence[float], texts: Sequence[str]) -> str:
        entries = [
            f"{text} at {chart.text(time) or number(time, 6)}"
            for time, text in zip(times, texts, strict=True)
        ]
        earlier = [f"{len(entries) - _SHOWN_EVENTS} earlier"] * (len(entries) > _SHOWN_EVENTS)
        return "; ".join([*earlier, *entries[-_SHOWN_EVENTS:]]) or "none"

    schedule, states = chart.events.schedule, [model.states[route.state].name for route in given.routes]
    rows = schedule.observations
    levels = [
        f"{['', '<', '>'][side]}{number(value, 6)} {model.endpoints[endpoint].unit or ''}".rstrip()
        for side, value, endpoint in zip(rows.censoring, rows.value, rows.endpoint, strict=True)
    ]
    inputs = [
        ("Doses", listing(given.times.tolist(), list(map(request.amount, given.amounts.tolist(), states)))),
        ("Levels", listing(schedule.time[rows.step].tolist(), levels)),
    ]
    try:
        return {"inputs": inputs, "plot": plot(subject)}
    except KinfoldError as error:
        return {"inputs": [*inputs, ("Curve", f"It could not be drawn. {error}")]}
