"""The loops that carry first and second derivatives through one straight run of instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kinfold.jit.control import count
from kinfold.jit.functions import total
from kinfold.jit.memory import Array, again
from kinfold.jit.values import Value, index, where


@dataclass(frozen=True)
class Directions:
    """Derivatives are taken along `first` directions; second ones for pairs a <= b with a < `paired`.

    Both may change from one pass to the next, up to their capacities, and may be 0.
    """

    first: Value | int
    paired: Value | int
    first_capacity: Value | int
    paired_capacity: Value | int


class Shadows:
    """Where the derivatives of arrays are kept. Those of one direction lie together, for the cache."""

    def __init__(self, arrays: Iterable[Array], directions: Directions) -> None:
        self.directions = directions
        self._places: dict[Array, tuple[tuple[Array, Array], Value, int]] = {}
        offsets: dict[Array, int] = {}
        width = 0
        for array in arrays:
            if array.length.op == "constant":
                offsets[array] = width
                width += array.length.data
            else:
                self._places[array] = (self._planes(array.length), array.length, 0)
        # An odd stride spreads the directions over all of the cache's sets.
        stride = index(width | 1)
        planes = self._planes(stride)
        self._places |= {array: (planes, stride, offset) for array, offset in offsets.items()}
        self._saved = Array(0, scratch=True)
        self._saved_width = 0

    def _planes(self, width: Value) -> tuple[Array, Array]:
        first = width * self.directions.first_capacity
        return Array(first), Array(first * self.directions.paired_capacity)

    def place(self, array: Array, position: Value, *along: Value) -> tuple[Array, Value]:
        """The array and position of a derivative along one direction, or along a pair."""
        planes, stride, offset = self._places[array]
        plane = along[0] if len(along) == 1 else along[0] * self.directions.first_capacity + along[1]
        return planes[len(along) - 1], plane * again(stride) + position + offset

    def load(self, array: Array, position: Value, *along: Value) -> Value:
        shadow, place = self.place(array, position, *along)
        return shadow[place]

    def saved(self, width: int) -> Array:
        """Room for `width` numbers per direction, until the next call."""
        if width > self._saved_width:
            self._saved_width = width
            self._saved.length = index(self.directions.first_capacity) * width
        return self._saved


@dataclass(frozen=True)
class Jet:
    """A value's gradient and Hessian with respect to the few earlier steps that it is a function of."""

    slopes: dict[Step, Value] = field(default_factory=dict)
    curvatures: dict[tuple[Step, Step], Value] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Step:
    """Work to do in every direction: load, store, choose between two jets, or apply the chain rule."""

    jets: tuple[Jet, ...] = ()
    condition: Value | None = None
    array: Array | None = None
    position: Value | None = None


def emit_loops(steps: list[Step], shadows: Shadows) -> None:
    if not steps:
        return
    directions = shadows.directions
    second_order = not index(directions.paired_capacity).is_constant(0)
    overwritten = {step.array for step in steps if step.jets}
    curved = {root: None for step in steps for jet in step.jets for pair in jet.curvatures for root in pair}
    to_save = [root for root in curved if second_order and (root.jets or root.array in overwritten)]
    slots = {root: slot for slot, root in enumerate(to_save)}
    width = len(slots) | 1
    saved = shadows.saved(width)

    for direction in count(directions.first):
        firsts = _run(steps, shadows, (direction,), lambda jet: [])
        for root, slot in slots.items():
            saved[direction * width + slot] = firsts[root]
    if not second_order:
        return

    loaded: dict[tuple[Step, Value], Value] = {}

    def first(root: Step, direction: Value) -> Value:
        if (root, direction) not in loaded:
            if root in slots:
                loaded[root, direction] = saved[direction * width + slots[root]]
            else:
                assert root.array is not None and root.position is not None
                loaded[root, direction] = shadows.load(root.array, root.position, direction)
        return loaded[root, direction]

    def bends(jet: Jet) -> list[Value]:
        return [
            total(bend * first(row, a) for (row, other), bend in jet.curvatures.items() if other is column)
            * first(column, b)
            for column in {column: None for _, column in jet.curvatures}
        ]

    for a in count(directions.paired):
        for b in count(a, directions.first):
            _run(steps, shadows, (a, b), bends)


def _run(
    steps: list[Step], shadows: Shadows, along: tuple[Value, ...], extra: Callable[[Jet], list[Value]]
) -> dict[Step, Value]:
    """Both orders push derivatives through the slopes alike; the second adds terms for curvature."""
    found: dict[Step, Value] = {}
    for step in steps:
        results = [
            total([*extra(jet), *(slope * found[root] for root, slope in jet.slopes.items())])
            for jet in step.jets
        ]
        if step.array is None:
            found[step] = results[0] if step.condition is None else where(step.condition, *results)
            continue
        assert step.position is not None
        shadow, place = shadows.place(step.array, step.position, *along)
        if step.condition is None:
            found[step] = shadow[place]
        else:
            shadow.store(place, results[0], step.condition)
    return found
