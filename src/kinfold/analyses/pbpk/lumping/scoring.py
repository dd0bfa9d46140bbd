"""How far reduced models are from the full one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kinfold import jit
from kinfold.analyses.pbpk.lumping.partitions import Allowed, Partition
from kinfold.analyses.pbpk.lumping.projection import Frame, projected
from kinfold.analyses.pbpk.lumping.scenario import Courses, Scenario
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.arrays import Floats
from kinfold.engine import Engine
from kinfold.engine.events import Walk, current_job
from kinfold.engine.plan import Plan
from kinfold.engine.predictions import job_rows, read_row
from kinfold.engine.structure import structure_of
from kinfold.errors import InputError

Criterion = Literal["amounts", "output"]

# Steps times states in one call of the engine. It bounds the wait after Ctrl-C.
_BATCH = 10_000_000
# The size of the reduced equations' Jacobian, which sets how long they take to compile.
_MOST_TERMS = 64_000
# About how many steps of a linear model one of a non-linear model is worth.
NONLINEAR_COST = 20


@dataclass(frozen=True)
class Score:
    """Infinite where the reduced model could not be solved."""

    partition: Partition
    # The squared differences in each lump's amount, summed over lumps and times; the mean over pairs.
    amounts: float
    # Per output, the mean and the largest of |reduced / full - 1| over times and pairs.
    errors: tuple[float, ...]
    peaks: tuple[float, ...]

    @property
    def error(self) -> float:
        return max(self.errors)

    @property
    def max_error(self) -> float:
        return max(self.peaks)

    def by(self, criterion: Criterion) -> float:
        return self.amounts if criterion == "amounts" else self.error


class Judge:
    """Scores partitions without writing them out, with one kernel for each number of lumps."""

    def __init__(self, shares: Shares, allowed: Allowed, scenario: Scenario) -> None:
        self.shares, self.allowed, self.scenario = shares, allowed, scenario
        states = shares.model.states
        self.linear = structure_of(shares.model.equations).linear
        self.movable = tuple(sorted(state for lump in allowed.merging for state in lump))
        self.lone = tuple(state for state in range(len(states)) if state not in self.movable)
        # Squares of different units cannot be added, so states in other units are left out.
        units = {states[state].unit for state in self.movable}
        self.counted = tuple(state.unit in units for state in states)
        self._dosed = np.unique(scenario.events.schedule.doses.state).tolist()
        self._engines: dict[Frame, tuple[Engine, tuple[int, ...]]] = {}

    def scores(
        self, partitions: Sequence[Partition], full: Courses, pairs: int, spare: int = 0
    ) -> list[Score]:
        """On the first `pairs` of `full`. With `spare` empty lumps, several sizes can share a kernel."""
        pairs, scores = min(pairs, len(full.pairs)), {}
        points = np.maximum(np.count_nonzero(full.reciprocals[: full.starts[pairs]], axis=0), 1)
        framed: dict[Frame, dict[Partition, list[int]]] = {}
        for partition in partitions:
            frame, labels = self._placed(partition, spare)
            framed.setdefault(frame, {})[partition] = labels
        for frame, labelled in framed.items():
            rows = np.array(list(labelled.values()), float)
            work = len(rows) * int(full.starts[pairs]) * frame.room * (1 if self.linear else NONLINEAR_COST)
            batches = np.array_split(rows, min(work // _BATCH + 1, len(rows)))
            sums = np.concatenate([self._run(frame, batch, full, pairs) for batch in batches])
            amounts, errors, peaks = np.split(sums, [1, 1 + len(points)], axis=2)
            for partition, amount, error, peak in zip(
                labelled,
                amounts.mean((1, 2)).tolist(),
                (errors.sum(1) / points).tolist(),
                peaks.max(1).tolist(),
                strict=True,
            ):
                scores[partition] = Score(partition, amount, tuple(error), tuple(peak))
        return [scores[partition] for partition in partitions]

    def compare(self, partition: Partition, reduced: Courses, full: Courses) -> Score:
        """The same score for a model that was solved by itself, whose states are the lumps in order."""
        lumping = np.array([[state in lump for lump in partition] for state in range(len(self.counted))])
        counted = [self.counted[lump[0]] for lump in partition]
        gaps = (full.states @ lumping.astype(float) - reduced.states)[full.judged][:, counted]
        relative = []
        for own, true, reciprocal in zip(reduced.outputs.T, full.outputs.T, full.reciprocals.T, strict=True):
            counts = reciprocal > 0
            relative.append(np.abs(own[counts] - true[counts]) * reciprocal[counts])
        return Score(
            partition,
            float(np.square(gaps).sum() / len(full.pairs)),
            tuple(float(errors.mean()) for errors in relative),
            tuple(float(errors.max()) for errors in relative),
        )

    def _placed(self, partition: Partition, spare: int) -> tuple[Frame, list[int]]:
        """Dosed lumps come first, so that most partitions send each dose to the same place."""
        lumps = [lump for lump in partition if lump[0] not in self.lone]
        for state in reversed(self._dosed):
            lumps.sort(key=lambda lump: state not in lump)
        label = {state: place for place, lump in enumerate(lumps) for state in lump}
        routes = tuple(
            (state, len(self.lone) + label[state] if state in label else self.lone.index(state))
            for state in self._dosed
        )
        frame = Frame(self.lone, self.movable, len(lumps) + spare, routes)
        return frame, [label[state] for state in self.movable]

    def _engine(self, frame: Frame) -> tuple[Engine, tuple[int, ...]]:
        if len(frame.movable) * frame.room**2 > _MOST_TERMS:
            raise InputError(
                f"Sharing {len(frame.movable)} states among {frame.room} lumps is past the limit: states "
                f"times lumps squared may be {_MOST_TERMS:,}. Ask for fewer states, or leave more --alone."
            )
        if frame not in self._engines:
            equations, outputs = projected(self.shares, frame, self.scenario.outputs)
            schedule, routes = self.scenario.events.schedule, dict(frame.routes)
            targets = np.array([routes[state] for state in schedule.doses.state.tolist()], np.int32)
            schedule = replace(schedule, doses=replace(schedule.doses, state=targets))
            # The closed form would take these for compartments that all exchange with each other.
            engine = Engine(
                equations,
                schedule,
                self.scenario.machine,
                solver="matrix exponential" if self.linear else None,
            )
            self._engines[frame] = engine, outputs
        return self._engines[frame]

    def _run(self, frame: Frame, labels: Floats, full: Courses, pairs: int) -> Floats:
        """(partitions, pairs, sums). Neighbouring lanes share a pair, and so read the same memory."""
        engine, outputs = self._engine(frame)
        pair = np.arange(pairs).repeat(len(labels))
        parameters = np.hstack([full.pairs.parameters[pair], np.tile(labels, (pairs, 1))])
        sums = np.empty((len(pair), 1 + 2 * len(outputs)))
        arguments = {
            **job_rows("parameters", parameters, *parameters.shape),
            **job_rows("effects", np.zeros(len(engine.layout)), len(pair), len(engine.layout)),
            "full_starts": full.starts[pair],
            "full_states": full.states,
            "full_outputs": full.outputs,
            "reciprocals": full.reciprocals,
            "judged": self.scenario.judged.astype(np.int32),
            "sums": sums,
        }
        outcome = engine.run(_kernel, (frame, self.counted, outputs), full.pairs.subjects[pair], arguments)
        sums[(outcome.status != 0) | np.isnan(sums).any(1)] = np.inf
        return sums.reshape(pairs, len(labels), -1).swapaxes(0, 1)


def _kernel(plan: Plan, frame: Frame, counted: tuple[bool, ...], outputs: tuple[int, ...]) -> None:
    """Sums as it goes: the courses of a thousand candidates would take longer to store than to find."""
    job, equations = current_job(), plan.equations
    states = sorted(
        (node.constant, position)
        for position, node in enumerate(equations.nodes)
        if node.operation == "state"
    )
    nodes = [*outputs, *(position for _, position in states)]
    parameters = read_row("parameters", job, equations.parameter_count)
    walk = Walk(plan, job, parameters, read_row("effects", job, jit.size("effect_count")), nodes, order=0)
    shift = jit.Buffer("full_starts", "int32")[job] - walk.first
    squares, errors, peaks = jit.Cell(), jit.Cells(len(outputs)), jit.Cells(len(outputs))
    for step in walk.steps():
        with jit.when(jit.Buffer("judged", "int32")[step] > 0):
            values, row = walk.evaluate(nodes), shift + step
            true = [jit.Buffer("full_states")[row * len(counted) + state] for state in range(len(counted))]
            first = equations.parameter_count - len(frame.movable)
            labels = {state: parameters[place] for place, state in enumerate(frame.movable, first)}
            lumped = [true[state] if counted[state] else None for state in frame.lone] + [
                jit.total(jit.where(label.equals(lump), true[state], 0) for state, label in labels.items())
                for lump in range(frame.room)
            ]
            gaps = [
                value - amount
                for (state, _), value in zip(states, values[len(outputs) :], strict=True)
                if (amount := lumped[int(state)]) is not None
            ]
            squares.value += jit.dot(gaps, gaps)
            for output, (error, peak) in enumerate(zip(errors.cells, peaks.cells, strict=True)):
                place = row * len(outputs) + output
                reciprocal = jit.Buffer("reciprocals")[place]
                gap = abs(values[output] - jit.Buffer("full_outputs")[place])
                relative = jit.where(reciprocal > 0, gap * reciprocal, 0)
                error.value += relative
                peak.value = jit.maximum(peak.value, relative)
    sums = [squares.value, *errors.get(), *peaks.get()]
    for column, value in enumerate(sums):
        jit.Buffer("sums")[job * len(sums) + column] = value
    walk.failure.report(job)
