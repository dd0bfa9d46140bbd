"""One subject's last period, carried on past its rows with any further doses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats, Indices
from kinfold.data import Events
from kinfold.data.schedule import Contexts, Doses, Schedule
from kinfold.engine import Engine, Status, predict
from kinfold.engine.effects import layout_of
from kinfold.errors import AnalysisError
from kinfold.model import Model

# A share of draws that is too small to move a probability by its stated accuracy.
NEGLIGIBLE = 0.002


@dataclass(frozen=True)
class Route:
    """How a dose is given. With neither an infusion's length nor a code, it is a bolus."""

    state: int
    infusion: float = 0.0
    # MODELLED_RATE, MODELLED_DURATION or 0.
    code: float = 0.0

    @property
    def length(self) -> float | None:
        """None where the model gives it."""
        return None if self.code else self.infusion

    def doses(self, amounts: Floats, intervals: Floats | None = None) -> Doses:
        """With `intervals`, each is a steady state."""
        zeros, state = np.zeros(len(amounts)), np.full(len(amounts), self.state, np.int32)
        steady, repeat = np.full_like(state, intervals is not None), np.zeros_like(state)
        intervals = zeros if intervals is None else intervals
        return Doses(state, amounts, zeros + self.code, zeros + self.infusion, intervals, steady, repeat)


@dataclass(frozen=True, eq=False)
class Future:
    """Doses to come, at rising times. Each row of `amounts` is an alternative."""

    route: Route
    times: Floats
    amounts: Floats


class Timeline:
    """Covariates stay at their last value. The first dose to come opens a new occasion at every level."""

    def __init__(
        self, model: Model, events: Events, subject: int, machine: jit.Machine, now: float | None = None
    ) -> None:
        """With a `now` that lies past the last row, ADDL goes on until then."""
        self.model, self.machine, self.parameters = model, machine, model.parameter_values()
        if now is not None and events.schedule.doses.repeat.any():
            events = events.with_times([now])
        self._events, table = events, events.schedule
        first, stop = table.starts[subject : subject + 2]
        self.steps = np.arange(first + np.flatnonzero(table.reset[first:stop])[-1], stop)
        self.table, self.start = table, float(table.time[self.steps[0]])
        self.now = float(table.time[stop - 1]) if now is None else now
        dosed = self.steps[table.dose[self.steps] >= 0]
        # The doses so far: their times, and their positions in `table.doses`.
        self.dose_times, self.dose_entries = table.time[dosed], table.dose[dosed]

        known, self._present = table.contexts, int(table.own[stop - 1])
        self.coming = len(known.anchor)
        self._contexts = Contexts(
            np.vstack([known.covariates, known.covariates[self._present]]),
            np.vstack([known.slopes, np.zeros(known.slopes.shape[1])]),
            np.append(known.anchor, 0),
            np.vstack([known.occasions, known.occasions[table.own[first:stop]].max(0) + 1]).astype(np.int32),
        )
        # Every schedule ends in the coming occasion, and so has this layout of the random effects.
        self.layout = layout_of(model.equations, self.alone(np.zeros((1, 1)), table.doses))

    def alone(self, times: Floats, doses: Doses, entries: Indices | None = None) -> Schedule:
        """A subject for each row of `times`, with no past: it has its entry of `doses` at its first time."""
        (count, width), dose = times.shape, np.full(times.shape, -1, np.int32)
        dose[:, 0] = -1 if entries is None else entries
        context = np.full(count * width, self.coming, np.int32)
        return self._schedule(times, dose, context, context, doses)

    def values(
        self, nodes: Sequence[int], effects: Floats, times: Floats, future: Future | None = None
    ) -> Floats:
        """(nodes, alternatives, draws, times), each after the events at its time. Draws that fail are NaN."""
        table, steps = self.table, self.steps
        coming = future.times if future else np.empty(0)
        options = len(future.amounts) if future else 1
        time = np.concatenate([table.time[steps], coming, times])
        time = np.append(time, time.max())
        order = np.argsort(time, kind="stable")
        # An added step lies in the interval that the next row ends, or else in the last occasion so far.
        following = steps[0] + np.cumsum(order < len(steps))
        context = np.where(following > steps[-1], self._present, table.held[np.minimum(following, steps[-1])])
        opening = np.flatnonzero(order == len(steps))[0] if len(coming) else len(order) - 1
        held, own = context.copy(), context.copy()
        held[opening + 1 :] = own[opening:] = self.coming
        held[order < len(steps)], own[order < len(steps)] = table.held[steps], table.own[steps]

        dose, doses = np.full((options, len(time)), -1, np.int32), table.doses
        dose[:, : len(steps)] = table.dose[steps]
        if future:
            added = future.route.doses(future.amounts.ravel())
            entries = len(doses.amount) + np.arange(future.amounts.size).reshape(future.amounts.shape)
            dose[:, len(steps) : len(steps) + len(coming)] = entries
            doses = Doses(
                *(np.append(*pair) for pair in zip(vars(doses).values(), vars(added).values(), strict=True))
            )
        schedule = self._schedule(
            np.tile(time[order], (options, 1)),
            dose[:, order],
            np.tile(held, options),
            np.tile(own, options),
            doses,
        )
        subjects = np.arange(options, dtype=np.int32).repeat(len(effects))
        engine = Engine(self.model.equations, schedule, self.machine)
        solved = predict(engine, nodes, self.parameters, np.tile(effects, (options, 1)), subjects)
        self.require_few(solved.outcome.status)
        places = order.argsort()[len(steps) + len(coming) : -1]
        return solved.values.reshape(len(nodes), options, len(effects), -1).take(places, axis=-1)

    def require_few(self, failures: Indices) -> None:
        """Raise an error unless those of the statuses that are not 0 can be neglected."""
        if np.count_nonzero(failures) > NEGLIGIBLE * len(failures):
            raise AnalysisError(
                f"{self._events.locate(int(self.steps[-1]))}: for {np.mean(failures > 0):.1%} of the "
                "patients "
                f"that these rows could belong to, {Status(failures[failures > 0][0]).reason}."
            )

    def _schedule(self, times: Floats, dose: Indices, held: Indices, own: Indices, doses: Doses) -> Schedule:
        (count, width), reset = times.shape, np.zeros(times.shape, np.int32)
        reset[:, 0] = 1
        return replace(
            self.table,
            subjects=("",) * count,
            starts=np.arange(count + 1, dtype=np.int32) * width,
            time=times.ravel(),
            row=np.full(times.size, -1, np.int32),
            reset=reset.ravel(),
            dose=dose.ravel(),
            held=held.astype(np.int32, copy=False),
            own=own.astype(np.int32, copy=False),
            doses=doses,
            contexts=self._contexts,
        )


def just_before(times: Floats) -> Floats:
    """Early enough that the engine does not take it for the same time."""
    return times - 1e-10 * np.maximum(abs(times), 1)
