"""Builds expressions, leaving out what plainly changes nothing, and differentiates them."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce

from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression

ZERO, ONE, TWO = (Expression("number", number=value) for value in (0.0, 1.0, 2.0))
_EXACT: dict[str, Callable[[float, float], float]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_KNOWN = {("exp", ZERO): ONE, ("log", ONE): ZERO} | {(f, x): x for f in ("sqrt", "abs") for x in (ZERO, ONE)}


def number(value: float) -> Expression:
    return Expression("number", number=float(value) + 0.0)


def name(word: str) -> Expression:
    return Expression("name", word)


def call(function: str, *arguments: Expression) -> Expression:
    if arguments[0].kind == "number" and (known := _KNOWN.get((function, arguments[0]))):
        return known
    return Expression("call", function, arguments)


def apply(word: str, *operands: Expression) -> Expression:
    """Any operator of `Expression`. With one operand, `-` is the sign."""
    return _shorter(word, operands) or Expression("operator", word, operands)


def total(*terms: Expression) -> Expression:
    return reduce(lambda a, b: apply("+", a, b), terms, ZERO)


def product(*factors: Expression) -> Expression:
    return reduce(lambda a, b: apply("*", a, b), factors, ONE)


def either(*conditions: Expression) -> Expression:
    return reduce(lambda a, b: apply("or", a, b), dict.fromkeys(conditions), ZERO)


def rebuilt(node: Expression, operands: list[Expression]) -> Expression:
    if node.kind == "operator":
        return apply(node.word, *operands)
    return call(node.word, *operands) if node.kind == "call" else replace(node, operands=tuple(operands))


def mapped(expression: Expression, meaning: Callable[[str], Expression | None]) -> Expression:
    """With each name that has a `meaning` replaced by it, and then shortened."""
    return expression.folded(
        lambda node, operands: (
            (meaning(node.word) or node) if node.kind == "name" else rebuilt(node, operands)
        )
    )


def substituted(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    return mapped(expression, values.get)


def _shorter(word: str, operands: tuple[Expression, ...]) -> Expression | None:
    a, b = operands[0], operands[-1]
    if word == "if":
        if a.kind == "number" or operands[1] == b:
            return b if a == ZERO else operands[1]
        if b.kind == "operator" and b.word == "if" and b.operands[1] == operands[1]:
            return apply("if", apply("or", a, b.operands[0]), *b.operands[1:])
        if all(each in (ZERO, ONE) or _is_truth(each) for each in operands):
            return _logical_choice(*operands)
        return None
    if len(operands) == 1:
        if a.kind == "number":
            return number({"-": -a.number, "+": a.number, "not": not a.number}[word])
        if word == "not" and a.kind == "operator" and a.word == "not" and _is_truth(a.operands[0]):
            return a.operands[0]
        return a if word == "+" else a.operands[0] if word == "-" and _is_negated(a) else None
    if a.kind == b.kind == "number":
        if word in COMPARISONS:
            return number(COMPARISONS[word](a.number, b.number))
        # Other arithmetic stays as its author wrote it.
        if word in _EXACT and all(x.number.is_integer() and abs(x.number) < 10 for x in operands):
            return number(_EXACT[word](a.number, b.number))
    if word in COMPARISONS and b.kind == "number" and a.word == "if" and a.operands[1].kind == "number":
        # A code that conditions have set stands for those conditions.
        return _logical_choice(a.operands[0], *(apply(word, each, b) for each in a.operands[1:]))
    if word in ("and", "or"):
        for known, other in ((a, b), (b, a)):
            if known.kind == "number":
                if bool(known.number) == (word == "or"):
                    return number(word == "or")
                return other if _is_truth(other) else apply("!=", other, ZERO)
    if (word in ("+", "-") and b == ZERO) or (word in ("*", "/", "^") and b == ONE):
        return a
    if (word, a) in (("+", ZERO), ("*", ONE)):
        return b
    if (word == "*" and ZERO in operands) or (word == "/" and a == ZERO != b):
        return ZERO
    if word == "-" and b.kind == "operator" and b.word == "-" and b.operands[:-1] == (a,):
        return b.operands[1]
    if word == "^" and (b == ZERO or a == ONE):
        return ONE
    return apply("-", b) if (word, a) == ("-", ZERO) else None


def _logical_choice(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    if then == ONE:
        return apply("or", condition, otherwise)
    return apply("or", apply("and", condition, then), apply("and", apply("not", condition), otherwise))


def _is_truth(node: Expression) -> bool:
    return node.kind == "operator" and (node.word in COMPARISONS or node.word in ("and", "or", "not"))


def _is_negated(node: Expression) -> bool:
    return node.kind == "operator" and node.word == "-" and len(node.operands) == 1


def slope(node: Expression, by: str) -> Expression | None:
    """The derivative, or None where `by` decides a condition or passes through an unusual function."""
    if by not in node.names:
        return ZERO
    if node.kind == "name":
        return ONE
    slopes = [each for operand in node.operands if (each := slope(operand, by))]
    if len(slopes) < len(node.operands):
        return None
    (a, b), (da, db) = (node.operands[0], node.operands[-1]), (slopes[0], slopes[-1])
    match node.word:
        case "+" | "-":
            return apply(node.word, *slopes)
        case "*":
            return total(product(da, b), product(a, db))
        case "/":
            return apply("-", apply("/", da, b), apply("/", product(a, db), apply("^", b, TWO)))
        case "^" if db == ZERO:
            return product(b, apply("^", a, apply("-", b, ONE)), da)
        case "^" if da == ZERO:
            return product(node, call("log", a), db)
        case "if":
            return apply("if", a, *slopes[1:])
        case "exp":
            return product(node, da)
        case "log":
            return apply("/", da, a)
        case "log10":
            return apply("/", da, product(a, call("log", number(10))))
        case "sqrt":
            return apply("/", da, product(TWO, node))
    return None
