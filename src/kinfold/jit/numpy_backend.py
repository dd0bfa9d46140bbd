"""Runs a recorded program one instruction at a time, on all lanes at once.

It is slow, checks every position, and starts arrays as NaN: a debugger, and an oracle for the others.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kinfold.jit.memory import Array, Counter
from kinfold.jit.values import MEANING, Value


def interpret(program: list[Value], arguments: Mapping[str, Any]) -> None:
    with np.errstate(all="ignore"):
        _Interpreter(arguments).run(program)


class _Interpreter:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.arguments = arguments
        self.lanes = arguments["lanes"]
        self.results: dict[Value, Any] = {}
        self.entries: dict[tuple[Array, int], Any] = {}
        self.counters: dict[Counter, int] = {}
        self.lengths: dict[Array, int] = {}

    def run(self, block: list[Value]) -> bool:
        """False if the enclosing loop is to end."""
        results = self.results
        for value in block:
            args = [arg.data if arg.op == "constant" else results[arg] for arg in value.args]
            if value.op in MEANING:
                results[value] = MEANING[value.op](*args)
            elif value.op == "loop":
                for results[value] in range(*args):
                    if not self.run(value.body):
                        break
            elif value.op == "if":
                if np.any(args[0]):
                    self.run(value.body)
            elif value.op == "exit_unless":
                if not np.any(args[0]):
                    return False
            else:
                results[value] = self.other(value, args)
        return True

    def other(self, value: Value, args: list[Any]) -> Any:
        match value.op:
            case "variable":
                return args[0]
            case "size":
                return self.arguments[value.data]
            case "lane":
                return np.arange(self.lanes, dtype=float)
            case "highest":
                return int(np.max(args[0]))
            case "set":
                self.counters[value.data] = args[0]
                return None
            case "get":
                return self.counters[value.data]
            case "load" | "store":
                return self.access_array(value.data, *args)
        return self.access_buffer(self.arguments[value.data.name].reshape(-1), *args)

    def length(self, value: Value) -> int:
        args = [self.length(arg) for arg in value.args]
        if args:
            return int(MEANING[value.op](*args))
        return int(value.data if value.op == "constant" else self.arguments[value.data])

    def access_array(self, array: Array, position: int, *stored: Any) -> Any:
        if array not in self.lengths:
            self.lengths[array] = self.length(array.length)
        if not 0 <= position < self.lengths[array]:
            raise IndexError(f"position {position} is outside an array of {self.lengths[array]}")
        entry = self.entries.get((array, position), np.nan)
        if stored:
            self.entries[array, position] = np.where(stored[1], stored[0], entry)
        return entry

    def access_buffer(self, buffer: Any, *args: Any) -> Any:
        positions, *written, mask = (np.broadcast_to(arg, self.lanes) for arg in args)
        selected = positions[mask].astype(int)
        if np.any(selected < 0):
            raise IndexError("a position in a buffer is negative")
        if written:
            buffer[selected] = written[0][mask]
            return None
        result = np.zeros(self.lanes)
        result[mask] = buffer[selected]
        return result
