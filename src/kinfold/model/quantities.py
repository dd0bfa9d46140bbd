"""Nodes with units, and the units that readers expect them in."""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from kinfold.units import ONE, Unit, parse_unit, unit_from

BODY_MASSES = ("kg", "lb")
_MAX_FACTORS = 24


class Doubt(IntEnum):
    """How far a value's unit may be from the true one. There is doubt only where states have no units."""

    NONE = 0
    # It may lack the unit of a state, which cancels in a flow. It can still be converted.
    PARTIAL = 1
    # A factor without a unit may have any: in `a * AGE + b * t`, neither side is a time.
    GUESSED = 2


class Factor(NamedTuple):
    """A number without a unit that multiplies a value, and may be a conversion done by hand."""

    written: float
    # What is left of it after dividing by the conversions applied since.
    left: float


class Quantity(NamedTuple):
    node: int
    unit: Unit = ONE
    doubt: Doubt = Doubt.NONE
    # Made only of numbers written without a unit.
    bare: bool = False
    # A bare 0, or a multiple of one, which fits any unit.
    zero: bool = False
    factors: tuple[Factor, ...] = ()


def merged(*groups: Iterable[Factor]) -> tuple[Factor, ...]:
    return tuple(dict.fromkeys(factor for group in groups for factor in group))[:_MAX_FACTORS]


@lru_cache(maxsize=1024)
def simplified(unit: Unit) -> Unit:
    """1/min for mL/min/L and a pure number for mg/ug; but %, mg/kg and ng/g stay as they are."""
    powers = dict(unit.powers)
    masses = {name for name in powers if parse_unit(name).dimension == parse_unit("g").dimension}
    of_tissue = masses & {*BODY_MASSES, "g"}
    per_tissue = bool(of_tissue) and of_tissue != masses
    first: dict[object, str] = {}
    tidy = unit_from(
        (first.setdefault((parse_unit(name).dimension, name in of_tissue), name), power)
        for name, power in powers.items()
        if name != "%"
    )
    if tidy.dimension or (per_tissue and masses.intersection(dict(tidy.powers))):
        return tidy
    return parse_unit("%") if powers.get("%") == 1 else ONE


def is_scaled_number(unit: Unit) -> bool:
    """Whether people read this pure number on a scale of its own, as they do % and mg/kg."""
    return not unit.dimension and simplified(unit) is not ONE
