"""Advice in the form's terms: its rows, units and clock, in place of the command line's and the table's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from kinfold.analyses.dosing.records import Advice, Guard
from kinfold.report.advice import objections
from kinfold.units import conversion
from kinfold.web.charting import place
from kinfold.web.offers import Offer
from kinfold.web.schema import Case

_ROW = r"(?:data frame, )?row \d+ = iloc\[(\d+)\]"
_STAMP = re.compile(r"\b\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?(?:[-+]\d\d:\d\d|Z)", re.ASCII)
_GAPS = re.compile("gaps in .* are filled|and is filled with the subject's", re.IGNORECASE)
# Options keep their names when sentences are reworded. Longer phrases come first.
_PHRASES = {
    "give --extrapolate": "tick 'Extrapolate'",
    "--extrapolate was given": "'Extrapolate' was ticked",
    "--extrapolate": "'Extrapolate'",
    "set MDV to 1": "remove its row",
    " with --where": "",
    "--max-change": "'Largest change'",
    "--min-probability": "the least probability",
    "Give --infusion with its length, or --infusion 0": "Enter the candidates' infusion, or 0",
    "--infusion": "the candidates' infusion",
    "--round": "step to round to",
    "has no RATE or DUR": "has no infusion time",
    " in the table": "",
    "Add a newer value": "Add a later value if there is one",
}


def reworded(advice: Advice, subject: str, fields: Sequence[str]) -> Advice:
    """`fields` names the part of the case behind each row of the table."""

    def said(text: str) -> str:
        text = re.sub(rf"{_ROW} \(ID {re.escape(subject)}\)", lambda row: place(fields[int(row[1])]), text)
        text = re.sub(
            r"without that column (.*)\. Add it, or .*?=COLUMN\.", r"\1. Check that yourself.", text
        )
        for theirs, ours in _PHRASES.items():
            text = text.replace(theirs, ours)
        return text.removeprefix("data frame: ").removeprefix(f"{place('at')}: ")

    return replace(
        advice,
        reason=advice.reason and said(advice.reason),
        guards=[replace(guard, message=said(guard.message)) for guard in advice.guards],
        warnings=list(map(said, of_concern(advice.warnings))),
    )


def with_slips_first(advice: Advice, case: Case, offer: Offer) -> Advice:
    """A covariate in the wrong unit also makes a true level look wrong, so it must be read before that."""
    slips = [
        replace(guard, message=message)
        for guard in advice.guards
        if guard.kind == "range"
        for message in _slips(guard, case, offer)
    ]
    if not slips:
        return advice
    reason = " ".join([*(slip.message for slip in slips if slip.objects), *objections(advice)])
    return replace(advice, guards=[*slips, *advice.guards], reason=reason or None)


def _slips(guard: Guard, case: Case, offer: Offer) -> Iterator[str]:
    details: Mapping[str, Any] = guard.details
    for need, entry in zip(offer.model.needs.covariates, offer.description["covariates"], strict=True):
        if need.name == details.get("name") and need.unit and "low" in details:
            unit = case.units[need.name]
            typed = details["value"] / conversion(unit, need.unit, need.molar_mass)
            for other in entry["units"]:
                if details["low"] <= typed * conversion(other, need.unit, need.molar_mass) <= details["high"]:
                    yield (
                        f"{entry['label'] or need.name} was entered as {typed:.6g} {unit}. Is it {typed:.6g} "
                        f"{other}? Check its unit before anything else."
                    )


def clock_notes(advice: Advice, start: datetime, hours: float, zone: ZoneInfo) -> Iterator[str]:
    """`start` is the model's time 0, and `hours` its unit."""
    if advice.next_dose and advice.current:
        times = advice.current.last_dose, advice.next_dose.time, (advice.next_sample or advice.next_dose).time
        if len({(start + timedelta(hours=time * hours)).astimezone(zone).utcoffset() for time in times}) > 1:
            yield "The clocks change: coming doses keep their interval, and so move by an hour on the clock."


def bolus_notes(advice: Advice, case: Case, offer: Offer) -> Iterator[str]:
    """A model does not know that its drug must be infused."""
    if offer.description["infused"]:
        drug = f"{offer.model.drug} is given by infusion"
        if rows := [str(row) for row, dose in enumerate(case.doses, 1) if not dose.infusion]:
            yield f"The infusion is 0, a bolus, in dose row {', '.join(rows)}, but {drug}. Enter its length."
        if advice.infusion == 0:
            yield f"These figures are for a bolus, but {drug}. Enter the candidates' infusion."


def on_the_wall(text: str, zone: ZoneInfo) -> str:
    """`dose` writes all times with one offset, so past a change of the clocks they are an hour off."""

    def local(stamp: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(stamp[0]).astimezone(zone)
            return moment.isoformat(" ", "seconds" if stamp[1] else "minutes")
        return stamp[0]

    return _STAMP.sub(local, text)


def of_concern(warnings: Sequence[str]) -> list[str]:
    """The page itself leaves the gaps between a covariate's values."""
    return [each for each in warnings if not _GAPS.search(each)]


def field_in(message: str, fields: Sequence[str]) -> str | None:
    row = re.search(_ROW, message)
    return fields[int(row[1])] if row and fields[int(row[1])] != "at" else None
