"""A model's flows, taken apart into terms that are proportional to one state, and the rest."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from kinfold.analyses.pbpk.products import Product, difference, product_of, summands
from kinfold.errors import AnalysisError, InputError
from kinfold.model import Model, parse_model
from kinfold.model.lines import Expression, Line, lines_of
from kinfold.units import parse_unit

OUT = "out"
# Definitions that use each other twice over would otherwise double the terms at each level.
_MOST_PARTS = 1000

# A sign, factors, and the state that they multiply. Without a state, the factors are the whole term.
_Part = tuple[int, Product, str | None]


@dataclass(frozen=True)
class Term:
    """`factors * state` moves from `source` to `target`. Where there is no state, `factors` alone does."""

    source: str
    target: str
    factors: Product
    state: str | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.factors.expression.names


class Anatomy:
    """The flat lines of a model, and what depends on what."""

    def __init__(self, model: Model) -> None:
        self.model, self.lines = model, lines_of(model)
        self.states = [state.name for state in model.states]
        self.definitions = {
            line.name: line.expression
            for line in self.lines
            if line.kind in ("definition", "observe") and line.name and line.expression
        }
        # A parameter with a random effect on it stands for their product.
        self.uses = {name: expression.names for name, expression in self.definitions.items()}
        for effect in model.effects:
            if effect.on:
                self.uses[effect.on] = (*self.uses.get(effect.on, ()), effect.name)
        held = (each.name for each in model.needs.compartments)
        self.taken = {OUT, "t", *model.nodes_by_name, *self.definitions, *held}
        self._moving = {"t", *self.states}
        self._parts: dict[str, list[_Part]] = {}
        for name in TopologicalSorter(self.uses).static_order():
            if name in self.definitions and self._moves(self.definitions[name]):
                self._moving.add(name)
                self._parts[name] = self._split(self.definitions[name])
        self.flows = [(line, self._terms(line)) for line in self.lines if line.kind in ("flow", "derivative")]
        self.terms = [term for _, terms in self.flows for term in terms]
        self._units = {state.name: parse_unit(state.unit or "1") for state in model.states}
        self._feeds = {
            state: [term.target for term in self.terms if term.state == state] for state in self.states
        }
        self._readings = {term for term in self.terms if self._takes_nothing(term)}
        # First-order movements from one state into another. In a derivative, the source is `out`.
        self.transfers = [term for term in self.terms if self.is_transfer(term)]

    @property
    def rate_unit(self) -> str | None:
        return f"1/{self.model.time_unit}" if self.model.states[0].unit else None

    def fresh(self, wanted: str) -> str:
        """A name that is not taken."""
        numbered = (f"{wanted}_{count}" for count in itertools.count(2))
        return next(name for name in itertools.chain([wanted], numbered) if name not in self.taken)

    def is_moving(self, name: str) -> bool:
        return name in self._moving

    def is_transfer(self, term: Term) -> bool:
        if not term.state or term.source not in (term.state, OUT) or term.target in (term.state, OUT):
            return False
        source, target = self._units[term.state], self._units[term.target]
        is_alike = (source.scale, source.dimension) == (target.scale, target.dimension)
        return is_alike and not self.is_reading(term)

    def is_reading(self, term: Term) -> bool:
        """Whether a state drives another and loses nothing by it, as it does an effect compartment."""
        return term in self._readings

    def followers(self) -> set[int]:
        """States that exchange nothing with any other, such as an AUC or a response."""
        exchanging = {end for term in self.transfers for end in (term.state, term.target)}
        for term in paired(self.terms):
            if OUT not in (term.source, term.target):
                exchanging |= {term.source, term.target}
        return {position for position, state in enumerate(self.states) if state not in exchanging}

    def probed(self, definitions: Mapping[str, str]) -> Model:
        """With more definitions, whose units the language works out as it will in the reduced model."""
        lines = [line.text for line in self.lines] + [
            f"{name} = {text}" for name, text in definitions.items()
        ]
        try:
            return parse_model("\n".join(lines), self.model.name)
        except InputError as error:
            raise AnalysisError(f"The flows cannot be taken apart into rate constants.\n{error}") from None

    def behind(self, names: Iterable[str]) -> set[str]:
        return reached(self.uses, names)

    def inlined(self, expression: Expression, states: Mapping[str, Expression]) -> Expression:
        """With other expressions for some states, even where it reads them through definitions."""
        through = {
            name: self.inlined(self.definitions[name], states)
            for name in expression.names
            if name in self.definitions and not self.behind([name]).isdisjoint(states)
        }
        return expression.substituted({**through, **states})

    def _takes_nothing(self, gain: Term) -> bool:
        """A gain is paid for if the state has a loss with a factor of it, or gets the substance back."""
        if not gain.state or gain.source != OUT or gain.target == gain.state:
            return False
        losses = [term for term in self.terms if (term.source, term.target) == (gain.state, OUT)]
        if losses and gain.state in reached(self._feeds, [gain.target]):
            return False
        names = Product(gain.factors.above).expression.names
        return not any(
            gain.factors.same_as(loss.factors)
            or set(gain.factors.above) & set(loss.factors.above)
            or self.behind(Product(loss.factors.above).expression.names).intersection(names)
            for loss in losses
        )

    def _moves(self, expression: Expression) -> bool:
        return not self._moving.isdisjoint(expression.names)

    def _terms(self, line: Line) -> list[Term]:
        assert line.expression and line.source and line.target
        forwards = Term(line.source, line.target, Product(), None)
        backwards = Term(line.target, line.source, Product(), None)
        return [
            replace(forwards if sign > 0 else backwards, factors=part, state=state)
            for sign, factors, state in self._split(line.expression)
            for part in (summands(factors) if state and line.kind == "derivative" else [factors])
        ]

    def _split(self, expression: Expression) -> list[_Part]:
        whole: list[_Part] = [(1, product_of(expression), None)]
        word, operands = expression.word, expression.operands
        if expression.kind == "name":
            parts: list[_Part] = (
                [(1, Product(), word)] if word in self.states else self._parts.get(word, whole)
            )
            return parts if all(state for _, _, state in parts) else whole
        if expression.kind != "operator" or not self._moves(expression):
            return whole
        if word in ("+", "-"):
            last = [
                (-sign if word == "-" else sign, factors, state)
                for sign, factors, state in self._split(operands[-1])
            ]
            parts = [*(self._split(operands[0]) if len(operands) > 1 else ()), *last]
            return parts if len(parts) <= _MOST_PARTS else whole
        if word in ("*", "/") and not self._moves(operands[1]):
            scale = product_of(replace(expression, operands=(Product().expression, operands[1])))
            return [(sign, factors * scale, state) for sign, factors, state in self._split(operands[0])]
        if word == "*" and not self._moves(operands[0]):
            flip, scale = signed(operands[0])
            return [
                (flip * sign, scale * factors, state) for sign, factors, state in self._split(operands[1])
            ]
        return whole


def signed(expression: Expression) -> tuple[int, Product]:
    """With a leading minus taken out, as in -cl / v."""
    sign, product = 1, product_of(expression)
    for factor in product.above:
        if factor.kind == "operator" and factor.word == "-" and len(factor.operands) == 1:
            sign, product = -sign, product / Product((factor,)) * product_of(factor.operands[0])
    return sign, product


def as_flows(terms: Iterable[Term], anatomy: Anatomy) -> list[Term]:
    """Every transfer leaves its state. Where no loss matches it, the state's other losses are less by it."""
    joined = paired(terms)
    for state in anatomy.states:
        own = [term for term in joined if term.state == state]
        gains = [term for term in own if term.source == OUT and anatomy.is_transfer(term)]
        losses = [term for term in own if (term.source, term.target) == (state, OUT)]
        if gains and losses:
            rest = difference([term.factors for term in losses], [term.factors for term in gains])
            joined = [
                replace(term, source=state) if term in gains else term
                for term in joined
                if term not in losses
            ]
            joined.append(Term(state, OUT, rest, state))
    return joined


def paired(terms: Iterable[Term]) -> list[Term]:
    """What one derivative loses and another gains is a flow between their states."""
    joined: list[Term] = []
    for term in terms:
        for place, other in enumerate(joined):
            leaving, arriving = (term, other) if term.target == OUT else (other, term)
            is_pair = leaving.target == OUT == arriving.source and term.state == other.state
            if is_pair and term.factors.same_as(other.factors):
                joined[place] = replace(leaving, target=arriving.target)
                break
        else:
            joined.append(term)
    return joined


def reached(uses: Mapping[str, Iterable[str]], names: Iterable[str]) -> set[str]:
    """The names, and all that they are computed from."""
    found = set(names)
    pending = list(found)
    while pending:
        fresh = set(uses.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found
