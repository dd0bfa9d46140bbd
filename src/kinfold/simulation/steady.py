"""The mean, peak and trough at steady state, for many regimens and many draws of one subject's effects."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.data.schedule import MODELLED_RATE, Doses
from kinfold.engine import Engine, Status, predict
from kinfold.engine.structure import closure, structure_of
from kinfold.model.equations import Equations
from kinfold.simulation.exposure import with_accumulator
from kinfold.simulation.probes import Positions
from kinfold.simulation.timeline import Route, Timeline

MEAN, PEAK, TROUGH = range(3)

# Shares of an input's length, and of the rest of the interval. Most happens soon after either starts.
_DURING = np.array([0, 0.25, 0.5, 0.75])
_AFTER = np.array([0, 0.004, 0.012, 0.03, 0.06, 0.12, 0.22, 0.4, 0.65, 1])
_NARROWING = np.array([1 / 3, 2 / 3, 1])
# Jobs in one call of the engine, which bounds memory and the wait after Ctrl-C.
_BATCH = 32768
_UNBOUNDED = (Status.NO_STEADY_STATE, Status.TOO_MANY_STEPS)


@functools.lru_cache(maxsize=64)
def is_proportional(equations: Equations, node: int, route: Route) -> bool:
    """Whether twice the amount gives twice the node's value at every moment, by the equations' form."""
    # Per node: 0 if it reads no state or dose, 1 if it is linear in the states with no offset, else NaN.
    degrees: list[float] = []
    zeros = {k for k, each in enumerate(equations.nodes) if each.operation == "number" and not each.constant}
    for operation, operands, _ in equations.nodes:
        parts = [degrees[operand] for operand in operands]
        if operation in ("add", "sub", "neg") or (operation == "if" and parts[0] == 0):
            terms = {degrees[k] for k in operands[operation == "if" :] if k not in zeros} or {0}
            degrees.append(terms.pop() if len(terms) == 1 else np.nan)
        elif operation == "mul" or (operation == "div" and parts[1] == 0):
            degrees.append(sum(parts))
        elif operation in ("last_dose", "since_dose") or any(parts):
            degrees.append(np.nan)
        else:
            degrees.append(operation == "state")
    modifiers = [each for each in equations.dosing[route.state] if each is not None]
    timed = any(
        equations.nodes[k].operation == "time"
        for k in closure(equations.nodes, [node, *equations.derivatives])
    )
    return (
        all(degrees[k] == 1 or k in zeros for k in (node, *equations.derivatives))
        and zeros.issuperset(equations.initial)
        and all(degrees[k] == 0 for k in modifiers)
        and not (timed or route.code == MODELLED_RATE)
    )


@dataclass(frozen=True, eq=False)
class SteadyStates:
    """Of `node`, in the timeline's coming occasion. A model that reads `t` is taken as it is now."""

    timeline: Timeline
    node: int
    route: Route

    @property
    def proportional(self) -> bool:
        return is_proportional(self.timeline.model.equations, self.node, self.route)

    def measures(self, amounts: Floats, intervals: Floats, effects: Floats) -> Floats:
        """(MEAN, PEAK and TROUGH, regimens, draws); infinite where there is no steady state."""
        size = max(_BATCH // len(effects), 1)
        batches = (slice(first, first + size) for first in range(0, len(amounts), size))
        found = np.concatenate([self._batch(amounts[b], intervals[b], effects) for b in batches], axis=1)
        if self.proportional:
            found[MEAN] = self._unit_mean(effects) * (amounts / intervals)[:, None]
        found[:, ~np.isfinite(found).all(0)] = np.inf
        return found

    def _unit_mean(self, effects: Floats) -> Floats:
        """In a linear system the mean is the level under an even infusion, so no state need add it up."""
        even, equations = (
            Route(self.route.state, 1.0).doses(np.ones(1), np.ones(1)),
            self.timeline.model.equations,
        )
        return np.asarray(self._solve(equations, [self.node], even, np.zeros((1, 1, 1)), effects).ravel())

    def _batch(self, amounts: Floats, intervals: Floats, effects: Floats) -> Floats:
        equations, nodes = self.timeline.model.equations, [self.node]
        structure, doses, end = (
            structure_of(equations),
            self.route.doses(amounts, intervals),
            intervals[:, None, None],
        )
        lag, length = self._timing(amounts, effects)
        length = length - end * np.maximum(np.ceil(length / end) - 1, 0)
        if not self.proportional:
            equations, area = with_accumulator(equations, self.node)
            nodes.append(area)

        def solve(phases: Floats) -> Floats:
            return self._solve(equations, nodes, doses, phases, effects)

        # The dosed compartment of a small linear system peaks as the input ends.
        direct = self.proportional and structure.solvers[0] == "closed form"
        direct &= structure.reads[self.node] == {self.route.state}
        shares = np.array([0.0, 1.0]) if direct else _AFTER
        grid = length + (end - length) * shares
        if length.any() and not direct:
            grid = np.concatenate(
                [np.broadcast_to(length * _DURING, (*grid.shape[:2], len(_DURING))), grid], axis=2
            )
        # The peak is sought over an interval from the dose's entry, which no later dose reaches.
        lag = np.zeros((1, 1, 1)) if structure.forced else lag
        values = solve(lag + grid)
        ends = solve(end * np.array([0.0, 1.0])) if lag.any() else values
        peak = (
            values[0].max(-1)
            if direct
            else _narrowed(lambda phases: solve(lag + phases)[0], grid, values[0], length)
        )
        return np.array([(ends[-1, ..., -1] - ends[-1, ..., 0]) / end[..., 0], peak, ends[0, ..., -1]])

    def _timing(self, amounts: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Each dose's lag and the length of its input, as (regimens or 1, draws or 1, 1)."""
        equations, route = self.timeline.model.equations, self.route
        dosing = equations.dosing[route.state]
        wanted = {name: node for name, node in dosing._asdict().items() if node is not None}
        lag, length = np.zeros((1, 1, 1)), np.full((1, 1, 1), route.infusion)
        if dosing.lag is None and not route.code:
            return lag, length
        single, start = Route(route.state).doses(amounts), np.zeros((len(amounts), 1, 1))
        solved = np.nan_to_num(
            self._solve(equations, list(wanted.values()), single, start, effects), posinf=0
        )
        found = dict(zip(wanted, solved, strict=True))
        if route.code == MODELLED_RATE:
            length = (
                found.get("bioavailability", 1) * amounts[:, None, None] / np.maximum(found["rate"], 1e-300)
            )
        elif route.code:
            length = found["duration"]
        return found.get("lag", lag), length

    def _solve(
        self, equations: Equations, nodes: list[int], doses: Doses, phases: Floats, effects: Floats
    ) -> Floats:
        """(nodes, regimens, draws, phases). `phases` rise from the dose, and are shared or per draw."""
        timeline, (count, own, width) = self.timeline, phases.shape
        # A first step gives the dose, unless the first phase can.
        late = int(phases[..., 0].any())
        times = np.zeros((count, own, width + late))
        times[..., late:] = phases
        entries = np.arange(count, dtype=np.int32)
        schedule = timeline.alone(timeline.now + times.reshape(count * own, -1), doses, entries.repeat(own))
        engine = Engine(equations, schedule, timeline.machine)
        subjects = None if own > 1 else entries.repeat(len(effects))
        solved = predict(engine, nodes, timeline.parameters, np.tile(effects, (count, 1)), subjects)
        if (status := solved.outcome.status).any():
            timeline.require_few(np.where(np.isin(status, _UNBOUNDED), 0, status))
        return solved.values.reshape(len(nodes), count, len(effects), -1)[..., late:]


def _narrowed(solve: Callable[[Floats], Floats], grid: Floats, values: Floats, corner: Floats) -> Floats:
    """The highest value: from a finer grid around the top of this one, and then a parabola."""

    def around(times: Floats, top: Positions) -> list[Floats]:
        every = np.broadcast_to(times, (*top.shape[:2], times.shape[2]))
        return [np.take_along_axis(every, np.clip(top + way, 0, times.shape[2] - 1), 2) for way in (-1, 0, 1)]

    before, middle, after = around(grid, values.argmax(2, keepdims=True))
    times = np.concatenate(
        [before, before + (middle - before) * _NARROWING, middle + (after - middle) * _NARROWING], 2
    )
    values = solve(times)
    top = values.argmax(2, keepdims=True)
    (t0, t1, t2), (y0, y1, y2) = around(times, top), around(values, top)
    with np.errstate(all="ignore"):
        rise, fall = (y1 - y0) / (t1 - t0), (y2 - y1) / (t2 - t1)
        curvature = (fall - rise) / (t2 - t0)
        gain = -((rise + curvature * (t1 - t0)) ** 2) / (4 * curvature)
    smooth = (
        (gain > 0)
        & np.isfinite(gain)
        & (abs(t1 - corner) > 1e-9 * corner)
        & (t1 - t0 > 1e-9 * t1)
        & (t2 - t1 > 1e-9 * t1)
    )
    return np.asarray((y1 + np.where(smooth, gain, 0))[..., 0])
