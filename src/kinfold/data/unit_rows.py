"""A row of units above or below the header, which is read as if each stood in its column's name."""

import re
from collections.abc import Sequence

from kinfold.data.cells import MISSING_TEXTS
from kinfold.data.files import COMMENT_MARKS, Sheet
from kinfold.data.headers import name_and_unit
from kinfold.errors import InputError
from kinfold.units import known_unit

_NO_UNIT = {*MISSING_TEXTS, "-", "--", "\u2013", "1"}
_VALUE = re.compile(r"[-+<>]?[\d.,:]+")
_LABEL = re.compile(r"c|units?:?", re.IGNORECASE)


def unit_spelt(text: str) -> str:
    """The unit that a cell spells, in capitals too, or else nothing. A bare number is none."""
    return (re.search("[A-Za-z%]", text) and (known_unit(text) or known_unit(text.lower()))) or ""


def units_in(sheet: Sheet, index: int, headers: Sequence[str]) -> dict[int, str]:
    """By column. Nothing for a title or a remark."""
    cells = [cell.strip() for cell in sheet.rows[index]] or [""]
    cells[0] = cells[0].lstrip("".join(COMMENT_MARKS)).strip()
    cells[0] = "" if _LABEL.fullmatch(cells[0]) else cells[0]
    filled = {k: text for k, cell in enumerate(cells) if (text := _unbracketed(cell)) not in _NO_UNIT}
    bare = [k for k, text in filled.items() if unit_spelt(text)]
    # As in `Weight,70,kg`, or an event that has been made a comment.
    if sum(bool(_VALUE.fullmatch(text)) for text in filled.values()) >= max(len(bare), 1):
        return {}
    if sheet.delimiter == " ":
        return _of_words(sheet, index, len(headers), filled) if 0 < len(bare) == len(filled) else {}
    has_title = 0 in filled and 0 not in bare
    if has_title and (len(filled) == 1 or len(cells) != len(headers)):
        return {}
    # In `Age,years` the unit belongs to the cell before it.
    if has_title and list(filled) == [0, 1] and headers[1].upper() not in filled[0].upper():
        bare = []
    found = {}
    for k, text in filled.items():
        # Beside units, a text that is not known is taken for one too, so that its column gets an error.
        unit = name_and_unit(text)[1] if k not in bare else None
        if unit and unit_spelt(unit):
            found[k] = unit
        elif k in bare or (bare and k):
            found[k] = text
    return found


def with_units(where: str, headers: Sequence[str], units: dict[int, str]) -> list[str]:
    named = list(headers)
    for k, unit in units.items():
        if k < len(named) and named[k]:
            own = name_and_unit(named[k])[1]
            if own is None:
                named[k] += f" [{re.sub(r'[][]', '', unit)}]"
            elif own != unit:
                raise InputError(f"{where}: has {unit} for the column {named[k]}. State its unit once.")
    return named


def _of_words(sheet: Sheet, index: int, width: int, filled: dict[int, str]) -> dict[int, str]:
    """Spaces leave no empty cells, so only a full row says whose each unit is."""
    row = sheet.rows[index]
    shift = len(row) - width
    if shift not in ((0, 1) if row[0] in COMMENT_MARKS else (0,)):
        raise InputError(
            f"{sheet.name}, row {index + 1}: holds units, but not one for each column. Write - for a column "
            "that has none."
        )
    return {k - shift: text for k, text in filled.items()}


def _unbracketed(cell: str) -> str:
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("[]", "()") else cell
