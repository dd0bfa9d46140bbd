"""Machine code for this processor: compile, load, and run on several threads."""

import ctypes
import functools
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from kinfold.jit.llvm_ir import to_llvm
from kinfold.jit.values import Value

_SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64
)
_ALL = 2**40
# Waking a thread costs about as much as this much work.
_SECONDS_WORTH_A_THREAD = 3e-4
# The calling thread comes back to Python this often, to notice Ctrl-C.
_SECONDS_PER_CALL = 0.05
_MOST_GROUPS_PER_CALL = 32
_BYTES_WORTH_KEEPING = 2**26

_workspaces = threading.local()


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def native_width() -> int:
    return 8 if "+avx512f" in _host()[2] else 4


def identity() -> str:
    """Everything about this machine that compiled code depends on."""
    return repr((llvmlite.__version__, _host()))


def _target_machine() -> Any:
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=1, jit=True)


def compile_object(program: list[Value], arguments: list[str], width: int) -> bytes:
    return optimised_object(to_llvm(program, arguments, width))


def optimised_object(text: str) -> bytes:
    machine = _target_machine()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = _host()[0], str(machine.target_data)
    # Tracing has folded, shared and pruned already; a full pipeline costs seconds and gains little.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max_workers=os.cpu_count(), thread_name_prefix="kinfold")


class Library:
    """Object code, loaded for as long as this lives."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


def addresses(arguments: Sequence[Any]) -> "ctypes.Array[ctypes.c_int64]":
    """Of the arrays; sizes stand as they are."""
    return (ctypes.c_int64 * len(arguments))(
        *(x.__array_interface__["data"][0] if isinstance(x, np.ndarray) else x for x in arguments)
    )


def aligned_storage(length: int) -> tuple[object, int]:
    """What keeps that many bytes alive, and their address."""
    storage = np.zeros(length + 128, np.uint8)
    return storage, (storage.ctypes.data + 127) & ~127


class MachineCode:
    def __init__(self, code: bytes, width: int) -> None:
        self._library = Library(code)
        self.address = self._library.address("kernel")
        self._function = _SIGNATURE(self.address)
        self._width = width
        self._seconds_per_group = _SECONDS_PER_CALL

    def bytes_needed(self, words: Any) -> int:
        return 8 * self._width * int(self._function(words, 0, 0, ctypes.byref(ctypes.c_int64()), 0))

    def __call__(self, arguments: Sequence[Any], threads: int) -> None:
        words = addresses(arguments)
        groups = -(-arguments[0] // self._width)
        next_group = ctypes.c_int64(0)
        threads = min(threads, groups, 1 + int(groups * self._seconds_per_group / _SECONDS_WORTH_A_THREAD))
        quota = min(1 + int(_SECONDS_PER_CALL / self._seconds_per_group), _MOST_GROUPS_PER_CALL)
        work = functools.partial(self._work, words, next_group, groups, quota, threads)
        helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
        start = time.perf_counter()
        try:
            work()
        finally:
            next_group.value = _ALL
            started = [helper for helper in helpers if not helper.cancel()]
            if started:
                wait(started)
        for helper in started:
            helper.result()
        self._seconds_per_group = (time.perf_counter() - start) * max(threads, 1) / max(groups, 1) + 1e-9

    def _work(self, words: Any, next_group: ctypes.c_int64, groups: int, quota: int, threads: int) -> None:
        vector = 8 * self._width
        storage, address, room = getattr(_workspaces, "kept", (None, 0, 0))
        while (left := groups - next_group.value) > 0:
            # Long runs keep the threads off each other's cache lines; short ones let them end together.
            claim = quota if threads == 1 else min(quota, 1 + left // (4 * threads))
            if needed := self._function(words, address, room // vector, ctypes.byref(next_group), claim):
                room = needed * vector
                storage, address = aligned_storage(room)
                if room <= _BYTES_WORTH_KEEPING:
                    _workspaces.kept = storage, address, room
