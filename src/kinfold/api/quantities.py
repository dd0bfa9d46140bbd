"""Numbers and ranges with a unit, as options spell them."""

import math
import re
from fractions import Fraction

from kinfold.errors import InputError

_QUANTITY = re.compile(
    r"\s*(\d{1,30}(?:\.\d{0,30})?(?:[eE][-+]?\d\d?)?|\.\d{1,30})\s*([^\d\s.,+-].{0,60}?)?\s*", re.ASCII
)


def read_quantities(parts: list[str], example: str) -> tuple[list[Fraction], str | None]:
    """Of a range, whose unit may follow each number or only the last."""
    found = [match for part in parts if (match := _QUANTITY.fullmatch(part))]
    if len(found) < len(parts) or {match[2] for match in found} - {None, found[-1][2]}:
        raise InputError(f"'{'..'.join(parts)[:80]}' cannot be read. Write it like {example}, in one unit.")
    return [Fraction(match[1]) for match in found], found[-1][2]


def range_text(span: object) -> str:
    """Text stays as it is. In a pair, an end that is None or infinite is open."""
    if not isinstance(span, tuple | list):
        return str(span)
    return "..".join("" if end is None or end in (math.inf, -math.inf) else str(end) for end in span)


def read_target_range(text: str, example: str) -> tuple[float, float, str | None]:
    """The ends and the unit of `3..7`, `..20mg/L` or `trough=5..`. An open end is infinite."""
    low, dots, high = (part.strip() for part in text.split("=", 1)[-1].partition(".."))
    if high[:1].isalpha():
        low, high = low + high, ""
    if not dots or not (low or high) or high.startswith("."):
        raise InputError(f"--target {text[:80]} is not a range such as {example}.")
    values, unit = read_quantities([part for part in (low, high) if part], f"--target {example}")
    lower, upper = float(values[0]) if low else -math.inf, float(values[-1]) if high else math.inf
    if not max(lower, 0) < upper:
        raise InputError(f"--target {text} is not a range that runs upwards from 0 or more.")
    return lower, upper, unit
