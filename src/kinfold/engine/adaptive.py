"""Step-size control for the embedded one-step methods.

Derivatives are those of the steps taken; the choice of steps is not differentiated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kinfold import jit
from kinfold.engine.status import MOST_STEPS, Status
from kinfold.engine.system import Matrix, Slopes, System, Vector

# Errors are relative, down to these fractions of a state's own peak, so that units do not matter.
_FLOOR_IF_OBSERVED = 1e-10
_FLOOR_OTHERWISE = 1e-4
# A state that has only just left 0 has no peak yet; the largest state or dose stands in.
_FLOOR_OF_LARGEST = 1e-14

# An explicit method is held back by stability when step times fastest rate is above the first number.
# Beyond the second, rounding errors in the derivatives would grow while the states sit at rest.
_STABILITY_BOUND = 2.0
_LONGEST_STABLE = 6.0
# Held-back steps that are allowed at the start, and for each interval, before the system counts as stiff.
_PATIENCE = 400
_PATIENCE_PER_INTERVAL = 40


class Attempt(NamedTuple):
    states: Vector
    errors: Vector
    # Of the slopes in the states, where the step began.
    jacobian: Matrix
    explicit: bool


Method = Callable[[Slopes, jit.Value, jit.Value, Vector], Attempt]


class Adaptive:
    def __init__(
        self, system: System, method: Method, tolerance: jit.Value, observed: frozenset[int]
    ) -> None:
        self.system = system
        self.method = method
        self.tolerance = tolerance
        self.floors = [_FLOOR_IF_OBSERVED if s in observed else _FLOOR_OTHERWISE for s in range(system.size)]
        self.peaks = jit.Cells(system.size)
        self.step = jit.Cell(math.inf)
        self.jumped, self.fastest = jit.Cell(1), jit.Cell(0)
        self.patience = jit.Cell(_PATIENCE)

    def prepare(self) -> None:
        pass

    def restart(self) -> None:
        self.jumped.value = 1

    def advance(self, start: jit.Value, span: jit.Value, rates: Vector) -> None:
        system, failure = self.system, self.system.failure
        forced = system.plan.structure.forced
        with jit.when((self.jumped.value > 0) & (span > 0)):
            # An input that rises some time after a dose must not be stepped over: start short, grow slowly.
            opening = jit.minimum(0.25 / self.fastest.value, 1e-3 * jit.detach(span) if forced else math.inf)
            self.step.value = jit.where(opening < self.step.value, opening, self.step.value)
            self.jumped.value = 0
        self.patience.value += _PATIENCE_PER_INTERVAL
        doses = jit.largest(system.subject.last_amount.get())
        elapsed, going = jit.Cell(0), jit.Cell(1)
        for _ in jit.repeat_while(lambda: (going.value > 0) & failure.alive, MOST_STEPS):
            proposed, done, states = self.step.value, elapsed.value, system.states.get()
            last = 1.05 * proposed >= span - done
            step = jit.where(last, span - done, proposed)
            attempt = self.method(system.slopes(rates), start + done, step, states)
            step = jit.detach(step)
            error = self._error(states, attempt, doses)
            accepted = error <= 1
            system.states.set(
                [jit.where(accepted, *pair) for pair in zip(attempt.states, states, strict=True)]
            )
            elapsed.value = jit.where(accepted, done + step, done)
            going.value = ~(accepted & last)

            # The fourth root suits both methods, and is quicker than a general power. States at rest show
            # no error while their derivatives may still move; slow growth resolves those at every rate.
            most = jit.where(error < 1e-6, 1.25, 2 if forced else 5)
            growth = jit.minimum(0.85 / jit.sqrt(jit.sqrt(error)), most)
            following = abs(step) * jit.where(growth > 0.2, growth, 0.2)
            following = jit.where(accepted & last & (growth > 1), jit.maximum(following, proposed), following)
            # For compartments, both the trace and twice its largest term bound the eigenvalues.
            losses = [abs(row[state]) for state, row in enumerate(attempt.jacobian)]
            fastest = self.fastest.value = jit.detach(jit.minimum(jit.total(losses), 2 * jit.largest(losses)))
            if attempt.explicit:
                following = jit.where(
                    following * fastest > _LONGEST_STABLE, _LONGEST_STABLE / fastest, following
                )
                self.patience.value -= accepted & (step * fastest > _STABILITY_BOUND)
                failure.require(self.patience.value > 0, Status.WRONG_SOLVER)
            self.step.value = following
            failure.require(accepted | (following > 1e-15 * done + 1e-40 * abs(span)), Status.NOT_FINITE)
        failure.require(going.value.equals(0), Status.TOO_MANY_STEPS)

    def _error(self, states: Vector, attempt: Attempt, doses: jit.Value) -> jit.Value:
        """The largest error as a multiple of what is allowed; NaN if the attempt has one."""
        peaks = [jit.maximum(abs(x), peak) for x, peak in zip(states, self.peaks.get(), strict=True)]
        self.peaks.set([jit.detach(peak) for peak in peaks])
        least = _FLOOR_OF_LARGEST * jit.largest([doses, *peaks]) + 1e-60
        ratios = [
            abs(error) / (0.5 * (abs(old) + abs(new)) + floor * peak + least)
            for error, old, new, floor, peak in zip(
                attempt.errors, states, attempt.states, self.floors, peaks, strict=True
            )
        ]
        return jit.detach(jit.largest(ratios) / self.tolerance)
