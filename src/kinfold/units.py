"""The closed list of units, and exact conversion between them.

Sizes are fractions, which keep mg/L to ng/mL at exactly 1000. Loading pint for this would take a sixth of
a small fit's whole process, so it only checks the list, in the tests.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache
from itertools import product

from kinfold.errors import InputError

MAX_LENGTH = 100
MAX_POWER = 24
_MOST_READINGS = 16

# A base unit's dimension in brackets, or else the unit in terms of others.
_DEFINITIONS = {
    "g": "[mass]", "kg": "1000g", "mg": "g/1000", "ug": "mg/1000", "ng": "ug/1000", "pg": "ng/1000",
    "fg": "pg/1000", "lb": "453.59237g",
    "m": "[length]", "dm": "m/10", "cm": "m/100", "mm": "m/1000", "inch": "25.4mm",
    "L": "dm^3", "dL": "L/10", "mL": "L/1000", "uL": "mL/1000", "nL": "uL/1000", "pL": "nL/1000",
    "fL": "pL/1000",
    "s": "[time]", "ms": "s/1000", "min": "60s", "h": "60min", "day": "24h", "week": "7day",
    "year": "365.25day", "month": "year/12", "bpm": "1/min",
    "mol": "[substance]", "mmol": "mol/1000", "umol": "mmol/1000", "nmol": "umol/1000",
    "pmol": "nmol/1000", "fmol": "pmol/1000",
    "M": "mol/L", "mM": "mmol/L", "uM": "umol/L", "nM": "nmol/L", "pM": "pmol/L", "fM": "fmol/L",
    "IU": "[activity]", "kIU": "1000IU", "MIU": "1000kIU", "mIU": "IU/1000", "uIU": "mIU/1000",
    "Eq": "[equivalents]", "mEq": "Eq/1000",
    "Da": "g/mol", "kDa": "1000Da",
    "mmHg": "[pressure]",
}  # fmt: skip
_PURE_NUMBERS = {"%": Fraction(1, 100), "cells": Fraction(1), "copies": Fraction(1), "CFU": Fraction(1)}
NAMES = (*_DEFINITIONS, *_PURE_NUMBERS)

_SPELLINGS = {
    "ug": "mcg", "kg": "Kg kgs", "lb": "lbs", "inch": "in inches", "umol": "mcmol",
    "L": "l liter liters litre litres", "dL": "dl", "mL": "ml", "uL": "ul mcL",
    "nL": "nl", "pL": "pl", "fL": "fl",
    "s": "sec second seconds", "ms": "msec", "min": "mins minute minutes", "h": "hr hrs hour hours",
    "day": "d days", "week": "wk wks weeks", "month": "mo months", "year": "y yr yrs years",
    "IU": "U iu unit units", "kIU": "kU", "mIU": "mU", "uIU": "uU", "mEq": "meq",
    "%": "percent", "cells": "cell", "CFU": "cfu",
}  # fmt: skip
_NAME_OF = {name: name for name in NAMES} | {
    spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_TYPOGRAPHY = str.maketrans(
    {"\u00b5": "u", "\u03bc": "u", "\u00b7": "*", "\u22c5": "*", "\u00d7": "*", "\u2212": "-"}
    | {"\u207b": "-", "\u00b9": "1", "\u00b2": "2", "\u00b3": "3"}
)

_POWER = r"\s*(?:\^|\*\*)\s*(?:-?\d{1,2}|\(-?\d{1,2}\))"
_NAMED = rf"(?P<name>[A-Za-z]+|%)(?P<power>{_POWER}|-?\d)?"
# A number binds to the name after it, so that mL/min/1.73m^2 divides by the whole area.
_FACTOR = re.compile(rf"(?P<number>10\^\d{{1,2}}|1[eE]\d{{1,2}}|\d+(?:\.\d+)?)?\s*(?:{_NAMED})?", re.ASCII)
_CLOSING = re.compile(rf"\)(?P<power>{_POWER})?", re.ASCII)

Powers = tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class Unit:
    """A product of powers of listed units, and of scaled ones such as `1.73m^2`."""

    powers: Powers
    # The size in g, m, s and so on, and the powers of those.
    scale: Fraction
    dimension: Powers

    def __mul__(self, other: "Unit") -> "Unit":
        return _combine(self, other, 1) if other.powers else self

    def __truediv__(self, other: "Unit") -> "Unit":
        return _combine(self, other, -1) if other.powers else self

    def __pow__(self, exponent: int) -> "Unit":
        return _combine(ONE, self, exponent)

    def __str__(self) -> str:
        above = "*".join(_raised(name, power) for name, power in self.powers if power > 0)
        return (above or "1") + "".join(
            f"/{_raised(name, -power)}" for name, power in self.powers if power < 0
        )


ONE = Unit((), Fraction(1), ())


def conversion(from_unit: str, to_unit: str, molar_mass: float | None = None) -> float:
    """The factor by which a number in `from_unit` is multiplied to be in `to_unit`.

    Between mass and moles it takes a `molar_mass`, in g/mol.
    """
    source, target = parse_unit(from_unit), parse_unit(to_unit)
    if source.dimension == target.dimension:
        return float(source.scale / target.scale)
    advice = ""
    for power in (1, -1):
        bridged = source * parse_unit("g/mol") ** power
        if bridged.dimension == target.dimension:
            if molar_mass:
                return float(bridged.scale / target.scale) * molar_mass**power
            advice = (
                " That takes a molar mass, which a covariate or observe line of the model can state, as in "
                "`molar_mass 113.12 [g/mol]`."
            )
    raise InputError(
        f"[{from_unit}] cannot be converted to [{to_unit}]: they measure different things.{advice}"
    )


def bracketed(unit: str | None) -> str:
    """As it follows a name or a number."""
    return f" [{unit}]" if unit else ""


def unit_factor(from_unit: str | None, to_unit: str | None) -> float:
    """The `conversion`, or 1 where either unit is not stated."""
    return conversion(from_unit, to_unit) if from_unit and to_unit and from_unit != to_unit else 1.0


def known_unit(text: str | None) -> str | None:
    """A header's brackets may hold a remark, as in `WT (baseline)`."""
    if text:
        with suppress(InputError):
            parse_unit(text)
            return " ".join(text.split())
    return None


