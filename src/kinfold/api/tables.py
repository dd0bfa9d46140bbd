"""Writes a table as CSV, with every digit, and with text that a spreadsheet will not run."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?|[-+]")


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    guarded = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(_inert(cell) is not cell for cell in table[name].unique()):
            guarded[name] = table[name].map(_inert)
    guarded.rename(columns=_inert).to_csv(path, index=False, lineterminator="\n", errors="backslashreplace")


def _inert(cell: object) -> object:
    """An apostrophe is how spreadsheets themselves mark a cell as text."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell
