"""Runs `kinfold.dose` on a case, and keeps what came of it."""

import math
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from kinfold.analyses.dosing.records import Advice
from kinfold.api.dosing.dose import Dosing, dose
from kinfold.api.records import plain
from kinfold.data import StateNeed
from kinfold.errors import KinfoldError
from kinfold.model import Model, parse_model
from kinfold.report.advice import cautions, objections
from kinfold.units import conversion
from kinfold.web import limits
from kinfold.web.charting import charted
from kinfold.web.clock import instant, wall, zone_of
from kinfold.web.offers import Offer
from kinfold.web.printing import PENDING, course_text, draft_of, with_plot
from kinfold.web.problems import Refusal
from kinfold.web.schema import Case, Revision
from kinfold.web.store import Store
from kinfold.web.wording import (
    bolus_notes,
    clock_notes,
    field_in,
    of_concern,
    on_the_wall,
    reworded,
    with_slips_first,
)

# The names of a record's attachments. A draft is the report without its plot.
_COURSE, _DRAFT, _REPORT = "course", "draft", "report"
# Those keys of an advice, and of a guard.
_SENTENCES = {"reason", "warnings", "message", "details"}


@dataclass(frozen=True)
class Adviser:
    offers: Mapping[str, Offer]
    store: Store
    seed: int
    threads: int | None
    # Neither tracing a kernel nor Matplotlib may run in two threads at once.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def offer(self, name: str) -> Offer:
        if name not in self.offers:
            raise Refusal(f"No model {name} is offered. Add one with kinfold serve --model.", "model")
        if reason := self.offers[name].description["reason"]:
            raise Refusal(f"Model {name} cannot be used for dosing as it is. {reason}", "model")
        return self.offers[name]

    def advise(self, case: Case, known: Revision | None, drawn: bool = False) -> dict[str, Any]:
        offer, zone = self.offer(case.model), zone_of(case.zone)
        now = instant(case.at, zone, "at") if case.at else datetime.now(UTC).replace(second=0, microsecond=0)
        state = _state(case, offer)
        chart = charted(case, offer.model.needs, state, now)
        options = {**_options(case, state), "units": chart.units, "seed": self.seed}
        table, fields = chart.columns(case.name), [row.field for row in chart.rows]
        with self._turn:
            result = self._dose(offer.model, table, options)
            attachments = _drawings(result) if drawn and not result.unusable else lambda _: {}
        ((subject, advice),) = result.subjects.items()
        shown = with_slips_first(reworded(advice, subject, fields), case, offer)
        if result.unusable:
            raise Refusal(shown.reason or "", field_in(advice.reason or "", fields))
        hours = conversion(result.units["time"], "h")
        notes = [
            *bolus_notes(advice, case, offer),
            *cautions(shown),
            *clock_notes(advice, chart.rows[0].time, hours, zone),
            *chart.notes,
            *offer.description["warnings"],
            *of_concern(result.warnings),
        ]
        view = {
            "model": offer.description,
            "headline": _headline(advice, state, hours),
            "objections": [on_the_wall(each, zone) for each in objections(shown)],
            "cautions": [on_the_wall(each, zone) for each in notes],
            # The instant of the model's time 0, and the hours in its unit.
            "start": chart.rows[0].time.isoformat(),
            "hours": hours,
            "fields": fields,
        }
        inputs = case.model_dump() | {"at": wall(now, zone)}
        asked = {"case": inputs, "model_text": offer.text, "table": table, "options": options}
        return self.store.add(case, known, {**asked, "result": result.to_dict(), "view": view}, attachments)

    def course(self, number: int, regimen: int | None) -> str:
        name = _COURSE if regimen is None else f"{_COURSE} {regimen}"
        if (kept := self.store.attachment(number, name)) is None:
            with self._turn:
                kept = _course(self._again(self.store.recommendation(number)), regimen)
            self.store.attach(number, {name: kept})
        return kept

    def report(self, number: int) -> str:
        if (kept := self.store.attachment(number, _REPORT)) is None:
            record = self.store.recommendation(number)
            with self._turn:
                if self.store.attachment(number, _DRAFT) is None:
                    self.store.attach(number, _drawings(self._again(record))(record))
                draft, course = (self.store.attachment(number, name) or "" for name in (_DRAFT, _COURSE))
                kept = with_plot(draft, record, course) if course else draft
            self.store.attach(number, {_REPORT: kept})
        return kept

    def _again(self, record: Mapping[str, Any]) -> Dosing:
        """The record's result, if its inputs still give its numbers."""
        text = record["model_text"]
        with suppress(KinfoldError):
            model = next((each.model for each in self.offers.values() if each.text == text), None)
            result = self._dose(
                model or parse_model(text, record["case"]["model"]), record["table"], record["options"]
            )
            if _repeats(plain([*result.subjects.values()]), [*record["result"]["subjects"].values()]):
                return result
        raise Refusal(
            f"This was not drawn when kinfold {record['version']} gave the advice, and cannot be drawn now "
            "exactly as it would have been.",
            status=410,
        )

    def _dose(self, model: Model, table: Mapping[str, list[Any]], options: Mapping[str, Any]) -> Dosing:
        return dose(model, pd.DataFrame(table), threads=self.threads, **options)


