"""TIME, with any date, and the lengths of time in other columns, in the model's unit."""

import re
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data.calendars import day_numbers, is_date
from kinfold.data.cells import Texts, to_number
from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.headers import DATE_ROLES
from kinfold.data.runs import Positions, lengths

_HOUR = 3600.0
_DAY = 24 * _HOUR
_CLOCK = re.compile(
    r"(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:[ \u00a0\u202f]?([AP])M)?", re.ASCII | re.IGNORECASE
)
_STAMP = re.compile(
    r"(?:(?P<date>.{6,20}?),?[T :])??(?P<clock>\d\d?:\d\d(?::[\d.]+)?(?:[ \u00a0\u202f]?[AP]M)?)"
    r" ?(?P<zone>Z|UTC|[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?",
    re.ASCII | re.IGNORECASE,
)
_BARE_CLOCK = re.compile(r"0[1-9][0-5]\d")
_POINTED_CLOCK = re.compile(r"\d{0,2}\.[0-5]\d?")
_CLOCK_ADVICE = "Write times like 08:30, or give --unit TIME=h (hours), TIME=hh.mm or TIME=hhmm."
# A spreadsheet's numbers for the years 1990 to 2050.
_SERIALS = (32_874, 54_789)
_CLOCK_UNITS = re.compile(r"h|hrs?|hours?|.*h:mm(:ss)?", re.IGNORECASE)
_DATE_HEADER = re.compile(r"dat[e123]|datum|^day$", re.IGNORECASE)


@dataclass(frozen=True)
class Times:
    # In the model's unit.
    values: Floats
    # As written, or in seconds for clock times; not measured from the subject's first row.
    clock: Floats
    # The unit of `values`, and that of TIME in the table.
    unit: str | None
    table_unit: str | None
    # From the table's unit to the model's.
    factor: float
    from_clock: bool

    def implied_unit(self, field: Field) -> str | None:
        """The unit of time in a column that states none: that of TIME."""
        if self.from_clock and self.factor != 1:
            field.table.fail(
                f"{field.header} could count time in hours, as the clock does, or in {self.unit}, as the "
                f"model does. Say which with --unit {field.name}=UNIT."
            )
        return self.table_unit


def by_the_clock(fields: Fields) -> bool:
    """Whether TIME holds clock times or dates, which need no unit."""
    return any(role in fields.roles for role in DATE_ROLES) or _has_clock(fields.roles["TIME"])


def read_times(fields: Fields, unit: str | None, firsts: Positions, may_go_back: Flags) -> Times:
    field = fields.roles["TIME"]
    field.refuse(field.cells.missing, "but every row needs a time.")
    if not by_the_clock(fields):
        written = field.numbers()
        if field.unit is None and unit not in (None, "day"):
            _refuse_serials(field, written, unit)
        if field.unit is None and isinstance(field.cells, Texts):
            field.refuse(
                field.cells.matching(_BARE_CLOCK.fullmatch),
                f"which looks like a time of day. {_CLOCK_ADVICE}",
            )
        # Before the column's unit stands in for the model's, so that a model without one gets its warning.
        factor = field.factor(field.unit, unit)
        unit = unit or field.unit
        values = np.require(written, requirements=["C", "W"]) if factor == 1 else written * factor
        return Times(values, written, unit, field.unit, factor, False)

    if unit is None:
        fields.table.fail(
            "holds clock times or dates, so the model must state its unit of time, as in `time [h]`."
        )
    dates = next((fields.roles[role] for role in DATE_ROLES if role in fields.roles), None)
    clock = _read_clock(fields, dates, firsts, may_go_back)
    factor = field.factor("h", unit)
    # Whole seconds are exact, so equal intervals give equal times in every subject.
    return Times(_elapsed(clock, firsts) / _HOUR * factor, clock, unit, "h", factor, True)


