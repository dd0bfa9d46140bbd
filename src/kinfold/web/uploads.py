"""An uploaded table, read by kinfold's reader, as the form's rows."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import ValidationError

from kinfold.api.dosing.assumptions import assumptions_in
from kinfold.data import Needs, Schedule, data_options
from kinfold.data.clock import Clock
from kinfold.data.options import DataOptions
from kinfold.data.ward import Chart, Ward
from kinfold.errors import InputError
from kinfold.units import conversion
from kinfold.web import limits
from kinfold.web.clock import instant, naive, readings, wall, zone_of
from kinfold.web.offers import Offer
from kinfold.web.problems import Refusal
from kinfold.web.schema import Change, Dose, History, Level, Table, Upload
from kinfold.web.wording import of_concern

SUFFIXES = {"text": ".csv", "xlsx": ".xlsx", "xls": ".xls", "ods": ".ods"}
_BEYOND = "which the form cannot hold. Use kinfold dose."
Moment = Callable[[float], datetime]


def read_upload(content: bytes, upload: Upload, offer: Offer) -> Table:
    zone, needs = zone_of(upload.zone), offer.model.needs
    subject, chart, notes = _chart(content, upload, needs)
    schedule = chart.events.with_times([chart.now]).schedule
    if (schedule.dose >= 0).sum() > limits.DOSES:
        raise Refusal(f"The table has more than {limits.DOSES:,} doses, {_BEYOND}")
    if schedule.reset[1:].any() or schedule.doses.steady.any():
        raise Refusal(f"The table has a reset or a steady-state row, {_BEYOND}")
    if len(states := set(schedule.doses.state.tolist())) > 1:
        raise Refusal(f"The table has doses by more than one route, {_BEYOND}")
    hours = conversion(needs.time_unit or "h", "h")
    moment = _moments(chart.clock, upload, zone, float(schedule.time[0]), hours)
    units, factors = _covariate_units(offer, chart)
    kept = tuple(f"{name} is converted" for name, factor in factors.items() if factor != 1)
    notes = [note for note in notes if not note.startswith(kept)]
    try:
        covariates, changes = _covariates(schedule, needs, factors, moment, zone)
        history = History(
            covariates=covariates,
            changes=changes,
            doses=_folded(list(_doses(schedule, needs, moment, zone, hours)), zone),
            levels=list(_levels(schedule, needs, moment, zone)),
            units={"DV": needs.endpoints[0].unit or "", **units},
            into=needs.states[states.pop()].name if states else None,
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise Refusal(f"The form cannot hold the table's {first['loc'][0]}: {first['msg']}.") from None
    return Table(subject=subject, history=history, notes=notes)


def _chart(content: bytes, upload: Upload, needs: Needs) -> tuple[str, Chart, list[str]]:
    given = {"columns": upload.columns, "levels": upload.levels, "units": upload.units}
    options = data_options(DataOptions(model_units=upload.model_units), **given)  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table" + SUFFIXES[upload.format])
        path.write_bytes(content)
        try:
            ward = Ward(path, needs, options)
            subject = upload.subject or ward.subjects[0]
            if subject not in ward.subjects or (upload.subject is None and len(ward.subjects) > 1):
                choices = {each: each for each in ward.subjects[: limits.LISTED]}
                raise Refusal("Which of the table's IDs is this patient?", "subject", choices=choices)
            chart = ward.chart(subject, None)
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(str(error).replace(str(path), "The table")) from None
    assumed = assumptions_in(chart.events, options, (need.name for need in needs.covariates))
    notes = [f"{each.sentence} The advice will show it as measured, so check it." for each in assumed]
    notes += [*of_concern([*ward.warnings, *chart.warnings]), *chart.events.conversions]
    notes = [note.replace(str(path), "the table").replace("give --at", "remove them") for note in notes]
    return subject, chart, list(dict.fromkeys(notes))


def _covariate_units(offer: Offer, chart: Chart) -> tuple[dict[str, str], dict[str, float]]:
    """The table's where the form offers them, or else the model's; and the factors to the model's."""
    units, factors = {}, {}
    for need, entry in zip(offer.model.needs.covariates, offer.description["covariates"], strict=True):
        if need.unit and not need.levels:
            _, written = chart.events.table_unit(need.name) or (None, 1)
            offered = {unit: conversion(unit, need.unit, need.molar_mass) for unit in entry["units"]}
            unit = next(
                (unit for unit, factor in offered.items() if math.isclose(factor, written)), need.unit
            )
            units[need.name], factors[need.name] = unit, offered[unit]
    return units, factors


