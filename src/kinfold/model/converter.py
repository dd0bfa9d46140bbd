"""Converts between the units in a model.

A value stays in the unit in which it was computed until it meets another. A conversion is a node
like any other, and is refused wherever the writer may have meant something else.
"""

import math
from fractions import Fraction

from kinfold.errors import InputError
from kinfold.model.graph import Graph
from kinfold.model.quantities import (
    BODY_MASSES,
    Doubt,
    Factor,
    Quantity,
    is_scaled_number,
    merged,
    simplified,
)
from kinfold.units import ONE, Powers, Unit, parse_unit

# Wide enough for 0.0417 to count as 1/24, and 365 as 365.25.
_HAND_TOLERANCE = 3e-3
_GIVE_UNITS = "Give every state, parameter and observe line its unit."


class Converter:
    def __init__(self, graph: Graph, *, all_stated: bool) -> None:
        """With `all_stated`, whatever has no unit is a pure number. Otherwise its unit is unknown."""
        self.graph = graph
        self.all_stated = all_stated
        # Where in the text the work is, and the conversions so far.
        self.position = 0
        self.applied: list[tuple[int, str]] = []
        # The units written anywhere but on a covariate. Those of covariates alone say how to read
        # their columns, and do not bind the unstated ones.
        self.binding: set[str] = set()
        self._met: dict[Powers, dict[str, bool]] = {}

    def written_unit(self, unit: Unit) -> Unit:
        self.binding.update(name for name, _ in unit.powers)
        return unit

    def convert(self, value: Quantity, unit: Unit, what: str, doubt: Doubt = Doubt.NONE) -> Quantity:
        """`value` in `unit`; `doubt` is that of `unit`."""
        if value.zero or (value.unit is ONE and unit is ONE):
            return Quantity(value.node, unit, doubt, factors=value.factors)
        agree = value.unit.dimension == unit.dimension
        if not (agree or doubt or self._may_be_anything(value)):
            advice = " Give the number a unit." if value.bare else ""
            raise InputError(f"{_mismatch(what, value.unit, unit)}{advice}")
        if value.doubt or doubt or not agree:
            self._check_coherent(value.unit, unit, assumed=not agree)
        if not agree or value.unit.scale == unit.scale:
            return Quantity(value.node, unit, doubt, factors=value.factors)
        _refuse_hand_conversion(value, unit)
        self._check_meant(value, unit, what, doubt)
        ratio = value.unit.scale / unit.scale
        self.applied.append((self.position, f"{what} is converted {_described(value.unit, unit)}."))
        passed = (Factor(written, left / float(ratio)) for written, left in value.factors)
        return Quantity(self._scaled(value.node, ratio), unit, doubt, factors=merged(value.factors, passed))

    def align(self, left: Quantity, right: Quantity, what: str) -> tuple[Quantity, Quantity]:
        """Both in one unit, to be added, compared or chosen between."""
        if left.unit is right.unit:
            return left, right
        agree = left.unit.dimension == right.unit.dimension
        if not (agree or self._may_be_anything(left) or self._may_be_anything(right)):
            advice = " Give the number a unit." if left.bare or right.bare else ""
            raise InputError(
                f"The units do not agree: one {what} {_having(left.unit)} "
                f"and the other {_having(right.unit)}.{advice}"
            )
        keep_right = self._claim(right, agree) > self._claim(left, agree)
        kept, moved = (right, left) if keep_right else (left, right)
        if agree and not moved.zero:
            self._check_bare(kept, moved.unit)
            _refuse_hand_conversion(kept, moved.unit)
        # Beside a ratio, a bare number is a pure number in every kind of model.
        doubt = Doubt.NONE if kept.bare and agree else kept.doubt
        converted = self.convert(moved, kept.unit, f"one {what}", doubt)
        if kept.doubt and not (agree or moved.zero):
            # Whatever `a` may be, `1 + a * AGE` is no longer in years.
            kept = kept._replace(unit=ONE if moved.bare else kept.unit, doubt=Doubt.GUESSED)
        converted = converted._replace(
            unit=kept.unit, doubt=moved.doubt if agree and not moved.zero else kept.doubt
        )
        return (converted, kept) if keep_right else (kept, converted)

    def _may_be_anything(self, value: Quantity) -> bool:
        # Without units on states, exp(log_lag) is as likely to be a time as a pure number.
        return bool(value.zero or value.doubt or (value.unit is ONE and not self.all_stated))

    def _claim(self, value: Quantity, agree: bool) -> tuple[bool, ...]:
        """Of two values, the one for which this is greater keeps its unit."""
        return (
            not value.zero,
            agree and value.unit is ONE,
            not value.doubt,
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

    def _check_meant(self, value: Quantity, unit: Unit, what: str, doubt: Doubt) -> None:
        """Refuse the conversions that are right on paper and may well not be intended."""
        powers = dict((value.unit / unit).powers)
        body = sum(powers.get(name, 0) for name in BODY_MASSES)
        if body and body + powers.get("g", 0):
            raise InputError(
                f"{_mismatch(what, value.unit, unit)} An amount of drug is not cancelled against a "
                "body weight: multiply by a weight, or divide by 1 [mg/kg]."
            )
        self._check_bare(value, unit)
        if "%" in powers and not value.bare and (value.doubt or doubt):
            raise InputError(f"It is not clear whether {what} is a percentage or a fraction. {_GIVE_UNITS}")
        if (value.doubt is Doubt.GUESSED and not value.bare) or (doubt is Doubt.GUESSED and unit is not ONE):
            raise InputError(
                f"It is not clear whether {what} should be converted {_described(value.unit, unit)}, "
                f"since the units of some factors are not stated. {_GIVE_UNITS}"
            )

    def _check_bare(self, value: Quantity, unit: Unit) -> None:
        if value.bare and abs(self.graph.numbers[value.node]) > 1 and is_scaled_number(unit):
            raise ambiguous_number(self.graph.numbers[value.node], unit)

    def _check_coherent(self, source: Unit, target: Unit, *, assumed: bool) -> None:
        """Unstated units are taken to match the stated ones. That is safe while those match each other."""
        for name, _ in source.powers + target.powers:
            for part in _parts(name) if name in self.binding else ():
                met = self._met.setdefault(parse_unit(part).dimension, {})
                met[part] = assumed or met.get(part, False)
                if len(met) > 1 and any(met.values()):
                    raise InputError(
                        f"The model mixes {' and '.join(f'[{each}]' for each in met)}, and leaves out "
                        f"units that are needed to convert between them. {_GIVE_UNITS}"
                    )


def ambiguous_number(number: float, unit: Unit) -> InputError:
    shown = simplified(unit)
    return InputError(
        f"Beside a value in [{shown}], {number:g} without a unit would count as "
        f"{number / shown.scale:g} [{shown}]. Write {number:g} [{shown}], "
        f"or {number:g} [1] if the pure number is meant."
    )


def _refuse_hand_conversion(value: Quantity, unit: Unit) -> None:
    if not value.factors or value.unit.scale == unit.scale:
        return
    # Someone who turns mL/min into L/h by hand may do only the minutes.
    steps: dict[Powers, Unit] = {}
    for name, power in (value.unit / unit).powers:
        part = parse_unit(name)
        steps[part.dimension] = steps.get(part.dimension, ONE) * part**power
    ratios = [value.unit.scale / unit.scale, *(step.scale for step in steps.values() if not step.dimension)]
    for written, left in value.factors:
        # Percentages above and below the line cancel, and convert nothing.
        if math.isclose(written, 1):
            continue
        if any(ratio != 1 and math.isclose(left, ratio, rel_tol=_HAND_TOLERANCE) for ratio in ratios):
            raise InputError(
                f"The factor {written:g} looks like a conversion by hand. Units are converted automatically, "
                f"here {_described(value.unit, unit)}, so it would be applied twice. "
                "Remove it. If it has another meaning, give it the unit [1]."
            )


def _parts(name: str) -> tuple[str, ...]:
    return (f"{name[:-1]}mol", "L") if name.endswith("M") and name.isalpha() else (name,)


def _having(unit: Unit) -> str:
    return "has no unit" if unit is ONE else f"is in [{unit}]"


def _mismatch(what: str, source: Unit, target: Unit) -> str:
    wanted = "a pure number" if target is ONE else f"in [{target}]"
    return f"{what[0].upper()}{what[1:]} {_having(source)}, but must be {wanted}."


def _described(source: Unit, target: Unit) -> str:
    ratio = source.scale / target.scale
    size = f"divided by {ratio.denominator}" if ratio.numerator == 1 else f"multiplied by {float(ratio):.10g}"
    return f"from [{source}] to [{target}] ({size})"