def recased(text: str, like: str | None = None) -> str:
    """`NG/ML` as ng/mL, if that is its one reading, or the one that converts to `like`. Other text stays."""
    if len(text) > MAX_LENGTH or text == text.lower():
        return text
    parts = re.split(r"([A-Za-z]+)", text.replace("\u039c", "\u03bc").translate(_TYPOGRAPHY))
    choices = [_readings(part, text.isupper()) if k % 2 else [part] for k, part in enumerate(parts)]
    if math.prod(map(len, choices)) > _MOST_READINGS:
        return text
    found = [each for each in map("".join, product(*choices)) if known_unit(each)]
    # A squared molarity is nobody's unit.
    found = [each for each in found if not re.search(r"M(\^|\*\*)?-?[23]", each)]
    if like and len(found) > 1 and known_unit(like):
        found = [each for each in found if parse_unit(each).dimension == parse_unit(like).dimension]
    if like and text == "MIU/L" and "MIU" not in like:
        raise InputError("[MIU/L] may be mIU/L in capitals. Write mIU/L, or for millions kIU/mL.")
    return found[0] if len(found) == 1 and found[0] != "".join(parts) else text


def _readings(word: str, in_capitals: bool) -> list[str]:
    if word in _NAME_OF and not (in_capitals and word in ("M", "MIU")):
        return [word]
    # A million units, as often as a thousandth.
    if word == "MU":
        return []
    return list({name: None for known, name in _NAME_OF.items() if known.lower() == word.lower()})


