"""Finds the states of a whole-body model whose blood flows in and out differ.

A blood flow is a term of the form rate x concentration of its source. Clearances have that form too, so only
terms that make up a circulation are judged: a one-way loop, or a hub that exchanges with many organs.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinfold.analyses.pbpk.products import Product, product_of
from kinfold.analyses.pbpk.terms import OUT, Anatomy, reached
from kinfold.analyses.pbpk.values import named_values, with_definitions
from kinfold.data import Events
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.lines import Expression
from kinfold.units import ONE, Unit, parse_unit

# Flows that were rounded to four figures still balance.
_TOLERANCE = 1e-3
# A three-compartment model with a reversible metabolite has three.
_ORGANS_OF_A_HUB = 4
_MOST_TERMS = 2000


@dataclass(frozen=True)
class _Edge:
    source: str
    target: str
    # None if the term is not a rate times a concentration.
    rate: Product | None


def balance_warnings(model: Model, events: Events | None = None) -> list[str]:
    """At the covariates of the table's first row, or else at those of a likely adult."""
    # A lump's fitted efflux is not meant to equal its inflow.
    if model.inputs or len(model.states) < 3 or any(state.holds for state in model.states):
        return []
    try:
        edges = list(_edges(Anatomy(model)))
    except RecursionError:
        return []
    blood, judged = _circulation(edges)
    if not judged:
        return []
    factors = list(dict.fromkeys(x for edge in blood if edge.rate for x in edge.rate.above + edge.rate.below))
    try:
        sizes = _sizes(model, factors, events)
    except InputError:
        return []
    # A factor of several states' outflows, such as a blood:plasma ratio, may belong to their concentrations.
    shared = [x for x in factors if len({e.source for e in blood if e.rate and x in e.rate.above}) > 1]
    readings = (_imbalances(blood, judged, sizes, dropped) for dropped in (None, *shared))
    found = min(readings, key=len)
    # If few states balance, these were not blood flows.
    return found if len(found) < len(judged) and len(found) <= max(3, len(judged) // 2) else []


def _edges(anatomy: Anatomy) -> Iterator[_Edge]:
    states = set(anatomy.states)
    for line, _ in anatomy.flows:
        assert line.expression and line.source and line.target
        for sign, product in _terms(anatomy, line.expression):
            read = anatomy.behind(product.expression.names) & states
            source, target = (line.source, line.target)[::sign]
            # In a derivative, what arrives comes from the state that it reads.
            for origin in sorted(read - {target}) if source == OUT else [source]:
                if target != OUT:
                    yield _Edge(origin, target, _rate(anatomy, product) if read == {origin} else None)


def _terms(anatomy: Anatomy, expression: Expression) -> list[tuple[int, Product]]:
    """Multiplied out, but with concentrations left under their names."""
    word, operands = expression.word, expression.operands
    product = product_of(expression)
    moving = [x for x in product.above if _moves(anatomy, x)]
    if len(moving) != 1:
        return [(1, product)]
    if expression.kind == "operator" and word in ("+", "-"):
        last = [(-sign if word == "-" else sign, each) for sign, each in _terms(anatomy, operands[-1])]
        terms = [*(_terms(anatomy, operands[0]) if len(operands) > 1 else ()), *last]
        return terms if len(terms) < _MOST_TERMS else [(1, product)]
    if len(product.above + product.below) > 1 and moving[0].word in ("+", "-"):
        rest = product / Product((moving[0],))
        return [(sign, rest * each) for sign, each in _terms(anatomy, moving[0])]
    if len(product.above) == 1 and moving[0].word in anatomy.definitions:
        inner = _terms(anatomy, anatomy.definitions[moving[0].word])
        if len(inner) > 1 or len(inner[0][1].above) > 1:
            return [(sign, each * Product((), product.below)) for sign, each in inner]
    return [(1, product)]


def _rate(anatomy: Anatomy, term: Product) -> Product | None:
    moving = [x for x in term.above + term.below if _moves(anatomy, x)]
    if len(moving) != 1 or moving[0].kind != "name" or moving[0] in term.below:
        return None
    rest = term / Product((moving[0],))
    if moving[0].word not in anatomy.states:
        # Beside a concentration, a name that divides is a partition coefficient; a number is not.
        return Product(rest.above, tuple(x for x in rest.below if x.kind == "number")) if rest.above else None
    if not rest.below and len(rest.above) == 1 and rest.above[0].word in anatomy.definitions:
        rest = product_of(anatomy.definitions[rest.above[0].word])
    return Product(rest.above) if rest.above and rest.below else None


def _moves(anatomy: Anatomy, expression: Expression) -> bool:
    return any(map(anatomy.is_moving, expression.names))


def _circulation(edges: Sequence[_Edge]) -> tuple[list[_Edge], list[str]]:
    """The blood flows, and the states of which all are known."""
    looping = _on_loops(edges)
    formed = _on_loops([edge for edge in looping if edge.rate])
    pairs = {(edge.source, edge.target) for edge in formed}
    one_way = {pair for pair in pairs if pair[::-1] not in pairs}
    sources = [source for source, _ in pairs]
    # Between two states of which neither feeds other organs, drug diffuses or is pumped.
    hubs = {state for state in sources if sources.count(state) >= _ORGANS_OF_A_HUB - bool(one_way)}
    blood = [e for e in formed if (e.source, e.target) in one_way or hubs & {e.source, e.target}]
    unknown = {end for edge in looping if edge not in formed for end in (edge.source, edge.target)}
    return blood, [state for state in dict.fromkeys(edge.source for edge in blood) if state not in unknown]


def _on_loops(edges: Sequence[_Edge]) -> list[_Edge]:
    targets: dict[str, set[str]] = {}
    for edge in edges:
        targets.setdefault(edge.source, set()).add(edge.target)
    onwards = {state: reached(targets, [state]) for state in targets}
    return [edge for edge in edges if edge.source in onwards.get(edge.target, ())]


def _sizes(
    model: Model, factors: Sequence[Expression], events: Events | None
) -> dict[Expression, tuple[float, Unit]]:
    extended, names = with_definitions(model, [factor.to_text() for factor in factors])
    likely = [
        float(need.levels[0] if isinstance(need.levels[0], float) else 0)
        if need.levels
        else float(np.clip(30 if need.name.upper() == "AGE" else 70, *need.range or (0, math.inf)))
        for need in model.covariates
    ]
    row = events.schedule.contexts.covariates[events.schedule.own[0]] if events else likely
    values = named_values(
        extended, names, {need.name: x for need, x in zip(model.covariates, row, strict=True)}
    )
    units = (parse_unit(extended.units_by_name[name] or "1") for name in names)
    return dict(zip(factors, zip(values.tolist(), units, strict=True), strict=True))


def _imbalances(
    blood: Sequence[_Edge],
    judged: Sequence[str],
    sizes: Mapping[Expression, tuple[float, Unit]],
    dropped: Expression | None,
) -> list[str]:
    rates = []
    for edge in blood:
        assert edge.rate
        rate = replace(edge.rate, above=tuple(x for x in edge.rate.above if x != dropped) or edge.rate.above)
        value, unit = 1.0, ONE
        for factor in rate.above:
            value, unit = value * sizes[factor][0], unit * sizes[factor][1]
        for factor in rate.below:
            value, unit = value / sizes[factor][0], unit / sizes[factor][1]
        rates.append((value, unit))
    common = next((unit for _, unit in rates if unit.dimension), ONE)
    flows = [
        x * float(unit.scale / common.scale) if unit.dimension == common.dimension else x for x, unit in rates
    ]
    label, found = f" {common}" * (common is not ONE), []
    for state in judged:
        arriving = sum(x for x, edge in zip(flows, blood, strict=True) if edge.target == state)
        leaving = sum(x for x, edge in zip(flows, blood, strict=True) if edge.source == state)
        if abs(arriving - leaving) > _TOLERANCE * max(arriving, leaving):
            found.append(
                f"The blood flows of {state} do not balance: {arriving:.5g}{label} enter it, and "
                f"{leaving:.5g}{label} leave it. Check the flows into and out of {state}."
            )
    return found
