"""Runs `kinfold.dose` on a case, and keeps what came of it."""

import json
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from kinfold.analyses.dosing.records import Advice
from kinfold.api import Dosing, dose
from kinfold.api.folders import REPORT
from kinfold.api.records import plain
from kinfold.data import StateNeed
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
from kinfold.web.wording import field_in, of_concern, reworded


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

    def advise(self, case: Case, known: Revision | None) -> dict[str, Any]:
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
        shown = reworded(advice, subject, fields)
        if result.unusable:
            raise Refusal(shown.reason or "", field_in(advice.reason or "", fields))
        hours = conversion(result.units["time"], "h")
        view = {
            "model": offer.description,
            "headline": _headline(advice, state, hours),
            "objections": objections(shown),
            "cautions": [
                *cautions(shown),
                *chart.notes,
                *offer.description["warnings"],
                *of_concern(result.warnings),
            ],
            # The instant of the model's time 0, and the hours in its unit.
            "start": chart.rows[0].time.isoformat(),
            "hours": hours,
            "fields": fields,
        }
        inputs = case.model_dump() | {"at": wall(now, zone)}
        record = {"case": inputs, "model_text": offer.text, "table": table, "options": options}
        return self.store.add(case, known, {**record, "result": document, "view": view})

    def course(self, number: int, regimen: int | None) -> str:
        def make(result: Dosing, _: Mapping[str, Any]) -> str:
            ((subject, advice),) = result.subjects.items()
            if regimen is not None and regimen >= len(advice.regimens):
                raise Refusal(f"There is no regimen {regimen}.", status=404)
            course = result.course(subject, None if regimen is None else advice.regimens[regimen])
            return json.dumps(plain(asdict(course, dict_factory=_with_lists)))

        return self._attachment(number, "course" if regimen is None else f"course {regimen}", make)

    def report(self, number: int) -> str:
        def make(result: Dosing, record: Mapping[str, Any]) -> str:
            ((subject, advice),) = result.subjects.items()
            shown, view = reworded(advice, subject, record["view"]["fields"]), record["view"]
            said = cautions(shown)
            others = [each for each in view["cautions"] if each not in said]
            with tempfile.TemporaryDirectory() as folder:
                replace(result, subjects={subject: shown}, warnings=others).save(Path(folder, "out"))
                return Path(folder, "out", REPORT).read_text("utf-8")

        return self._attachment(number, "report", make)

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
