"""A model's equations as named formulas again: loops and modules written out, and units as plain factors."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kinfold.data import PER_DOSE
from kinfold.interop.algebra import ONE, ZERO, name, number
from kinfold.model import Model
from kinfold.model.trees import Expression

# fmt: off
_SIGNS = {
    "add": "+", "sub": "-", "neg": "-", "mul": "*", "div": "/", "pow": "^", "lt": "<", "le": "<=",
    "eq": "==", "ne": "!=", "and": "and", "or": "or", "not": "not", "if": "if",
}
# fmt: on
# In nodes: the most that is written twice, and the most that one formula holds.
_REPEATED, _LONGEST = 9, 100


class Noise(NamedTuple):
    distribution: str
    prediction: Expression
    scale: Expression
    degrees: Expression | None


@dataclass(frozen=True)
class Flat:
    """Names are the model's. Those made up here hold a `#`, as `depot#dose` and `depot#since` do."""

    model: Model
    # In the order of the model's. One that carries a random effect leaves its name to the product.
    parameters: tuple[str, ...]
    # Each after those that it reads; only what the predictions and the noise need.
    definitions: Mapping[str, Expression]
    # By state. Initial values of 0 are left out.
    initial: Mapping[str, Expression]
    derivatives: Mapping[str, Expression]
    # By state, and `lag`, `bioavailability`, `duration` or `rate`.
    dosing: Mapping[tuple[str, str], Expression]
    endpoints: Mapping[str, Noise]

    @property
    def noise_formulas(self) -> list[Expression]:
        return [part for noise in self.endpoints.values() for part in noise if isinstance(part, Expression)]

    @cached_property
    def uses(self) -> Counter[str]:
        groups = (self.definitions, self.initial, self.derivatives, self.dosing)
        formulas = [*(each for group in groups for each in group.values()), *self.noise_formulas]
        return Counter(node.word for each in formulas for node in each.walk() if node.kind == "name")

    def reach(self, formulas: Iterable[Expression], known: Collection[str] = ()) -> set[str]:
        """Every name behind them, not looking behind those that are `known`."""
        found = {word for each in formulas for word in each.names}
        for word in reversed(list(self.definitions)):
            if word in found and word not in known:
                found.update(self.definitions[word].names)
        return found

    def columns_behind(self, formula: Expression) -> set[str]:
        """The covariates and occasions that it reads. An effect per dose has no column in the user's data."""
        reach, model = self.reach([formula]), self.model
        levels = {effect.per for effect in model.effects if effect.name in reach} - {None, PER_DOSE}
        return {c.name for c in model.covariates if c.name in reach} | {f"{x}#occasion" for x in levels}

    def resting_on(self, inputs: Iterable[str]) -> set[str]:
        """The inputs, and every definition that they reach."""
        found = set(inputs)
        for word, formula in self.definitions.items():
            if not found.isdisjoint(formula.names):
                found.add(word)
        return found

    @property
    def clocks(self) -> set[str]:
        """The time, and what is read of earlier doses."""
        return {"t"}.union(*map(self.history, self.derivatives))

    def history(self, state: str) -> set[str]:
        """Which of a state's last dose and the time since are read."""
        return {f"{state}#dose", f"{state}#since"} & self.uses.keys()


