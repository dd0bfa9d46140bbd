"""The differential equations of one lane, as a propagator sees them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Protocol

from kinfold import jit
from kinfold.engine.formulas import Formulas, Subject
from kinfold.engine.limits import ROOTS
from kinfold.engine.plan import Plan
from kinfold.engine.status import Failure, Status
from kinfold.engine.structure import closure

Vector = list[jit.Value]
Matrix = list[Vector]
Slopes = Callable[[jit.Value, Sequence[jit.Value]], Vector]


def slack(time: jit.Value) -> jit.Value:
    """Times that differ by less than this are one time, rounded in two ways."""
    return 1e-12 * abs(jit.detach(time))


class System:
    def __init__(self, plan: Plan, subject: Subject, failure: Failure) -> None:
        self.plan = plan
        self.subject = subject
        self.failure = failure
        self.size = len(plan.equations.derivatives)
        self.states, self.began_empty = jit.Cells(self.size), jit.Cells(self.size)
        self.formulas = Formulas(subject, plan.equations.derivatives)
        # The side at which each switch is held.
        self.sides = {node: jit.Cell() for node in plan.structure.switches}

    def slopes(self, rates: Sequence[jit.Number]) -> Slopes:
        """The derivatives, infusions included, as a function of time and states within the current block."""
        evaluate = self.formulas.evaluator()
        sides = {node: cell.value for node, cell in self.sides.items()}

        def slopes(time: jit.Value, states: Sequence[jit.Value]) -> Vector:
            own = evaluate(self.plan.equations.derivatives, time, states, sides, lenient=True)
            return [slope + rate for slope, rate in zip(own, rates, strict=True)]

        return slopes

    def linear_form(self) -> tuple[Matrix, Vector]:
        """A and b of a linear system x' = A x + b."""
        zero = jit.real(0.0)
        slopes = self.slopes([zero] * self.size)
        states = [jit.variable(zero) for _ in range(self.size)]
        matrix, offsets = jit.jacobian(slopes(zero, states), states), slopes(zero, [zero] * self.size)
        self.failure.require(jit.finite(jit.total(itertools.chain(offsets, *matrix))), Status.NOT_FINITE)
        return matrix, offsets

    def require_defined(self, time: jit.Value, states: Vector) -> None:
        """`slopes` takes a negative number under a root as 0, since a step's inner stages may undershoot.

        That must not hide a model that is undefined at the states themselves.
        """
        nodes, derivatives = self.plan.equations.nodes, self.plan.equations.derivatives
        if any(nodes[node].operation in ROOTS for node in closure(nodes, derivatives)):
            total = jit.total(self.formulas.evaluator()(derivatives, time, states))
            self.failure.require(total.equals(total), Status.NOT_FINITE)


class Propagator(Protocol):
    """Moves a system's states across an interval in which no event happens."""

    def prepare(self) -> None:
        """The system's formulas have a new context."""

    def restart(self) -> None:
        """The states or the inputs have jumped."""

    def advance(self, start: jit.Value, span: jit.Value, rates: Vector) -> None:
        """A span of 0, or a rounding error below it, still carries its derivative."""


class Coefficients:
    """Numbers that `prepare` leaves for `advance`. Constants stay constants, so that zeros cost nothing."""

    def __init__(self, length: int) -> None:
        self._cells = jit.Cells(length)
        self._constants: dict[int, jit.Value] = {}

    def set(self, values: Vector) -> None:
        self._constants = {position: value for position, value in enumerate(values) if value.op == "constant"}
        self._cells.set(values)

    def get(self) -> Vector:
        return [self._constants.get(position, value) for position, value in enumerate(self._cells.get())]
