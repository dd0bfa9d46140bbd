"""Gaussian elimination in which every lane picks its own pivots."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kinfold import jit
from kinfold.engine.system import Matrix, Vector

# Up to this size the arithmetic is written out. Beyond it, loops keep the code small, and pass over
# entries that the equations make 0; a mere value of 0 could still have derivatives.
_MOST_UNROLLED = 5


class Elimination:
    """The factors of a matrix, for solving with it within the current block."""

    def __init__(self, matrix: Matrix) -> None:
        self.size = size = len(matrix)
        self._unrolled = size <= _MOST_UNROLLED
        entries = [entry for row in matrix for entry in row]
        self._factors = factors = self._storage(entries)
        self._filled = filled = self._storage([jit.real(not entry.is_constant(0)) for entry in entries])
        self._swaps = self._storage([jit.real(0.0)] * size**2)
        for pivot in self._loop(0, size):
            top = pivot * size
            for row in self._below(pivot, filled):
                larger = abs(factors[row * size + pivot]) > abs(factors[top + pivot])
                self._swaps[row * size + pivot] = larger
                for _ in self._only_if(larger):
                    for column in self._loop(pivot, size):
                        _swap(factors, top + column, row * size + column, larger)
                        either = jit.maximum(filled[top + column], filled[row * size + column])
                        filled[top + column] = filled[row * size + column] = either
            factors[top + pivot] = 1 / factors[top + pivot]
            for row in self._below(pivot, filled):
                factors[row * size + pivot] *= factors[top + pivot]
                for column in self._loop(pivot + 1, size):
                    for _ in self._only_if(filled[top + column] > 0):
                        factors[row * size + column] -= factors[row * size + pivot] * factors[top + column]
                        filled[row * size + column] = jit.real(1.0)

    def solve(self, right: Vector) -> Vector:
        size, factors, solution = self.size, self._factors, self._storage(right)
        for pivot in self._loop(0, size):
            for row in self._below(pivot, self._swaps):
                _swap(solution, pivot, row, _as_mask(self._swaps[row * size + pivot]))
            for row in self._below(pivot, self._filled):
                solution[row] -= factors[row * size + pivot] * solution[pivot]
        for from_last in self._loop(0, size):
            pivot = size - 1 - from_last
            solution[pivot] *= factors[pivot * size + pivot]
            for row in self._loop(0, pivot):
                for _ in self._only_if(self._filled[row * size + pivot] > 0):
                    solution[row] -= factors[row * size + pivot] * solution[pivot]
        return [solution[row] for row in range(size)]

    def _loop(self, start: Any, stop: Any) -> Iterable[Any]:
        loop: Callable[..., Iterable[Any]] = range if self._unrolled else jit.count
        return loop(start, stop)

    def _below(self, pivot: Any, flags: Any) -> Iterator[Any]:
        """The rows under the pivot whose flag in its column is set in some lane."""
        for row in self._loop(pivot + 1, self.size):
            for _ in self._only_if(_as_mask(flags[row * self.size + pivot])):
                yield row

    def _only_if(self, needed: jit.Value) -> Iterator[None]:
        """For work that changes nothing in the lanes that do not need it."""
        if not self._unrolled:
            with jit.when(needed):
                yield
        elif needed is not jit.FALSE:
            yield

    def _storage(self, values: Vector) -> Any:
        if self._unrolled:
            return list(values)
        array = jit.Array(len(values), scratch=True)
        for position in jit.count(len(values)):
            array[position] = 0
        for place, value in enumerate(values):
            if not value.is_constant(0):
                array[place] = value
        return array


def _as_mask(flag: jit.Value) -> jit.Value:
    return flag if flag.kind == "mask" else flag > 0


def _swap(storage: Any, first: Any, second: Any, condition: jit.Value) -> None:
    one, other = storage[first], storage[second]
    storage[first], storage[second] = jit.where(condition, other, one), jit.where(condition, one, other)
