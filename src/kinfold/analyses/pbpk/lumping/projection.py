"""The equations dz/dt = M f(G z), with the partition as parameters, so that one kernel takes them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from kinfold.analyses.pbpk.lumping.scenario import read_by
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.engine.structure import closure, structure_of
from kinfold.model.equations import Dosing, Equations
from kinfold.model.graph import Graph


@dataclass(frozen=True)
class Frame:
    """The reduced states are the `lone` ones, and then `room` lumps, of which some may stay empty.

    After the model's parameters comes one for each `movable` state: its lump, counted from 0.
    """

    lone: tuple[int, ...]
    movable: tuple[int, ...]
    room: int
    # Pairs of a dosed state and the reduced state that takes its doses.
    routes: tuple[tuple[int, int], ...]


def projected(shares: Shares, frame: Frame, outputs: Sequence[str]) -> tuple[Equations, tuple[int, ...]]:
    """The reduced equations, and the node of each output."""
    builder = _Builder(shares, frame)
    graph, full = builder.graph, shares.model.equations
    amounts = builder.members(builder.weights(shares.equal))
    followed = (structure_of(full).reads[full.derivatives[state]] for state in shares.followers)
    observed = read_by(shares.model, outputs).union(*followed)
    read = amounts | builder.at_outflow(amounts, observed) if shares.equal else amounts
    shown = builder.copy([shares.model.nodes_by_name[name] for name in outputs], read)
    initial = builder.summed(builder.copy(full.initial))
    slopes = builder.copy(full.derivatives, amounts)
    for state in sorted(shares.followers):
        [slopes[state]] = builder.copy([full.derivatives[state]], read)
    derivatives = builder.summed(slopes)
    for lump, row in enumerate(builder.membership, len(frame.lone)):
        # An empty lump decays, since a state that never changes has no single steady state.
        unused = graph.apply("not", builder.total(list(row.values())))
        decay = graph.apply("mul", unused, graph.leaf("state", lump))
        derivatives[lump] = graph.apply("sub", derivatives[lump], decay)
    dosing = {
        target: [None if node is None else builder.copy([node])[0] for node in full.dosing[state]]
        for state, target in frame.routes
    }
    modifiers = [node for row in dosing.values() for node in row if node is not None]
    states = [graph.leaf("state", state) for state in range(len(initial))]
    nodes, moved = graph.pruned([*states, *shown, *initial, *derivatives, *modifiers])
    equations = replace(
        full,
        nodes=nodes,
        parameter_count=full.parameter_count + len(frame.movable),
        initial=tuple(moved[node] for node in initial),
        derivatives=tuple(moved[node] for node in derivatives),
        dosing=tuple(
            Dosing(*(None if node is None else moved[node] for node in dosing.get(state, ())))
            for state in range(len(initial))
        ),
        endpoints=(),
    )
    return equations, tuple(moved[node] for node in shown)


class _Builder:
    """Mappings are from the position of a state in the full model to a node of the new graph."""

    def __init__(self, shares: Shares, frame: Frame) -> None:
        self.shares, self.frame, self.full = shares, frame, shares.model.equations
        graph = self.graph = Graph()
        self.labels = {
            state: graph.leaf("parameter", place)
            for place, state in enumerate(frame.movable, self.full.parameter_count)
        }
        # The rows of M.
        self.membership = [
            {state: graph.apply("eq", label, graph.number(lump)) for state, label in self.labels.items()}
            for lump in range(frame.room)
        ]

    def copy(self, roots: Sequence[int], states: Mapping[int, int] | None = None) -> list[int]:
        """Nodes of the full model, with others in place of its states."""
        graph, copies = self.graph, dict[int, int]()
        for position in closure(self.full.nodes, roots):
            operation, operands, constant = self.full.nodes[position]
            if operands:
                copies[position] = graph.apply(operation, *(copies[operand] for operand in operands))
            elif operation == "number":
                copies[position] = graph.number(constant)
            elif operation == "state":
                copies[position] = (states or {})[int(constant)]
            elif operation in ("last_dose", "since_dose"):
                copies[position] = graph.leaf(operation, self.frame.lone.index(int(constant)))
            else:
                copies[position] = graph.leaf(operation, int(constant))
        return [copies[root] for root in roots]

    def total(self, nodes: Sequence[int]) -> int:
        return reduce(lambda a, b: self.graph.apply("add", a, b), nodes) if nodes else self.graph.number(0)

    def summed(self, values: Sequence[int]) -> list[int]:
        """M times a vector."""
        lumps = [
            self.total([self.graph.apply("mul", inside, values[state]) for state, inside in row.items()])
            for row in self.membership
        ]
        return [*(values[state] for state in self.frame.lone), *lumps]

    def weights(self, equal: bool) -> dict[int, int]:
        graph, shares, weights = self.graph, self.shares, {}
        for state in self.frame.movable:
            weights[state] = graph.number(1 if equal else shares.levels[state] * shares.scales[state])
            if not equal and (capacity := shares.capacity_nodes[state]) is not None:
                weights[state] = graph.apply("mul", weights[state], self.copy([capacity])[0])
        return weights

    def members(self, weights: Mapping[int, int]) -> dict[int, int]:
        """G z."""
        graph, first = self.graph, len(self.frame.lone)
        amounts = {state: graph.leaf("state", place) for place, state in enumerate(self.frame.lone)}
        totals = self.summed([weights.get(state, 0) for state in range(len(self.full.initial))])
        lumps = [graph.leaf("state", first + lump) for lump in range(self.frame.room)]
        for state, weight in weights.items():
            share = graph.apply("div", weight, self._own(state, totals[first:]))
            amounts[state] = graph.apply("mul", share, self._own(state, lumps))
        return amounts

    def at_outflow(self, amounts: Mapping[int, int], observed: frozenset[int]) -> dict[int, int]:
        """Under equal shares, what each observed member holds at equilibrium with what leaves its lump."""
        graph, weights, read = self.graph, self.weights(False), {}
        for state in sorted(observed & set(weights)):
            exits = [
                (source, graph.apply("mul", self._leaves(state, source, target), self.copy([rate])[0]))
                for source, target, rate in self.shares.transfers
                if source in weights
            ]
            equal = self.total([rate for _, rate in exits])
            weighted = self.total([graph.apply("mul", rate, weights[source]) for source, rate in exits])
            read[state] = self.members(weights)[state]
            if exits:
                ratio = graph.apply("mul", weights[state], graph.apply("div", equal, weighted))
                read[state] = graph.apply("if", equal, graph.apply("mul", ratio, amounts[state]), read[state])
        return read

    def _own(self, state: int, values: Sequence[int]) -> int:
        """Of a value for each lump, that of the state's."""
        pairs = zip(self.membership, values, strict=True)
        return self.total([self.graph.apply("mul", row[state], value) for row, value in pairs])

    def _leaves(self, state: int, source: int, target: int) -> int:
        """Whether a transfer leads out of the state's lump."""
        graph, label = self.graph, self.labels[state]
        inside = graph.apply("eq", self.labels[source], label)
        if target not in self.labels:
            return inside
        return graph.apply("and", inside, graph.apply("ne", self.labels[target], label))
