"""Decides whether conditions can hold together, so that branches which never run can be dropped."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, product

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.interop.algebra import apply, rebuilt
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression

# The only values that some names take.
Levels = Mapping[str, Collection[float]]

_MOST_CASES = 2_000
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def pruned(node: Expression, levels: Levels, given: Sequence[Expression] = ()) -> Expression:
    """Without the branches that the conditions around them, and those `given`, rule out."""
    if node.kind == "operator" and node.word == "if":
        condition, then, otherwise = node.operands
        holds, fails = [*given, condition], [*given, apply("not", condition)]
        if not possible(fails, levels):
            return pruned(then, levels, given)
        if not possible(holds, levels):
            return pruned(otherwise, levels, given)
        return apply("if", condition, pruned(then, levels, holds), pruned(otherwise, levels, fails))
    return rebuilt(node, [pruned(each, levels, given) for each in node.operands])


def possible(conditions: Sequence[Expression], levels: Levels) -> bool:
    """True where in doubt. What is compared is tried at, between and beyond the numbers that it meets."""
    thresholds = [_thresholds(each) for each in conditions]
    # Conditions about other things cannot rule out the last one.
    subjects = set(thresholds[-1])
    while more := {x for each in thresholds if each.keys() & subjects for x in each} - subjects:
        subjects |= more
    related = [k for k, each in enumerate(thresholds) if each.keys() & subjects]
    met: dict[Expression, set[float]] = {}
    for k in related:
        for subject, numbers in thresholds[k].items():
            met.setdefault(subject, set()).update(numbers)
    cases = [
        levels[subject.word] if subject.kind == "name" and subject.word in levels else _around(numbers)
        for subject, numbers in met.items()
    ]
    if math.prod(map(len, cases)) > _MOST_CASES:
        return True
    grid = dict(zip(met, np.array(list(product(*cases))).T, strict=True))
    return bool(np.logical_and.reduce([_holds(conditions[k], grid) for k in related]).any())


def comparison(node: Expression) -> tuple[Expression, str, float]:
    """A condition without `and`, `or` and `not`, as something compared with a number."""
    if node.kind != "operator" or node.word not in COMPARISONS:
        return node, "!=", 0.0
    (a, b), word = node.operands, node.word
    if a.kind == "number" or (b.kind != "number" and a.to_text() > b.to_text()):
        a, b, word = b, a, _MIRRORED[word]
    return (a, word, b.number) if b.kind == "number" else (apply("-", a, b), word, 0.0)


def _is_logic(node: Expression) -> bool:
    return node.kind == "operator" and node.word in ("and", "or", "not")


def _thresholds(node: Expression) -> dict[Expression, set[float]]:
    if not _is_logic(node):
        subject, _, threshold = comparison(node)
        return {subject: {threshold}}
    met: dict[Expression, set[float]] = {}
    for operand in node.operands:
        for subject, numbers in _thresholds(operand).items():
            met.setdefault(subject, set()).update(numbers)
    return met


def _around(numbers: set[float]) -> list[float]:
    return [-math.inf, *numbers, *((a + b) / 2 for a, b in pairwise(sorted(numbers))), math.inf]


def _holds(node: Expression, grid: Mapping[Expression, Floats]) -> Flags:
    if _is_logic(node):
        a, *b = (_holds(each, grid) for each in node.operands)
        return ~a if node.word == "not" else a & b[0] if node.word == "and" else a | b[0]
    subject, word, threshold = comparison(node)
    return np.asarray(COMPARISONS[word](grid[subject], threshold))
