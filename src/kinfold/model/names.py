"""Checks that every name is declared once, and finds the order in which definitions can be computed."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from kinfold.model import limits
from kinfold.model.faults import Fault
from kinfold.model.syntax import Declared, Name, Statements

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
        shown = cycle if len(cycle) <= 10 else [*cycle[:8], "...", cycle[-1]]
        raise Fault(
            f"'{cycle[0]}' is defined in terms of itself, in the cycle {' -> '.join(shown)}.",
            by_name[cycle[0]].name.position,
        ) from None


def _refuse_repeats(names: list[Name], complaint: str) -> None:
    met: set[str] = set()
    for word, position in names:
        if word in met:
            raise Fault(f"'{word}' {complaint}.", position)
        met.add(word)
