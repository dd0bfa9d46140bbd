"""Writes a table as CSV, with every digit, and with text that a spreadsheet will not run."""

from pathlib import Path
from typing import TYPE_CHECKING

from kinfold.text import guarded

if TYPE_CHECKING:
    import pandas as pd


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(_inert(cell) is not cell for cell in table[name].unique()):
            safe[name] = table[name].map(_inert)
    safe.rename(columns=_inert).to_csv(path, index=False, lineterminator="\n", errors="backslashreplace")


def _inert(cell: object) -> object:
    return guarded(cell) if isinstance(cell, str) else cell
