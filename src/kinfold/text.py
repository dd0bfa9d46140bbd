"""Users' text on its way from a file, or to a terminal or a spreadsheet."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?|[-+]")
# What spreadsheets and editors write. Among all encodings, one micro sign passes for Thai or EBCDIC.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
    *("mac-roman", "gb18030", "cp932", "cp949"),
)


def encoding_of(content: bytes) -> str:
    """Of a model or of settings. Some Windows tools write UTF-16 unless they are told otherwise."""
    return json.detect_encoding(content)


def guessed_encoding(content: bytes) -> str | None:
    """Of a file that another program wrote. None if it is not text."""
    import chardet

    return chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]


def folded(text: str) -> str:
    """The same for texts that differ only in case, in how accents are stored, or in invisible marks."""
    if not text.isascii():
        text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
    return text.casefold()


def printable(text: str) -> str:
    """A name from a file may hold characters that a terminal would obey; they are spelt out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def guarded(text: str) -> str:
    """An apostrophe is how spreadsheets themselves mark a cell as text, and not a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def unguarded(text: str) -> str:
    """The reverse of `guarded`, so that a level such as +/- survives from one command to the next."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def some_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def percent(fraction: float | None, digits: int = 3) -> str:
    """To so many significant digits, without rounding whole numbers. Empty if there is no value."""
    if fraction is None or math.isnan(fraction):
        return ""
    if abs(value := 100 * fraction) < 10 ** (digits - 1):
        return f"{round(value, 4):z.{digits}g}%"
    return "over 10,000%" if value > 10_000 else f"{value:,.0f}%"
