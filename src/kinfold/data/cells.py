"""The cells of one column, as numbers or as text. Text is held and parsed once per distinct value."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kinfold.arrays import Flags, Floats
from kinfold.data.limits import MAX_MAGNITUDE
from kinfold.data.runs import NOWHERE, Positions

if TYPE_CHECKING:
    import pandas as pd

MISSING_TEXTS = frozenset({"", ".", "NA", "NaN", "nan", "NAN"})
FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)")

# Narrower than `float`, which also takes `inf`, `1_000` and the digits of other scripts.
NUMBER = re.compile(r"[-+\u2212]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eEdD][-+\u2212]?\d+)?", re.ASCII)
_PYTHON_SPELLING = str.maketrans("dD\u2212", "ee-")


def to_number(text: str) -> float:
    """The finite number that `text` spells, or NaN."""
    if not NUMBER.fullmatch(text):
        return math.nan
    try:
        number = float(text)
    except ValueError:
        number = float(text.translate(_PYTHON_SPELLING))
    return number if abs(number) <= MAX_MAGNITUDE else math.nan


def to_text(value: object) -> str:
    """A typed cell of a workbook or frame, as it would be written in a text file."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" if value < timedelta(0) else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
    return str(value)


def with_colon(text: str, layout: str) -> str:
    """`8.3` in the layout hh.mm, or `830` in hhmm, as 8:30. Other text stays."""
    minutes = round(to_number(text) * (100 if "." in layout else 1), 6)
    hours, rest = divmod(abs(minutes), 100)
    return text if math.isnan(minutes) else f"{'-' * (minutes < 0)}{hours:.0f}:{rest:02g}"


@dataclass(frozen=True, eq=False)
class Texts:
    """Row i holds `labels[codes[i]]`. Labels are distinct and all in use; a missing cell's is empty."""

    codes: Positions
    labels: list[str]

    @staticmethod
    def of(cells: Sequence[str]) -> "Texts":
        written = _encoded(cells)
        return written.relabelled(lambda cell: "" if (text := cell.strip()) in MISSING_TEXTS else text)

    def relabelled(self, rename: Callable[[str], str]) -> "Texts":
        labels = [rename(label) for label in self.labels]
        if labels == self.labels:
            return self
        merged = _encoded(labels)
        return Texts(merged.codes[self.codes], merged.labels)

    def recoded(self, meanings: Mapping[str, str]) -> "Texts":
        """Replace codes by their meanings. The code 1 also matches `1.0`."""
        by_number = {to_number(code): meaning for code, meaning in meanings.items()}
        by_number.pop(math.nan, None)
        by_text = {"" if code in MISSING_TEXTS else code: meaning for code, meaning in meanings.items()}

        def meaning(label: str) -> str:
            text = by_text[label] if label in by_text else by_number.get(to_number(label), label)
            return "" if text in MISSING_TEXTS else text

        return self.relabelled(meaning)

    def blanked(self, codes: Sequence[str]) -> "Texts":
        return self.recoded(dict.fromkeys(codes, ""))

    def each(self, read: Callable[[str], float]) -> Floats:
        return np.array([read(label) for label in self.labels], np.float64)[self.codes]

    def matching(self, test: Callable[[str], object]) -> Flags:
        return np.array([bool(test(label)) for label in self.labels], np.bool_)[self.codes]

    @cached_property
    def floats(self) -> Floats:
        """NaN where a cell is missing or is no number."""
        return self.each(to_number)

    @cached_property
    def missing(self) -> Flags:
        missing: Flags = self.codes == (self.labels.index("") if "" in self.labels else -1)
        return missing

    @cached_property
    def unreadable(self) -> Positions:
        """The rows that hold something other than a finite number."""
        return (np.isnan(self.floats) & ~self.missing).nonzero()[0]

    @property
    def texts(self) -> "Texts":
        return self

    def cell(self, row: int) -> str:
        return self.labels[int(self.codes[row])]

    def take(self, rows: Positions) -> "Texts":
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.labels)) > 0
        return Texts((used.cumsum() - 1)[codes], [self.labels[code] for code in used.nonzero()[0]])


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric column of a frame, with the methods of `Texts`. NaN is missing."""

    values: NDArray[Any]
    # The series of which `values` is a view. While it is held, pandas copies before any edit.
    series: "pd.Series[Any] | None" = None

    def blanked(self, codes: Sequence[str]) -> "Numbers":
        numbers = [float(code) if re.fullmatch("(?i)-?inf", code) else to_number(code) for code in codes]
        hit = np.isin(self.values, numbers)
        return Numbers(np.where(hit, np.nan, self.values)) if hit.any() else self

    @cached_property
    def floats(self) -> Floats:
        floats = self.values.astype(np.float64, copy=False)
        return np.where(np.abs(floats) > MAX_MAGNITUDE, np.nan, floats) if len(self.unreadable) else floats

    @cached_property
    def missing(self) -> Flags:
        return np.isnan(self.values) if self.values.dtype.kind == "f" else np.zeros(len(self.values), bool)

    @cached_property
    def unreadable(self) -> Positions:
        if self.values.dtype.kind != "f":
            return NOWHERE
        return ((self.values > MAX_MAGNITUDE) | (self.values < -MAX_MAGNITUDE)).nonzero()[0]

    @cached_property
    def texts(self) -> Texts:
        distinct, codes = np.unique(self.values, return_inverse=True)
        labels = Texts.of([to_text(value) for value in distinct.tolist()])
        return Texts(labels.codes[codes], labels.labels)

    def cell(self, row: int) -> str:
        return "" if self.missing[row] else to_text(self.values[row].item())

    def take(self, rows: Positions) -> "Numbers":
        return Numbers(self.values[rows])


Cells = Texts | Numbers


def identities(cells: Cells) -> Floats:
    """Numbers that are equal where the cells mean the same (`1` and `1.0`), and NaN where missing."""
    if not len(cells.unreadable):
        return cells.floats
    return np.where(cells.missing, np.nan, cells.texts.codes)


def _encoded(cells: Sequence[str]) -> Texts:
    code_of = {label: code for code, label in enumerate(dict.fromkeys(cells))}
    return Texts(np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells)), list(code_of))
