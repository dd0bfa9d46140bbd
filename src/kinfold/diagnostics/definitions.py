"""What the form of a model's equations says about its named quantities."""

import enum
from dataclasses import dataclass

from kinfold.engine.structure import closure, leaves
from kinfold.model import Model
from kinfold.model.equations import Equations

_MOVING = ("state", "time", "last_dose", "since_dose")


@dataclass(frozen=True)
class Definition:
    """A named quantity that reads neither states, time nor doses. The sets hold positions in the model."""

    name: str
    node: int
    parameters: frozenset[int]
    effects: frozenset[int]
    covariates: frozenset[int]


def static_definitions(model: Model) -> tuple[Definition, ...]:
    nodes = model.equations.nodes
    parameters = {each.name for each in model.parameters}
    inputs = {each.name for group in (model.effects, model.covariates) for each in group}
    found = []
    for name, node in model.nodes_by_name.items():
        if name not in inputs and not any(nodes[k].operation in _MOVING for k in closure(nodes, [node])):
            reads = (frozenset(leaves(nodes, [node], kind)) for kind in ("parameter", "effect", "covariate"))
            # A param counts once a random effect is `on` it.
            if (definition := Definition(name, node, *reads)).effects or name not in parameters:
                found.append(definition)
    return tuple(found)


class _Form(enum.Enum):
    """How a node depends on one random effect, eta."""

    FREE = "a"
    SHIFTED = "a + eta or a - eta"
    LOGNORMAL = "a * exp(eta) or a * exp(-eta)"
    OTHER = "any other way"


_KEPT_BY = {_Form.SHIFTED: ("add", "sub", "neg"), _Form.LOGNORMAL: ("mul", "div")}


def lognormal_nodes(equations: Equations, effect: int) -> set[int]:
    """The nodes whose logarithm has the effect's SD, all else being equal, wherever it acts."""
    forms: list[_Form] = []
    for operation, operands, constant in equations.nodes:
        moved = [forms[operand] for operand in operands if forms[operand] is not _Form.FREE]
        if not moved:
            form = _Form.SHIFTED if (operation, constant) == ("effect", effect) else _Form.FREE
        elif operation == "if" and forms[operands[0]] is _Form.FREE and len(set(moved)) == 1:
            form = moved[0]
        elif operation == "exp" and moved == [_Form.SHIFTED]:
            form = _Form.LOGNORMAL
        else:
            form = moved[0] if len(moved) == 1 and operation in _KEPT_BY.get(moved[0], ()) else _Form.OTHER
        forms.append(form)
    return {node for node, form in enumerate(forms) if form is _Form.LOGNORMAL}


def is_logarithm(equations: Equations, node: int) -> bool:
    """Whether the node is a logarithm, perhaps to another base or in a branch, as where DV is logged."""
    return logarithm_factor(equations, node) is not None


def logarithm_factor(equations: Equations, node: int) -> float | None:
    """The node as a multiple of a natural logarithm: 1 / ln 10 for `log10`. None if it is no logarithm."""
    operation, operands, _ = equations.nodes[node]
    if operation == "if":
        return next(filter(None, (logarithm_factor(equations, branch) for branch in operands[1:])), None)
    if operation == "div" and equations.nodes[operands[1]].operation == "number":
        factor, divisor = logarithm_factor(equations, operands[0]), equations.nodes[operands[1]].constant
        return factor / divisor if factor and divisor else None
    return 1.0 if operation == "log" else None