def _repeats(new: Any, kept: Any) -> bool:
    """But for rounding, keys that were added since, and sentences, which are shown as they were kept."""
    if isinstance(new, dict) and isinstance(kept, dict):
        return all(name in new and _repeats(new[name], kept[name]) for name in kept.keys() - _SENTENCES)
    if isinstance(new, list) and isinstance(kept, list):
        return len(new) == len(kept) and all(map(_repeats, new, kept))
    if isinstance(new, float) and isinstance(kept, float):
        return math.isclose(new, kept, rel_tol=1e-8, abs_tol=1e-10)
    return bool(new == kept)


def _course(result: Dosing, regimen: int | None) -> str:
    ((subject, advice),) = result.subjects.items()
    if regimen is not None and regimen >= len(advice.regimens):
        raise Refusal(f"There is no regimen {regimen}.", status=404)
    return course_text(result.course(subject, None if regimen is None else advice.regimens[regimen]))


def _drawings(result: Dosing) -> Callable[[Mapping[str, Any]], dict[str, str]]:
    """Solves the curve. What it returns needs no kernel, and gives the attachments of a record."""
    try:
        course, failure = {_COURSE: _course(result, None)}, None
    except KinfoldError as error:
        # The advice stands without its curve, and the report says why there is none.
        course, failure = {}, error

    def plot(_: str) -> str:
        if failure:
            raise failure
        return PENDING

    return lambda record: course | {_DRAFT: draft_of(result, record, plot)}


def _state(case: Case, offer: Offer) -> StateNeed:
    name = case.into or offer.description["first_state"]
    for state in offer.model.needs.states:
        if state.name == name and state.unit:
            return state
    raise Refusal(f"The model has no state {name} with a unit.", "into")


def _options(case: Case, state: StateNeed) -> dict[str, Any]:
    for name, what in (("targets", "a target"), ("amounts", "an amount"), ("intervals", "an interval")):
        if not getattr(case, name):
            raise Refusal(f"Give at least {what}.", name)
    if len(case.amounts) * len(case.intervals) > limits.REGIMENS:
        raise Refusal(f"There may be {limits.REGIMENS} pairs of amount and interval at most.", "amounts")
    for index, target in enumerate(case.targets):
        if not (target.lower or target.upper) or (target.upper and (target.lower or 0) >= target.upper):
            raise Refusal("A target runs upwards, and has an end above 0.", f"targets.{index}.upper")
        if any(target.measure == other.measure for other in case.targets[:index]):
            raise Refusal(f"There are two targets for {target.measure}.", f"targets.{index}.measure")
    if (case.infusion or 0) > min(case.intervals):
        raise Refusal("The infusion, in hours, is longer than the shortest interval.", "infusion")
    optional = {name: getattr(case, name) for name in ("round", "min_probability", "max_change")}
    optional["infusion"] = None if case.infusion is None else f"{case.infusion}h"
    return {
        "target": {target.measure: [target.lower, target.upper] for target in case.targets},
        "amounts": [f"{amount} {state.unit}/kg" if case.per_kg else amount for amount in case.amounts],
        "intervals": [f"{interval}h" for interval in case.intervals],
        "into": state.name,
        "extrapolate": case.extrapolate,
        **{name: value for name, value in optional.items() if value is not None},
    }


def _headline(advice: Advice, state: StateNeed, hours: float) -> str:
    if not (advice.recommended and advice.best):
        return "No recommendation"
    interval = advice.best.interval * hours
    every = f"{interval:.4g} h" if interval < 99.5 else f"{interval / 24:.4g} days"
    return f"{advice.best.amount:.10g} {state.unit} every {every}"
