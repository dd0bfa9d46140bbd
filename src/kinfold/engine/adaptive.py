"""Step-size control for the embedded one-step methods.

Derivatives are those of the steps taken; a step is differentiated only where it ends on an event.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from kinfold import jit
from kinfold.engine.accuracy import Accuracy
from kinfold.engine.status import MOST_STEPS, Status
from kinfold.engine.switches import Switches
from kinfold.engine.system import Matrix, Slopes, System, Vector

# An explicit method is held back by stability when step times fastest rate is above the first number.
# It is stable up to 3.3. States at rest show no error beyond that, while their derivatives blow up.
_STABILITY_BOUND = 2.0
_LONGEST_STABLE = 3.0
# Feedback makes modes that swing rather than die out, so these get steps that are shorter by this factor.
_SWINGING = 4
# Held-back steps that are allowed at the start, and for each interval, before the system counts as stiff.
_PATIENCE = 400
_PATIENCE_PER_INTERVAL = 40
# A held-back step counts this often if, at its rate, the interval would take twice the steps that are left.
_HOPELESS = 40
# After a jump, error estimates miss what is not yet smooth and inputs that rise later: so start short.
_OPENING_SHARE = 1e-3
# Nothing warns of a smooth pulse in `t`; steps are at most this share of the subject's whole record.
_LONGEST_SHARE = 1 / 200
# In radians. A wave without amplitude shows no error, but still moves the derivatives.
_LONGEST_TURN = 1.0
# An interval that takes more steps may be chasing rounding errors, so these are then worked out.
_USUAL_STEPS = 100


class Attempt(NamedTuple):
    states: Vector
    errors: Vector
    # Of the slopes in the states, where the step began.
    jacobian: Matrix
    explicit: bool


Method = Callable[[Slopes, jit.Value, jit.Value, Vector], Attempt]


class Adaptive:
    def __init__(self, system: System, method: Method, observed: frozenset[int], record: jit.Value) -> None:
        self.system, self.method, self.record = system, method, record
        self.accuracy, self.switches = Accuracy(system, observed), Switches(system)
        self.step, self.fastest = jit.Cell(math.inf), jit.Cell(0)
        self.jumped, self.new_context, self.resting = jit.Cell(1), jit.Cell(0), jit.Cell(0)
        self.patience = jit.Cell(_PATIENCE)

    def prepare(self) -> None:
        self.new_context.value = 1

    def restart(self) -> None:
        self.jumped.value = 1

    def advance(self, start: jit.Value, span: jit.Value, rates: Vector) -> None:
        system, switches, failure = self.system, self.switches, self.system.failure
        length = jit.detach(abs(span))
        switches.start_interval(start, self.jumped.value > 0)
        with jit.when((self.jumped.value + self.new_context.value > 0) & (span > 0)):
            self._open(start, length, rates)
        self.patience.value += _PATIENCE_PER_INTERVAL
        elapsed, going, blur = jit.Cell(0), jit.Cell(1), jit.Cells(system.size)
        for taken in jit.repeat_while(lambda: (going.value > 0) & failure.alive, MOST_STEPS):
            if system.plan.structure.reads_clock:
                self._shorten(_LONGEST_SHARE * jit.maximum(self.record, length))
            self._follow_waves(start + elapsed.value)
            with jit.when(taken >= _USUAL_STEPS):
                blur.set(self._blur(start + elapsed.value))
            proposed, done, states = self.step.value, elapsed.value, system.states.get()
            aim = switches.aim(start + done, length, states, rates)
            last = 1.05 * proposed >= span - done
            aimed = (
                aim.landed | (aim.time_to_go < jit.where(last, span - done, proposed))
                if aim.distances
                else jit.FALSE
            )
            step = jit.where(aimed, aim.time_to_go, jit.where(last, span - done, proposed))
            system.require_defined(start + done, states)
            attempt = self.method(system.slopes(rates), start + done, step, states)
            kept, resting, error, change = self.accuracy.judge(
                states,
                attempt.states,
                attempt.errors,
                blur.get(),
                may_cross=aimed,
                share=jit.detach(abs(step)) / length,
            )
            overshot = switches.overshot(aim, aimed, start + done + step, kept) & (abs(step) > 1e-9 * length)
            accepted = (error <= 1) & ~overshot
            system.states.set([jit.where(accepted, *pair) for pair in zip(kept, states, strict=True)])
            elapsed.value = jit.where(accepted, done + jit.where(aimed, step, jit.detach(step)), done)
            going.value = ~(accepted & last & ~aimed)

            step = jit.detach(abs(step))
            self.resting.value = jit.total(resting)
            following = step * jit.where(overshot, 0.5, self._growth(error, change))
            cut_short = accepted & (last | aimed) & (following >= step)
            self.step.value = jit.where(cut_short, jit.maximum(following, proposed), following)
            self._mind_stability(states, resting, attempt, accepted, step, jit.detach(span - done))
            flipped = switches.settle(aim, aimed, accepted)
            self._shorten(jit.where(flipped, _OPENING_SHARE * length, math.inf))
            failure.require(accepted | (following > 1e-15 * done + 1e-40 * length), Status.NOT_FINITE)
        failure.require(going.value.equals(0), Status.TOO_MANY_STEPS)

    def _open(self, time: jit.Value, length: jit.Value, rates: Vector) -> None:
        """Start short after a jump; and at rest under new covariates, whose rates no step has seen."""
        with jit.when(self.jumped.value + self.resting.value > 0):
            self._shorten(0.25 / self.fastest.value)
            with jit.when(self.new_context.value > 0):
                states = [jit.variable(state) for state in self.system.states.get()]
                jacobian = jit.jacobian(self.system.slopes(rates)(time, states), states)
                self._shorten(0.25 / _fastest_loss(jacobian))
        self._shorten(jit.where(self.jumped.value > 0, _OPENING_SHARE * length, math.inf))
        self.jumped.value = self.new_context.value = 0

    def _follow_waves(self, time: jit.Value) -> None:
        if angles := self.system.plan.structure.angles:
            time = jit.variable(time)
            found = self.system.formulas.evaluator()(angles, time, self.system.states.get())
            speed = jit.largest(abs(row[0]) for row in jit.jacobian(found, [time]))
            self._shorten(_LONGEST_TURN / jit.detach(speed))

    def _blur(self, time: jit.Value) -> Vector:
        """The sizes at which a step's rounding alone would use up the error allowed.

        All digits of a slope can cancel, as in the quadratic of a binding at equilibrium, or in the time
        since a late dose.
        """
        time, *states = inputs = [jit.variable(each) for each in (time, *self.system.states.get())]
        slopes = self.system.slopes([0] * len(states))(time, states)
        jacobian, errors = jit.jacobian(slopes, states), jit.rounding_errors(slopes, inputs)
        added = [error / (1 / self.step.value + abs(jacobian[k][k])) for k, error in enumerate(errors)]
        return [jit.detach(jit.where(jit.finite(each), each / self.accuracy.tolerance, 0)) for each in added]

    def _shorten(self, longest: jit.Value) -> None:
        self.step.value = jit.where((longest < self.step.value) & (longest > 0), longest, self.step.value)

    def _growth(self, error: jit.Value, change: jit.Value) -> jit.Value:
        # States at rest show no error while their derivatives may still move; slow growth resolves those.
        usual = 2 if self.system.plan.structure.forced else 4
        most = jit.where(change < 0.1, 1.25, jit.where(self.resting.value > 0, 1.5, usual))
        # The fourth root suits both methods, and is quicker than a general power.
        growth = jit.minimum(0.85 / jit.sqrt(jit.sqrt(error)), most)
        return jit.where(growth > 0.2, growth, 0.2)

    def _mind_stability(
        self,
        before: Vector,
        resting: Vector,
        attempt: Attempt,
        accepted: jit.Value,
        step: jit.Value,
        to_go: jit.Value,
    ) -> None:
        usual = self.fastest.value = _fastest_loss(attempt.jacobian)
        if not attempt.explicit:
            return
        with jit.when(accepted & (self.resting.value > 0)):
            rates = _driving_rates(attempt.jacobian, before, usual)
            at_rest = jit.largest(jit.where(*pair, 0) for pair in zip(resting, rates, strict=True))
            self.fastest.value = jit.detach(jit.maximum(usual, _SWINGING * at_rest))
        self._shorten(_LONGEST_STABLE / self.fastest.value)
        # The stiff solver would step over the swings, so feedback alone is borne for longer.
        held_back = accepted & (step * self.fastest.value > _STABILITY_BOUND)
        cost = jit.where(to_go * usual > 2 * _LONGEST_STABLE * self.patience.value, _HOPELESS, 1)
        self.patience.value -= jit.where(held_back, jit.where(step * usual > _STABILITY_BOUND, cost, 0.1), 0)
        self.system.failure.require(self.patience.value > 0, Status.WRONG_SOLVER)


def _fastest_loss(jacobian: Matrix) -> jit.Value:
    """For compartments, both the trace and twice its largest term bound the eigenvalues."""
    losses = [abs(row[state]) for state, row in enumerate(jacobian)]
    return jit.detach(jit.minimum(jit.total(losses), 2 * jit.largest(losses)))


def _driving_rates(jacobian: Matrix, states: Vector, usual_rate: jit.Value) -> Vector:
    """Each row's Gershgorin radius, with each state as its own unit: feedback can outrun every loss.

    A state at 0, such as a departure from baseline, takes its size from those that drive it.
    """
    sizes = [abs(state) for state in states]
    others = [[abs(entry) * (j != k) for j, entry in enumerate(row)] for k, row in enumerate(jacobian)]
    for k, row in enumerate(others):
        driven = jit.dot(row, sizes) / usual_rate
        sizes[k] = jit.where(sizes[k].equals(0) & jit.finite(driven), driven, sizes[k])
    return [jit.dot(row, sizes) / size for row, size in zip(others, sizes, strict=True)]
