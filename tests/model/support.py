"""A plain interpreter of nodes, written apart from the code that folds them."""

import math

import pytest

from kinfold.errors import InputError
from kinfold.model import parse_model

OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "pow": math.pow,
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "abs": abs,
    "min": min,
    "max": max,
    "lgamma": math.lgamma,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
    "not": lambda a: not a,
    "if": lambda condition, a, b: a if condition else b,
}


def node_values(model, **given):
    """Every node's value. Parameters default to their own values, effects to 0 and all else to 1."""
    leaves = {
        "parameter": [given.get(each.name, each.value) for each in model.parameters],
        "effect": [given.get(each.name, 0.0) for each in model.effects],
        "covariate": [given.get(each.name, 1.0) for each in model.covariates],
        "state": [given.get(each.name, 1.0) for each in model.states],
        "time": [given.get("t", 1.0)],
        "last_dose": [given.get("last_dose", 1.0)] * len(model.states),
        "since_dose": [given.get("since_dose", 1.0)] * len(model.states),
    }
    values = []
    for operation, operands, constant in model.equations.nodes:
        if operation == "number":
            values.append(constant)
        elif operation in leaves:
            values.append(leaves[operation][constant])
        else:
            values.append(float(OPERATIONS[operation](*(values[operand] for operand in operands))))
    return values


def value_of(text, name="x", **given):
    model = parse_model(text)
    return node_values(model, **given)[model.nodes_by_name[name]]


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse_model(text, "m.kin")
    return str(caught.value)
