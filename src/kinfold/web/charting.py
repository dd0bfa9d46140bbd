"""A case as the event table that `kinfold dose` reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from kinfold.data import CovariateNeed, Needs, StateNeed
from kinfold.data.cells import Texts
from kinfold.data.schedule import MODELLED_DURATION, MODELLED_RATE
from kinfold.errors import InputError
from kinfold.units import conversion
from kinfold.web import limits
from kinfold.web.clock import instant, naive, readings, zone_of
from kinfold.web.problems import Refusal
from kinfold.web.schema import Case, Dose

# The order of rows at one time. A level at the minute of a dose is the trough before it.
_LEVEL, _OLD_VALUES, _NEW_VALUE, _DOSE, _NOW = range(5)


class Row(NamedTuple):
    time: datetime
    rank: int
    # The part of the case that it came from.
    field: str
    cells: dict[str, Any]


@dataclass(frozen=True)
class Charted:
    rows: list[Row]
    # For --unit.
    units: dict[str, str]
    notes: list[str]
    zone: ZoneInfo

    def columns(self, subject: str) -> dict[str, list[Any]]:
        names = dict.fromkeys(
            ["EVID", "AMT", "DUR", "DV", *(name for row in self.rows for name in row.cells)]
        )
        return {
            "TIME": [row.time.astimezone(self.zone).isoformat() for row in self.rows],
            # Not first, where a name such as #12 would turn its rows into comments.
            "ID": [subject] * len(self.rows),
            **{name: [row.cells.get(name) for row in self.rows] for name in names},
        }


def charted(case: Case, needs: Needs, state: StateNeed, now: datetime) -> Charted:
    if Texts.of([case.name]).missing.any():
        raise Refusal(f"In a table, {case.name} means a missing value. Write more of the name.", "name")
    zone = zone_of(case.zone)
    units = _units(case, needs, state)
    _check_covariates(case, needs)
    doses, levels = list(_doses(case, state, zone, now)), list(_levels(case, needs, zone, now))
    for level in levels if all(each.starts_at_zero for each in needs.states) else ():
        if not doses:
            raise Refusal("A level needs the doses before it. Add them.", "doses")
        if level.time <= min(dose.time for dose in doses):
            raise Refusal("This level is not after the first dose. Check its date.", f"{level.field}.time")
    rows = [*doses, *levels, *_changes(case, needs, zone, now), Row(now, _NOW, "at", {"EVID": 2})]
    rows.sort(key=lambda row: row[:2])
    # Covariates are written only where they were stated, so that their age is known.
    rows[0].cells.update(case.covariates)
    notes = [
        f"{place(level.field).capitalize()} is at the minute of a dose, and counts as drawn before it."
        for level in levels
        if any(dose.time == level.time for dose in doses)
    ]
    if len({row.time.astimezone(zone).utcoffset() for row in rows}) > 1:
        notes.append("The clocks changed during this course. Repeated doses keep their time of day.")
    return Charted(rows, units, notes, zone)


def place(field: str) -> str:
    """As the form numbers its rows."""
    part, _, index = field.partition(".")
    return f"{part.removesuffix('s')} row {int(index) + 1}" if index else "the time of the advice"


def _repeats(dose: Dose, zone: ZoneInfo, field: str) -> list[datetime]:
    """A ward gives doses by the clock, so across a change of the clocks one interval is an hour off."""
    times = [instant(dose.time, zone, f"{field}.time")]
    if dose.count > 1 and dose.interval is None:
        raise Refusal("Repeated doses need the time between them.", f"{field}.interval")
    if dose.count == 1 and dose.interval is not None:
        raise Refusal("Give the number of doses in all, or clear the interval.", f"{field}.count")
    if dose.interval and dose.infusion > dose.interval:
        raise Refusal("The infusion, in hours, is longer than the interval.", f"{field}.infusion")
    for count in range(1, dose.count):
        on_wall = naive(times[0], zone) + timedelta(seconds=round(3600 * count * (dose.interval or 0)))
        if len(found := readings(on_wall, zone)) != 1:
            raise Refusal(
                f"Dose {count + 1} of this row falls at {on_wall:%Y-%m-%d %H:%M}, just as the clocks change. "
                "End the row before it, and give that dose a row of its own.",
                f"{field}.count",
            )
        times += found
    return times


def _doses(case: Case, state: StateNeed, zone: ZoneInfo, now: datetime) -> Iterator[Row]:
    if sum(dose.count for dose in case.doses) > limits.DOSES:
        raise Refusal(f"There may be {limits.DOSES:,} doses at most. Leave out the oldest.", "doses")
    modelled = MODELLED_DURATION if state.has_duration else MODELLED_RATE if state.has_rate else None
    taken: dict[datetime, str] = {}
    for index, dose in enumerate(case.doses):
        field = f"doses.{index}"
        entry = {"RATE": modelled} if modelled and not dose.infusion else {"DUR": dose.infusion}
        times = _repeats(dose, zone, field)
        if times[-1] > now:
            raise Refusal(
                f"This row has a dose at {naive(times[-1], zone):%Y-%m-%d %H:%M}, which is later than the "
                "time of the advice. Enter only doses that were given.",
                f"{field}.{'time' if times[0] > now else 'count'}",
            )
        for time in times:
            if taken.setdefault(time, field) != field:
                raise Refusal(
                    f"{place(taken[time]).capitalize()} has a dose at {naive(time, zone):%Y-%m-%d %H:%M}. "
                    "If both were given, enter their sum as one dose.",
                    f"{field}.time",
                )
            yield Row(time, _DOSE, field, {"EVID": 1, "AMT": dose.amount, "CMT": state.name, **entry})


def _levels(case: Case, needs: Needs, zone: ZoneInfo, now: datetime) -> Iterator[Row]:
    endpoint, seen = {"DVID": 1} if len(needs.endpoints) > 1 else {}, set()
    for index, level in enumerate(case.levels):
        field = f"levels.{index}"
        if level.value == 0:
            raise Refusal("No assay measures 0. Enter its limit, and tick 'below limit'.", f"{field}.value")
        time = _past(level.time, zone, now, field)
        if (time, level.value) in seen:
            raise Refusal("This level is entered twice, and would count twice.", f"{field}.time")
        seen.add((time, level.value))
        yield Row(
            time, _LEVEL, field, {"EVID": 0, "DV": level.value, "CENS": int(level.below_limit), **endpoint}
        )


def _changes(case: Case, needs: Needs, zone: ZoneInfo, now: datetime) -> Iterator[Row]:
    known, seen = {need.name: need for need in needs.covariates}, set()
    first = min((instant(dose.time, zone, "doses") for dose in case.doses), default=now)
    for index, change in enumerate(case.changes):
        field = f"changes.{index}"
        if change.name not in known:
            raise Refusal(f"The model has no covariate {change.name}.", f"{field}.name")
        _check_value(known[change.name], change.value, f"{field}.value")
        time = _past(change.time, zone, now, field)
        if time <= first:
            raise Refusal("A later value must come after the first dose.", f"{field}.time")
        if (time, change.name) in seen:
            raise Refusal(f"{change.name} has two values at this time.", f"{field}.time")
        seen.add((time, change.name))
        # A row's value reaches back to the row before, which must therefore be at the same time.
        yield Row(time, _OLD_VALUES, field, {"EVID": 2})
        yield Row(time, _NEW_VALUE, field, {"EVID": 2, change.name: change.value})


def _past(text: str, zone: ZoneInfo, now: datetime, field: str) -> datetime:
    if (time := instant(text, zone, f"{field}.time")) > now:
        raise Refusal("This is later than the time of the advice. Check its date.", f"{field}.time")
    return time


def _check_covariates(case: Case, needs: Needs) -> None:
    for name in case.covariates.keys() - {need.name for need in needs.covariates}:
        raise Refusal(f"The model has no covariate {name}.", f"covariates.{name}")
    for need in needs.covariates:
        if need.name not in case.covariates:
            raise Refusal(f"The model needs {need.name}.", f"covariates.{need.name}")
        _check_value(need, case.covariates[need.name], f"covariates.{need.name}")


def _check_value(need: CovariateNeed, value: float | str, field: str) -> None:
    if need.levels and value not in need.levels:
        raise Refusal(f"{need.name} must be one of {', '.join(map(str, need.levels))}.", field)
    if not need.levels and isinstance(value, str):
        raise Refusal(f"{need.name} must be a number.", field)
    if need.range and need.range[0] > 0 and not isinstance(value, str) and value <= 0:
        raise Refusal(f"{need.name} must be above 0.", field)


def _units(case: Case, needs: Needs, state: StateNeed) -> dict[str, str]:
    units = {"AMT": state.unit or "", "DUR": "h"}
    endpoint = needs.endpoints[0]
    wanted = [(need.name, need.unit, need.molar_mass) for need in needs.covariates if not need.levels]
    for name, unit, molar_mass in [("DV", endpoint.unit, endpoint.molar_mass), *wanted]:
        if unit:
            if name not in case.units:
                raise Refusal(f"Give the unit of {name}.", f"units.{name}")
            try:
                conversion(case.units[name], unit, molar_mass)
            except InputError as error:
                raise Refusal(str(error), f"units.{name}") from None
            column = f"DV:{endpoint.name}" if name == "DV" and len(needs.endpoints) > 1 else name
            units[column] = case.units[name]
    return units
