"""Gaussian elimination in which every lane picks its own pivots."""

from collections.abc import Callable, Iterable
from typing import Any

from kinfold import jit
from kinfold.engine.system import Matrix, Vector

# Up to this size the arithmetic is written out; beyond it loops keep the code small.
_MOST_UNROLLED = 5


class Elimination:
    """The factors of a matrix, for solving with it within the current block."""

    def __init__(self, matrix: Matrix) -> None:
        self.size = size = len(matrix)
        self._loop: Callable[..., Iterable[Any]] = range if size <= _MOST_UNROLLED else jit.count
        self._factors = factors = self._storage([entry for row in matrix for entry in row])
        self._swaps = self._storage([jit.real(0.0)] * size**2)
        for pivot in self._loop(size):
            diagonal = pivot * size + pivot
            for row in self._loop(pivot + 1, size):
                larger = abs(factors[row * size + pivot]) > abs(factors[diagonal])
                self._swaps[row * size + pivot] = larger
                for column in self._loop(pivot, size):
                    _swap(factors, pivot * size + column, row * size + column, larger)
            factors[diagonal] = 1 / factors[diagonal]
            for row in self._loop(pivot + 1, size):
                multiple = factors[row * size + pivot] = factors[row * size + pivot] * factors[diagonal]
                for column in self._loop(pivot + 1, size):
                    factors[row * size + column] -= multiple * factors[pivot * size + column]

    def solve(self, right: Vector) -> Vector:
        size, factors, solution = self.size, self._factors, self._storage(right)
        for pivot in self._loop(size):
            for row in self._loop(pivot + 1, size):
                swapped = self._swaps[row * size + pivot]
                _swap(solution, pivot, row, swapped if swapped.kind == "mask" else swapped > 0)
            for row in self._loop(pivot + 1, size):
                solution[row] -= factors[row * size + pivot] * solution[pivot]
        for from_last in self._loop(size):
            pivot = size - 1 - from_last
            solution[pivot] *= factors[pivot * size + pivot]
            for row in self._loop(pivot):
                solution[row] -= factors[row * size + pivot] * solution[pivot]
        return [solution[row] for row in range(size)]

    def _storage(self, values: Vector) -> Any:
        if self._loop is range:
            return list(values)
        array = jit.Array(len(values), scratch=True)
        for position in jit.count(len(values)):
            array[position] = 0
        for place, value in enumerate(values):
            if not value.is_constant(0):
                array[place] = value
        return array


def _swap(storage: Any, first: Any, second: Any, condition: jit.Value) -> None:
    one, other = storage[first], storage[second]
    storage[first], storage[second] = jit.where(condition, other, one), jit.where(condition, one, other)
