"""Nodes with units, and the conversions between them.

A value stays in the unit in which it was computed until it meets another. A conversion is a node
like any other, and is refused wherever the writer may have meant something else.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from kinfold.errors import InputError
from kinfold.model.graph import Graph
from kinfold.units import ONE, Unit, parse_unit, unit_from

# Wide enough for 0.0417 to count as 1/24, and 365 as 365.25.
_HAND_TOLERANCE = 3e-3
_MAX_FACTORS = 24
_BODY_MASSES = ("kg", "lb")
_GIVE_UNITS = "Give every state, parameter and observe line its unit."


class Factor(NamedTuple):
    """A number without a unit that multiplies a value, and may be a conversion done by hand."""

    written: float
    # What is left of it after dividing by the conversions applied since; 1 if they did the same work.
    left: float


class Quantity(NamedTuple):
    node: int
    unit: Unit = ONE
    # `unit` is only a part of the true one. This happens in models whose states have no units.
    unstated: bool = False
    # Made only of numbers written without a unit.
    bare: bool = False
    # A bare 0, or a multiple of one, which fits any unit.
    zero: bool = False
    factors: tuple[Factor, ...] = ()


class Converter:
    """Applies and records one model's conversions."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        # Where in the text the work is, and the conversions so far.
        self.position = 0
        self.applied: list[tuple[int, str]] = []
        # The units written anywhere but on a covariate. Those of covariates alone say how to read
        # their columns, and do not bind the unstated ones.
        self.binding: set[str] = set()
        self._met: dict[object, dict[str, bool]] = {}

    def written_unit(self, unit: Unit) -> Unit:
        self.binding.update(name for name, _ in unit.powers)
        return unit

    def convert(self, value: Quantity, unit: Unit, what: str, *, unstated: bool = False) -> Quantity:
        """`value` in `unit`, which is itself only partly known if `unstated`."""
        if value.zero or (value.unit is ONE and unit is ONE):
            return Quantity(value.node, unit, unstated, factors=value.factors)
        agree = value.unit.dimension == unit.dimension
        if value.unstated or unstated:
            self._check_coherent((value.unit, unit), assumed=not agree)
        elif not agree:
            advice = " Give the number a unit." if value.bare else ""
            raise InputError(
                f"{_sentence(what)} {described(value.unit)}, but must be {_wanted(unit)}.{advice}"
            )
        if not agree or value.unit.scale == unit.scale:
            return Quantity(value.node, unit, unstated, factors=value.factors)
        ratio = value.unit.scale / unit.scale
        self._check_meant(value, unit, what, unstated)
        refuse_hand_conversion(value, value.unit, unit)
        self.applied.append(
            (self.position, f"{what} is converted from [{value.unit}] to [{unit}] ({_amount(ratio)}).")
        )
        passed = (Factor(written, left / float(ratio)) for written, left in value.factors)
        return Quantity(
            self._scaled(value.node, ratio), unit, unstated, factors=merged(value.factors, passed)
        )

    def align(self, left: Quantity, right: Quantity, what: str) -> tuple[Quantity, Quantity]:
        """Both in one unit, to be added, compared or chosen between."""
        if left.unit is right.unit and left.unstated == right.unstated:
            return left, right
        checked = not (left.zero or right.zero or left.unstated or right.unstated)
        if checked and left.unit.dimension != right.unit.dimension:
            advice = " Give the number a unit." if left.bare or right.bare else ""
            raise InputError(
                f"The units do not agree: one {what} {described(left.unit)} "
                f"and the other {described(right.unit)}.{advice}"
            )
        keep_right = self._claim(right, left) > self._claim(left, right)
        kept, moved = (right, left) if keep_right else (left, right)
        for value, other in ((kept, moved), (moved, kept)):
            if value.bare:
                self._check_percentage(value, other.unit)
        if not moved.zero and kept.unit.dimension == moved.unit.dimension:
            refuse_hand_conversion(kept, kept.unit, moved.unit)
        # A bare number beside a unit of its own dimension is a pure number in every kind of model.
        unstated = kept.unstated and not (kept.bare and not moved.unit.dimension)
        moved = self.convert(moved, kept.unit, f"one {what}", unstated=unstated)
        return (moved, kept) if keep_right else (kept, moved)

    def _claim(self, value: Quantity, other: Quantity) -> tuple[bool, ...]:
        """Which of two values keeps its unit: the one for which this is greater."""
        agree = value.unit.dimension == other.unit.dimension
        return (
            not value.zero,
            agree and value.unit is ONE,
            not value.unstated,
            value.unit is not ONE,
            # Converting a number is exact, which matters at the edge of a comparison.
            value.node not in self.graph.numbers,
        )

    def _scaled(self, node: int, ratio: Fraction) -> int:
        graph = self.graph
        if node in graph.numbers:
            try:
                return graph.number(float(Fraction(repr(graph.numbers[node])) * ratio))
            except OverflowError:
                raise InputError("This number is too large once it is converted.") from None
        # x / 60 is rounded once and x * (1 / 60) twice, which can move a lagged dose past a sample.
        if ratio.numerator == 1:
            return graph.apply("div", node, graph.number(float(ratio.denominator)))
        return graph.apply("mul", node, graph.number(float(ratio)))

    def _check_meant(self, value: Quantity, unit: Unit, what: str, unstated: bool) -> None:
        """Refuse the conversions that are right on paper and almost never intended."""
        powers = dict((value.unit / unit).powers)
        body = sum(powers.get(name, 0) for name in _BODY_MASSES)
        if body and body + powers.get("g", 0):
            raise InputError(
                f"{_sentence(what)} {described(value.unit)}, but must be {_wanted(unit)}. An amount of drug "
                "is not cancelled against a body weight: multiply by a weight, or divide by 1 [mg/kg]."
            )
        if value.bare:
            self._check_percentage(value, unit)
        elif "%" in powers and (value.unstated or unstated):
            raise InputError(f"It is not clear whether {what} is a percentage or a fraction. {_GIVE_UNITS}")

    def _check_percentage(self, bare: Quantity, unit: Unit) -> None:
        number = self.graph.numbers[bare.node]
        if abs(number) > 1 and not unit.dimension and unit.scale != 1:
            raise ambiguous_number(number, unit)

    def _check_coherent(self, units: Iterable[Unit], *, assumed: bool) -> None:
        """Unstated units are taken to match the stated ones. That is safe while those match each other."""
        for unit in units:
            for name, _ in unit.powers:
                for part in _parts(name) if name in self.binding else ():
                    met = self._met.setdefault(parse_unit(part).dimension, {})
                    met[part] = assumed or met.get(part, False)
                    if len(met) > 1 and any(met.values()):
                        raise InputError(
                            f"The model mixes {' and '.join(f'[{each}]' for each in met)}, and leaves out "
                            f"units that are needed to convert between them. {_GIVE_UNITS}"
                        )