def read_lengths(field: Field, rows: Positions, times: Times) -> Floats:
    """II or DUR on `rows`, with 0 for missing."""
    if _has_clock(field):
        if times.unit is None:
            field.refuse(
                field.cells.unreadable, "so the model must state its unit of time, as in `time [h]`."
            )
        values = _seconds_in(field, field.cells.texts)[rows] / _HOUR
        unit: str | None = "h"
    else:
        values, unit = field.numbers()[rows], field.unit
    values[np.isnan(values)] = 0
    field.refuse(rows[values < 0], "but a length of time cannot be negative.")
    return values * field.factor(unit or times.implied_unit(field), times.unit) if values.any() else values


def _refuse_serials(field: Field, written: Floats, unit: str | None) -> None:
    low, high = _SERIALS
    if low < written[0] and low < written.min() and written.max() < high:
        field.table.fail(
            f"TIME runs from {written.min():g} to {written.max():g}, like dates that a spreadsheet has "
            f"turned into days. If so, give --unit TIME=day; if not, --unit TIME={unit}."
        )


def _has_clock(field: Field) -> bool:
    cells = field.cells
    if not isinstance(cells, Texts) or not len(cells.unreadable):
        return False
    return any(":" in label for label in cells.labels) or is_date(cells.cell(cells.unreadable[0]))


