"""Checks that every name is declared once, and finds the order in which definitions can be computed."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kinfold.model import limits
from kinfold.model.faults import Fault, suggestion
from kinfold.model.syntax import Declared, Name, Place, Statements

_BUILT_IN = {"t": "the time", "out": "the outside, in a flow"}


def check_names(statements: Statements) -> None:
    if not statements.endpoints:
        raise Fault("A model needs an observe line, such as: observe y = central / v ~ normal(sd=s)", 0)
    if not (statements.states or statements.parameters):
        raise Fault("A model needs at least one state or param.", 0)
    endpoints = [declared for declared, _ in statements.endpoints]
    groups = {
        "covariate": [name for name, _ in statements.covariates],
        "parameter": [name for name, _ in statements.parameters],
        "random effect": [name for name, _ in statements.effects],
        "state": [state.name for state in statements.states],
        "input": [unknown.name for unknown in statements.inputs],
        "definition": [definition.name for definition in statements.definitions],
        "endpoint": [endpoint.name for endpoint in endpoints],
    }
    for kind, limit in limits.NAMES.items():
        if len(groups[kind]) > limit:
            raise Fault(f"A model is limited to {limit:,} {kind}s.", groups[kind][limit].position)
    _refuse_repeats(groups["endpoint"], "is observed twice")
    groups["endpoint"] = [endpoint.name for endpoint in endpoints if endpoint.expression]
    names = sorted((name for group in groups.values() for name in group), key=lambda name: name.position)
    _refuse_repeats(names, "is assigned twice")
    for word, position in names:
        if word in _BUILT_IN:
            raise Fault(f"'{word}' stands for {_BUILT_IN[word]}. Choose another name.", position)
    columns = [Name(word.upper(), position) for word, position in groups["covariate"]]
    _refuse_repeats(columns, "is declared twice, since columns are matched without regard to case")
    _check_places(statements.places)
    _check_orders(statements)
    kinds = ("parameter", "random effect", "definition")
    markable = {name.word for kind in kinds for name in groups[kind]} | {each.name.word for each in endpoints}
    for (word, position), _, _ in statements.caveats:
        if word not in markable:
            raise Fault(
                f"'{word}' is not a param, a random effect or a definition.{suggestion(word, markable)}",
                position,
            )


def _check_places(places: list[Place]) -> None:
    owners = {place.state.casefold(): place.state for place in places}
    _refuse_repeats([place.name for place in places if place.held], "is held twice")
    numbered: dict[int, str] = {}
    for state, (word, position), number, held in places:
        if held and (owner := owners.setdefault(word.casefold(), state)) != state:
            raise Fault(f"A dose into '{word}' already goes to the state {owner}.", position)
        if number and numbered.setdefault(number, word) != word:
            raise Fault(f"Position {number} is already that of {numbered[number]}.", position)
    if numbered and 1 not in numbered:
        raise Fault(
            "No state has position 1, which takes the doses without a CMT. Once one position is stated, "
            "the other states are numbered after the highest. Add 'at 1' to a state.",
            next(place.name.position for place in places if place.number),
        )


def _check_orders(statements: Statements) -> None:
    known = {name.word for name, _ in statements.parameters} | {d.name.word for d in statements.definitions}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for smaller, larger in statements.orders:
        for word, position in (smaller, larger):
            if word not in known:
                raise Fault(f"'{word}' is not a param or a definition.{suggestion(word, known)}", position)
        sorter.add(larger.word, smaller.word)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
        steps = set(pairwise(cycle))
        position = max(a.position for a, b in statements.orders if (a.word, b.word) in steps)
        raise Fault(f"The orders contradict each other: {' < '.join(_shortened(cycle))}.", position) from None


def _shortened(cycle: list[str]) -> list[str]:
    return cycle if len(cycle) <= 10 else [*cycle[:8], "...", cycle[-1]]


def in_order_of_use(formulas: list[Declared]) -> Iterator[Declared]:
    """Each formula after all those that it uses."""
    by_name = {formula.name.word: formula for formula in formulas}
    uses = {
        name: [term.word for term in formula.expression or () if term.kind == "name" and term.word in by_name]
        for name, formula in by_name.items()
    }
    try:
        return map(by_name.__getitem__, list(TopologicalSorter(uses).static_order()))
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise Fault(
            f"'{cycle[0]}' is defined in terms of itself, in the cycle {' -> '.join(_shortened(cycle))}.",
            by_name[cycle[0]].name.position,
        ) from None


def _refuse_repeats(names: list[Name], complaint: str) -> None:
    met: dict[str, int] = {}
    for word, position in names:
        if word in met:
            raise Fault(f"'{word}' {complaint}.", position, earlier=met[word])
        met[word] = position
