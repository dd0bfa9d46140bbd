"""Forward differentiation of whole programs, loops included, to first and second order.

Each straight run of instructions is followed by a loop over directions and one over pairs of them.
So values are computed once, the code does not grow with the number of directions, and one kernel
serves for values alone, for gradients and for Hessians.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from kinfold.jit.analysis import active, walk
from kinfold.jit.memory import Array
from kinfold.jit.symbolic import PARTIALS, jacobian, variable
from kinfold.jit.tangents import Directions, Jet, Shadows, Step, emit_loops
from kinfold.jit.values import MEANING, TRUE, Number, Value, apply, index, real, tracer, where

_BREAKS = {"loop", "if", "exit_unless", "seed", "derivative"}


@contextmanager
def differentiating(directions: Directions) -> Iterator[None]:
    """Let the body use `seed` and `derivative`. Results leave it through cells, arrays and buffers."""
    body: list[Value] = []
    with tracer().inside(body):
        yield
    _Rewriter(body, directions).rewrite(body)


def seed(array: Array, position: Value | int, direction: Value, slope: Number) -> None:
    """Set the derivative of an entry that was just stored, in every lane."""
    tracer().record("seed", "effect", (index(position), direction, real(slope)), array)


def derivative(array: Array, position: Value | int, *along: Value) -> Value:
    """An entry's derivative along one direction, or along two, the lower first."""
    return tracer().record("derivative", "real", (index(position), *along), array)


class _Rewriter:
    def __init__(self, body: list[Value], directions: Directions) -> None:
        seeded, read = (
            [value.data for value in walk(body) if value.op == op] for op in ("seed", "derivative")
        )
        self.active = active(body, seeded, read)
        self.kept = {value: Array(1) for value in _outliving(body) if value in self.active}
        arrays = {value.data: None for value in walk(body) if value.op in ("load", "store")}
        self.shadows = Shadows([*(a for a in arrays if a in self.active), *self.kept.values()], directions)
        self.copies: dict[Value, Value] = {}
        self.jets: dict[Value, Jet] = {}
        self.steps: list[Step] = []

    def rewrite(self, block: list[Value]) -> None:
        for value in block:
            if value.op in _BREAKS:
                self._finish_run()
            args = tuple(self.copies.get(arg, arg) for arg in value.args)
            if value in self.active and value.op in PARTIALS:
                self.copies[value], self.jets[value] = self._chain(value, args)
            else:
                self.copies[value] = self._copy(value, args)
                self._follow(value, args)
            if value in self.kept:
                self.steps.append(Step((self.jets[value],), TRUE, self.kept[value], index(0)))
        self._finish_run()

    def _finish_run(self) -> None:
        emit_loops(self.steps, self.shadows)
        self.steps, self.jets = [], {}

    def _copy(self, value: Value, args: tuple[Value, ...]) -> Value:
        if value.op in MEANING:
            return apply(value.op, *args)
        if value.op in ("seed", "derivative") and value.data not in self.active:
            return real(0.0)
        if value.op == "derivative":
            return self.shadows.load(value.data, *args)
        if value.op == "seed":
            shadow, place = self.shadows.place(value.data, args[0], args[1])
            shadow.store(place, args[2], TRUE)
            return args[2]
        copy = self.copies[value] = tracer().record(value.op, value.kind, args, value.data)
        if value.body:
            with tracer().inside(copy.body):
                self.rewrite(value.body)
        return copy

    def _follow(self, value: Value, args: tuple[Value, ...]) -> None:
        if value.op == "store" and value.data in self.active:
            self.steps.append(Step((self._jet(value.args[1]),), args[2], value.data, args[0]))
        elif value.op == "load" and value in self.active:
            self.jets[value] = self._root(Step(array=value.data, position=args[0]))
        elif value.op == "where" and value in self.active:
            self.jets[value] = self._choose(args[0], self._jet(value.args[1]), self._jet(value.args[2]))

    def _jet(self, value: Value) -> Jet:
        if value not in self.active:
            return Jet()
        if value not in self.jets:
            self.jets[value] = self._root(Step(array=self.kept[value], position=index(0)))
        return self.jets[value]

    def _root(self, step: Step) -> Jet:
        self.steps.append(step)
        return Jet({step: real(1.0)})

    def _choose(self, condition: Value, left: Jet, right: Jet) -> Jet:
        # A slope of 0 would let the other branch's NaN through, unless both rest on the same root.
        if left.slopes.keys() != right.slopes.keys():
            return self._root(Step((left, right), condition))
        return Jet(
            {root: where(condition, slope, right.slopes[root]) for root, slope in left.slopes.items()},
            {
                pair: where(condition, left.curvatures.get(pair, 0.0), right.curvatures.get(pair, 0.0))
                for pair in left.curvatures | right.curvatures
            },
        )

    def _chain(self, value: Value, args: tuple[Value, ...]) -> tuple[Value, Jet]:
        """The chain rule. A function of one root stays folded, and costs nothing per direction."""
        inner = {position: self._jet(arg) for position, arg in enumerate(value.args) if arg in self.active}
        args = tuple(variable(arg) if position in inner else arg for position, arg in enumerate(args))
        result = args[0] if value.op == "variable" else apply(value.op, *args)
        all_partials = PARTIALS[value.op](result, *args)
        partials = [all_partials[position] for position in inner]
        hessian = jacobian(partials, [args[position] for position in inner])

        jet = Jet()
        for partial, bends, left in zip(partials, hessian, inner.values(), strict=True):
            for root, slope in left.slopes.items():
                jet.slopes[root] = slope * partial + jet.slopes.get(root, 0.0)
            terms = [(pair, curvature * partial) for pair, curvature in left.curvatures.items()]
            for bend, right in zip(bends, inner.values(), strict=True):
                for row, column in itertools.product(left.slopes, right.slopes):
                    terms.append(((row, column), bend * left.slopes[row] * right.slopes[column]))
            for pair, term in terms:
                if not term.is_constant(0):
                    jet.curvatures[pair] = term + jet.curvatures.get(pair, 0.0)
        return result, jet if len(jet.slopes) == 1 else self._root(Step((jet,)))


def _outliving(body: list[Value]) -> list[Value]:
    """The values that are used outside the straight run that makes them."""
    run_of: dict[Value, int] = {}
    runs = itertools.count()
    found: dict[Value, None] = {}

    def visit(block: list[Value]) -> None:
        run = next(runs)
        for value in block:
            if value.op in _BREAKS:
                visit(value.body)
                run = next(runs)
            elif value.op in PARTIALS or value.op in ("where", "store"):
                found.update((arg, None) for arg in value.args if run_of.get(arg, run) != run)
            run_of[value] = run

    visit(body)
    return list(found)
