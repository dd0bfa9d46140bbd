"""A record's report. Its words and its curve are kept with the advice; the plot waits until it is printed."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from pydantic_core import to_json

from kinfold.analyses.dosing.course import Band, Course
from kinfold.analyses.dosing.records import Guard
from kinfold.api.dosing.result import Dosing
from kinfold.data.clock import Clock
from kinfold.report.dosing import plot_of
from kinfold.version import VERSION
from kinfold.web.clock import naive, zone_of
from kinfold.web.wording import on_the_wall

# Stored drafts have this address for their plot. Users' text cannot imitate it, as its quotes are escaped.
PENDING = "pending"
_PLACE = f'src="{PENDING}"'
_CELL = re.compile(r"<td\b[^<]*")


def course_text(course: Course) -> str:
    return to_json(course, fallback=np.ndarray.tolist, inf_nan_mode="null").decode()


def draft_of(result: Dosing, record: Mapping[str, Any], plot: Callable[[str], str]) -> str:
    """The report of `dose`, with the sentences that the page showed."""
    ((subject, advice),) = result.subjects.items()
    view, zone = record["view"], zone_of(record["case"]["zone"])
    kinds = {guard.message: guard.kind for guard in advice.guards}
    guards = [
        Guard(kinds.get(text, "page"), objects, text)
        for objects, texts in ((True, view["objections"]), (False, view["cautions"]))
        for text in texts
    ]
    shown = replace(advice, guards=guards, reason=None, warnings=[])
    made = datetime.fromisoformat(record["created"]).astimezone(zone)
    maker = f" by kinfold {record['version']}" * (record["version"] != VERSION)
    footnotes = [
        f"Record no. {record['id']}, made {made:%Y-%m-%d %H:%M}{maker}. Times are in {zone}.",
        *result.conversions,
    ]
    page = replace(result, subjects={subject: shown}, warnings=[], conversions=footnotes).report(plot)
    # Times stand in the tables. A name, or a model's text, is left as it was written.
    return _CELL.sub(lambda cell: on_the_wall(cell[0], zone), page.encode(errors="backslashreplace").decode())


def with_plot(draft: str, record: Mapping[str, Any], course: str) -> str:
    """From what is stored alone: no model is solved again."""
    drawn, result = _course(json.loads(course)), record["result"]
    address = plot_of(drawn, result["units"], result["targets"], _clock(record, drawn.now))
    return draft.replace(_PLACE, f'src="{address}"')


def _course(stored: dict[str, Any]) -> Course:
    arrays: dict[str, Any] = {
        name: np.array(own, float) for name, own in stored.items() if isinstance(own, list)
    }
    bands: dict[str, Any] = {
        name: Band(**{key: np.array(values, float) for key, values in stored[name].items()})
        for name in ("patient", "population")
    }
    return Course(**(stored | arrays | bands))


def _clock(record: Mapping[str, Any], now: float) -> Clock:
    """With the offset from UTC that held at the time of the advice."""
    view, elapsed = record["view"], timedelta(hours=now * record["view"]["hours"])
    start = naive(datetime.fromisoformat(view["start"]) + elapsed, zone_of(record["case"]["zone"])) - elapsed
    # A clock's day 1 is the first of the calendar.
    return Clock("dated", (start - datetime.min + timedelta(days=1)).total_seconds(), "", 1 / view["hours"])
