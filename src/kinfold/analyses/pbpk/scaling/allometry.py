"""Gives each quantity its allometric factor, unless the model has made it depend on size already."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kinfold.analyses.pbpk.products import Product
from kinfold.analyses.pbpk.scaling.exponents import AMOUNT_RATE, COMPARING, JOINING, Exponents, plain_power
from kinfold.analyses.pbpk.scaling.factors import Factor, Factors, factors_of, rebuilt
from kinfold.analyses.pbpk.scaling.responses import Responses
from kinfold.analyses.pbpk.scaling.system import System
from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.model.lines import Expression, Line, parse_expression

Rule = Literal["allometry", "model", "adult", "option"]

# An exponent this far from theory is no account of size.
FAR = 0.6
# Two readings of a product whose exponents fit within this of each other cannot be told apart.
_TIE = 0.2
_MOST_CANDIDATES = 10


@dataclass(frozen=True)
class Decision:
    name: str
    rule: Rule
    # What allometry expects of such a quantity, and what it has in the end.
    expected: float
    exponent: float
    # Of the model's own relation, which may bend: `exponent` as it is around the youngest child's weight.
    local: float = math.nan


class Allometry:
    """Rewrites a system's lines with powers of the covariate `size`. `chosen` have the user's exponents."""

    def __init__(self, system: System, responses: Responses, size: str, chosen: Mapping[str, float]) -> None:
        self._system, self._responses, self._size, self._chosen = system, responses, size, chosen
        self._exponents = Exponents(system, responses.sized, chosen)
        self._factors = Factors(system, responses, self._exponents, size)
        self._rewritten: dict[str, Expression] = {}
        self._found: list[Decision] = []
        if system.target in system.definitions:
            self._define(system.target)
        flows = system.flows
        lines = [self._flow(line) if line in flows else self._start(line) for line in system.lines]
        self.lines = [self._redefined(line) for line in lines]
        self.decisions = list(dict.fromkeys(self._found))

    def _flow(self, line: Line) -> Line:
        assert line.expression
        if not self._system.leaves_depot(line):
            return _with(line, self._scaled(line.expression))
        if line.source in self._system.depots:
            self._keep(line.expression)
        return line

    def _start(self, line: Line) -> Line:
        """A state's initial value, or a bioavailability that stands for 1 / volume."""
        if line.name not in self._system.systemic:
            return line
        if line.kind == "state" and line.expression:
            return _with(line, self._scaled(line.expression))
        share = line.arguments.get("bioavailability") if line.name in self._system.dosed else None
        if line.kind == "dose" and share and (scaled := self._scaled(share)) != share:
            return replace(line, text="", arguments={**line.arguments, "bioavailability": scaled})
        return line

    def _redefined(self, line: Line) -> Line:
        is_definition = (
            line.kind in ("definition", "observe") and line.name in self._rewritten and line.expression
        )
        return _with(line, self._rewritten[line.name or ""]) if is_definition else line

    def _scaled(self, expression: Expression, outer: float | None = None) -> Expression:
        """`outer` is the exponent of the size terms that multiply it from outside."""
        word, operands = expression.word, expression.operands
        if id(expression) in self._exponents.absorbing:
            self._keep(expression)
            # Into a state that is a concentration, a dose is divided by a volume.
            excess = self._exponents.of(expression) - float(AMOUNT_RATE)
            return self._times(
                expression, excess * (outer is None and not self._factors.has_size(expression))
            )
        if word in ("*", "/") or self._factors.is_bare(expression):
            return self._product(expression, outer)
        if expression.kind == "name":
            return self._named(expression, outer)
        if self._system.is_moving(expression) and word not in (*JOINING, *COMPARING):
            parts = (self._scaled(x) if self._system.is_moving(x) else x for x in operands)
            return replace(expression, operands=tuple(parts))
        if plain_power(expression) and self._system.has_parameter(expression):
            return replace(expression, operands=(self._scaled(operands[0]), *operands[1:]))
        if word in (*JOINING, *COMPARING) and not self._factors.is_regression(expression):
            is_settled = word == "if" and not self._system.is_moving(operands[0])
            parts = (self._scaled(x, outer) for x in operands[is_settled:])
            return replace(expression, operands=(*operands[:is_settled], *parts))
        if word == "exp":
            self._require_plausible(
                expression, self._responses.exponent(expression), self._exponents.of(expression)
            )
        return expression

    def _named(self, expression: Expression, outer: float | None) -> Expression:
        system, name = self._system, expression.word
        if name in self._chosen:
            self._note(expression, "option", self._chosen[name])
        elif name in system.definitions and name not in system.physiological:
            formula = system.definitions[name]
            if outer is not None:
                return self._scaled(formula, outer)
            moving, before = system.is_moving(expression), len(self._found)
            if name not in self._rewritten:
                if moving or self._exponents.is_firm(expression):
                    self._define(name)
                # Of what is only made from others, as cl / v is, those others are shown.
                is_own = self._rewritten.get(name) == formula and not system.parameters.isdisjoint(
                    formula.names
                )
                if (is_own or len(self._found) == before) and not moving and self._exponents.of(expression):
                    self._note(expression, "model", *self._responses.in_children(expression).tolist())
            elif not moving:
                # The repeat, dropped in the end, tells what uses this name that it is made from others.
                self._found += self._found[-1:]
        return expression

    def _define(self, name: str) -> None:
        self._rewritten[name] = self._scaled(self._system.definitions[name])

    def _product(self, product: Expression, outer: float | None) -> Expression:
        exponents, factors = self._exponents, list(factors_of(product, 1))
        bare = [factor for factor in factors if self._factors.is_bare(factor[0])]
        others = [factor for factor in factors if not self._factors.is_bare(factor[0])]
        terms = [factor for factor in others if self._factors.is_size_term(factor[0])]
        # What cannot be told apart is scaled as one.
        groups = [[factor] for factor in bare if exponents.is_firm(factor[0])]
        groups.append([factor for factor in bare if not exponents.is_firm(factor[0])])
        groups = self._factors.without_ratios(
            [group for group in groups if abs(self._factors.total(group)) > 1e-9]
        )
        inner: dict[int, float] = {}
        if terms or outer is not None:
            groups = [group for group in groups if not self._factors.is_reference(group)]
            own = (outer or 0) + sum(sign * self._responses.exponent(x) for x, sign in terms)
            rest = [
                f
                for f in others
                if f not in terms and f[0].word not in self._system.states and self._factors.total([f])
            ]
            physiology = [
                f for f in terms if f[0].word in self._system.physiological and self._factors.total([f])
            ]
            if not groups and len(rest) == 1 and not physiology:
                inner[id(rest[0][0])] = own * rest[0][1]
            else:
                rest = [f for f in others if f not in terms]
                own_small = (sign * self._responses.in_children(x) for x, sign in terms)
                small = sum(own_small, np.full(2, outer or 0.0))
                groups = self._uncovered(product, groups, own, small, rest)
        swaps = {id(x): self._scaled(x, inner.get(id(x))) for x, _ in others}
        for group in groups:
            (first, sign), total = group[0], self._factors.total(group)
            swaps[id(first)] = self._times(first, total * sign)
            self._note_group(group, "allometry", total)
        return rebuilt(product, swaps)

    def _uncovered(
        self,
        product: Expression,
        groups: list[list[Factor]],
        own: float,
        small: Floats,
        rest: Sequence[Factor],
    ) -> list[list[Factor]]:
        """The groups for which a product's size terms, of exponent `own`, do not account.

        `small` has their exponents in children.
        """
        static = [factor for factor in rest if not self._system.is_moving(factor[0])]
        wanted = self._exponents.of(product) - self._factors.total(rest)
        chosen = sum(
            sign * (self._chosen[x.word] - self._exponents.of(x))
            for x, sign in static
            if x.word in self._chosen
        )
        own += chosen
        if math.isnan(own) and len(groups) > 1:
            raise _undecided(product, "which factors its weight terms belong to")
        readings: dict[float, Sequence[list[Factor]]] = {0.0: ()}
        if math.isfinite(own) and abs(sum(map(self._factors.total, groups))) > 1e-9:
            sizes = range(1, min(len(groups), _MOST_CANDIDATES) + 1)
            for subset in (
                x for size in sizes for x in itertools.combinations(groups[:_MOST_CANDIDATES], size)
            ):
                added = round(sum(map(self._factors.total, subset)), 6)
                # A size term belongs to something in its product, unless it is a volume or a flow itself.
                is_apart = (
                    abs(own - wanted) > FAR
                    and abs(own + added - wanted) < FAR / 2
                    and (abs(own) > 0.5 or static)
                )
                if len(subset) < len(groups) or is_apart:
                    readings.setdefault(added, subset)
        best, *worse = sorted(readings, key=lambda added: abs(own + added - wanted))
        if worse and abs(own + worse[0] - wanted) - abs(own + best - wanted) < _TIE:
            raise _undecided(product, "which factors its weight terms belong to")
        if groups:
            self._require_plausible(product, own + best, wanted)
        if len(groups) > 1 or self._system.is_moving(product):
            covered = [group for group in groups if group not in readings[best]]
            for group in covered:
                found = small + chosen + best - wanted + self._factors.total(group)
                self._note_group(group, "model", *(found.tolist() if len(covered) == 1 else [math.nan]))
        return list(readings[best])

    def _require_plausible(self, expression: Expression, exponent: float, wanted: float) -> None:
        if wanted and (exponent * wanted < 0 or abs(exponent) > 0.5) and abs(exponent - wanted) > FAR:
            raise _undecided(
                expression,
                f"whether size is accounted for: its power of weight is {exponent:.2g}, where allometry "
                f"has {wanted:g}",
            )

    def _keep(self, absorption: Expression) -> None:
        for name in absorption.names:
            named = Expression("name", name)
            if name in self._chosen:
                self._found.append(Decision(name, "option", math.nan, self._chosen[name]))
            elif self._system.is_moving(named):
                if name in self._system.definitions:
                    self._keep(self._system.definitions[name])
            elif not name.startswith("_") and (
                name in self._system.definitions or name in self._system.parameters
            ):
                own = self._responses.has_size(named)
                self._found.append(
                    Decision(name, "model" if own else "adult", math.nan, self._responses.exponent(named))
                )

    def _note(self, expression: Expression, rule: Rule, *exponents: float) -> None:
        self._found.append(Decision(expression.to_text(), rule, self._exponents.of(expression), *exponents))

    def _note_group(self, group: Sequence[Factor], rule: Rule, *exponents: float) -> None:
        way = 1 if any(sign > 0 for _, sign in group) else -1
        above, below = (tuple(x for x, sign in group if sign * way == side) for side in (1, -1))
        self._found.append(
            Decision(
                Product(above, below).text,
                rule,
                way * self._factors.total(group),
                *(way * x for x in exponents),
            )
        )

    def _times(self, expression: Expression, power: float) -> Expression:
        factor = parse_expression(self._size if power == 1 else f"{self._size}^{power:.12g}")
        return Expression("operator", "*", (expression, factor)) if abs(power) > 1e-9 else expression


def _undecided(expression: Expression, doubt: str) -> InputError:
    return InputError(
        f"In {expression.to_text()[:200]}, it is not clear {doubt}. Give each volume and clearance a "
        "definition of its own, with its weight term, or state the power of weight to add to each, as in "
        "--size v=1 --size cl=0."
    )


def _with(line: Line, expression: Expression) -> Line:
    return line if expression == line.expression else replace(line, text="", expression=expression)