def flattened(model: Model) -> Flat:
    equations, states = model.equations, [state.name for state in model.states]
    nodes = equations.nodes
    varied = {effect.on for effect in model.effects}
    parameters = tuple(f"{p.name}#pop" if p.name in varied else p.name for p in model.parameters)
    leaves = {
        "parameter": parameters,
        "effect": [effect.name for effect in model.effects],
        "covariate": [covariate.name for covariate in model.covariates],
        "state": states,
        "last_dose": [f"{state}#dose" for state in states],
        "since_dose": [f"{state}#since" for state in states],
        "time": ["t"],
    }
    modifiers = {
        (state, key): node
        for state, dosing in zip(states, equations.dosing, strict=True)
        for key, node in dosing._asdict().items()
        if node is not None
    }
    uses = Counter([*equations.dynamic_nodes, *equations.endpoint_nodes])
    for position in reversed(range(len(nodes))):
        if position in uses:
            uses.update(nodes[position].operands)
    # After `observe central [ug]`, the name of a state also stands for its value in that unit.
    own = {word for words in leaves.values() for word in words}
    named = {
        node: f"{word}#observed" if word in own else word
        for word, node in reversed(list(model.nodes_by_name.items()))
    }
    # The model may go on with a value as it was before its conversion to the unit in which it is reported.
    raw = {
        nodes[node].operands[0]: f"{word}#raw"
        for node, word in named.items()
        if nodes[node].operation in ("mul", "div") and nodes[nodes[node].operands[1]].operation == "number"
        if node not in uses
    }
    trees: dict[int, Expression] = {}
    definitions: dict[str, Expression] = {}
    for position in sorted(uses):
        operation, operands, constant = nodes[position]
        if not operands:
            is_number = operation == "number"
            trees[position] = number(constant) if is_number else name(leaves[operation][int(constant)])
            continue
        tree = _expit(model, position, trees) or _joined(operation, [trees[each] for each in operands])
        size = len(list(tree.walk()))
        word = named.get(position) or raw.get(position)
        if word or size > (_REPEATED if uses[position] > 1 else _LONGEST):
            word = word or f"term#{len(definitions)}"
            definitions[word], tree = tree, name(word)
        trees[position] = tree
    flat = Flat(
        model,
        parameters,
        definitions,
        {state: trees[n] for state, n in zip(states, equations.initial, strict=True) if trees[n] != ZERO},
        {state: trees[node] for state, node in zip(states, equations.derivatives, strict=True)},
        {key: trees[node] for key, node in modifiers.items()},
        {
            need.name: Noise(kind, trees[prediction], trees[scale], None if df is None else trees[df])
            for need, (kind, prediction, scale, df) in zip(model.endpoints, equations.endpoints, strict=True)
        },
    )
    # The parts of an expit are no longer read.
    roots = (*flat.initial.values(), *flat.derivatives.values(), *flat.dosing.values(), *flat.noise_formulas)
    for word in definitions.keys() - flat.reach(roots):
        del definitions[word]
    return flat


def _joined(operation: str, operands: list[Expression]) -> Expression:
    first = operands[0]
    # What is left of `AGE / 1 [year]`.
    if operation in ("mul", "div") and operands[1] == ONE:
        return first
    if operation == "neg" and first.kind == "operator" and first.word in ("*", "/"):
        return replace(first, operands=(_joined("neg", [first.operands[0]]), first.operands[1]))
    if operation not in _SIGNS:
        return Expression("call", operation, tuple(operands))
    if operation in ("lt", "le") and operands[0].kind == "number":
        return Expression("operator", _SIGNS[operation].replace("<", ">"), tuple(reversed(operands)))
    return Expression("operator", _SIGNS[operation], tuple(operands))


def _expit(model: Model, position: int, trees: Mapping[int, Expression]) -> Expression | None:
    """Recognises what `expit(x)` was lowered to: `(if x < 0 then s else 1) / (1 + s)`, s = exp(-|x|)."""
    nodes = model.equations.nodes

    def parts(node: int, operation: str, count: int) -> tuple[int, ...]:
        return nodes[node].operands if node >= 0 and nodes[node].operation == operation else (-1,) * count

    above, below = parts(position, "div", 2)
    negative, small, one = parts(above, "if", 3)
    x, zero = parts(negative, "lt", 2)
    condition, same, opposite = parts(parts(small, "exp", 1)[0], "if", 3)
    found = (condition, same, *parts(opposite, "neg", 1), *parts(below, "add", 2))
    if x < 0 or found != (negative, x, x, one, small) or (trees[zero], trees[one]) != (ZERO, ONE):
        return None
    return Expression("call", "expit", (trees[x],))


def terms(node: Expression, sign: str, inverse: str) -> Iterator[Expression]:
    """What a sum adds or a product multiplies by; not what it subtracts or divides by."""
    if node.kind == "operator" and len(node.operands) == 2 and node.word in (sign, inverse):
        yield from terms(node.operands[0], sign, inverse)
        yield from terms(node.operands[1], sign, inverse) if node.word == sign else ()
    else:
        yield node
