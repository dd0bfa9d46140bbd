"""The value of an expression for arrays of numbers, such as the columns of a table."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from kinfold.arrays import Floats
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, **COMPARISONS,
    "and": np.logical_and, "or": np.logical_or, "not": np.logical_not, "if": np.where,
    "exp": np.exp, "log": np.log, "log10": np.log10, "sqrt": np.sqrt, "abs": np.abs, "sin": np.sin,
    "cos": np.cos, "min": lambda *x: reduce(np.minimum, x), "max": lambda *x: reduce(np.maximum, x),
}  # fmt: skip


def evaluated(expression: Expression, values: Mapping[str, Floats | float]) -> Floats:
    """NaN where it is undefined, or rests on another function."""

    def step(node: Expression, operands: list[Any]) -> Any:
        if not operands:
            return np.float64(node.number) if node.kind == "number" else values[node.word]
        if node.word == "-" and len(operands) == 1:
            return -operands[0]
        return _FUNCTIONS[node.word](*operands) * 1.0 if node.word in _FUNCTIONS else operands[0] * np.nan

    with np.errstate(all="ignore"):
        return np.asarray(expression.folded(step), np.float64)


def is_evaluable(expression: Expression) -> bool:
    return all(node.word in _FUNCTIONS for node in expression.walk() if node.operands)