def refuse_hand_conversion(value: Quantity, source: Unit, target: Unit) -> None:
    if not value.factors or source.scale == target.scale:
        return
    ratio = source.scale / target.scale
    for written, left in value.factors:
        if math.isclose(left, ratio, rel_tol=_HAND_TOLERANCE):
            raise InputError(
                f"The factor {written:g} looks like a conversion by hand. Units are converted automatically, "
                f"here from [{source}] to [{target}] ({_amount(ratio)}), so it would be applied twice. "
                "Remove it. If it has another meaning, give it the unit [1]."
            )


def ambiguous_number(number: float, unit: Unit) -> InputError:
    return InputError(
        f"Beside a value in [{unit}], {number:g} without a unit would count as "
        f"{number / unit.scale:g} [{unit}]. Write {number:g} [{unit}], "
        f"or {number:g} [1] if the pure number is meant."
    )


def merged(*groups: Iterable[Factor]) -> tuple[Factor, ...]:
    return tuple(dict.fromkeys(factor for group in groups for factor in group))[:_MAX_FACTORS]


def described(unit: Unit) -> str:
    return "has no unit" if unit is ONE else f"is in [{unit}]"


@lru_cache(maxsize=1024)
def simplified(unit: Unit) -> Unit:
    """The unit that a reader expects: 1/min for mL/min/L, but mg/kg and % as they are."""
    names = [name for name, _ in unit.powers]
    if names == ["%"]:
        return unit
    drug = any(name.endswith("g") and name not in ("g", "kg", "mmHg") for name in names)
    per_body = drug and any(name in _BODY_MASSES for name in names)
    if not unit.dimension and not per_body:
        return ONE
    first: dict[object, str] = {}
    return unit_from(
        (first.setdefault((parse_unit(name).dimension, per_body and name in _BODY_MASSES), name), power)
        for name, power in unit.powers
        if name != "%"
    )


def _parts(name: str) -> tuple[str, ...]:
    return (f"{name[:-1]}mol", "L") if name.endswith("M") and name.isalpha() else (name,)


def _wanted(unit: Unit) -> str:
    return "a pure number" if unit is ONE else f"in [{unit}]"


def _amount(ratio: Fraction) -> str:
    return f"divided by {ratio.denominator}" if ratio.numerator == 1 else f"multiplied by {float(ratio):.10g}"


def _sentence(what: str) -> str:
    return what[0].upper() + what[1:]
