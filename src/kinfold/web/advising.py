"""Runs `kinfold.dose` on a case, and keeps what came of it."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from kinfold.analyses.dosing.records import Advice, Guard
from kinfold.api.dosing.dose import Dosing, dose
from kinfold.api.records import plain
from kinfold.data import StateNeed
from kinfold.errors import KinfoldError
from kinfold.model import Model, parse_model
from kinfold.report.advice import cautions, objections
from kinfold.units import conversion
from kinfold.version import VERSION
from kinfold.web import limits
from kinfold.web.charting import charted
from kinfold.web.clock import instant, wall, zone_of
from kinfold.web.offers import Offer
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
            document = result.to_dict()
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
        record = self.store.add(case, known, {**asked, "result": document, "view": view})
        if drawn:
            # What cannot be drawn says so when it is asked for. The advice stands without it.
            with self._turn, suppress(KinfoldError):
                self.store.attach(record["id"], "report", _report(result, record))
                self.store.attach(record["id"], "course", _course(result, None))
        return record

    def course(self, number: int, regimen: int | None) -> str:
        name = "course" if regimen is None else f"course {regimen}"
        return self._attachment(number, name, lambda result, _: _course(result, regimen))

    def report(self, number: int) -> str:
        return self._attachment(number, "report", _report)

    def _attachment(self, number: int, name: str, make: Callable[[Dosing, Mapping[str, Any]], str]) -> str:
        """Made when first asked for, if the record's inputs still give its numbers, and then kept."""
        if (kept := self.store.attachment(number, name)) is not None:
            return kept
        record = self.store.recommendation(number)
        differs = Refusal(
            f"This was not drawn when kinfold {record['version']} gave the advice, and cannot be drawn now "
            "exactly as it would have been.",
            status=410,
        )
        if record["version"] != VERSION:
            raise differs
        text = record["model_text"]
        with self._turn:
            model = next((each.model for each in self.offers.values() if each.text == text), None)
            result = self._dose(
                model or parse_model(text, record["case"]["model"]), record["table"], record["options"]
            )
            if plain(result.subjects) != record["result"]["subjects"]:
                raise differs
            content = make(result, record)
        self.store.attach(number, name, content)
        return content

    def _dose(self, model: Model, table: Mapping[str, list[Any]], options: Mapping[str, Any]) -> Dosing:
        return dose(model, pd.DataFrame(table), threads=self.threads, **options)


def _course(result: Dosing, regimen: int | None) -> str:
    ((subject, advice),) = result.subjects.items()
    if regimen is not None and regimen >= len(advice.regimens):
        raise Refusal(f"There is no regimen {regimen}.", status=404)
    course = result.course(subject, None if regimen is None else advice.regimens[regimen])
    return json.dumps(plain(asdict(course, dict_factory=_with_lists)))


def _report(result: Dosing, record: Mapping[str, Any]) -> str:
    """That of `dose`, with the sentences that the page showed."""
    ((subject, advice),) = result.subjects.items()
    view, zone = record["view"], zone_of(record["case"]["zone"])
    kinds = {guard.message: guard.kind for guard in reworded(advice, subject, view["fields"]).guards}
    guards = [
        Guard(kinds.get(text, "page"), objects, text)
        for objects, texts in ((True, view["objections"]), (False, view["cautions"]))
        for text in texts
    ]
    shown = replace(advice, guards=guards, reason=None, warnings=[])
    made = datetime.fromisoformat(record["created"]).astimezone(zone)
    footnotes = [
        f"Record no. {record['id']}, made {made:%Y-%m-%d %H:%M}. Times are in {zone}.",
        *result.conversions,
    ]
    page = replace(result, subjects={subject: shown}, warnings=[], conversions=footnotes).report()
    return on_the_wall(page.encode(errors="backslashreplace").decode(), zone)


def _with_lists(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in pairs}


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
