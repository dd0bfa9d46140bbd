"""A row of units above or below the header, which is read as if each stood in its column's name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from kinfold.data.cells import MISSING_TEXTS
from kinfold.data.files import COMMENT_MARKS, Sheet
from kinfold.data.headers import Headers, name_and_unit
from kinfold.errors import InputError
from kinfold.units import known_unit, parse_unit, recased

NEAREST = 3
_NO_UNIT = {*MISSING_TEXTS, "-", "--", "\u2013", "1"}
# A number or a quantity. As a unit, `100 mg` would multiply its column by 100.
_VALUE = re.compile(r"[-+<>]?[\d.,:]+|(?!1[eE]\d)\d[\d.]* ?[^\W\d].*")
_LABEL = re.compile(r"c|units?:?", re.IGNORECASE)
# Units that are more often something else, such as a sex or the name of a column.
_EVERYDAY = re.compile(r"[A-GI-Z]|(?=[A-Z])(?i:unit|day|week|month|year|cell)s?")
_OF_PATIENT = re.compile(r"\b(age|(body)?weight|wt|height|sex)\b", re.IGNORECASE)
_OF_TIME = re.compile(r"time|clock|date|h[:.]?mm", re.IGNORECASE)


def unit_spelt(text: str) -> str:
    """The unit that a cell spells, in any case, or else nothing. A number or a quantity is none."""
    spelt = known_unit(recased(text)) or known_unit(text.lower())
    return (re.search("[A-Za-z%]", text) and not _VALUE.fullmatch(text) and spelt) or ""


def rows_above(sheet: Sheet, end: int) -> Iterator[int]:
    """Upwards as far as a row with a number, since what stands above that belongs to it."""
    for index in islice((k for k in range(end - 1, -1, -1) if "".join(sheet.rows[k]).strip()), NEAREST):
        yield index
        first, *rest = (cell.strip() for cell in sheet.rows[index])
        if not first.startswith(COMMENT_MARKS) and any(map(_VALUE.fullmatch, {first, *rest} - _NO_UNIT)):
            return


def units_in(sheet: Sheet, index: int, headers: Sequence[str], mapping: Mapping[str, str]) -> dict[int, str]:
    """By column. Nothing for a title or a remark."""
    cells = [cell.strip() for cell in sheet.rows[index]] or [""]
    cells[0] = cells[0].lstrip("".join(COMMENT_MARKS)).strip()
    cells[0] = "" if _LABEL.fullmatch(cells[0]) else cells[0]
    filled = {k: text for k, cell in enumerate(cells) if (text := _unbracketed(cell)) not in _NO_UNIT}
    bare = {k: text for k, text in filled.items() if unit_spelt(text)}
    # As in `Weight,70,kg`, or an event that has been made a comment.
    if sum(bool(_VALUE.fullmatch(text)) for text in filled.values()) >= max(len(bare), 1):
        return {}
    if sheet.delimiter == " ":
        return _of_words(sheet, index, len(headers), filled) if 0 < len(bare) == len(filled) else {}
    has_title = 0 in filled and 0 not in bare
    if has_title and (len(filled) == 1 or len(cells) != len(headers)):
        return {}
    # In `Duration,days` the unit belongs to the cell before it.
    if has_title and list(filled) == [0, 1] and headers[1].upper() not in filled[0].upper():
        bare = {} if _unit_after_label(filled[0]) is None else bare
    stated = {k: unit for k, text in filled.items() if (unit := bare.get(k) or _unit_after_label(text))}
    if all(map(_EVERYDAY.fullmatch, stated.values())) and any(
        k not in stated or len(text) == 1 for k, text in filled.items()
    ):
        return {}
    named = Headers(headers, mapping)
    roles = {headers.index(each): role for role in ("AMT", "DV", "TIME") for each in named.playing(role)}
    if not all(_suits(roles.get(k), filled[k], stated.get(k), has_title) for k in {0, *roles} & {*filled}):
        return {}
    # A text that may be a unit is taken for one, so that its column gets an error.
    mostly = 2 * len(bare) >= len(filled) - has_title
    return {
        k: stated.get(k, text)
        for k, text in filled.items()
        if k in stated or (mostly and k) or (_mentions_unit(text) and (k or k in roles))
    }


def _suits(role: str | None, text: str, unit: str | None, has_title: bool) -> bool:
    """Whether a cell may be about the column that it happens to stand in."""
    if _OF_PATIENT.search(text):
        return False
    if role == "TIME" and unit:
        return parse_unit(unit_spelt(unit)).dimension == parse_unit("h").dimension or unit.lower() == "m"
    return role != "TIME" or not has_title or bool(_OF_TIME.search(text)) or _mentions_unit(text)


def _unit_after_label(text: str) -> str | None:
    """As in `Dose (mg)` or `Dose in mg`."""
    unit = name_and_unit(text)[1] or text.partition(" in ")[2]
    return unit if unit_spelt(unit) else None


def _mentions_unit(text: str) -> bool:
    words = set(re.findall(r"[^\W\d_]+", text)) - {"in"}
    return any("gram" in word or (unit_spelt(word) and not _EVERYDAY.fullmatch(word)) for word in words)


def with_units(where: str, headers: Sequence[str], units: dict[int, str]) -> list[str]:
    named = list(headers)
    for k, unit in units.items():
        if k < len(named) and named[k]:
            own = name_and_unit(named[k])[1]
            if own is None:
                named[k] += f" [{re.sub(r'[][]', '', unit)}]"
            elif _meaning(own) != _meaning(unit):
                raise InputError(f"{where}: has {unit} for the column {named[k]}. State its unit once.")
    return named


def _meaning(text: str) -> object:
    known = known_unit(recased(text))
    return (parse_unit(known).scale, parse_unit(known).dimension) if known else text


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