def clock_seconds(text: str) -> float:
    """`14:45`, `2:45 PM` and `14.75` are the same."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        return round(to_number(text) * _HOUR, 9)
    sign, hours, minutes, seconds, half = match.groups()
    if half and (sign or not 1 <= int(hours) <= 12):
        return np.nan
    hour = int(hours) % 12 + 12 * (half.upper() == "P") if half else int(hours)
    return (-1 if sign else 1) * (hour * _HOUR + int(minutes) * 60 + float(seconds or 0))


def _seconds_in(field: Field, clocks: Texts) -> Floats:
    seconds = clocks.each(clock_seconds)
    field.refuse(
        ~np.isfinite(seconds) & ~clocks.missing, "which is neither a number nor a time such as 14:45."
    )
    # `5:30` under a header in minutes may well be minutes and seconds.
    if field.unit and not _CLOCK_UNITS.fullmatch(field.unit):
        field.table.fail(
            f"{field.header} is said to be in {field.unit}, but a clock time, or a time beside a date, is in "
            f"hours. If it is, give --unit {field.name}=h."
        )
    return seconds


def split_stamp(text: str) -> tuple[str, str, str]:
    """The date, clock and zone of a cell of TIME, each empty if absent."""
    if match := _STAMP.fullmatch(text):
        return match["date"] or "", match["clock"], match["zone"] or ""
    return (text, "", "") if is_date(text) else ("", text, "")


def zone_seconds(zone: str) -> float:
    digits = zone[1:].replace(":", "")
    if not digits.isdigit():
        return 0.0
    return (-1 if zone[0] == "-" else 1) * (int(digits[:2]) * _HOUR + int(digits[2:] or 0) * 60)


def _read_clock(fields: Fields, dates: Field | None, firsts: Positions, may_go_back: Flags) -> Floats:
    field = fields.roles["TIME"]
    texts = field.cells.texts
    parts = {label: split_stamp(label) for label in texts.labels}
    days = texts.relabelled(lambda label: parts[label][0])
    clocks = texts.relabelled(lambda label: parts[label][1])
    zones = texts.relabelled(lambda label: parts[label][2])
    # A workbook hands over midnight as a bare date.
    from_workbook = fields.table.delimiter is None and isinstance(fields.table.content, bytes)
    for part, name in (
        (days, "date"),
        (zones, "time zone"),
        *([] if from_workbook else [(clocks, "time of day")]),
    ):
        if any(part.labels):
            field.refuse(part.missing, f"with no {name}, though other rows have one.")
    seconds = np.where(clocks.missing, 0, _seconds_in(field, clocks))

    # A header's hh:mm does not say that a number is in decimal hours.
    unexplained = field.unit is None or ":" in field.unit
    if any(days.labels):
        # TIME holds its own dates; a date role can still state their order.
        role, dates = dates.name if dates and dates.header == field.header else "DATE", field
    elif dates is None:
        _refuse_unread_dates(fields)
        if unexplained:
            _refuse_pointed_clocks(field, dated=False)
        return seconds - zones.each(zone_seconds)
    else:
        role, days = dates.name, dates.cells.texts
        dates.refuse(days.missing, "but every row needs a date.")
        if unexplained:
            if is_date(days.cell(0)) and (field.cells.floats < 1).all():
                field.refuse(field.cells.floats > 0, f"which could be a share of the day. {_CLOCK_ADVICE}")
            _refuse_pointed_clocks(field, dated=True)
    field.refuse(
        (seconds < 0) | (seconds > _DAY),
        f"which is no time of day. If TIME is already elapsed time, leave the date unread: --column {role}=",
    )
    candidates = day_numbers(days, role, typed=fields.table.delimiter is None)
    return _choose_order(dates, candidates, seconds - zones.each(zone_seconds), firsts, may_go_back)


def _refuse_pointed_clocks(field: Field, *, dated: bool) -> None:
    """8.30 may be half past eight, which a spreadsheet saves as 8.3. One such as 8.75 settles it."""
    texts = field.cells.texts
    pointed = {label for label in texts.labels if to_number(label) % 1 > 0}
    if all(map(_POINTED_CLOCK.fullmatch, pointed)):
        field.refuse(
            texts.matching(lambda label: label in pointed and (dated or label[-3:-2] == ".")),
            f"which could be hours and minutes, or decimal hours. {_CLOCK_ADVICE}",
        )


def _refuse_unread_dates(fields: Fields) -> None:
    """Clock times from different days can happen to be in order, and would pass for one day."""
    if any(role in fields.headers.mapping for role in DATE_ROLES):
        return
    for other in fields.others():
        if _DATE_HEADER.search(other.name):
            fields.table.fail(
                f"TIME is clock time, and {other.header} may be its date. If so, give --column "
                f"DATE={other.header} (DAT1 for day first, DAT2 for year first). If not, give --column DATE="
            )


def _choose_order(
    dates: Field, candidates: list[Floats], seconds: Floats, firsts: Positions, may_go_back: Flags
) -> Floats:
    def goes_back(clock: Floats) -> Flags:
        return (clock < np.roll(clock, 1)) & ~may_go_back

    valid = [days for days in candidates if not np.isnan(days).any()]
    if not valid:
        furthest = max(candidates, key=lambda days: int(np.isnan(days).argmax()))
        dates.refuse(np.isnan(furthest), "which is not a date in the same form and order as the other rows.")
    # Counting from the earliest day keeps fractions of a second.
    clocks: list[Floats] = [(days - days.min() + 1) * _DAY + seconds for days in valid]
    ordered = [clock for clock in clocks if not goes_back(clock).any()]
    # If no order works, the check on time going back will say where.
    chosen, *rivals = ordered or clocks[:1]
    for rival in rivals:
        dates.refuse(
            np.abs(_elapsed(rival, firsts) - _elapsed(chosen, firsts)) > 1,
            "and the order of day, month and year is not clear. Write ISO dates (2021-04-03), or give "
            f"--column DAT1={dates.header} for day first, DAT2 for year first, or MDY for month first.",
        )
    if 0 < len(ordered) < len(clocks):
        # One mistyped date could have ruled out the right order.
        rejected = np.logical_or.reduce([goes_back(clock) for clock in clocks])
        dates.table.warn(
            rejected,
            "The dates are read in the one order of day, month and year that keeps time rising; in another, "
            "it would go back on {rows}.",
        )
    return chosen


def _elapsed(clock: Floats, firsts: Positions) -> Floats:
    elapsed: Floats = clock - clock[firsts].repeat(lengths(firsts, len(clock)))
    return elapsed
