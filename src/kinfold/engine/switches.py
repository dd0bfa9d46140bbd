"""Comparisons in the derivatives that flip while time passes, such as `t < 2` or `conc > mic`.

Each is held at one side through a step, so that the step is smooth. Newton's method, with the steps
themselves as its iterations, lands on the flip. Those steps are differentiated, so the flip's time is too.
"""

import math
from dataclasses import dataclass

from kinfold import jit
from kinfold.engine.status import MOST_FLIPS, Status
from kinfold.engine.system import System, Vector

_NONE = -1
# A switch that starts out on its threshold must pass it by this share of its greatest distance.
_HYSTERESIS = 1e-8
# The first landing places the flip, and the others give it first and second derivatives.
_LANDINGS = 3


@dataclass(frozen=True)
class Aim:
    """The nearest flip. Per switch, `distances` are positive on the present side, and 0 just beyond it."""

    switch: jit.Value
    time_to_go: jit.Value
    landed: jit.Value
    distances: Vector
    offsets: Vector


class Switches:
    def __init__(self, system: System) -> None:
        self.system = system
        self.nodes = list(system.sides)
        count = len(self.nodes)
        # `rounding` is the distance that rounding errors can hide; `clear`, whether it has been well away.
        self.rounding, self.greatest, self.clear, self.offsets = (jit.Cells(count) for _ in range(4))
        self.homing, self.landings, self.flips = jit.Cell(_NONE), jit.Cell(), jit.Cell()

    def start_interval(self, time: jit.Value, jumped: jit.Value) -> None:
        self.homing.value, self.landings.value, self.flips.value = _NONE, 0, 0
        with jit.when(jumped):
            for node, clear in zip(self.nodes, self.clear.cells, strict=True):
                others = {other: side.value for other, side in self.system.sides.items() if other != node}
                (side,) = self.system.formulas.evaluator()([node], time, self.system.states.get(), others)
                self.system.sides[node].value, clear.value = side, 0

    def aim(self, time: jit.Value, span: jit.Value, states: Vector, rates: Vector) -> Aim:
        if not self.nodes:
            return Aim(jit.real(_NONE), jit.real(math.inf), jit.FALSE, [], [])
        # A switch may have jumped because another, on which it depends, has flipped.
        for k, node in enumerate(self.nodes):
            beyond = self._distance(node, time, states)[0] + self.offsets.cells[k].value
            self._flip(k, (beyond < -2 * self.rounding.cells[k].value) & self.homing.value.differs(k))

        *states, time = inputs = [jit.variable(value) for value in (*states, time)]
        velocity = [*self.system.slopes(rates)(time, states), jit.real(1.0)]
        switch, time_to_go, landed = jit.real(_NONE), jit.real(math.inf), jit.FALSE
        distances, offsets = [], []
        for k, node in enumerate(self.nodes):
            distance, size = self._distance(node, time, states)
            speed = jit.detach(-jit.dot(jit.jacobian([distance], inputs)[0], velocity))
            rounding = jit.detach(1e-13 * (size + abs(speed) * (abs(time) + abs(span))))
            greatest = jit.detach(jit.maximum(abs(distance), self.greatest.cells[k].value))
            margin = rounding + (_HYSTERESIS * greatest if self.system.plan.structure.reads[node] else 0)
            clear = (self.clear.cells[k].value > 0) | (distance > margin)
            offsets.append(jit.where(clear, rounding, margin))
            distances.append(distance + offsets[k])
            for cells, value in ((self.rounding, rounding), (self.greatest, greatest), (self.clear, clear)):
                cells.cells[k].value = value
            nearer = (speed > 0) & (distances[k] / speed < time_to_go)
            switch, time_to_go = (
                jit.where(nearer, k, switch),
                jit.where(nearer, distances[k] / speed, time_to_go),
            )
            landed = (nearer & (abs(distances[k]) <= rounding / 2)) | (~nearer & landed)
        self.offsets.set(offsets)
        return Aim(switch, time_to_go, landed, distances, offsets)

    def overshot(self, aim: Aim, aimed: jit.Value, time: jit.Value, states: Vector) -> jit.Value:
        """Whether a step to here passed a flip, by more than Newton's method may when `aimed` at it."""
        passed = jit.FALSE
        for k, node in enumerate(self.nodes):
            allowed = self.rounding.cells[k].value + jit.where(
                aimed & aim.switch.equals(k), abs(aim.distances[k]) / 3, 0
            )
            passed |= self._distance(node, time, states)[0] + aim.offsets[k] < -allowed
        return passed

    def settle(self, aim: Aim, aimed: jit.Value, accepted: jit.Value) -> jit.Value:
        """Take note of a step. True where a switch flipped."""
        if not self.nodes:
            return jit.FALSE
        landings = jit.where(aimed & accepted & aim.landed, self.landings.value + 1, 0)
        flips = landings >= _LANDINGS
        for k in range(len(self.nodes)):
            self._flip(k, flips & aim.switch.equals(k))
        self.homing.value = jit.where(aimed & ~flips, aim.switch, _NONE)
        self.landings.value = jit.where(flips, 0, landings)
        self.system.failure.require(self.flips.value < MOST_FLIPS, Status.CHATTER)
        return flips

    def _flip(self, k: int, flips: jit.Value) -> None:
        side, clear = self.system.sides[self.nodes[k]], self.clear.cells[k]
        side.value, clear.value = (
            jit.where(flips, 1 - side.value, side.value),
            jit.where(flips, 0, clear.value),
        )
        self.flips.value += flips

    def _distance(self, node: int, time: jit.Value, states: Vector) -> tuple[jit.Value, jit.Value]:
        """From the threshold, positive on the side that is held; and the size of the numbers compared."""
        sides = {other: side.value for other, side in self.system.sides.items()}
        operands = self.system.plan.equations.nodes[node].operands
        left, right = self.system.formulas.evaluator()(operands, time, states, sides)
        return (right - left) * (2 * sides[node] - 1), abs(left) + abs(right)
