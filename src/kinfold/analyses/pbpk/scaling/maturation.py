"""Maturation functions that the user names, and whether a model has any."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.population import People, growth
from kinfold.analyses.pbpk.products import Product, product_of, summands
from kinfold.analyses.pbpk.scaling.exponents import Exponents
from kinfold.analyses.pbpk.scaling.system import System
from kinfold.analyses.pbpk.terms import OUT, Term, paired, reached, signed
from kinfold.analyses.pbpk.values import named_values
from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.model import Model, Module, parse_model
from kinfold.model.lines import Expression
from kinfold.units import parse_unit

# Years. Below it, size alone overstates clearance.
MATURE = 2

_NUMBER = r"\s*(\d{1,9}(?:\.\d{0,9})?)\s*"
_OWN = re.compile(rf"\s*tm50\s*[:=]{_NUMBER}(week|day|month|year)\s*,\s*hill\s*[:=]{_NUMBER}", re.IGNORECASE)


@dataclass(frozen=True)
class Curve:
    text: str
    model: Model
    name: str

    def of(self, people: People) -> Floats:
        return np.asarray(named_values(self.model, [self.name], {"age": people.age})[0])

    @property
    def modules(self) -> list[Module]:
        wanted = "gfr_maturation" if self.text == "gfr" else "enzyme_maturation"
        return [module for module in self.model.modules if module.name == wanted]


def curve_of(text: str) -> Curve:
    names = [
        name.removeprefix("maturity_") for name in growth().nodes_by_name if name.startswith("maturity_")
    ]
    if text.lower() in names:
        return Curve(text.lower(), growth(), f"maturity_{text.lower()}")
    rest = "covariate age [year]\nparam sd = 1 [1]\nobserve maturity [1] ~ normal(sd=sd)"
    if text.lower() == "none":
        return Curve("none", parse_model(f"maturity = 1\n{rest}"), "maturity")
    own = _OWN.fullmatch(text)
    if not own or not (float(own[1]) and float(own[3])):
        raise InputError(
            f"--mature: '{text}' is not a maturation function. Choose from {', '.join(sorted(names))}, none, "
            "or give the post-menstrual age at half maturity and the Hill coefficient, as in "
            "cl=tm50:54week,hill:3.9."
        )
    line = f"use maturation(age=age, tm50={own[1]} [{own[2].lower()}], hill={own[3]})"
    return Curve(text, parse_model(f"{line}\n{rest}"), "maturity")


def matures(system: System, expression: Expression, by: Collection[str]) -> bool:
    """Whether it reads any of `by`, other than through the size of an organ or of a volume, or binding."""
    volume = parse_unit("L").dimension
    stops = {
        name for name, module in system.module_of.items() if module in ("reference_person", "protein_binding")
    }
    stops |= {name for name, unit in system.units.items() if unit and parse_unit(unit).dimension == volume}
    return not system.behind([expression], stops).isdisjoint({*by, "person_age"})


def immature_routes(system: System, exponents: Exponents, by: Collection[str]) -> list[str]:
    """The ways by which drug leaves for good that read none of `by`. Each part of a clearance is one."""
    terms = paired(map(_oriented, system.anatomy.terms))
    gains = [term for term in terms if term.source == OUT and term.target in system.systemic]
    drug, routes = _holding_drug(system, terms, gains), []
    for term in (term for term in terms if term.source in drug):
        source, target = term.source, term.target
        # What a measured drug is turned into does not come back; what is only on its way has not left.
        if target in system.states and (system.feeds(target, source) or source not in system.observed):
            continue
        # In derivatives, a loss may be another state's gain in other words.
        exchanged = {
            name
            for gain in gains
            if gain.target != source and source in _leaves(system, gain) and system.feeds(gain.target, source)
            for name in system.leaves(Product(gain.factors.above).expression)
        }
        for product in _without_exchange(system, term.factors, exchanged):
            for part, is_mature in _pathways(system, exponents, product, by):
                if not _is_exchange(system, part, exchanged):
                    routes.append((f"{source} -> {target} ({part.to_text()[:60]})", is_mature))
    if routes:
        return list(dict.fromkeys(name for name, is_mature in routes if not is_mature))
    inside = (line.expression for line in system.flows if not system.leaves_depot(line))
    return [] if any(x and matures(system, x, by) for x in inside) else ["the elimination"]


def _holding_drug(system: System, terms: Collection[Term], gains: Collection[Term]) -> set[str]:
    """Unlike an effect compartment or a response, which only read it."""
    moves = defaultdict(list)
    for term in terms:
        moves[term.source].append(term.target)
    for term in system.anatomy.transfers:
        moves[term.state or OUT].append(term.target)
    moves.pop(OUT, None)
    absorbing = (
        x.target for x in gains if x.state in system.depots or system.is_absorption(x.factors.expression)
    )
    return reached(moves, [*system.dosed, *absorbing]) & system.systemic


def _without_exchange(system: System, product: Product, exchanged: set[str]) -> list[Product]:
    """Of total = k10 + k12, only k10 is elimination."""
    for factor in product.above:
        parts = summands(Product((system.definitions.get(factor.word, factor),)))
        kept = [x for x in parts if not _is_exchange(system, Product(x.above).expression, exchanged)]
        if 0 < len(kept) < len(parts):
            return kept
    return [product]


def _is_exchange(system: System, part: Expression, exchanged: set[str]) -> bool:
    own = system.parameters & system.leaves(part)
    return bool(own) and own <= exchanged


def _pathways(
    system: System, exponents: Exponents, product: Product, by: Collection[str]
) -> Iterator[tuple[Expression, bool]]:
    """The numerators of parallel pathways, and whether each matures. A volume's or a Km's does not count."""
    above = Product(product.above).expression
    maturing = [factor for factor in product.above if matures(system, factor, by)]
    if len(maturing) != 1:
        # A half-life divides.
        judged = above if system.has_parameter(above) else product.expression
        yield judged, matures(system, judged, by)
        return
    (factor,) = maturing
    formula = system.definitions.get(factor.word) if factor.kind == "name" else None
    if formula and factor.word not in by and not system.module_of.get(factor.word):
        yield from _pathways(system, exponents, product_of(formula), by)
    elif len(factor.operands) == 1 and factor.word == "-":
        yield from _pathways(system, exponents, product_of(factor.operands[0]), by)
    elif factor.word == "+" and exponents.is_firm(factor) and exponents.of(factor):
        for operand in factor.operands:
            yield from _pathways(system, exponents, product_of(operand), by)
    else:
        yield above, True


def _oriented(term: Term) -> Term:
    """A saturable term keeps its minus among its factors."""
    sign, factors = signed(term.factors.expression)
    return term if sign > 0 else Term(term.target, term.source, factors, term.state)


def _leaves(system: System, term: Term) -> Collection[str]:
    return [term.state] if term.state else system.leaves(term.factors.expression)
