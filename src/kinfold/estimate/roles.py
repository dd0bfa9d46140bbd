"""What the form of the equations says about each parameter."""

from kinfold.engine.structure import leaves
from kinfold.model.equations import Equations


def noise_parameters(equations: Equations) -> list[int]:
    """The positions of those that act only on the size of a residual error."""
    others = [*equations.dynamic_nodes, *(endpoint.prediction for endpoint in equations.endpoints)]
    predictive = leaves(equations.nodes, others, "parameter")
    noisy = leaves(equations.nodes, [endpoint.scale for endpoint in equations.endpoints], "parameter")
    return [position for position in noisy if position not in predictive]


def logarithm_parameters(equations: Equations) -> list[int]:
    """The positions of those that are a term of an exponent, as in exp(log_cl + eta)."""
    terms: set[int] = set()
    for position, node in reversed(list(enumerate(equations.nodes))):
        if node.operation == "exp" or (position in terms and node.operation in ("add", "sub", "neg")):
            terms.update(node.operands)
    found = (equations.nodes[term] for term in sorted(terms))
    return [int(node.constant) for node in found if node.operation == "parameter"]
