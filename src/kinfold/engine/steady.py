"""The steady state, as the fixed point of the map that one dosing interval applies to the states.

Newton's method finds it. The map's Jacobian comes from cycles with one state nudged, which is exact
for a linear system. That Jacobian is not differentiated; instead each further Newton step at the fixed
point makes one more order of derivative right.
"""

from dataclasses import replace

from kinfold import jit
from kinfold.engine.doses import Dose
from kinfold.engine.elimination import Elimination
from kinfold.engine.pending import Pending
from kinfold.engine.status import Status
from kinfold.engine.system import System, Vector, slack

_MOST_NEWTON_STEPS = 60
# States that are this many times what the first interval leaves are taken to grow without end.
_MOST_ACCUMULATION = 1e9
_UNNUDGED = -1


class SteadyState:
    """Call `begin`; then, for as long as `solving`, `start_cycle`, run one interval, and `end_cycle`."""

    def __init__(self, system: System, pending: Pending, order: int) -> None:
        self.system, self.pending, self.order = system, pending, order
        plan = system.plan
        self.linear = plan.solver in ("closed form", "matrix exponential")
        # A state that nothing reads, such as an AUC, only accumulates.
        read = frozenset(plan.dosed).union(*(plan.structure.reads[d] for d in plan.equations.derivatives))
        self.tracked = sorted(read)
        size = len(self.tracked)
        self.guess, self.image, self.nudges = jit.Cells(size), jit.Cells(size), jit.Cells(size)
        self.initial, self.aside = jit.Cells(system.size), jit.Cells(system.size)
        self.jacobian = jit.Array(size * size)
        self.nudged, self.steps, self.settled, self.first_size = (jit.Cell() for _ in range(4))
        self.period, self._solving = jit.Cell(), jit.Cell(0)
        self.most_cycles = (_MOST_NEWTON_STEPS + order) * (size + 1)

    @property
    def solving(self) -> jit.Value:
        return self._solving.value > 0

    def begin(self, interval: jit.Value, adds: jit.Value, initial: Vector) -> None:
        with jit.when(~adds):
            self.pending.cancel_all()
            self.system.subject.forget_doses()
        self.pending.set_aside()
        self.aside.set([jit.where(adds, state, 0) for state in self.system.states.get()])
        self.initial.set(
            [jit.where(adds & (jit.real(s not in self.tracked) > 0), 0, x) for s, x in enumerate(initial)]
        )
        self.guess.set([jit.real(0.0) if self.linear else initial[state] for state in self.tracked])
        # A constant infusion has no interval, and any will do.
        self.period.value = jit.where(interval > 0, interval, 1)
        self.nudged.value, self.steps.value, self.settled.value = _UNNUDGED, 0, 0
        self._solving.value = 1

    def start_cycle(self, dose: Dose, interval: jit.Value, end: jit.Value) -> None:
        """Set up the interval before `end`, with every earlier dose of the series that is not yet in."""
        period, endless = self.period.value, interval.equals(0)
        lag, length = jit.where(endless, 0, dose.lag), jit.where(endless, period, dose.length)
        margin = slack(abs(end) + period)
        ahead = jit.floor((lag + margin) / period)
        phase = lag - ahead * period
        behind = jit.where(dose.infused & ~endless, jit.floor((phase + length + margin) / period), 0)
        self.pending.cancel_active()
        for position in jit.count_each(jit.minimum(behind + ahead, self.pending.capacity) + 1):
            cycle = position - behind
            start = end + (cycle - 1) * period + phase
            self.pending.add(replace(dose, length=length), start, cycle < 0, jit.real(-1.0))
        states = self.initial.get()
        for k, (guess, nudge) in enumerate(zip(self.guess.get(), self.nudges.get(), strict=True)):
            states[self.tracked[k]] = guess + jit.where(self.nudged.value.equals(k), nudge, 0)
        self.system.states.set(states)

    def end_cycle(self) -> None:
        size, nudged = len(self.tracked), self.nudged.value
        found = [self.system.states.cells[state].value for state in self.tracked]
        with jit.when(nudged.equals(_UNNUDGED)):
            self.image.set(found)
            sizes = [jit.detach(abs(x) + abs(y)) for x, y in zip(found, self.guess.get(), strict=True)]
            # The dose counts too: a trough can be so low that nothing is left to scale by.
            whole = jit.total([*sizes, *self.system.subject.last_amount.get()])
            whole = jit.where(whole > 0, whole, 1)
            self.nudges.set([whole if self.linear else 1e-4 * (own + 1e-6 * whole) for own in sizes])
            self.first_size.value = jit.where(self.steps.value.equals(0), whole, self.first_size.value)
        nudge = jit.total(jit.where(nudged.equals(k), nudge, 0) for k, nudge in enumerate(self.nudges.get()))
        for column in jit.count(size):
            with jit.when(nudged.equals(column)):
                for row, (moved, still) in enumerate(zip(found, self.image.get(), strict=True)):
                    self.jacobian[column + row * size] = jit.detach((moved - still) / nudge)
        ready = (self.settled.value > 0) | (nudged >= size - 1)
        self.nudged.value = jit.where(ready, _UNNUDGED, nudged + 1)
        with jit.when(ready):
            self._newton_step()

    def _newton_step(self) -> None:
        span = range(len(self.tracked))
        guess, image = self.guess.get(), self.image.get()
        solver = Elimination([[(i == j) - self.jacobian[i * len(span) + j] for j in span] for i in span])
        steps = solver.solve([image[i] - guess[i] for i in span])
        improved = [guess[i] + steps[i] for i in span]
        whole = jit.total(map(abs, improved))
        exists = whole < _MOST_ACCUMULATION * self.first_size.value
        if self.linear:
            # A system that grows has a fixed point too, on the other side of 0.
            exists &= jit.dot(improved, image) >= 0
            self.settled.value += 1
        else:
            floor = 1e-9 * whole
            # After many steps, what is left is the solver's own error, magnified by slow accumulation.
            tolerance = jit.Buffer("tolerance")[0] * jit.where(
                self.steps.value < _MOST_NEWTON_STEPS / 2, 1, 10
            )
            unsettled = jit.total(abs(steps[i]) > tolerance * (abs(improved[i]) + floor) for i in span)
            self.settled.value += (self.settled.value > 0) | unsettled.equals(0)
            # Far from the answer Newton can overshoot into negative amounts; one more dose never does.
            overshoots = jit.total((improved[i] < -floor) & (image[i] >= 0) for i in span) > 0
            improved = [jit.where(overshoots, image[i], improved[i]) for i in span]
            exists = (exists | overshoots) & (
                (self.steps.value < _MOST_NEWTON_STEPS) | (self.settled.value > 0)
            )
        self.system.failure.require(exists, Status.NO_STEADY_STATE)
        self.guess.set(improved)
        self.steps.value += 1
        with jit.when(self.settled.value > self.order):
            states = self.initial.get()
            for state, value in zip(self.tracked, improved, strict=True):
                states[state] = value
            self.system.states.set([a + b for a, b in zip(states, self.aside.get(), strict=True)])
            self.pending.take_up()
            self._solving.value = 0
