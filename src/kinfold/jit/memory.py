"""A kernel's arguments, and the storage that each lane has to itself."""

from collections.abc import Iterable

from kinfold.jit.values import TRUE, Number, Value, apply, index, real, tracer


def size(name: str) -> Value:
    """A whole number passed to the kernel under this name."""
    current = tracer()
    if ("size", name) not in current.known:
        current.known["size", name] = current.record("size", "index", data=name)
    return current.known["size", name]


def again(length: Value) -> Value:
    """An array's length, worked out anew: the instructions that gave it may be in another block."""
    if length.op == "size":
        return size(length.data)
    return apply(length.op, *map(again, length.args)) if length.args else length


def lane() -> Value:
    """Each lane's number, from 0."""
    return tracer().record("lane", "real")


class Buffer:
    """A contiguous array passed to the kernel under this name, read and written as flat reals."""

    def __init__(self, name: str, dtype: str = "float64") -> None:
        self.name = name
        self.dtype = dtype

    def __getitem__(self, position: Number) -> Value:
        """Lanes that are not selected read nothing, and get 0."""
        return tracer().record("read", "real", (real(position), tracer().mask), self)

    def __setitem__(self, position: Number, number: Number) -> None:
        tracer().record("write", "effect", (real(position), real(number), tracer().mask), self)


class Array:
    """Reals private to each lane, undefined until stored. The length may depend on `size` arguments.

    Stores to a scratch array reach every lane, selected or not, which is faster.
    """

    def __init__(self, length: Value | int, *, scratch: bool = False) -> None:
        self.length = index(length)
        self.scratch = scratch

    def __getitem__(self, position: Value | int) -> Value:
        return tracer().record("load", "real", (index(position),), self)

    def __setitem__(self, position: Value | int, number: Number) -> None:
        self.store(position, number, TRUE if self.scratch else tracer().mask)

    def store(self, position: Value | int, number: Number, mask: Value) -> None:
        tracer().record("store", "effect", (index(position), real(number), mask), self)


class Cell:
    """A variable. It takes its initial value in every lane, where it is created."""

    def __init__(self, initial: Number = 0.0) -> None:
        self.array = Array(1)
        self.array.store(0, initial, TRUE)

    @property
    def value(self) -> Value:
        return self.array[0]

    @value.setter
    def value(self, number: Number) -> None:
        self.array[0] = number


class Counter:
    """A whole number that all lanes share, and that can change. It starts at 0."""

    def __init__(self) -> None:
        self.value = index(0)

    @property
    def value(self) -> Value:
        return tracer().record("get", "index", data=self)

    @value.setter
    def value(self, number: Value) -> None:
        tracer().record("set", "effect", (number,), self)


class Cells:
    """A vector of variables, whose length is known while tracing."""

    def __init__(self, length: int) -> None:
        self.cells = [Cell() for _ in range(length)]

    def get(self) -> list[Value]:
        return [cell.value for cell in self.cells]

    def set(self, numbers: Iterable[Number]) -> None:
        for cell, number in zip(self.cells, numbers, strict=True):
            cell.value = number