def _moments(clock: Clock | None, upload: Upload, zone: ZoneInfo, first: float, hours: float) -> Moment:
    if clock and clock.days == "dated":
        written = datetime.fromisoformat(re.sub("UTC$", "Z", clock.text(first), flags=re.IGNORECASE))
        start = written if written.tzinfo else instant(written.isoformat(), zone, "table")
    elif upload.start is None:
        raise Refusal("The table has no dates. Say when this patient's first row was.", "start")
    else:
        start = instant(upload.start, zone, "start")
        if clock and clock.text(first).split()[-1][:5] != f"{naive(start, zone):%H:%M}":
            raise Refusal(f"The table's first row is at {clock.text(first)}. Give that time of day.", "start")

    def moment(time: float) -> datetime:
        if (time - first) * hours > 1e6:
            raise Refusal("The table spans more than a century. Check the unit of TIME.")
        elapsed = timedelta(seconds=round((time - first) * hours * 3600))
        if clock and not clock.zone:
            # The reader subtracts such times as they stand, but they are those of the ward's wall.
            return instant((naive(start, zone) + elapsed).isoformat(), zone, "table")
        return start + elapsed

    return moment


def _doses(schedule: Schedule, needs: Needs, moment: Moment, zone: ZoneInfo, hours: float) -> Iterator[Dose]:
    doses = schedule.doses
    for step in np.flatnonzero(schedule.dose >= 0):
        entry = schedule.dose[step]
        amount, rate, state = doses.amount[entry], doses.rate[entry], needs.states[doses.state[entry]]
        length = amount / rate if rate > 0 else doses.duration[entry]
        if (state.has_rate or state.has_duration) and not (rate or length):
            raise Refusal(f"The table has a dose that does not use the model's rate or duration, {_BEYOND}")
        if amount > 0:
            yield Dose(
                time=wall(moment(schedule.time[step]), zone),
                amount=_tidy(amount),
                infusion=_tidy(length * hours),
            )


def _folded(doses: list[Dose], zone: ZoneInfo) -> list[Dose]:
    """Doses join a row only if its repeats are exactly their times."""
    rows: list[Dose] = []
    for dose in doses:
        if rows and (row := rows[-1]).amount == dose.amount and row.infusion == dose.infusion:
            first, time = (naive(instant(each.time, zone, "table"), zone) for each in (row, dose))
            interval = (time - first) / timedelta(hours=row.count)
            regular = interval.is_integer() and interval == (row.interval or interval)
            if (
                regular
                and max(row.infusion, 1) <= interval <= limits.INTERVAL_HOURS
                and len(readings(time, zone)) == 1
            ):
                rows[-1] = row.model_copy(update={"count": row.count + 1, "interval": interval})
                continue
        rows.append(dose)
    return rows


def _levels(schedule: Schedule, needs: Needs, moment: Moment, zone: ZoneInfo) -> Iterator[Level]:
    found, doses = schedule.observations, schedule.doses
    if found.endpoint.any() or (found.censoring < 0).any() or (found.limit > 0).any():
        raise Refusal(f"The table has a level with a lower limit, or of another endpoint, {_BEYOND}")
    for step, value, censoring in zip(found.step, found.value, found.censoring, strict=True):
        time, earlier = schedule.time[step], schedule.dose[:step]
        text = wall(moment(time), zone)
        for entry in earlier[(schedule.time[:step] == time) & (earlier >= 0)]:
            if needs.states[doses.state[entry]].observed and not (doses.rate[entry] or doses.duration[entry]):
                raise Refusal(
                    f"The level at {text} comes after a bolus at the same time, but here it would count "
                    "as drawn before it. Give it the minute at which it was drawn."
                )
        yield Level(time=text, value=_tidy(value), below_limit=bool(censoring))


def _covariates(
    schedule: Schedule, needs: Needs, factors: Mapping[str, float], moment: Moment, zone: ZoneInfo
) -> tuple[dict[str, float | str], list[Change]]:
    """The form has each value from the time at which the reader starts to apply it."""
    steps = np.flatnonzero(np.append(np.diff(schedule.time) > 0, True))
    contexts = np.append(schedule.held[steps[:-1] + 1], schedule.own[-1])
    if schedule.contexts.slopes.any():
        raise Refusal(f"The table has a covariate that is interpolated between rows, {_BEYOND}")
    dosed = schedule.time[schedule.dose >= 0]
    start = int(np.searchsorted(schedule.time[steps], dosed[0])) if len(dosed) else len(steps) - 1
    first, changes = {}, []
    for need, column in zip(needs.covariates, schedule.contexts.covariates[contexts].T, strict=True):
        named = need.levels if need.levels and isinstance(need.levels[0], str) else None
        values = [
            named[int(value)] if named else _tidy(value) for value in column / factors.get(need.name, 1)
        ]
        first[need.name] = values[start]
        changes += [
            Change(time=wall(moment(schedule.time[steps[k]]), zone), name=need.name, value=values[k])
            for k in range(start + 1, len(steps))
            if values[k] != values[k - 1]
        ]
    return first, changes


def _tidy(value: float) -> float:
    """Without the stray digits of a conversion."""
    return float(f"{value:.10g}")
