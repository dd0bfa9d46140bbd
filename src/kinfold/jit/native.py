"""A sequence of kernels as C functions, which another library can call without Python or its lock.

    int gradient(size_t length, double *point, double *gradient, double *value, void *context)
    int extras(size_t length, size_t extra_length, double *point, double *extras, void *context)

Both return 0, or 1 where the value is not finite. The context's words are the four ports, the Python
callback, the workspace, a flag to stop, the number of calls of `extras`, and each kernel with its arguments.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.jit.kernel import COMPILING, Call
from kinfold.jit.llvm_backend import Library, MachineCode, addresses, aligned_storage, optimised_object

_STOP, _COUNT = 6, 7
_TEXT = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define private ptr @entry(ptr %context, i64 %position) {
  %place = getelementptr ptr, ptr %context, i64 %position
  %found = load ptr, ptr %place
  ret ptr %found
}

define private void @copy(ptr %target, ptr %source, i64 %length) {
  %bytes = mul i64 %length, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %bytes, i1 false)
  ret void
}

define private i32 @run(i64 %length, ptr %given, ptr %context) {
start:
  %next_group = alloca i64
  %point = call ptr @entry(ptr %context, i64 0)
  %outcome = call ptr @entry(ptr %context, i64 2)
  %workspace = call ptr @entry(ptr %context, i64 5)
  call void @copy(ptr %point, ptr %given, i64 %length)
  %switch = getelementptr i64, ptr %context, i64 6
  %stop = load volatile i64, ptr %switch
  %stopped = icmp ne i64 %stop, 0
  br i1 %stopped, label %pretend, label %look
pretend:
  %slopes = call ptr @entry(ptr %context, i64 1)
  call void @copy(ptr %slopes, ptr %given, i64 %length)
  store double 0.0, ptr %outcome
  ret i32 0
look:
  %position = phi i64 [8, %start], [%following, %call]
  %kernel = call ptr @entry(ptr %context, i64 %position)
  %more = icmp ne ptr %kernel, null
  br i1 %more, label %call, label %judge
call:
  %second = add i64 %position, 1
  %following = add i64 %position, 2
  %arguments = call ptr @entry(ptr %context, i64 %second)
  store i64 0, ptr %next_group
  call i64 %kernel(ptr %arguments, ptr %workspace, i64 1099511627776, ptr %next_group, i64 1099511627776)
  br label %look
judge:
  %flag = getelementptr double, ptr %outcome, i64 1
  %unfinished = load double, ptr %flag
  %asks = fcmp une double %unfinished, 0.0
  %idle = icmp eq i64 %position, 8
  %needs_python = or i1 %asks, %idle
  br i1 %needs_python, label %python, label %end
python:
  %complete = call ptr @entry(ptr %context, i64 4)
  call void %complete()
  br label %end
end:
  %value = load double, ptr %outcome
  %difference = fsub double %value, %value
  %failed = fcmp uno double %difference, 0.0
  %code = zext i1 %failed to i32
  ret i32 %code
}

define i32 @gradient(i64 %length, ptr %point, ptr %gradient, ptr %value, ptr %context) {
  %code = call i32 @run(i64 %length, ptr %point, ptr %context)
  %slopes = call ptr @entry(ptr %context, i64 1)
  %outcome = call ptr @entry(ptr %context, i64 2)
  call void @copy(ptr %gradient, ptr %slopes, i64 %length)
  call void @copy(ptr %value, ptr %outcome, i64 1)
  ret i32 %code
}

define i32 @extras(i64 %length, i64 %extra_length, ptr %point, ptr %extras, ptr %context) {
  %code = call i32 @run(i64 %length, ptr %point, ptr %context)
  %found = call ptr @entry(ptr %context, i64 3)
  call void @copy(ptr %extras, ptr %found, i64 %extra_length)
  %counter = getelementptr i64, ptr %context, i64 7
  %before = load volatile i64, ptr %counter
  %after = add i64 %before, 1
  store volatile i64 %after, ptr %counter
  ret i32 %code
}
"""


@dataclass(frozen=True)
class Ports:
    """The buffers through which the kernels take the point and give their results."""

    point: Floats
    gradient: Floats
    # The value, and then anything but 0 if the kernels could not finish alone.
    outcome: Floats
    extras: Floats


class NativeFunction:
    """`complete` does all that the calls do, by any means. It is used where they ask, or if there are none.

    One thread at a time may use a `context`.
    """

    def __init__(self, calls: Sequence[Call], ports: Ports, complete: Callable[[], None]) -> None:
        with COMPILING:
            self.gradient, self.extras = map(_library().address, ("gradient", "extras"))
        callback = ctypes.CFUNCTYPE(None)(complete)
        steps, room, words = [], 0, [addresses(call.arguments) for call in calls]
        for call, packed in zip(calls, words, strict=True):
            assert isinstance(call.kernel.run, MachineCode)
            steps += [call.kernel.run.address, ctypes.addressof(packed)]
            room = max(room, call.kernel.run.bytes_needed(packed))
        storage, workspace = aligned_storage(room)
        python = ctypes.cast(callback, ctypes.c_void_p).value
        head = [*addresses([*vars(ports).values()]), python, workspace, 0, 0]
        self.context = np.array([*head, *steps, 0], np.int64)
        self._alive = (calls, ports, callback, words, storage)

    @property
    def extras_given(self) -> int:
        return int(self.context[_COUNT])

    def stop(self) -> None:
        """From now on both functions answer at once, with finite nonsense: a failure could make nutpie panic.

        Any thread may call this.
        """
        self.context[_STOP] = 1


@functools.cache
def _library() -> Library:
    return Library(optimised_object(_TEXT))
