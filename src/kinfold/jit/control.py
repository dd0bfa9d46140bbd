"""Loops and conditions. Their bodies are traced once, and stores in them reach only the selected lanes.

A value made inside a body is not visible after it: carry results out in a `Cell` or an `Array`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kinfold.jit.values import FALSE, TRUE, Number, Value, index, real, tracer, where


def count(start: Value | int, stop: Value | int | None = None) -> Iterator[Value]:
    """Like `range`, with bounds that all lanes share."""
    bounds = (index(0), index(start)) if stop is None else (index(start), index(stop))
    loop = tracer().record("loop", "index", bounds)
    with tracer().inside(loop.body):
        yield loop


def count_each(stop: Value) -> Iterator[Value]:
    """Like `range`, where each lane has its own `stop`."""
    for position in count(highest(stop)):
        tracer().mask &= position < stop
        yield position


def repeat_while(condition: Callable[[], Value], limit: Value | int) -> Iterator[Value]:
    """Repeat for the lanes where the condition holds, until it holds in none or `limit` is reached."""
    for position in count(limit):
        current = tracer()
        current.mask &= condition()
        current.record("exit_unless", "effect", (current.mask,))
        yield position


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the body for the lanes where the condition holds; skip it when there are none."""
    current = tracer()
    if condition is TRUE:
        yield
        return
    mask = current.mask & condition
    with current.inside([] if mask is FALSE else current.record("if", "effect", (mask,)).body):
        current.mask = mask
        yield


def highest(number: Number) -> Value:
    """The largest whole number among the selected lanes, and at least 0, as an index."""
    current = tracer()
    return current.record("highest", "index", (where(current.mask & (real(number) > 0), number, 0.0),))
