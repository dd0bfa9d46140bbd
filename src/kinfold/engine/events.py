"""The one event loop. Simulation and estimation both walk a subject's schedule through it."""

from collections.abc import Iterator, Sequence

from kinfold import jit
from kinfold.engine.adaptive import Adaptive
from kinfold.engine.closed_form import ClosedForm
from kinfold.engine.dormand_prince import dormand_prince
from kinfold.engine.doses import dosing_nodes, read_dose
from kinfold.engine.formulas import Formulas, Subject
from kinfold.engine.ladder import Ladder
from kinfold.engine.pending import NO_SLOT, Pending
from kinfold.engine.plan import Plan
from kinfold.engine.rodas import rodas4
from kinfold.engine.status import Failure, Status
from kinfold.engine.steady import SteadyState
from kinfold.engine.system import Propagator, System, Vector, slack

_TIME = jit.Buffer("time")
_RESET, _DOSE, _HELD, _OWN = (jit.Buffer(name, "int32") for name in ("reset", "dose", "held", "own"))


def current_job() -> jit.Value:
    """The job, a pair of subject and parameter values, that a lane works on."""
    return jit.Buffer("jobs", "int32")[jit.lane()]


class Walk:
    """One pass over a job's steps. `outputs` are the nodes that may be asked for on the way.

    `order` is the highest derivative that the caller will take.
    """

    def __init__(
        self,
        plan: Plan,
        job: jit.Value,
        parameters: jit.Array,
        effects: jit.Array,
        outputs: Sequence[int],
        order: int,
    ) -> None:
        self.plan = plan
        subject, starts = jit.Buffer("subjects", "int32")[job], jit.Buffer("starts", "int32")
        self.first, self._stop = starts[subject], starts[subject + 1]
        self.failure = Failure()
        self._subject = Subject(plan.equations, parameters, effects)
        self._system = System(plan, self._subject, self.failure)
        self._row = Formulas(self._subject, [*outputs, *plan.equations.initial, *dosing_nodes(plan)])
        self._pending = Pending(self._system)
        self._steady = SteadyState(self._system, self._pending, order) if plan.steady_state else None
        self._propagator = self._choose_propagator(outputs)
        self._now, self._time = jit.Cell(), jit.Cell()

    def _choose_propagator(self, outputs: Sequence[int]) -> Propagator:
        if self.plan.solver == "closed form":
            return ClosedForm(self._system)
        if self.plan.solver == "matrix exponential":
            last_span = _TIME[self._stop - 1] - _TIME[jit.maximum(self._stop - 2, self.first)]
            return Ladder(self._system, jit.where(last_span > 1e-3, last_span, 1))
        observed = frozenset[int]().union(*(self.plan.structure.reads[node] for node in outputs))
        method = rodas4 if self.plan.solver == "Rodas4" else dormand_prince
        return Adaptive(self._system, method, observed, _TIME[self._stop - 1] - _TIME[self.first])

    def steps(self) -> Iterator[jit.Value]:
        """Loops over the steps, each after its own events, for the lanes that have not failed."""
        for position in jit.count_each(self._stop - self.first):
            with jit.when(self.failure.alive):
                step = self.failure.step.value = self.first + position
                self._time.value = _TIME[step]
                self._take(step)
                self.failure.require(jit.finite(jit.total(self._system.states.get())), Status.NOT_FINITE)
                with jit.when(self.failure.alive):
                    yield step

    def evaluate(self, nodes: Sequence[int]) -> Vector:
        return self._row.evaluator()(nodes, self._time.value, self._system.states.get())

    def _take(self, step: jit.Value) -> None:
        """Arrive, reset, find the steady state, dose; the propagator's code appears only once."""
        time, own, held, number = self._time.value, _OWN[step], _HELD[step], _DOSE[step]
        with jit.when(own.differs(self._row.context.value)):
            self._row.load(own)
        with jit.when(_RESET[step] > 0):
            self._reset(time)
        steady = self._steady
        if steady is None and not self.plan.doses_wait:
            self._advance(held, time, time)
            with jit.when(number >= 0):
                self._dose(number, own, jit.TRUE)
            return

        arriving, undosed, going = jit.Cell(1), jit.Cell(number >= 0), jit.Cell(1)
        most_rounds = 2 + (steady.most_cycles if steady else 0)
        for _ in jit.repeat_while(lambda: (going.value > 0) & self.failure.alive, most_rounds):
            # An event at the very end of a cycle belongs to the next one.
            cycling = steady.solving if steady else jit.FALSE
            margin = slack(abs(time) + steady.period.value) if steady else 0
            horizon = jit.where(cycling, time - margin, time + slack(time))
            self._advance(jit.where(cycling, own, held), time, horizon)
            going.value = 0
            with jit.when(undosed.value > 0):
                if steady:
                    self._move_steady_state_on(steady, number, arriving.value > 0)
                cycles = steady.solving if steady else jit.FALSE
                due = self._dose(number, own, ~cycles)
                undosed.value, going.value, arriving.value = cycles, cycles | due, 0
        self.failure.require(going.value.equals(0), Status.NO_STEADY_STATE)

    def _reset(self, time: jit.Value) -> None:
        self._subject.forget_doses()
        initial = self._row.evaluator()(self.plan.equations.initial, time)
        self._system.states.set(initial)
        self._system.began_empty.set([jit.real(amount.equals(0)) for amount in initial])
        self._pending.cancel_all()
        self._propagator.restart()
        self._now.value = time

    def _move_steady_state_on(self, steady: SteadyState, number: jit.Value, arriving: jit.Value) -> None:
        with jit.when(steady.solving):
            steady.end_cycle()
        kind = jit.Buffer("dose_steady", "int32")[number]
        with jit.when(arriving & (kind > 0)):
            initial = self._row.evaluator()(self.plan.equations.initial, self._time.value)
            steady.begin(jit.Buffer("dose_interval")[number], kind.equals(2), initial)

    def _dose(self, number: jit.Value, own: jit.Value, itself: jit.Value) -> jit.Value:
        """Give the row's dose itself, or else start a cycle of it. True where it has yet to enter, now."""
        time = given = self._time.value
        dose = read_dose(self.plan, self._row, self.failure, number, time)
        if self._steady:
            interval = jit.Buffer("dose_interval")[number]
            with jit.when(~itself):
                self._now.value = time - self._steady.period.value
                self._steady.start_cycle(dose, interval, time)
            given = jit.where(itself, time, time - self._steady.period.value)
            # A constant infusion stops at its row.
            itself &= ~((jit.Buffer("dose_steady", "int32")[number] > 0) & interval.equals(0))
        for state in self.plan.dosed:
            with jit.when(dose.state.equals(state)):
                self._subject.note_dose(state, jit.Buffer("dose_amount")[number], given)
        self._propagator.restart()
        with jit.when(itself):
            late = (dose.lag > 0) | (jit.Buffer("dose_repeat", "int32")[number] > 0)
            self._pending.give(dose, time, jit.where(late, own, -1))
        if self.plan.releases:
            # One more round, which also sets their rates.
            return itself
        return itself & dose.lag.equals(0) if self.plan.doses_wait else jit.FALSE

    def _advance(self, context: jit.Value, target: jit.Value, horizon: jit.Value) -> None:
        """Move to `target`, attending on the way to each event up to `horizon`."""
        system, plan = self._system, self.plan
        with jit.when(context.differs(system.formulas.context.value)):
            system.formulas.load(context)
            self._propagator.prepare()
        if not (plan.infused or plan.doses_wait or plan.steady_state):
            self._propagate(target, [jit.real(0.0)] * system.size)
            return
        going = jit.Cell(1)
        for _ in jit.repeat_while(
            lambda: (going.value > 0) & self.failure.alive,
            self._pending.most_events * self._pending.capacity + 1,
        ):
            stop = jit.Cell(target)
            slot, rates = self._pending.look_ahead(stop, horizon)
            interrupted = slot.differs(NO_SLOT)
            self._pending.set_release_rates(self._now.value)
            self._propagate(stop.value, rates)
            with jit.when(interrupted), jit.when(self._pending.attend(slot)):
                self._propagator.restart()
            going.value = interrupted

    def _propagate(self, stop: jit.Value, rates: Vector) -> None:
        now = self._now.value
        # Where parameters move the events, even an empty interval has a derivative.
        moving = any(
            dosing.lag is not None
            or dosing.release is not None
            or (state in self.plan.infused and any(node is not None for node in dosing))
            for state, dosing in self.plan.dosing.items()
        )
        with jit.when(jit.TRUE if moving else stop.differs(now)):
            self._propagator.advance(now, stop - now, rates)
        self._now.value = stop
