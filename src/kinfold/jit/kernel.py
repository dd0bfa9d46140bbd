"""From a Python function of traced values to something that can be called on arrays."""

import functools
import hashlib
import json
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from kinfold.jit import cache
from kinfold.jit.analysis import prune, walk
from kinfold.jit.memory import lane, size
from kinfold.jit.numpy_backend import interpret
from kinfold.jit.values import Value, recording, tracer

_SIZE = "size"
_LONGEST_BUFFER = 2**31 - 1
# LLVM's context is shared by the whole process.
COMPILING = threading.Lock()


@dataclass(frozen=True)
class Machine:
    """How to run kernels. None of this changes a result, beyond rounding between the two back ends."""

    # None: every core that the process may use.
    threads: int | None = None
    backend: Literal["llvm", "numpy"] = "llvm"
    # Lanes per vector; None: what suits the processor.
    width: int | None = None

    @property
    def cores(self) -> int:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or usable or 1


@dataclass(frozen=True)
class Kernel:
    # The dtype of each buffer, or _SIZE, by name.
    signature: dict[str, str]
    run: Callable[[Sequence[Any], int], None]
    threads: int

    def __call__(self, **arguments: Any) -> None:
        self.bound(**arguments)()

    def bound(self, **arguments: Any) -> "Call":
        """Pass `lanes`, and the sizes and buffers by name. Those that the code never uses are ignored."""
        ordered = [arguments[name] for name in self.signature]
        for (name, dtype), argument in zip(self.signature.items(), ordered, strict=True):
            if dtype != _SIZE and not (argument.dtype == _DTYPES[dtype] and argument.flags.c_contiguous):
                raise TypeError(f"{name} must be a contiguous array of {dtype}")
            if dtype != _SIZE and argument.size > _LONGEST_BUFFER:
                raise MemoryError(f"{name} has more entries than a kernel can address")
        return Call(self, ordered)


class Call(NamedTuple):
    """A kernel with its arguments, whose buffers may be filled anew between calls."""

    kernel: Kernel
    arguments: Sequence[Any]

    def __call__(self) -> None:
        self.kernel.run(self.arguments, self.kernel.threads)


_DTYPES = {name: np.dtype(name) for name in ("float64", "int32")}


@functools.lru_cache(maxsize=256)
def compiled(source: Callable[..., None], settings: tuple[Hashable, ...], machine: Machine) -> Kernel:
    """The kernel that `source(*settings)` traces. The settings' `repr` must tell them from any others."""
    if machine.backend == "numpy":
        program, names = _trace(source, settings)
        return Kernel(names, lambda values, _: interpret(program, dict(zip(names, values, strict=True))), 1)

    from kinfold.jit import llvm_backend

    with COMPILING:
        width = machine.width or llvm_backend.native_width()
        origin = (_digest(source.__code__.co_filename), source.__qualname__, _package_digest())
        key = hashlib.sha256(repr((origin, settings, width, llvm_backend.identity())).encode()).hexdigest()
        content = cache.load(key)
        if content is None:
            program, names = _trace(source, settings)
            content = (
                json.dumps(names).encode() + b"\n" + llvm_backend.compile_object(program, [*names], width)
            )
            cache.save(key, content)
        header, code = content.split(b"\n", 1)
        return Kernel(json.loads(header), llvm_backend.MachineCode(code, width), machine.cores)


def _trace(source: Callable[..., None], settings: tuple[Hashable, ...]) -> tuple[list[Value], dict[str, str]]:
    with recording() as program:
        tracer().mask = lane() < size("lanes")
        source(*settings)
    signature = {value.data: _SIZE for value in walk(program) if value.op == "size"}
    buffers = [value.data for value in walk(prune(program)) if value.op in ("read", "write")]
    return program, signature | {buffer.name: buffer.dtype for buffer in buffers}


@functools.cache
def _digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def _package_digest() -> list[str]:
    """Kernels may be traced from any of the package's source, so a change anywhere starts afresh."""
    return [_digest(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
