"""A model with an unknown input, as the table's reader and the engine need it."""

import functools
from dataclasses import dataclass, replace

from kinfold.data import Needs, StateNeed
from kinfold.engine.structure import closure, structure_of
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.equations import Equations, Node
from kinfold.simulation.exposure import with_accumulator
from kinfold.units import conversion, parse_unit, unit_from


def needs_of(model: Model) -> Needs:
    """Doses without a CMT go to one more state, named like the input: they are its nominal doses."""
    nominal = StateNeed(model.inputs[0], amount_unit(model)[0])
    needs = replace(model.needs, states=(*model.states, nominal))
    return replace(needs, default_position=needs.compartments[-1].position)


def amount_unit(model: Model) -> tuple[str | None, float]:
    """The unit of the input's integral, and how many of it one unit of input gives in one of time."""
    rate = model.units_by_name[model.inputs[0]]
    if not rate or not model.time_unit:
        return None, 1.0
    product, time = parse_unit(rate) * parse_unit(model.time_unit), parse_unit(model.time_unit).dimension
    amount = unit_from(each for each in product.powers if unit_from([(each[0], 1)]).dimension != time)
    if amount.dimension != product.dimension:
        return str(product), 1.0
    return str(amount), conversion(str(product), str(amount))


def require_input(model: Model) -> None:
    if not model.inputs:
        state = model.states[0] if model.states else StateNeed("central")
        unit = f" [{state.unit}/{model.time_unit}]" if state.unit else ""
        raise InputError(
            f"Model {model.name} has no input to estimate. Declare one and let it feed a state, in the file "
            f"or with --add FILE.kin, as in the two lines `input u{unit}` and `{state.name}' = u`."
        )
    if len(model.inputs) > 1:
        raise InputError(
            f"Model {model.name} has the inputs {', '.join(model.inputs)}, and the levels can tell only one. "
            "Replace the others by definitions."
        )


@dataclass(frozen=True)
class Disposition:
    # The input is their last covariate, which runs linearly over each step.
    equations: Equations
    # Per endpoint: what its noise is made of, besides the prediction.
    noise_parts: tuple[tuple[int, ...], ...]
    # Those of them that depend on the states or the input.
    moving_parts: frozenset[int]
    # The predictions are a convolution of the input.
    linear: bool
    # The parameters and random effects on which the predictions depend.
    parameters: frozenset[int]
    effects: frozenset[int]

    @functools.cached_property
    def outputs(self) -> tuple[int, ...]:
        """Each endpoint's prediction, and then the parts of the noises."""
        predictions = (each.prediction for each in self.equations.endpoints)
        return (*predictions, *sorted({node for parts in self.noise_parts for node in parts}))


def disposition_of(model: Model) -> Disposition:
    require_input(model)
    found = _disposition(replace(model, inputs=()).equations)
    if found is None:
        name = model.inputs[0]
        raise InputError(
            f"In model {model.name}, nothing that is observed depends on the input {name}. "
            f"Let it feed a state, as in `central' = {name}`."
        )
    return found


@functools.lru_cache(maxsize=32)
def _disposition(own: Equations) -> Disposition | None:
    position = own.nodes.index(Node("parameter", (), own.parameter_count))

    def reading(leaf: Node) -> tuple[Node, ...]:
        return (*own.nodes[:position], leaf, *own.nodes[position + 1 :])

    reached = _behind_predictions(own)
    if position not in reached:
        return None
    parts = tuple(_noise_parts(own, *endpoint[1:]) for endpoint in own.endpoints)
    # Linear in the states and the input together: the input is made a state, and each prediction a slope.
    probe = replace(own, nodes=reading(Node("state", (), len(own.derivatives))))
    for slope in (position, *(endpoint.prediction for endpoint in own.endpoints)):
        probe, _ = with_accumulator(probe, slope)
    structure = structure_of(probe)
    leaves = [own.nodes[node] for node in reached - {position}]
    return Disposition(
        replace(
            own,
            nodes=reading(Node("covariate", (), len(own.covariates))),
            covariates=(*own.covariates, "linear"),
        ),
        parts,
        frozenset(node for each in parts for node in each if structure.reads[node]),
        structure.linear,
        *(
            frozenset(int(leaf.constant) for leaf in leaves if leaf.operation == kind)
            for kind in ("parameter", "effect")
        ),
    )


def _behind_predictions(equations: Equations) -> set[int]:
    roots = {endpoint.prediction for endpoint in equations.endpoints}
    while True:
        reached = set(closure(equations.nodes, roots))
        for node in reached:
            if equations.nodes[node].operation == "state":
                state = int(equations.nodes[node].constant)
                dosing = (each for each in equations.dosing[state] if each is not None)
                roots |= {equations.derivatives[state], equations.initial[state], *dosing}
        if roots <= reached:
            return reached


def _noise_parts(equations: Equations, prediction: int, *arguments: int | None) -> tuple[int, ...]:
    nodes, follows = equations.nodes, {prediction}
    for position, node in enumerate(nodes):
        if follows.intersection(node.operands):
            follows.add(position)
    stops = {prediction, *(position for position in range(len(nodes)) if position not in follows)}
    needed = closure(nodes, (each for each in arguments if each is not None), stops)
    return tuple(node for node in needed if node not in follows and nodes[node].operation != "number")
