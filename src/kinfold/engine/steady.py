"""The steady state, as the fixed point of the map that one dosing interval applies to the states.

The map's Jacobian comes from cycles with one state nudged, which is exact for a linear system.
"""

from dataclasses import replace

from kinfold import jit
from kinfold.engine.doses import Dose
from kinfold.engine.fixed_point import MOST_ACCUMULATION, MOST_STEPS, FixedPoint
from kinfold.engine.pending import Pending
from kinfold.engine.plan import Plan
from kinfold.engine.status import Status
from kinfold.engine.system import System, Vector, slack
from kinfold.model.equations import RATE_STATES

_LINEAR_TOLERANCE = 1e-9
_UNNUDGED = -1


class SteadyState:
    """Call `begin`; then, for as long as `solving`, `start_cycle`, run one interval, and `end_cycle`."""

    def __init__(self, system: System, pending: Pending, order: int) -> None:
        self.system, self.pending, self.order = system, pending, order
        plan = system.plan
        self.linear = plan.solver in ("closed form", "matrix exponential")
        self.tracked = _tracked_states(plan)
        size = len(self.tracked)
        tolerance = jit.real(_LINEAR_TOLERANCE) if self.linear else jit.Buffer("tolerance")[0]
        self.search = FixedPoint(size, tolerance, self.linear)
        self.initial, self.aside, self.nudges = (
            jit.Cells(system.size),
            jit.Cells(system.size),
            jit.Cells(size),
        )
        self.nudged, self.period, self.amount, self._solving = (jit.Cell() for _ in range(4))
        self.most_cycles = (MOST_STEPS + order + 1) * (size + 1)

    @property
    def solving(self) -> jit.Value:
        return self._solving.value > 0

    def begin(self, interval: jit.Value, adds: jit.Value, initial: Vector) -> None:
        with jit.when(~adds):
            self.pending.cancel_all()
            self.system.subject.forget_doses()
        self.pending.set_aside()
        self.aside.set([jit.where(adds, state, 0) for state in self.system.states.get()])
        self.initial.set([x if s in self.tracked else jit.where(adds, 0, x) for s, x in enumerate(initial)])
        self.search.begin([initial[state] for state in self.tracked])
        # A constant infusion has no interval, and any will do.
        self.period.value = jit.where(interval > 0, interval, 1)
        self.nudged.value, self._solving.value = _UNNUDGED, 1

    def start_cycle(self, dose: Dose, interval: jit.Value, end: jit.Value) -> None:
        """Set up the interval before `end`, with every earlier dose of the series that is not yet in."""
        period, endless = self.period.value, interval.equals(0)
        lag, length = jit.where(endless, 0, dose.lag), jit.where(endless, period, dose.length)
        margin = slack(abs(end) + period)
        ahead = jit.floor((lag + margin) / period)
        phase = lag - ahead * period
        behind = jit.where(
            (dose.infused | dose.released) & ~endless, jit.floor((phase + length + margin) / period), 0
        )
        amount = jit.detach(jit.where(dose.infused, dose.size * length, dose.size))
        self.amount.value = jit.where(amount > 0, amount, 1)
        self.pending.cancel_active()
        for position in jit.count_each(jit.minimum(behind + ahead, self.pending.capacity) + 1):
            cycle = position - behind
            start = end + (cycle - 1) * period + phase
            self.pending.add(replace(dose, length=length), start, cycle < 0, jit.real(-1.0), end - period)
        states = self.initial.get()
        for k, (guess, nudge) in enumerate(zip(self.search.guess.get(), self.nudges.get(), strict=True)):
            states[self.tracked[k]] = guess + jit.where(self.nudged.value.equals(k), nudge, 0)
        self.system.states.set(states)

    def end_cycle(self) -> None:
        search, size, nudged = self.search, len(self.tracked), self.nudged.value
        found = [self.system.states.cells[state].value for state in self.tracked]
        with jit.when(nudged.equals(_UNNUDGED)):
            search.image.set(found)
            # The dose counts too: a trough can be so low that nothing is left to scale by.
            amount = self.amount.value
            sizes = [jit.detach(abs(x) + abs(y)) for x, y in zip(found, search.guess.get(), strict=True)]
            self.nudges.set([own + amount if self.linear else 1e-4 * (own + 1e-6 * amount) for own in sizes])
        nudge = jit.total(jit.where(nudged.equals(k), nudge, 0) for k, nudge in enumerate(self.nudges.get()))
        for column in jit.count(size):
            with jit.when(nudged.equals(column)):
                for row, (moved, still) in enumerate(zip(found, search.image.get(), strict=True)):
                    search.jacobian[column + row * size] = jit.detach((moved - still) / nudge)
        ready = ~search.needs_jacobian | (nudged >= size - 1)
        self.nudged.value = jit.where(ready, _UNNUDGED, nudged + 1)
        with jit.when(ready):
            search.improve(self.amount.value)
            self._finish_if_settled()

    def _finish_if_settled(self) -> None:
        search, states = self.search, self.initial.get()
        dosed = self.system.plan.dosed
        most = MOST_ACCUMULATION * (self.amount.value + jit.total(abs(states[state]) for state in dosed))
        for state, value in zip(self.tracked, search.guess.get(), strict=True):
            states[state] = value
        bounded = (jit.total(abs(states[state]) for state in dosed) < most) & search.endless.value.equals(0)
        in_time = (search.steps.value < MOST_STEPS) | (search.settled.value > 0)
        self.system.failure.require(bounded & in_time, Status.NO_STEADY_STATE)
        with jit.when(search.settled.value > self.order):
            self.system.states.set([a + b for a, b in zip(states, self.aside.get(), strict=True)])
            self.pending.take_up()
            self._solving.value = 0


def _tracked_states(plan: Plan) -> list[int]:
    """All but the rates of releases, which the doses set, and the states that only accumulate.

    Those, such as an AUC, are read by no tracked state, and are not dosed other than by a release.
    """
    nodes, dosing = plan.equations.nodes, plan.equations.dosing
    curves = [nodes[each.release] for each in dosing if each.release is not None]
    rates = {int(curve.constant) + order for curve in curves for order in range(RATE_STATES)}
    dosed = frozenset(plan.dosed).difference(plan.releases)
    reads = [plan.structure.reads[node] for node in plan.equations.derivatives]
    tracked = frozenset(range(len(reads)))
    while (needed := dosed.union(*(reads[state] for state in tracked))) != tracked:
        tracked = needed
    return sorted(tracked - rates)
