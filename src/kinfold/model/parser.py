"""Tokens to statements, with the checks that need no other line."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from lark import Lark, Token, UnexpectedToken

from kinfold.data.needs import Between, CovariateNeed
from kinfold.model import limits
from kinfold.model.declarations import Correlation, Effect, Parameter, Prior, PriorKind
from kinfold.model.faults import Fault, Located, suggestion
from kinfold.model.lexer import CLAUSES, OPENERS, RESERVED, SYMBOLS, StatementLexer, unquote
from kinfold.model.syntax import Declared, Distribution, Expression, Flow, Name, Span, Statements, Term
from kinfold.units import Unit, conversion, parse_unit

_PRIORS = {
    "normal": ("mean", "sd"),
    "lognormal": ("median", "cv"),
    "halfnormal": ("sd",),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
}
_NOISES = {"normal": ("sd",), "lognormal": ("sd",), "student": ("df", "scale")}
_DOSE_MODIFIERS = ("lag", "bioavailability", "duration", "rate")
_FORMAT_LINE = re.compile(r"^[^\S\n]*+format[^\S\n]+([0-9][0-9.]*)", re.MULTILINE)
_TOKEN_NAMES = {kind: f"'{word}'" for word, kind in (CLAUSES | RESERVED | SYMBOLS).items()} | {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "text in double quotes",
    "UNIT": "a unit such as [mg/L]",
    "_END": "the end of the line",
    "STOP": "the end of the line",
}


def parse_statements(text: str) -> Statements:
    # A later format may have a later grammar, so its version is read before anything else.
    for line in _FORMAT_LINE.finditer(text):
        if line[1] != str(limits.FORMAT):
            raise Fault(
                f"This file has format {line[1]}, and this version of kinfold reads format {limits.FORMAT}. "
                "Upgrade kinfold to use it.",
                line.start(1),
            )
    try:
        recorders = cast("list[_Recorder]", _parser().parse(text))
    except UnexpectedToken as error:
        raise _syntax_fault(error, text) from None
    statements = Statements()
    for record in recorders:
        record(statements)
    return statements


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer=StatementLexer, transformer=_Rules())


def _syntax_fault(error: UnexpectedToken, text: str) -> Fault:
    token, position = error.token, _position(error.token)
    start = text.rfind("\n", 0, position) + 1
    before = text[start:position].strip()
    if "_PRIME" in error.expected and before.isidentifier():
        return Fault(
            f"'{before}' does not start a statement, and no '=' follows it.{suggestion(before, OPENERS)}",
            text.index(before, start),
        )
    found = f"'{token[:40]}'" if token else "the end of the line"
    if "PARAM" in error.expected:
        return Fault(f"A statement cannot start with {found}. To continue a line, leave a ( open.", position)
    if token.type == "_EQUALS" and re.search(r"\bif\b", before):
        advice = "Compare with ==."
    elif token.type == "UNIT" and "POWER" in error.expected:
        advice = "A unit belongs to a number, or to the name that a line declares."
    elif "COMPARISON" not in (error.accepts or ()) and "OR" in error.expected and token[:1] in ("<", ">"):
        advice = "Comparisons are joined with 'and'."
    elif token.type == "IF":
        advice = "Put the whole if ... then ... else in parentheses."
    elif {"NUMBER", "_OPEN"} <= error.expected:
        advice = "Expected a number, a name or '('."
    elif "POWER" in error.expected and token.type in ("NAME", "NUMBER", "_OPEN"):
        advice = f"An operator or a bracket is missing before it.{suggestion(token, CLAUSES | RESERVED)}"
    else:
        # `expected` also holds tokens that would fit in other statements; `accepts` is exact.
        accepted = sorted(
            {_TOKEN_NAMES[kind] for kind in error.accepts or error.expected if kind in _TOKEN_NAMES}
        )
        advice = f"Expected {' or '.join(accepted)}.{suggestion(token, CLAUSES)}"
    return Fault(f"Did not expect {found}. {advice}", position)


class _Domain(NamedTuple):
    range: tuple[float, float] | None = None
    levels: tuple[float, ...] | tuple[str, ...] | None = None


class _Call(NamedTuple):
    name: Token
    arguments: list[tuple[Token, Expression]]


class _Ending(NamedTuple):
    fixed: Token | None
    stop: Token

    def span(self, keyword: Token) -> Span:
        return Span(_position(keyword), _position(self.stop))


_Recorder = Callable[[Statements], None]


def _statement(record: Callable[..., None]) -> Any:
    """One parser serves all threads, so a rule leaves the writing of its statement to the caller."""
    return staticmethod(lambda children: lambda statements: record(statements, *children))


def _position(token: Token) -> int:
    return token.start_pos or 0


def _name(token: Token) -> Name:
    return Name(token.value, _position(token))


def _number(token: Token) -> float:
    value = float(token)
    if math.isinf(value):
        raise Fault("This number is too large.", _position(token))
    return value


def _unit(token: Token) -> Unit:
    with Located(_position(token)):
        return parse_unit(token[1:-1].strip())


def _unit_text(token: Token | None) -> str | None:
    if token is None:
        return None
    _unit(token)
    return token[1:-1].strip()


def _interval(keyword: Token, low: float, high: float) -> tuple[float, float]:
    if low > high:
        raise Fault(f"The lower end comes first: {high:g} .. {low:g}.", _position(keyword))
    return low, high


def _applied(kind: Any, token: Token, first: Expression, *others: Expression) -> Expression:
    first.extend(chain(*others))
    first.append(Term(kind, token.value, _position(token), 1 + len(others)))
    return first


def _keywords(
    arguments: list[tuple[Token, Expression]], allowed: Sequence[str], owner: str
) -> dict[str, Expression]:
    found: dict[str, Expression] = {}
    for name, expression in arguments:
        if name not in allowed:
            raise Fault(
                f"{owner} takes {', '.join(allowed)}, not '{name}'.{suggestion(name, allowed)}",
                _position(name),
            )
        if name in found:
            raise Fault(f"'{name}' is given twice.", _position(name))
        found[name.value] = expression
    return found


def _distribution(call: _Call, choices: Mapping[str, Sequence[str]]) -> Distribution:
    name = _name(call.name)
    if name.word not in choices:
        raise Fault(
            f"The distribution here may be {', '.join(choices)}, not '{name.word}'."
            f"{suggestion(name.word, choices)}",
            name.position,
        )
    arguments = _keywords(call.arguments, choices[name.word], f"Here {name.word}")
    for needed in choices[name.word]:
        if needed not in arguments:
            raise Fault(f"{name.word} needs '{needed}='.", name.position)
    return Distribution(name, arguments)


def _literal(expression: Expression, unit: str | None) -> float:
    """A signed number, which is in `unit` unless it has one of its own."""
    number, *signs = expression
    if number.kind != "number" or [sign.word for sign in signs] not in ([], ["+"], ["-"]):
        raise Fault("Only a number may stand here.", number.position)
    with Located(number.position):
        factor = 1.0 if number.unit is None else conversion(str(number.unit), unit or "1")
    return number.number * (-factor if signs and signs[0].word == "-" else factor)


def _record_header(into: Statements, keyword: Token, value: Token) -> None:
    if keyword in into.header:
        raise Fault(f"A model has only one '{keyword}' line.", _position(keyword))
    if keyword == "format" and value != str(limits.FORMAT):
        raise Fault(f"The format is a whole number: {limits.FORMAT}.", _position(value))
    if keyword == "time" and _unit(value).dimension != parse_unit("h").dimension:
        raise Fault(f"{value} is not a unit of time.", _position(value))
    into.header[keyword.value] = value[1:-1].strip() if keyword == "time" else unquote(value)


def _record_covariate(
    into: Statements, name: Token, unit: Token | None, domain: _Domain | None, between: Token | None
) -> None:
    span, levels = domain or _Domain()
    if levels == ():
        raise Fault(f"{name} needs at least one level.", _position(name))
    if unit and levels and isinstance(levels[0], str):
        raise Fault("A covariate with text levels has no unit.", _position(unit))
    if between and between not in get_args(Between):
        raise Fault(
            f"Choose next, previous or linear.{suggestion(between, get_args(Between))}", _position(between)
        )
    if between and between == "linear" and levels:
        raise Fault(
            "A categorical covariate cannot be interpolated. Choose next or previous.", _position(between)
        )
    holds = cast("Between", between.value if between else "next")
    into.covariates.append((_name(name), CovariateNeed(name.value, _unit_text(unit), levels, span, holds)))


def _record_parameter(
    into: Statements,
    keyword: Token,
    name: Token,
    value: float,
    unit_token: Token | None,
    bounds: tuple[float, float] | None,
    call: _Call | None,
    ending: _Ending,
) -> None:
    unit, prior = _unit_text(unit_token), None
    if call:
        kind, arguments = _distribution(call, _PRIORS)
        numbers = {key: _literal(arguments[key], None if key == "cv" else unit) for key in _PRIORS[kind.word]}
        with Located(kind.position):
            prior = Prior(cast("PriorKind", kind.word), numbers)
    lower, upper = bounds or (-math.inf, math.inf)
    with Located(_position(name)):
        parameter = Parameter(name.value, value, unit, lower, upper, bool(ending.fixed), prior)
    into.parameters.append((_name(name), parameter))
    into.editable.append((ending.span(keyword), parameter))


def _record_effect(
    into: Statements, keyword: Token, name: Token, call: _Call, per: Token | None, ending: _Ending
) -> None:
    if call.name != "normal" or len(call.arguments) != 1:
        raise Fault(
            "A random effect is normal(sd=...) or normal(var=...), with mean 0.", _position(call.name)
        )
    ((key, expression),) = _keywords(call.arguments, ("sd", "var"), "A random effect").items()
    if expression[0].unit is not None:
        raise Fault(
            "A random effect has no unit. Multiply it by one where it is used: eta * 1 [mg/L].",
            expression[0].position,
        )
    spread = _literal(expression, None)
    sd = math.sqrt(spread) if key == "var" and spread > 0 else spread
    with Located(expression[0].position):
        effect = Effect(name.value, sd, bool(ending.fixed), per.value if per else None)
    into.effects.append((_name(name), effect))
    into.editable.append((ending.span(keyword), effect))


def _record_correlation(
    into: Statements, keyword: Token, first: Token, second: Token, value: float, ending: _Ending
) -> None:
    with Located(_position(keyword)):
        link = Correlation(first.value, second.value, value, keyword == "covariance", bool(ending.fixed))
    into.correlations.append((_name(first), _name(second), link))
    into.editable.append((ending.span(keyword), link))


def _declared(name: Token, unit: Token | None, expression: Expression | None = None) -> Declared:
    return Declared(_name(name), _unit_text(unit), expression)


def _record_definition(
    into: Statements, name: Token, unit: Token | None, expression: Expression, domain: _Domain | None
) -> None:
    into.definitions.append(_declared(name, unit, expression))
    if domain and domain.range:
        into.ranges[name.value] = domain.range


def _record_flow(into: Statements, source: Token, target: Token, expression: Expression) -> None:
    into.flows.append(Flow(_name(source), _name(target), expression))


def _record_derivative(into: Statements, name: Token, expression: Expression) -> None:
    into.flows.append(Flow(Name("out", _position(name)), _name(name), expression))


def _record_dose(into: Statements, name: Token, arguments: list[tuple[Token, Expression]]) -> None:
    into.doses.append((_name(name), _keywords(arguments, _DOSE_MODIFIERS, "A dose line")))


def _record_endpoint(
    into: Statements, name: Token, unit: Token | None, expression: Expression | None, call: _Call
) -> None:
    into.endpoints.append((_declared(name, unit, expression), _distribution(call, _NOISES)))


def _record_fit_line(into: Statements, keyword: Token, ending: _Ending) -> None:
    if ending.fixed:
        raise Fault("'fixed' has no meaning on this line.", _position(ending.fixed))
    into.editable.append((ending.span(keyword), None))


def _record_uncertainty(
    into: Statements, keyword: Token, first: Token, second: Token | None, *rest: Any
) -> None:
    *row, ending = rest
    into.uncertainty.append((Name(f"{first},{second}" if second else first.value, _position(first)), row))
    _record_fit_line(into, keyword, ending)


def _record_seen(into: Statements, keyword: Token, column: Token, domain: _Domain, ending: _Ending) -> None:
    if unquote(column) in into.seen:
        raise Fault(f"{column} has a 'seen' line already.", _position(column))
    if domain.levels and not isinstance(domain.levels[0], str):
        raise Fault("A 'seen' line gives a range for numbers, and levels only for text.", _position(column))
    into.seen[unquote(column)] = domain.range or cast("tuple[str, ...]", domain.levels)
    _record_fit_line(into, keyword, ending)


class _Rules:
    """One method for each rule of the grammar, called as the rule is reduced."""

    header = _statement(_record_header)
    covariate = _statement(_record_covariate)
    parameter = _statement(_record_parameter)
    effect = _statement(_record_effect)
    correlation = _statement(_record_correlation)
    definition = _statement(_record_definition)
    state = _statement(lambda into, *parts: into.states.append(_declared(*parts)))
    input = _statement(lambda into, *parts: into.inputs.append(_declared(*parts)))
    flow = _statement(_record_flow)
    derivative = _statement(_record_derivative)
    dose = _statement(_record_dose)
    observe = _statement(_record_endpoint)
    uncertainty = _statement(_record_uncertainty)
    seen = _statement(_record_seen)

    def start(self, children: list[_Recorder]) -> list[_Recorder]:
        return children

    def ending(self, children: list[Any]) -> _Ending:
        return _Ending(*children)

    def range(self, children: list[Any]) -> _Domain:
        return _Domain(range=_interval(*children))

    def levels(self, children: list[Any]) -> _Domain:
        keyword, *written = children
        levels: Any = tuple(unquote(level) if isinstance(level, Token) else level for level in written)
        if len({type(level) for level in levels}) > 1 or len(set(levels)) < len(levels):
            raise Fault("Levels are all numbers or all text, and each occurs once.", _position(keyword))
        return _Domain(levels=levels)

    def bounds(self, children: list[Any]) -> tuple[float, float]:
        if children[0] == "in":
            return _interval(*children)
        return (children[1], math.inf) if children[0] == ">" else (-math.inf, children[1])

    def signed(self, children: list[Any]) -> float:
        sign, digits = children
        return -_number(digits) if sign == "-" else _number(digits)

    def distribution(self, children: list[Any]) -> _Call:
        return _Call(*children)

    def arguments(self, children: list[Any]) -> list[tuple[Token, Expression]]:
        return list(zip(children[::2], children[1::2], strict=True))

    def choice(self, children: list[Any]) -> Expression:
        return _applied("operator", *children)

    unary = choice

    def binary(self, children: list[Any]) -> Expression:
        left, operator, right = children
        return _applied("operator", operator, left, right)

    def number(self, children: list[Any]) -> Expression:
        digits, unit = children
        return [Term("number", "", _position(digits), 0, _number(digits), _unit(unit) if unit else None)]

    def name(self, children: list[Token]) -> Expression:
        return [Term("name", children[0].value, _position(children[0]))]

    def text(self, children: list[Token]) -> Expression:
        return [Term("text", unquote(children[0]), _position(children[0]))]

    def call(self, children: list[Any]) -> Expression:
        function, first, *others = children
        if function.value not in ("last_dose", "since_dose"):
            return _applied("call", *children)
        if others or len(first) > 1 or first[0].kind != "name":
            raise Fault(f"{function} takes the name of one state.", _position(function))
        return [first[0]._replace(kind=function.value)]
