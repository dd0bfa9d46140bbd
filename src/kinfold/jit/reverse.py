"""Reverse differentiation of whole programs: a gradient for a few times the cost of the value.

Going forwards, a store logs what it overwrites on a tape. Going backwards, each straight run of
instructions undoes its stores, computes its values again, and passes the slopes on to its inputs. So the
tape grows with the stores, which in a matrix product are far fewer than the multiplications.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kinfold.jit.control import count, when
from kinfold.jit.memory import Array, Counter, again
from kinfold.jit.runs import Run, Runs
from kinfold.jit.symbolic import PARTIALS
from kinfold.jit.values import MEANING, TRUE, Value, apply, real, tracer, where

# A longer array is mostly unused, so its slopes are cleared entry by entry as it is filled.
_LONGEST_CLEARED = 256


@contextmanager
def taping(inputs: Sequence[Array], outputs: Sequence[Array], capacity: Value) -> Iterator["Tape"]:
    """Run the body, logging up to `capacity` numbers per lane. The inputs are stored before it."""
    tape = Tape(capacity)
    body: list[Value] = []
    with tracer().inside(body):
        yield tape
    tape.play(Runs(body, inputs, outputs), [*inputs, *outputs])


class Tape:
    """After the body: where it `fits`, set the outputs' `slopes`, `rewind`, and read the inputs' `slopes`.

    Rewinding also undoes the body's stores, so its results must be read first.
    """

    def __init__(self, capacity: Value) -> None:
        self._capacity = capacity
        self._log = Array(0, scratch=True)
        self._top = Counter()
        self._shadows: dict[Array, Array] = {}
        self._uncleared: set[Array] = set()

    @property
    def fits(self) -> Value:
        return self._top.value < self._capacity

    def slopes(self, array: Array) -> Array:
        return self._shadows[array]

    def play(self, runs: Runs, exposed: Sequence[Array]) -> None:
        self._runs = runs
        self._log.length = self._capacity + runs.widest
        for array in dict.fromkeys([*exposed, *runs.active_arrays]):
            shadow = self._shadows[array] = Array(array.length, scratch=True)
            if array.length.is_constant(1):
                shadow[0] = 0
            elif (
                array.length.op == "constant"
                and array.length.data > _LONGEST_CLEARED
                and array not in exposed
            ):
                self._uncleared.add(array)
            else:
                for position in count(again(array.length)):
                    shadow[position] = 0
        self._forwards(runs.top)

    def rewind(self) -> None:
        self._backwards(self._runs.top, {})

    def _forwards(self, block: list[Run | Value]) -> None:
        for part in block:
            if isinstance(part, Run):
                self._log_run(part)
                continue
            tracer().block.append(part)
            part.body = []
            with tracer().inside(part.body):
                self._forwards(self._runs.bodies[part])

    def _log_run(self, run: Run) -> None:
        base = self._top.value
        for value in run.values:
            if value.op == "store" and value in run.slots:
                self._log[base + run.slots[value]] = value.data[value.args[0]]
            tracer().block.append(value)
            if value.op != "store" and value in run.slots:
                self._log[base + run.slots[value]] = value
            if value.op == "store" and value.data in self._uncleared:
                self._shadows[value.data][value.args[0]] = 0
        if run.slots:
            self._top.value = apply("least", base + len(run.slots), self._capacity)

    def _backwards(self, block: list[Run | Value], counters: dict[Value, Value]) -> None:
        exits = [k for k, part in enumerate(block) if isinstance(part, Value) and part.op == "exit_unless"]
        for part in reversed(block[: exits[0] + 1] if exits else block):
            if isinstance(part, Run):
                self._undo(part, counters)
                continue
            recall = _Recall(self._runs, counters, {})
            if part.op == "loop":
                start, stop = map(recall, part.args)
                if reached := self._runs.reached.get(part):
                    stop = apply("least", stop, _as_kind(part, reached[0]) + 1)
                for back in count(stop - start):
                    self._backwards(self._runs.bodies[part], counters | {part: stop - back - 1})
            else:
                with when(recall(part.args[0])):
                    skipped = self._runs.bodies[part] if part.op == "if" else block[exits[0] + 1 :]
                    self._backwards(skipped, counters)

    def _undo(self, run: Run, counters: dict[Value, Value]) -> None:
        logged: dict[Value, Value] = {}
        if run.slots:
            base = self._top.value = self._top.value - len(run.slots)
            logged = {
                value: self._log[base + slot] for value, slot in run.slots.items() if value.op != "store"
            }
        recall = _Recall(self._runs, counters, logged, run)
        for value, slot in reversed(run.slots.items()):
            if value.op == "store":
                value.data.store(recall(value.args[0]), self._log[base + slot], TRUE)

        active, slopes = self._runs.active, dict[Value, Value]()

        def pass_on(target: Value, slope: Value, factor: Value) -> None:
            before = slopes.get(target, real(0.0))
            after = before + slope * factor
            # A lane that is not selected, or a branch not taken, may hold NaN: its slope of 0 must stay 0.
            slopes[target] = after if factor.op == "constant" else where(slope.differs(0), after, before)

        for value in reversed(run.values):
            if value.op == "store" and value.data in self._shadows:
                shadow, position, mask = self._shadows[value.data], *map(recall, value.args[::2])
                if value.args[1] in active:
                    pass_on(value.args[1], where(mask, shadow[position], 0), real(1.0))
                shadow.store(position, 0, mask)
            elif value not in slopes:
                continue
            elif value.op == "load":
                self._shadows[value.data][recall(value.args[0])] += slopes.pop(value)
            elif value.op == "where":
                slope, condition = slopes.pop(value), recall(value.args[0])
                shares = where(condition, slope, 0), where(condition, 0, slope)
                for arg, share in zip(value.args[1:], shares, strict=True):
                    if arg in active:
                        pass_on(arg, share, real(1.0))
            else:
                slope = slopes.pop(value)
                # What the rule does not need stands as 0, since it may not have been kept.
                known = (recall(each) if each in run.needed else real(0.0) for each in (value, *value.args))
                for arg, partial in zip(value.args, PARTIALS[value.op](*known), strict=True):
                    if arg in active:
                        pass_on(arg, slope, real(partial))
        # What is left was made by earlier runs.
        for value, slope in slopes.items():
            self._shadows[self._runs.kept[value]][0] += slope


class _Recall:
    """The body's values once more, while memory is as it was when `run` began."""

    def __init__(
        self, runs: Runs, counters: dict[Value, Value], logged: dict[Value, Value], run: Run | None = None
    ) -> None:
        self.runs, self.run = runs, run
        self.known = counters | {value: _as_kind(value, number) for value, number in logged.items()}

    def __call__(self, wanted: Value) -> Value:
        # Not recursive: a sum of a thousand terms is a chain as long.
        pending = [wanted]
        while pending:
            value = pending.pop()
            home = self.runs.home.get(value)
            if value in self.known:
                continue
            if home is None:
                self.known[value] = value
            elif home is not self.run and value in self.runs.kept:
                self.known[value] = _as_kind(value, self.runs.kept[value][0])
            elif missing := [arg for arg in value.args if arg not in self.known]:
                pending += [value, *missing]
            else:
                args = tuple(self.known[arg] for arg in value.args)
                self.known[value] = (
                    apply(value.op, *args)
                    if value.op in MEANING
                    else tracer().record(value.op, value.kind, args, value.data)
                )
        return self.known[wanted]


def _as_kind(value: Value, number: Value) -> Value:
    if value.kind == "index":
        return tracer().record("highest", "index", (number,))
    return number > 0 if value.kind == "mask" else number
