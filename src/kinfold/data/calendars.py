"""Dates as day numbers, under each order of day, month and year that they could be in."""

import re
from datetime import date

import numpy as np

from kinfold.arrays import Floats
from kinfold.data.cells import Texts

_STATED_ORDER = {"DAT1": "dmy", "DAT2": "ymd", "DAT3": "ydm", "MDY": "mdy"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_PART = r"(\d{1,4}|[a-z]{3,9})"
# Parts need no separator beside a month's name: 03APR2021.
_GAP = r"(?:[-/., ]{1,2}|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_DATE = re.compile(rf"{_PART}{_GAP}{_PART}{_GAP}{_PART}(?:[t ]0?0:00(?::00)?)?", re.ASCII)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)", re.ASCII)
# Longer numbers are dates without separators, whose differences are not days.
_STUDY_DAY = re.compile(r"[-+]?\d{1,5}(?:\.0*)?", re.ASCII)
# As in NONMEM, a two-digit year up to this one is in the 2000s.
_LAST_YEAR_OF_2000S = 50


def is_date(text: str) -> bool:
    return _parts(text) is not None


def day_numbers(dates: Texts, role: str, *, typed: bool) -> list[Floats]:
    """Each row's day under every order that `role` allows, NaN where that gives no date.

    With `typed`, dates may have been typed cells, which are written year, month, day whatever the role.
    """
    if _STUDY_DAY.fullmatch(dates.cell(0)):
        return [dates.each(lambda text: float(text) if _STUDY_DAY.fullmatch(text) else np.nan)]
    parts = {label: _parts(label) for label in dates.labels}
    orders = [_STATED_ORDER[role]] if role in _STATED_ORDER else ["mdy", "dmy", "ymd"]
    if (role != "DAT3" or typed) and all(
        part and len(part[0]) == 4 and part[0].isdigit() for part in parts.values()
    ):
        orders = ["ymd"]
    return [np.array([_day(part, order) for part in parts.values()])[dates.codes] for order in orders]


def _parts(text: str) -> tuple[str, ...] | None:
    match = _DATE.fullmatch(text.lower()) or _COMPACT.fullmatch(text)
    return match.groups() if match else None


def _day(parts: tuple[str, ...] | None, order: str) -> float:
    if parts is None:
        return np.nan
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_YEAR_OF_2000S else 1900
        found = date(century + int(year), int(_MONTH_NUMBERS.get(month, month)), int(day))
    except ValueError:
        return np.nan
    return found.toordinal() if len(year) in (2, 4) else np.nan
