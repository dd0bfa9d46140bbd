"""A program cut into straight runs of instructions, with what each must log for reverse differentiation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kinfold.jit.analysis import active
from kinfold.jit.memory import Array
from kinfold.jit.values import TRUE, Value, tracer

# Dearer to compute again than to log.
_COSTLY = {"exp", "log", "div", "sqrt", "read", "highest"}


@dataclass(eq=False)
class Run:
    values: list[Value] = field(default_factory=list)
    # The place on the tape of each value that is logged, and of what each logged store overwrites.
    slots: dict[Value, int] = field(default_factory=dict)
    # The values, its own or earlier ones, that it computes with on the way back.
    needed: set[Value] = field(default_factory=set)


class Runs:
    def __init__(self, body: list[Value], inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.active = active(body, inputs, outputs)
        self.home: dict[Value, Run] = {}
        self.bodies: dict[Value, list[Run | Value]] = {}
        # For a loop that may end early: its last counter.
        self.reached: dict[Value, Array] = {}
        # Where a value waits for the later runs that need it.
        self.kept: dict[Value, Array] = {}
        # The arrays whose earlier contents the way back reads.
        self._restored: set[Array] = set()
        self._logged: set[Value] = set()
        # Loads that may read a store of their own run, and so cannot be repeated.
        self._unrepeatable: set[Value] = set()
        self._all: list[Run] = []
        self.top = self._cut(body, None)

        self._restored |= set(self.reached.values())
        for control in self.bodies:
            for arg in control.args:
                self._need(arg, Run())
        for run in self._all:
            for value in list(run.values):
                self._prepare_slopes(value, run)
        self._place_logs()

    @property
    def active_arrays(self) -> list[Array]:
        used = (value.data for run in self._all for value in run.values if value.op in ("load", "store"))
        return [array for array in dict.fromkeys(used) if array in self.active]

    @property
    def widest(self) -> int:
        return max(len(run.slots) for run in self._all)

    def _cut(self, block: list[Value], loop: Value | None) -> list[Run | Value]:
        run, stored = self._new_run(), set[Array]()
        parts: list[Run | Value] = [run]
        if loop is not None and loop in self.reached:
            self._add_store(run, self.reached[loop], loop)
        for value in block:
            if value.op in ("loop", "if", "exit_unless"):
                if any(inner.op == "exit_unless" for inner in value.body):
                    self.reached[value] = Array(1)
                    self._add_store(run, self.reached[value], value.args[0])
                self.bodies[value] = self._cut(value.body, value) if value.op != "exit_unless" else []
                run, stored = self._new_run(), set()
                parts += [value, run]
                continue
            run.values.append(value)
            self.home[value] = run
            if value.op == "store":
                stored.add(value.data)
            elif value.op == "load" and value.data in stored:
                self._unrepeatable.add(value)
        return parts

    def _new_run(self) -> Run:
        self._all.append(Run())
        return self._all[-1]

    def _add_store(self, run: Run, array: Array, number: Value) -> None:
        with tracer().inside(run.values):
            array.store(0, number, TRUE)

    def _prepare_slopes(self, value: Value, run: Run) -> None:
        if value.op == "store" and value.data in self.active:
            operands, read = value.args[1:2], value.args[::2]
        elif value in self.active and value.op != "store":
            operands, read = value.args, tuple(self._read_by_rule(value))
        else:
            return
        for each in read:
            self._need(each, run)
        for operand in operands:
            if operand in self.active and self.home[operand] is not run:
                self.active.add(self._keep(operand))

    def _read_by_rule(self, value: Value) -> Iterator[Value]:
        first, last = value.args[0], value.args[-1]
        match value.op:
            case "load" | "where" | "abs" | "log":
                yield first
            case "mul":
                yield from (other for one, other in ((first, last), (last, first)) if one in self.active)
            case "div":
                yield from (last, value) if last in self.active else (last,)
            case "exp" | "sqrt":
                yield value

    def _need(self, wanted: Value, by: Run) -> None:
        pending = [wanted]
        while pending:
            value = pending.pop()
            home, is_new = self.home.get(value), value not in by.needed
            by.needed.add(value)
            if home is None or not is_new:
                continue
            if home is not by and (value.op == "highest" or not _is_counting(value)):
                self._restored.add(self._keep(value))
            elif value.op in _COSTLY or value in self._unrepeatable:
                self._logged.add(value)
            else:
                self._restored.update([value.data] if value.op == "load" else [])
                pending += value.args

    def _keep(self, value: Value) -> Array:
        if value not in self.kept:
            self.kept[value] = Array(1)
            self._add_store(self.home[value], self.kept[value], value)
        return self.kept[value]

    def _place_logs(self) -> None:
        stores = [(run, value) for run in self._all for value in run.values if value.op == "store"]
        # Undoing a store needs its position, which may in turn be kept by a new store, at position 0.
        for run, store in stores:
            if store.data in self._restored:
                self._need(store.args[0], run)
        for run in self._all:
            places = set[tuple[Array, Value]]()
            for value in run.values:
                undone = value.op == "store" and value.data in self._restored
                if value in self._logged or (undone and (value.data, value.args[0]) not in places):
                    run.slots[value] = len(run.slots)
                places.update([(value.data, value.args[0])] if undone else [])


def _is_counting(value: Value) -> bool:
    """Whether it follows from sizes and loop counters at no cost."""
    return value.kind == "index" or value.op in ("real", "lane")