def quotient(a: str, b: str) -> str:
    """The unit `a` per `b`."""
    return str(parse_unit(a) / parse_unit(b))


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit:
    """Read products, quotients and whole powers from left to right. `1` and `-` are the pure number."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"A unit may have at most {MAX_LENGTH} characters.")
    rest = text.translate(_TYPOGRAPHY).strip()
    if rest == "-":
        return ONE
    unit, rest = _read_product("1" + rest if rest.startswith("/") else rest, text)
    if rest:
        raise _unreadable(text)
    return unit


def unit_from(powers: Iterable[tuple[str, int]]) -> Unit:
    """The product of powers of the names that occur in `Unit.powers`."""
    return _unit(_summed(powers))


def _read_product(rest: str, text: str) -> tuple[Unit, str]:
    unit, rest = _read_factor(rest, text)
    while rest[:1] in ("*", ".", "/"):
        operator = rest[0]
        factor, rest = _read_factor(rest[1:].lstrip(), text)
        unit = unit / factor if operator == "/" else unit * factor
    return unit, rest


def _read_factor(rest: str, text: str) -> tuple[Unit, str]:
    if rest.startswith("("):
        unit, rest = _read_product(rest[1:].lstrip(), text)
        closing = _CLOSING.match(rest)
        if not closing:
            raise _unreadable(text)
        return unit ** _exponent(closing["power"]), rest[closing.end() :].lstrip()
    factor = _FACTOR.match(rest)
    if not factor or not factor[0] or (factor["number"] and _multiplier(factor["number"]) == 0):
        raise _unreadable(text)
    name, power = _listed(factor["name"], text) if factor["name"] else "", _exponent(factor["power"])
    if factor["number"] not in (None, "1"):
        unit = unit_from([(factor["number"] + (name and _raised(name, power)), 1)])
    else:
        unit = unit_from([(name, power)]) if name else ONE
    return unit, rest[factor.end() :].lstrip()


def _listed(spelling: str, text: str) -> str:
    if spelling in _NAME_OF:
        return _NAME_OF[spelling]
    # Case is never guessed: mM and mm, or mIU and MIU, are different units.
    by_lower_case = {known.lower(): name for known, name in _NAME_OF.items()}
    nearest = get_close_matches(spelling.lower(), by_lower_case, n=1)
    advice = f"Did you mean {by_lower_case[nearest[0]]}?" if nearest else f"The units are {', '.join(NAMES)}."
    raise InputError(f"[{text}] is not a known unit: there is no '{spelling}'. {advice}")


def _unreadable(text: str) -> InputError:
    return InputError(
        f"[{text}] cannot be read as a unit. Write it like mg/L, 1/h, mg*h/L or mL/min/1.73m^2."
    )


def _exponent(power: str | None) -> int:
    return int(power.strip("^*() \t\n\r\f\v")) if power else 1


def _multiplier(number: str) -> Fraction:
    return Fraction(number.replace("10^", "1e"))


def _raised(name: str, power: int) -> str:
    if power == 1:
        return name
    return f"({name})^{power}" if name[0].isdigit() else f"{name}^{power}"


def _summed(powers: Iterable[tuple[str, int]]) -> Powers:
    totals: dict[str, int] = {}
    for name, power in powers:
        totals[name] = totals.get(name, 0) + power
    return tuple((name, power) for name, power in totals.items() if power)


@lru_cache(maxsize=4096)
def _combine(left: Unit, right: Unit, exponent: int) -> Unit:
    return unit_from([*left.powers, *((name, power * exponent) for name, power in right.powers)])


@lru_cache(maxsize=4096)
def _unit(powers: Powers) -> Unit:
    if not powers:
        return ONE
    scale, dimension = Fraction(1), list[tuple[str, int]]()
    for name, power in powers:
        if abs(power) > MAX_POWER:
            raise InputError(f"The unit {name} is raised to a power beyond the limit of {MAX_POWER}.")
        size, bases = _measure(name)
        scale *= size**power
        dimension += [(base, count * power) for base, count in bases]
    if not 1e-150 < scale < 1e150:
        raise InputError("This unit is too large or too small to compute with.")
    return Unit(powers, scale, tuple(sorted(_summed(dimension))))


@lru_cache(maxsize=1024)
def _measure(name: str) -> tuple[Fraction, Powers]:
    if name in _PURE_NUMBERS:
        return _PURE_NUMBERS[name], ()
    if definition := _DEFINITIONS.get(name):
        if definition.startswith("["):
            return Fraction(1), ((definition, 1),)
        unit = parse_unit(definition)
        return unit.scale, unit.dimension
    scaled = _FACTOR.fullmatch(name)
    assert scaled
    unit = parse_unit(name[scaled.end("number") :] or "1")
    return _multiplier(scaled["number"]) * unit.scale, unit.dimension
