"""The model's equations as traced arithmetic."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kinfold import jit
from kinfold.engine.effects import read_effect
from kinfold.engine.limits import ROOTS, at_undershoot, flat_at_limit
from kinfold.engine.structure import closure, structure_of
from kinfold.model.equations import Equations


def _truth(value: jit.Value) -> jit.Value:
    return value if value.kind == "mask" else value.differs(0)


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "pow": jit.power,
    "exp": jit.exp,
    "log": jit.log,
    "sqrt": jit.sqrt,
    "min": jit.minimum,
    "max": jit.maximum,
    "lgamma": jit.log_gamma,
    "sin": jit.sin,
    "cos": jit.cos,
    "lt": operator.lt,
    "le": operator.le,
    "eq": jit.Value.equals,
    "ne": jit.Value.differs,
    "and": lambda a, b: _truth(a) & _truth(b),
    "or": lambda a, b: _truth(a) | _truth(b),
    "not": lambda a: ~_truth(a),
    "if": lambda condition, a, b: jit.where(_truth(condition), a, b),
    "curve": lambda *points: points[-2],
}


class Subject:
    """What a lane's formulas read besides time and states: its numbers, and its latest doses."""

    def __init__(self, equations: Equations, parameters: jit.Array, effects: jit.Array) -> None:
        self.equations = equations
        self.parameters = parameters
        self.effects = effects
        self.last_amount = jit.Cells(len(equations.derivatives))
        self.last_time = jit.Cells(len(equations.derivatives))
        self.has_dose = jit.Cells(len(equations.derivatives))

    def note_dose(self, state: int, amount: jit.Value, time: jit.Value) -> None:
        for cells, value in ((self.last_amount, amount), (self.last_time, time), (self.has_dose, 1.0)):
            cells.cells[state].value = value

    def forget_doses(self) -> None:
        for cells in (self.last_amount, self.has_dose):
            cells.set([0.0] * len(cells.cells))


class Formulas:
    """Some nodes of the model, with all that the covariates settle worked out once per context."""

    def __init__(self, subject: Subject, roots: Iterable[int]) -> None:
        self.subject = subject
        self.nodes = nodes = subject.equations.nodes
        dynamic = structure_of(subject.equations).dynamic
        settled = [node for node, changes in enumerate(dynamic) if not changes]
        needed = closure(nodes, roots, settled)
        self.context = jit.Cell(-1)
        self.settled = {n: jit.Cell() for n in needed if not dynamic[n] and nodes[n].operation != "number"}
        divisors = [nodes[n].operands[1] for n in needed if dynamic[n] and nodes[n].operation == "div"]
        self.reciprocals = {node: jit.Cell() for node in divisors if node in self.settled}
        self.lines = {n: jit.Cells(3) for n in needed if dynamic[n] and nodes[n].operation == "covariate"}

    def load(self, context: jit.Value, dose_context: jit.Value | None = None) -> None:
        """What is carried forward comes from `dose_context`, if there is one."""
        equations = self.subject.equations

        def column(name: str, position: int, width: int, carried: bool, dtype: str = "float64") -> jit.Value:
            row = dose_context if carried and dose_context is not None else context
            return jit.Buffer(name, dtype)[row * width + position]

        def covariate(name: str, position: int) -> jit.Value:
            carried = equations.covariates[position] == "previous"
            return column(name, position, len(equations.covariates), carried)

        def leaf(node: int) -> jit.Value:
            operation, position = self.nodes[node].operation, int(self.nodes[node].constant)
            if operation == "parameter":
                return self.subject.parameters[position]
            if operation == "covariate":
                return covariate("covariates", position)
            level, occasion = equations.effect_levels[position], None
            if level is not None:
                levels = len(set(equations.effect_levels) - {None})
                occasion = column("occasions", level, levels, level == equations.dose_level, "int32")
            return read_effect(equations, self.subject.effects, position, occasion)

        values = dict(zip(self.settled, self._evaluate(list(self.settled), leaf, {}, {}), strict=True))
        for node, cell in self.settled.items():
            cell.value = values[node]
        for node, cell in self.reciprocals.items():
            cell.value = 1 / values[node]
        for node, line in self.lines.items():
            position = int(self.nodes[node].constant)
            anchor = jit.Buffer("anchor")[context]
            line.set([covariate("covariates", position), covariate("slopes", position), anchor])
        self.context.value = context

    def evaluator(self) -> "Evaluator":
        """A function of the wanted nodes, the time, the states, and any nodes whose values are given.

        If `lenient`, negative numbers count as 0 in roots and logarithms. It reads the settled values
        once, so use it only within the block where it was made.
        """
        settled = {node: cell.value for node, cell in self.settled.items()}
        reciprocals = {node: cell.value for node, cell in self.reciprocals.items()}
        subject = self.subject

        def evaluate(
            wanted: Sequence[int],
            time: jit.Value,
            states: Sequence[jit.Value] = (),
            given: Mapping[int, jit.Value] | None = None,
            lenient: bool = False,
        ) -> list[jit.Value]:
            def leaf(node: int) -> jit.Value:
                position = int(self.nodes[node].constant)
                match self.nodes[node].operation:
                    case "time":
                        return time
                    case "state":
                        return states[position]
                    case "last_dose":
                        return subject.last_amount.cells[position].value
                    case "since_dose":
                        # An event may lie a rounding error before the dose, and roots need 0 or more.
                        since = time - subject.last_time.cells[position].value
                        return jit.where(
                            (subject.has_dose.cells[position].value > 0) & (since >= 0), since, 0
                        )
                value, slope, anchor = self.lines[node].get()
                return value + slope * (time - anchor)

            return self._evaluate(wanted, leaf, {**settled, **(given or {})}, reciprocals, lenient)

        return evaluate

    def _evaluate(
        self,
        wanted: Sequence[int],
        leaf: Callable[[int], jit.Value],
        values: dict[int, jit.Value],
        reciprocals: Mapping[int, jit.Value],
        lenient: bool = False,
    ) -> list[jit.Value]:
        missing = [node for node in closure(self.nodes, wanted, values) if node not in values]
        # Leaves first: reading an occasion's effect is a loop, which would split the arithmetic in two.
        for node in sorted(missing, key=lambda node: bool(self.nodes[node].operands)):
            operation, operands, constant = self.nodes[node]
            if not operands:
                values[node] = jit.real(constant) if operation == "number" else leaf(node)
            elif operation == "div" and operands[1] in reciprocals:
                values[node] = values[operands[0]] * reciprocals[operands[1]]
            else:
                values[node] = _OPERATIONS[operation](*(values[operand] for operand in operands))
            if lenient and operation in ROOTS and values[node].op in ("where", "sqrt", "log"):
                values[node] = at_undershoot(self.nodes, node, values)
            elif operation in ("exp", "div"):
                values[node] = flat_at_limit(self.nodes, node, values)
        return [jit.real(values[node]) for node in wanted]


Evaluator = Callable[..., list[jit.Value]]
