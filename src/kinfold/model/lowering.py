"""Statements to equations, and to what they need from an event table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from kinfold.data.needs import PER_DOSE, EndpointNeed, Needs, StateNeed
from kinfold.errors import InputError
from kinfold.model import equations, syntax
from kinfold.model.converter import Converter
from kinfold.model.declarations import Order
from kinfold.model.equations import Dosing, Endpoint, Equations, Operation
from kinfold.model.expressions import Category, Evaluator, Value, numeric
from kinfold.model.faults import Fault, Located, suggestion
from kinfold.model.graph import Graph
from kinfold.model.names import in_order_of_use
from kinfold.model.quantities import Doubt, Factor, Quantity, is_scaled_number, simplified
from kinfold.model.syntax import Declared, Expression, Name, Statements, Term
from kinfold.units import ONE, Unit, parse_unit

_MOVING: tuple[Operation, ...] = ("state", "time", "last_dose", "since_dose")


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
    return _Lowering(statements, requirements).run()


class _Lowering:
    def __init__(self, statements: Statements, requirements: Mapping[str, str]) -> None:
        self.statements, self.requirements = statements, requirements
        self.graph = Graph()
        self.all_stated = _all_units_stated(statements)
        self.converter = Converter(self.graph, all_stated=self.all_stated)
        self.state_doubt = Doubt.NONE if self.all_stated else Doubt.PARTIAL
        self.scope: dict[str, Value] = {}
        # Each name in the unit in which it is reported, and that unit as it was written or inferred.
        self.reported: dict[str, Quantity] = {}
        self.labels: dict[str, str | None] = {}
        self.ranges = dict(statements.ranges)
        self.evaluate = Evaluator(self.converter, self.scope, self._outside).evaluate
        self.state_positions = {state.name.word: index for index, state in enumerate(statements.states)}
        self.time_unit = self._unit(statements.header.get("time"))
        self.first_use_of_time: int | None = None
        self.occasions = tuple(dict.fromkeys(effect.per for _, effect in statements.effects if effect.per))
        self.effect_levels = tuple(
            self.occasions.index(effect.per) if effect.per else None for _, effect in statements.effects
        )

    def run(self) -> Lowered:
        statements = self.statements
        self._declare_leaves()
        self._vary()
        self._define()
        ratios = {(low.word, high.word): self._ratio(low, high) for low, high in statements.orders}
        initial = [self._initial(state) for state in statements.states]
        derivatives = self._derivatives()
        dosing = self._dosing()
        # Last, since `observe x [unit] ~ ...` changes the unit in which an existing x is reported.
        endpoints = [self._endpoint(*line) for line in statements.endpoints]
        self._check_time_line()

        named = {name: value.node for name, value in self.reported.items()}
        optional = [node for row in (*dosing, *(endpoint[1:] for endpoint in endpoints)) for node in row]
        nodes, moved = self.graph.pruned(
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
            effect_levels=self.effect_levels,
            covariates=tuple(covariate.between for _, covariate in statements.covariates),
            dose_level=self.occasions.index(PER_DOSE) if PER_DOSE in self.occasions else None,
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
            self._needs(initial, dosing, endpoints),
            tuple(Order(*pair, moved[node]) for pair, node in ratios.items()),
            {name: moved[node] for name, node in named.items()},
            self.labels,
            self.ranges,
            self.converter.applied,
        )

    def _unit(self, text: str | None) -> Unit:
        return self.converter.written_unit(parse_unit(text)) if text else ONE

    def _declare(
        self, name: str, operation: Operation, index: int, label: str | None, unit: Unit
    ) -> Quantity:
        known = label or self.all_stated or operation == "effect"
        doubt = Doubt.NONE if known else Doubt.PARTIAL if operation == "state" else Doubt.GUESSED
        value = self.scope[name] = self.reported[name] = Quantity(
            self.graph.leaf(operation, index), unit, doubt
        )
        self.labels[name] = label
        return value

    def _declare_leaves(self) -> None:
        statements = self.statements
        for index, (_, parameter) in enumerate(statements.parameters):
            value = self._declare(
                parameter.name, "parameter", index, parameter.unit, self._unit(parameter.unit)
            )
            # `param scale = 1000 fixed` is a bare factor under another name.
            if parameter.fixed and not parameter.unit and parameter.value not in (0, 1):
                size = abs(parameter.value)
                self.scope[parameter.name] = value._replace(factors=(Factor(size, size),))
        for index, (_, effect) in enumerate(statements.effects):
            self._declare(effect.name, "effect", index, None, ONE)
        for index, (_, covariate) in enumerate(statements.covariates):
            unit = parse_unit(covariate.unit) if covariate.unit else ONE
            value = self._declare(covariate.name, "covariate", index, covariate.unit, unit)
            if covariate.levels:
                self.scope[covariate.name] = Category(covariate.name, value, covariate.levels)
        for index, (name, label, _) in enumerate(statements.states):
            if self.all_stated and not label:
                raise _missing_unit(name)
            self._declare(name.word, "state", index, label, self._unit(label))
        # No operation stands for an input. It is checked as one more parameter, and never computed.
        for index, (name, label, _) in enumerate(statements.inputs, len(statements.parameters)):
            self._declare(name.word, "parameter", index, label, self._unit(label))
        self.states = [self.reported[name] for name in self.state_positions]

    def _vary(self) -> None:
        parameters = {name.word for name, _ in self.statements.parameters}
        for effect, (word, position) in self.statements.varied:
            if word not in parameters:
                raise Fault(f"'{word}' is not a param.{suggestion(word, parameters)}", position)
            factor = self.graph.apply("exp", self.reported[effect.word].node)
            node = self.graph.apply("mul", self.reported[word].node, factor)
            self.scope[word] = numeric(self.scope[word])._replace(node=node)
            self.reported[word] = self.reported[word]._replace(node=node)

    def _ratio(self, smaller: Name, larger: Name) -> int:
        low, high = (self.reported[name.word] for name in (smaller, larger))
        for name, value in ((smaller, low), (larger, high)):
            if any(self.graph.dependencies(value.node, moving) for moving in _MOVING):
                raise Fault(
                    f"{name.word} depends on a state, a dose or t, so it cannot be in an order.",
                    name.position,
                )
        self.converter.position = smaller.position
        with Located(smaller.position):
            low, high = self.converter.align(low, high, "side of the order")
            return self.graph.apply("div", high.node, low.node)

    def _outside(self, term: Term) -> Quantity:
        name = Name(term.word, term.position)
        if term.kind == "last_dose":
            index = self._state_position(name)
            return self.states[index]._replace(node=self.graph.leaf("last_dose", index))
        if term.kind == "since_dose":
            node = self.graph.leaf("since_dose", self._state_position(name))
        elif term.word == "t":
            node = self.graph.leaf("time")
        else:
            raise self._unknown(name)
        return Quantity(node, self._time(term.position), self.state_doubt)

    def _unknown(self, name: Name) -> Fault:
        if name.word.lower() == "time":
            return Fault(f"'{name.word}' is not defined. The time is 't'.", name.position)
        known = [*self.scope, *(formula.name.word for formula in self._formulas())]
        advice = (
            suggestion(name.word, known) or f" If it is a data column, add the line: covariate {name.word}"
        )
        return Fault(f"'{name.word}' is not defined.{advice}", name.position)

    def _state_position(self, name: Name) -> int:
        if name.word not in self.state_positions:
            raise Fault(
                f"'{name.word}' is not a state.{suggestion(name.word, self.state_positions)}", name.position
            )
        return self.state_positions[name.word]

    def _time(self, position: int) -> Unit:
        if self.first_use_of_time is None:
            self.first_use_of_time = position
            self._check_time_line()
        return self.time_unit

    def _check_time_line(self) -> None:
        if self.time_unit is not ONE or self.first_use_of_time is None:
            return
        time = parse_unit("h").dimension[0][0] if self.converter.binding else None
        if self.all_stated or any(
            time in dict(parse_unit(name).dimension) for name in self.converter.binding
        ):
            raise Fault(
                "The model has units, but not that of time. Add a line such as: time [h]",
                self.first_use_of_time,
            )

    def _formulas(self) -> list[Declared]:
        observed = [declared for declared, _ in self.statements.endpoints if declared.expression]
        return self.statements.definitions + observed

    def _convert(
        self, value: Quantity, unit: Unit, what: str, position: int, doubt: Doubt = Doubt.NONE
    ) -> Quantity:
        self.converter.position = position
        with Located(position):
            return self.converter.convert(value, unit, what, doubt)

    def _define(self) -> None:
        # Requirements first, since they explain what would otherwise be a division by 0.
        formulas, early = list(in_order_of_use(self._formulas())), set(self.requirements)
        for formula in reversed(formulas):
            if formula.name.word in early:
                early.update(term.word for term in formula.expression or ())
        for name, label, expression in sorted(formulas, key=lambda formula: formula.name.word not in early):
            assert expression
            self._assign(name, label, value := self.evaluate(expression))
            if name.word in self.requirements and self.graph.numbers.get(value.node) == 0:
                raise Fault(self.requirements[name.word], name.position)

    def _assign(self, name: Name, label: str | None, value: Quantity) -> None:
        what, shown = f"the value of {name.word}", value
        if label:
            value = shown = self._convert(value, self._unit(label), what, name.position)
        elif not value.doubt and value.unit is not ONE:
            with Located(name.position):
                unit = simplified(value.unit)
            # Other lines get the value as it was computed, so that each conversion meets all its factors.
            shown = self._convert(value, unit, what, name.position)
            label = None if unit is ONE else str(unit)
        self.scope[name.word], self.reported[name.word], self.labels[name.word] = value, shown, label

    def _before_states(self, expression: Expression, unit: Unit, what: str, doubt: Doubt = Doubt.NONE) -> int:
        position = min(term.position for term in expression)
        value = self.evaluate(expression)
        for index in self.graph.dependencies(value.node, "state"):
            state = self.statements.states[index].name.word
            raise Fault(f"Here {what} depends on the state {state}, and it may depend on no state.", position)
        return self._convert(value, unit, what, position, doubt).node

    def _initial(self, declared: Declared) -> int:
        if declared.expression is None:
            return self.graph.number(0)
        state = self.states[self.state_positions[declared.name.word]]
        what = f"the initial value of {declared.name.word}"
        return self._before_states(declared.expression, state.unit, what, state.doubt)

    def _rate_unit(self, index: int, position: int) -> Unit:
        with Located(position):
            return self.states[index].unit / self._time(position)

    def _derivatives(self) -> list[int]:
        sums: dict[int, int] = {}
        for source, target, expression in self.statements.flows:
            if source.word == target.word:
                raise Fault(f"A flow cannot lead from '{source.word}' to itself.", target.position)
            ends = [
                (self._state_position(end), end is target) for end in (source, target) if end.word != "out"
            ]
            position = min(term.position for term in expression)
            what = f"the flow from {source.word} to {target.word}"
            if source.position == target.position:
                what = f"the derivative of {target.word}"
            value, rates = self.evaluate(expression), dict[Unit, int]()
            for index, arriving in ends:
                unit = self._rate_unit(index, position)
                if unit not in rates:
                    rates[unit] = self._convert(value, unit, what, position, self.state_doubt).node
                with Located(position):
                    if index in sums:
                        sums[index] = self.graph.apply("add" if arriving else "sub", sums[index], rates[unit])
                    else:
                        sums[index] = rates[unit] if arriving else self.graph.apply("neg", rates[unit])
        return [sums[index] if index in sums else self.graph.number(0) for index in range(len(self.states))]

    def _dosing(self) -> list[Dosing]:
        modifiers: list[dict[str, int]] = [{} for _ in self.states]
        for name, arguments in self.statements.doses:
            index = self._state_position(name)
            for key, expression in arguments.items():
                what = f"the {key} of doses into {name.word}"
                if key in modifiers[index]:
                    raise Fault(f"Here {what} is given a second time.", name.position)
                if key == "bioavailability":
                    unit = ONE
                else:
                    unit = (
                        self._rate_unit(index, name.position) if key == "rate" else self._time(name.position)
                    )
                doubt = Doubt.NONE if key == "bioavailability" else self.state_doubt
                modifiers[index][key] = node = self._before_states(expression, unit, what, doubt)
                self._check_sign(node, what, expression)
        return [Dosing(**found) for found in modifiers]

    def _check_sign(self, node: int, what: str, expression: Expression) -> None:
        if self.graph.numbers.get(node, 0) < 0:
            raise Fault(f"Here {what} is negative.", expression[0].position)

    def _endpoint(self, declared: Declared, noise: syntax.Distribution) -> Endpoint:
        name, label, expression = declared
        if name.word not in self.scope:
            raise self._unknown(name)
        with Located(name.position):
            value = numeric(self.scope[name.word])
        if label and not expression:
            self._report_in(name, label, value)
        prediction = self.reported[name.word]
        if self.all_stated and expression and not label and prediction.unit is not ONE:
            raise _missing_unit(name)
        nodes = {}
        for key, argument in noise.arguments.items():
            what, position = f"the {key} of {name.word}", min(term.position for term in argument)
            value = self.evaluate(argument)
            if key == "df" or noise.name.word == "lognormal":
                nodes[key] = self._convert(value, ONE, what, position).node
            else:
                with Located(position):
                    _check_noise_unit(value, prediction, what)
                nodes[key] = self._convert(value, prediction.unit, what, position, prediction.doubt).node
            self._check_sign(nodes[key], what, argument)
        kind = cast("equations.Distribution", noise.name.word)
        return Endpoint(kind, prediction.node, nodes["scale" if kind == "student" else "sd"], nodes.get("df"))

    def _report_in(self, name: Name, label: str, value: Quantity) -> None:
        before = self.reported[name.word].unit
        self._assign(name, label, value)
        after = self.reported[name.word].unit
        if name.word in self.ranges and before.dimension == after.dimension:
            low, high = (end * float(before.scale / after.scale) for end in self.ranges[name.word])
            self.ranges[name.word] = low, high

    def _needs(self, initial: list[int], dosing: list[Dosing], endpoints: list[Endpoint]) -> Needs:
        statements, graph = self.statements, self.graph
        observed = {index for each in endpoints for index in graph.dependencies(each.prediction, "state")}
        own = {place.state: place.number for place in statements.places if not place.held}
        held = [place for place in statements.places if place.held]
        return Needs(
            time_unit=statements.header.get("time"),
            states=tuple(
                StateNeed(
                    name=state.name.word,
                    unit=state.unit,
                    has_rate=doses.rate is not None,
                    has_duration=doses.duration is not None,
                    has_lag=doses.lag is not None,
                    observed=index in observed,
                    starts_at_zero=graph.numbers.get(initial[index]) == 0,
                    entry_columns=self._columns([doses.bioavailability, doses.rate]),
                    position=own[state.name.word],
                    holds=tuple((p.name.word, p.number) for p in held if p.state == state.name.word),
                )
                for index, (state, doses) in enumerate(zip(statements.states, dosing, strict=True))
            ),
            endpoints=tuple(
                EndpointNeed(
                    declared.name.word,
                    self.labels[declared.name.word],
                    noise.name.word == "lognormal",
                    statements.molar_masses.get(declared.name.word),
                )
                for declared, noise in statements.endpoints
            ),
            covariates=tuple(covariate for _, covariate in statements.covariates),
            occasions=self.occasions,
        )

    def _columns(self, nodes: Iterable[int | None]) -> tuple[str, ...]:
        statements = self.statements
        columns: list[str | None] = []
        for node in nodes:
            if node is not None:
                columns += [
                    statements.covariates[i][1].name for i in self.graph.dependencies(node, "covariate")
                ]
                levels = [statements.effects[i][1].per for i in self.graph.dependencies(node, "effect")]
                columns += [level for level in levels if level != PER_DOSE]
        return tuple(dict.fromkeys(filter(None, columns)))


def _all_units_stated(statements: Statements) -> bool:
    if statements.states:
        return any(state.unit for state in statements.states)
    return any(line.unit for line, _ in statements.endpoints) and any(
        p.unit for _, p in statements.parameters
    )


def _missing_unit(name: Name) -> Fault:
    return Fault(
        f"{name.word} needs a unit: in a model with units, every state and observe line has one.  "
        "The unit of a pure number is [1].",
        name.position,
    )


def _check_noise_unit(spread: Quantity, prediction: Quantity, what: str) -> None:
    if spread.unit is ONE and not spread.zero and not spread.doubt and is_scaled_number(prediction.unit):
        raise InputError(
            f"Here {what} has no unit, and the prediction is in [{prediction.unit}]. "
            f"Give its additive part the unit [{prediction.unit}]."
        )
