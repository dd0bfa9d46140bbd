"""Formulas that pass through infinity where an amount is 0, as 1 / (1 + (ec50 / conc)^n) does."""

import math
from collections.abc import Mapping

from kinfold import jit
from kinfold.engine.structure import closure
from kinfold.model.equations import Node

ROOTS = ("pow", "sqrt", "log")


def at_undershoot(nodes: tuple[Node, ...], node: int, values: Mapping[int, jit.Value]) -> jit.Value:
    """A power, root or logarithm, where an amount just below 0 counts as 0."""
    base, *exponent = nodes[node].operands
    inverted = values[exponent[0]] < 0 if exponent else jit.FALSE
    if nodes[base].operation == "div" and (divisor := nodes[base].operands[1]) in values:
        inverted = jit.real(inverted).differs(values[divisor] < 0)
    undefined = (values[base] < 0) & ~jit.finite(values[node])
    at_zero = -math.inf if nodes[node].operation == "log" else 0
    return jit.where(undefined, jit.where(inverted, math.inf, at_zero), values[node])


def flat_at_limit(nodes: tuple[Node, ...], node: int, values: Mapping[int, jit.Value]) -> jit.Value:
    """An exponential or quotient. At its limit, the derivative would be 0 times infinity."""
    operation, operands, _ = nodes[node]
    inner = [n for n in closure(nodes, operands[-1:]) if n in values]
    at_limit, last = jit.FALSE, abs(values[operands[-1]])
    if operation == "exp":
        for logarithm in (n for n in inner if nodes[n].operation == "log"):
            at_limit |= jit.power_at_limit(values[logarithm], last) | last.equals(math.inf)
    elif any(_may_be_infinite(nodes, n) for n in inner):
        at_limit = last > jit.VAST * (1 + abs(values[operands[0]]))
    return jit.where(at_limit, jit.detach(values[node]), values[node])


def _may_be_infinite(nodes: tuple[Node, ...], node: int) -> bool:
    """Through a state or a time that is 0, or the exponential of one."""
    operation, operands, _ = nodes[node]
    if operation == "pow":
        exponent = nodes[operands[1]]
        source = operands[:1] if exponent.operation == "neg" or exponent.constant < 0 else ()
    else:
        source = operands[-1:] if operation in ("div", "exp") else ()
    return any(nodes[n].operation in ("state", "time", "since_dose") for n in closure(nodes, source))
