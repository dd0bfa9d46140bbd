"""What the equations say about how a named quantity may be multiplied."""

from collections import defaultdict
from typing import Literal

from kinfold.model.equations import Equations, Node
from kinfold.model.model import Model

# A `log` or `log10` is used only as an exponent, as a logit is. A `fraction` stays between 0 and 1.
Scale = Literal["plain", "log", "log10", "fraction"]

_ONE, _TEN = Node("number", (), 1), Node("number", (), 10)


def scale_of(model: Model, name: str) -> Scale:
    nodes, start = model.equations.nodes, model.nodes_by_name[name]
    if _is_fraction(model, nodes[start]):
        return "fraction"
    users, pending, met, ends = users_of(model.equations), [start], {start}, set[Scale]()
    while pending:
        node = pending.pop()
        for user in users[node]:
            operation, operands, _ = _ONE if user is None else nodes[user]
            if user is not None and operation in ("add", "sub", "neg", "if"):
                pending += {user} - met
                met.add(user)
            elif operation == "exp":
                ends.add("log")
            elif operation == "pow" and nodes[operands[0]] == _TEN:
                ends.add("log10")
            elif operation != "lt":
                # `expit` looks at its argument's sign.
                ends.add("plain")
    return ends.pop() if len(ends) == 1 else "plain"


def typical_parameter(model: Model, name: str) -> tuple[str, bool] | None:
    """A free param by which the quantity, and nothing else, can be scaled; and whether it is a logarithm."""
    nodes, users, scale = model.equations.nodes, users_of(model.equations), scale_of(model, name)
    pending = [(model.nodes_by_name[name], scale == "log")] if scale in ("plain", "log") else []
    while pending:
        node, logged = pending.pop()
        operation, operands, constant = nodes[node]
        if operation == "parameter" and not model.parameters[int(constant)].fixed:
            return model.parameters[int(constant)].name, logged
        if operation == ("add" if logged else "mul"):
            ways = operands[::-1]
        else:
            ways = operands[:1] if operation in (("sub",) if logged else ("div", "exp")) else ()
        pending += [(way, logged or operation == "exp") for way in ways if len(users[way]) == 1]
    return None


def users_of(equations: Equations) -> dict[int, list[int | None]]:
    """For each node, the nodes that read it on the way to the likelihood. None stands for the solver."""
    users: dict[int, list[int | None]] = defaultdict(list)
    for root in (*equations.dynamic_nodes, *equations.endpoint_nodes):
        users[root].append(None)
    for node in reversed(range(len(equations.nodes))):
        for operand in equations.nodes[node].operands if users[node] else ():
            users[operand].append(node)
    return users


def _is_fraction(model: Model, node: Node) -> bool:
    """A param that is bounded so, or a logistic function however it is written."""
    nodes = model.equations.nodes
    if node.operation == "parameter":
        parameter = model.parameters[int(node.constant)]
        return (parameter.lower, parameter.upper) == (0, 1) and 0 < parameter.value < 1 and not parameter.unit
    if node.operation != "div" or nodes[node.operands[1]].operation != "add":
        return False
    above, below = nodes[node.operands[0]], [nodes[term] for term in nodes[node.operands[1]].operands]
    choices = [nodes[branch] for branch in above.operands[1:]] if above.operation == "if" else [above]
    is_logistic = _ONE in below and any(term.operation == "exp" for term in below)
    return is_logistic and all(choice in below for choice in choices)
