"""The parts that statements share: names, numbers, units and distributions, read from their tokens."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from lark import Token

from kinfold.model.declarations import Prior, PriorKind
from kinfold.model.faults import Fault, Located, suggestion
from kinfold.model.syntax import Distribution, Expression, Name, Span
from kinfold.units import Unit, conversion, parse_unit

PRIORS = {
    "normal": ("mean", "sd"),
    "lognormal": ("median", "cv"),
    "halfnormal": ("sd",),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
}


class Domain(NamedTuple):
    range: tuple[float, float] | None = None
    levels: tuple[float, ...] | tuple[str, ...] | None = None
    # Who chose the range, if not the model's source.
    by: str | None = None


class Call(NamedTuple):
    name: Token
    arguments: list[tuple[Token, Expression]]


class Ending(NamedTuple):
    fixed: Token | None
    stop: Token

    def span(self, keyword: Token) -> Span:
        return Span(position_of(keyword), position_of(self.stop))


def position_of(token: Token) -> int:
    return token.start_pos or 0


def name_of(token: Token) -> Name:
    return Name(token.value, position_of(token))


def number_of(token: Token) -> float:
    value = float(token)
    if math.isinf(value):
        raise Fault("This number is too large.", position_of(token))
    return value


def unit_of(token: Token) -> Unit:
    with Located(position_of(token)):
        return parse_unit(token[1:-1].strip())


def unit_text(token: Token | None) -> str | None:
    if token is None:
        return None
    unit_of(token)
    return token[1:-1].strip()


def keywords(
    arguments: list[tuple[Token, Expression]], allowed: Sequence[str], owner: str
) -> dict[str, Expression]:
    found: dict[str, Expression] = {}
    for name, expression in arguments:
        if name not in allowed:
            raise Fault(
                f"{owner} takes {', '.join(allowed)}, not '{name}'.{suggestion(name, allowed)}",
                position_of(name),
            )
        if name in found:
            raise Fault(f"'{name}' is given twice.", position_of(name))
        found[name.value] = expression
    return found


def distribution(call: Call, choices: Mapping[str, Sequence[str]]) -> Distribution:
    name = name_of(call.name)
    if name.word not in choices:
        raise Fault(
            f"The distribution here may be {', '.join(choices)}, not '{name.word}'."
            f"{suggestion(name.word, choices)}",
            name.position,
        )
    arguments = keywords(call.arguments, choices[name.word], f"Here {name.word}")
    for needed in choices[name.word]:
        if needed not in arguments:
            raise Fault(f"{name.word} needs '{needed}='.", name.position)
    return Distribution(name, arguments)


def literal(expression: Expression, unit: str | None) -> float:
    """A signed number, which is in `unit` unless it has one of its own."""
    number, *signs = expression
    if number.kind != "number" or [sign.word for sign in signs] not in ([], ["+"], ["-"]):
        raise Fault("Only a number may stand here.", number.position)
    with Located(number.position):
        factor = 1.0 if number.unit is None else conversion(str(number.unit), unit or "1")
    return number.number * (-factor if signs and signs[0].word == "-" else factor)


def prior_of(written: Distribution, unit: str | None) -> Prior:
    kind, arguments = written
    numbers = {key: literal(arguments[key], None if key == "cv" else unit) for key in PRIORS[kind.word]}
    with Located(kind.position):
        return Prior(cast("PriorKind", kind.word), numbers)
