"""Any linear system, by a ladder of squarings: rung k holds exp(A h 2^k).

A span is a whole number of base steps h, which is a few rungs, plus a rest that a short series covers.
Compartment matrices have exponentials without negative entries, so small amounts keep their digits.
"""

import math

from kinfold import jit
from kinfold.engine.status import Status
from kinfold.engine.system import Coefficients, System, Vector

_RUNGS = 44
# Terms of the series that reach rounding error where the norm of A h is 1/2.
_FULL_SERIES = 15


class Ladder:
    def __init__(self, system: System, usual_span: jit.Value) -> None:
        self.system = system
        self.usual_span = usual_span
        size = system.size
        self.matrix = [Coefficients(size) for _ in range(size)]
        self.offsets = Coefficients(size)
        self.norm, self.base = jit.Cell(), jit.Cell()
        # Rungs have a column for each state, each infused state, and a constant 1 for the offsets.
        self.columns = size + len(system.plan.infused) + 1
        # Scratch: all lanes build a rung together, whichever of them asked for it.
        self.rungs = jit.Array(_RUNGS * size * self.columns, scratch=True)
        self.built = jit.Array(1, scratch=True)
        self.work = jit.Array(size, scratch=True)

    def prepare(self) -> None:
        matrix, offsets = self.system.linear_form()
        for stored, row in zip(self.matrix, matrix, strict=True):
            stored.set(row)
        self.offsets.set(offsets)
        norm = jit.detach(jit.largest(jit.total(map(abs, column)) for column in zip(*matrix, strict=True)))
        # A base that halves the usual span exactly makes each step of an even grid a single rung.
        halvings = jit.maximum(jit.floor(jit.log(norm * self.usual_span) / math.log(2)) + 2, 0)
        self.norm.value = norm
        self.base.value = self.usual_span * jit.exp(-math.log(2) * halvings)
        self.built[0] = 0

    def restart(self) -> None:
        pass

    def advance(self, start: jit.Value, span: jit.Value, rates: Vector) -> None:
        states, size = self.system.states, self.system.size
        inputs = [*(rates[state] for state in self.system.plan.infused), jit.real(1.0)]
        if all(offset.is_constant(0) for offset in self.offsets.get()):
            inputs[-1] = jit.real(0.0)
        whole = jit.Cell(jit.floor(span / self.base.value + 0.5))
        rest = span - whole.value * self.base.value
        self.system.failure.require(whole.value < 2.0**_RUNGS, Status.WRONG_SOLVER)
        for rung in jit.repeat_while(lambda: (whole.value > 0) & self.system.failure.alive, _RUNGS):
            with jit.when(rung >= self.built[0]):
                self._build(rung)
            half = jit.floor(whole.value / 2)
            with jit.when(whole.value > 2 * half):
                vector = [*states.get(), *inputs]
                for row in jit.count(size):
                    self.work[row] = jit.dot(self._row(rung, row), vector)
                states.set([self.work[row] for row in range(size)])
            whole.value = half

        reach = abs(rest) * self.norm.value
        terms = jit.where(reach < 1e-5, 3, jit.where(reach < 0.02, 7, _FULL_SERIES - 2))
        # With no rung before it, the series alone must reach the end of the longest chain.
        terms += jit.where(abs(span) < self.base.value / 2, size, 0)
        initial = states.get()
        for term in jit.count_each(terms):
            states.set(self._horner(initial, states.get(), inputs, rest / (terms - term)))

    def _horner(self, initial: Vector, partial: Vector, inputs: Vector, step: jit.Value) -> Vector:
        """One nesting of the series x + h (A (x + h/2 (A ... + u)) + u)."""
        inflow = [offset * inputs[-1] for offset in self.offsets.get()]
        for state, rate in zip(self.system.plan.infused, inputs, strict=False):
            inflow[state] += rate
        return [
            start + step * (jit.dot(row.get(), partial) + rate)
            for start, row, rate in zip(initial, self.matrix, inflow, strict=True)
        ]

    def _place(self, rung: jit.Value, row: jit.Value | int, column: jit.Value | int) -> jit.Value:
        return (rung * self.system.size + row) * self.columns + column

    def _row(self, rung: jit.Value, row: jit.Value) -> Vector:
        return [self.rungs[self._place(rung, row, column)] for column in range(self.columns)]

    def _build(self, rung: jit.Value) -> None:
        size = self.system.size
        for column in jit.count(self.columns):
            unit = [jit.real(column.equals(position)) for position in range(self.columns)]
            with jit.when(rung.equals(0)):
                for row in range(size):
                    self.work[row] = unit[row]
                for term in jit.count(_FULL_SERIES):
                    partial = [self.work[row] for row in range(size)]
                    step = self.base.value / (_FULL_SERIES - term)
                    for row, entry in enumerate(self._horner(unit[:size], partial, unit[size:], step)):
                        self.work[row] = entry
                for row in range(size):
                    self.rungs[self._place(rung, row, column)] = self.work[row]
            with jit.when(rung > 0):
                below = [self.rungs[self._place(rung - 1, row, column)] for row in range(size)]
                for line in jit.count(size):
                    entry = jit.dot(self._row(rung - 1, line), [*below, *unit[size:]])
                    self.rungs[self._place(rung, line, column)] = entry
        self.built[0] = rung + 1
