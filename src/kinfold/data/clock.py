"""The way between one subject's clock times and the model's time, in both directions."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np

from kinfold.data.calendars import day_numbers, is_date
from kinfold.data.cells import Texts
from kinfold.data.fields import Fields
from kinfold.data.headers import DATE_ROLES
from kinfold.data.times import Times, clock_seconds, split_stamp, zone_seconds
from kinfold.errors import InputError

_HOUR, _DAY = 3600, 86400


@dataclass(frozen=True)
class Stamp:
    """A clock time from an option. `day` is a date's ordinal, or with `dated` false a day's number."""

    text: str
    day: float | None
    dated: bool
    seconds: float
    zone: str
    # From the computer's clock, which is also that of a table with no zones.
    local: bool = False


def read_stamp(text: str) -> Stamp:
    """`2027-01-02 14:00`, `day 3 14:00` or `14:00`."""
    words, day = text.split(), None
    if len(words) > 2 and words[0].lower() == "day" and words[1].isascii() and words[1][:9].isdigit():
        day, words = float(words[1][:9]), words[2:]
    written, clock, zone = split_stamp(" ".join(words))
    seconds, days = clock_seconds(clock) if ":" in clock else np.nan, {day}
    if written:
        orders = day_numbers(Texts.of([written]), "DATE", typed=False) if is_date(written) else []
        days = {float(each[0]) for each in orders if each[0] > 0 and day is None}
    if not 0 <= seconds <= _DAY or len(days) != 1:
        raise InputError(f"'{text}' is not a clear date and time. Write it like 2027-01-02T14:00.")
    return Stamp(text, days.pop(), bool(written), seconds, zone)


@dataclass(frozen=True)
class Clock:
    # "numbered" days are the table's own, or count from 1 where it has none or their order is unclear.
    days: Literal["dated", "numbered", "none"]
    # Of the first row, in seconds from day 0, on the clock of `zone`: that of the last row.
    start: float
    zone: str
    # An hour in the model's unit.
    hour: float

    def text(self, time: float) -> str:
        day, minutes = divmod(round((self.start + time / self.hour * _HOUR) / 60), 24 * 60)
        dated = self.days == "dated" and 0 < day <= date.max.toordinal()
        name = date.fromordinal(day) if dated else f"day {day}"
        return f"{name} {minutes // 60:02}:{minutes % 60:02}{self.zone}"

    def time(self, stamp: Stamp) -> float:
        if stamp.dated != (self.days == "dated") or (stamp.day is None and self.days != "none"):
            raise InputError(
                f"'{stamp.text}' does not fit the table's times. Write it like '{self.text(0)}'."
            )
        if stamp.zone and not (self.zone or stamp.local):
            raise InputError(f"'{stamp.text}' has a time zone, and the table's times have none. Drop it.")
        shift = zone_seconds(self.zone) - zone_seconds(self.zone and (stamp.zone or self.zone))
        day = 1 if stamp.day is None else stamp.day
        return (day * _DAY + stamp.seconds + shift - self.start) / _HOUR * self.hour


def clock_of(fields: Fields, times: Times) -> Clock | None:
    """For the rows of one subject. None where TIME is a number."""
    if not times.from_clock:
        return None
    column, dates = (
        fields.roles["TIME"],
        next((fields.roles[r] for r in DATE_ROLES if r in fields.roles), None),
    )
    written, clock, first_zone = split_stamp(column.cells.cell(0))
    zone = split_stamp(column.cells.cell(len(times.clock) - 1))[2]
    start = (clock_seconds(clock) if clock else 0) + zone_seconds(zone) - zone_seconds(first_zone)
    if written:
        role = dates.name if dates and dates.header == column.header else "DATE"
        days = column.cells.texts.relabelled(lambda label: split_stamp(label)[0])
    elif dates:
        role, days = dates.name, dates.cells.texts
    else:
        return Clock("none", start + _DAY, zone, times.factor)
    # The order of day and month that the rows were read in is the one that gives their intervals.
    elapsed = (times.clock - times.clock[0] + start) / _DAY
    orders = day_numbers(days, role, typed=fields.table.delimiter is None)
    firsts = {float(each[0]) for each in orders if (abs(each - each[0] + 0.5 - elapsed) < 1.1).all()}
    dated = len(firsts) == 1 and is_date(days.cell(0))
    first = firsts.pop() if len(firsts) == 1 else 1
    return Clock("dated" if dated else "numbered", start + first * _DAY, zone, times.factor)
