"""The differential equations of one lane, as a propagator sees them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Protocol

from kinfold import jit
from kinfold.engine.formulas import Formulas, Subject
from kinfold.engine.plan import Plan
from kinfold.engine.status import Failure, Status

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
        self.states = jit.Cells(self.size)
        self.formulas = Formulas(subject, plan.equations.derivatives)
        self._switches = {node: jit.Cell() for node in plan.structure.switches}

    def slopes(self, rates: Sequence[jit.Number]) -> Slopes:
        """The derivatives, infusions included, as a function of time and states within the current block."""
        evaluate = self.formulas.evaluator()
        sides = {node: cell.value for node, cell in self._switches.items()}

        def slopes(time: jit.Value, states: Sequence[jit.Value]) -> Vector:
            own = evaluate(self.plan.equations.derivatives, time, states, sides)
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

    def set_switches(self, now: jit.Value) -> Vector:
        """Hold each comparison with time at its value just after `now`; return when each will flip.

        Stopping there keeps the solver from stepping over a pulse, and gives the flip a derivative.
        """
        flips = []
        evaluate = self.formulas.evaluator()
        for node, side in self._switches.items():
            time = jit.variable(now)
            left, right, present = evaluate([*self.plan.equations.nodes[node].operands, node], time)
            ((slope,),) = jit.jacobian([left - right], [time])
            flip = time - (left - right) / slope
            ahead = (flip > now + slack(now)) & slope.differs(0)
            side.value = jit.where(slope.equals(0), present, jit.where(ahead, slope > 0, slope < 0))
            flips.append(jit.where(ahead, flip, float("inf")))
        return flips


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
