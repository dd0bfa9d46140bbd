"""Statements to equations, and to what they need from an event table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from kinfold.data.needs import PER_DOSE, EndpointNeed, Needs, StateNeed
from kinfold.model.declarations import Order
from kinfold.model.dynamics import derivatives_of, dosing_of, initial_value
from kinfold.model.endpoints import endpoint_of
from kinfold.model.equations import Dosing, Endpoint, Equations
from kinfold.model.faults import Fault, Located
from kinfold.model.namespace import Namespace
from kinfold.model.releases import rate_derivatives
from kinfold.model.syntax import DEFAULT_PLACE, Name, Statements


@dataclass(frozen=True)
class Lowered:
    equations: Equations
    needs: Needs
    orders: tuple[Order, ...]
    nodes_by_name: dict[str, int]
    units_by_name: dict[str, str | None]
    ranges: dict[str, tuple[float, float]]
    # Positions in the text, and what was converted there.
    conversions: list[tuple[int, str]]


def lower(statements: Statements, requirements: Mapping[str, str]) -> Lowered:
    """`requirements` are definitions that must not be the number 0, each with its message."""
    names = Namespace(statements, requirements)
    ratios = {(low.word, high.word): _ratio(names, low, high) for low, high in statements.orders}
    initial = [initial_value(names, state) for state in statements.states]
    hidden = rate_derivatives(names)
    derivatives = derivatives_of(names) + hidden
    dosing = dosing_of(names) + [Dosing()] * len(hidden)
    initial += [names.graph.number(0) for _ in hidden]
    # Last, since `observe x [unit] ~ ...` changes the unit in which an existing x is reported.
    endpoints = [endpoint_of(names, *line) for line in statements.endpoints]
    names.check_time_line()

    named = {name: value.node for name, value in names.reported.items()}
    optional = [node for row in (*dosing, *(endpoint[1:] for endpoint in endpoints)) for node in row]
    nodes, moved = names.graph.pruned(
        [
            *named.values(),
            *ratios.values(),
            *initial,
            *derivatives,
            *(node for node in optional if node is not None),
        ]
    )
    lowered = Equations(
        nodes=nodes,
        parameter_count=len(statements.parameters),
        effect_levels=names.effect_levels,
        covariates=tuple(covariate.between for _, covariate in statements.covariates),
        dose_level=names.occasions.index(PER_DOSE) if PER_DOSE in names.occasions else None,
        initial=tuple(moved[node] for node in initial),
        derivatives=tuple(moved[node] for node in derivatives),
        dosing=tuple(Dosing(*(None if node is None else moved[node] for node in row)) for row in dosing),
        endpoints=tuple(
            Endpoint(kind, moved[prediction], moved[scale], None if degrees is None else moved[degrees])
            for kind, prediction, scale, degrees in endpoints
        ),
    )
    return Lowered(
        lowered,
        _needs(names, initial, dosing, endpoints),
        tuple(Order(*pair, moved[node]) for pair, node in ratios.items()),
        {name: moved[node] for name, node in named.items()},
        names.labels,
        names.ranges,
        names.converter.applied,
    )


def _ratio(names: Namespace, smaller: Name, larger: Name) -> int:
    low, high = (names.reported[name.word] for name in (smaller, larger))
    for name, value in ((smaller, low), (larger, high)):
        if names.graph.moves(value.node):
            raise Fault(
                f"{name.word} depends on a state, a dose or t, so it cannot be in an order.",
                name.position,
            )
    names.converter.position = smaller.position
    with Located(smaller.position):
        low, high = names.converter.align(low, high, "side of the order")
        return names.graph.apply("div", high.node, low.node)


def _needs(names: Namespace, initial: list[int], dosing: list[Dosing], endpoints: list[Endpoint]) -> Needs:
    statements, graph = names.statements, names.graph
    observed = {index for each in endpoints for index in graph.dependencies(each.prediction, "state")}
    own = {place.state: place.number for place in statements.places if not place.held}
    held = [place for place in statements.places if place.held]
    needs = Needs(
        time_unit=statements.header.get("time"),
        start=float(statements.header["start"]) if "start" in statements.header else None,
        not_for=statements.header.get("not_for"),
        states=tuple(
            StateNeed(
                name=state.name.word,
                unit=state.unit,
                has_rate=doses.rate is not None,
                has_duration=doses.duration is not None,
                has_lag=doses.lag is not None,
                observed=index in observed,
                starts_at_zero=graph.numbers.get(initial[index]) == 0,
                entry_columns=_columns(names, [doses.bioavailability, doses.rate]),
                position=own[state.name.word],
                holds=tuple((p.name.word, p.number) for p in held if p.state == state.name.word),
            )
            for index, (state, doses) in enumerate(zip(statements.states, dosing, strict=False))
        ),
        endpoints=tuple(
            EndpointNeed(
                declared.name.word,
                names.labels[declared.name.word],
                noise.name.word == "lognormal",
                statements.molar_masses.get(declared.name.word),
                statements.selectors.get(declared.name.word),
            )
            for declared, noise in statements.endpoints
        ),
        covariates=tuple(covariate for _, covariate in statements.covariates),
        occasions=names.occasions,
    )
    if not any(place.name.word == DEFAULT_PLACE for place in held):
        return needs
    return replace(
        needs, default_position=next(c.position for c in needs.compartments if c.name == DEFAULT_PLACE)
    )


def _columns(names: Namespace, nodes: Iterable[int | None]) -> tuple[str, ...]:
    statements = names.statements
    columns: list[str | None] = []
    for node in nodes:
        if node is not None:
            columns += [statements.covariates[i][1].name for i in names.graph.dependencies(node, "covariate")]
            levels = [statements.effects[i][1].per for i in names.graph.dependencies(node, "effect")]
            columns += [level for level in levels if level != PER_DOSE]
    return tuple(dict.fromkeys(filter(None, columns)))
