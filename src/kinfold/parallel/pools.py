"""What a place that runs batches of tasks must offer, and this machine's cores as one."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from typing import Any, Protocol

from kinfold.errors import AnalysisError

# Starting a process takes about this long, so shorter runs are better off without.
PATIENCE_SECONDS = 0.7


class WorkersLostError(AnalysisError):
    """No fault of the analysis: another try may get further."""


class Pool(Protocol):
    # Whether the calling process takes tasks too.
    caller_works: bool

    def deliver(self, parcel: bytes) -> object:
        """What stands for the parcel among the arguments of `submit`."""

    def room(self) -> int:
        """How many batches should be under way."""

    def submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]: ...

    def explaining(self) -> contextlib.AbstractContextManager[None]:
        """Turns the pool's own failures into messages."""

    def close(self) -> None: ...


class LocalPool:
    """Processes, not threads: a small fit spends much of its time in Python."""

    caller_works = True

    def __init__(self, processes: int) -> None:
        self._processes, self._due = processes, time.monotonic() + PATIENCE_SECONDS
        self._scratch = tempfile.TemporaryDirectory(prefix="kinfold-")
        self._executor: Any = None
        self._started: list[Future[None]] = []
        self._unwritten: dict[Path, bytes] = {}

    def deliver(self, parcel: bytes) -> Path:
        path = Path(self._scratch.name, uuid.uuid4().hex)
        self._unwritten[path] = parcel
        return path

    def room(self) -> int:
        if self._executor is None and time.monotonic() >= self._due:
            # Unlike multiprocessing, loky does not run the user's script again in each process.
            from loky import ProcessPoolExecutor

            single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
            self._executor = ProcessPoolExecutor(
                self._processes, initializer=_serve, initargs=(os.getpid(), self._scratch.name), env=single
            )
            if hasattr(signal, "pthread_sigmask"):
                from multiprocessing import resource_tracker

                # The processes inherit the mask, so that Ctrl-C does not reach them while they start. The
                # first of them would start the tracker, which lifts the mask.
                resource_tracker.ensure_running()
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            self._started = [self._executor.submit(_load) for _ in range(self._processes)]
        return sum(each.done() for each in self._started)

    def submit(self, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        # Patients' data reach the disk only now that a worker would remove them if this process is killed.
        try:
            while self._unwritten:
                Path.write_bytes(*self._unwritten.popitem())
        except OSError as error:
            raise WorkersLostError(
                f"The workers' data could not be written to {tempfile.gettempdir()}: {error.strerror}. "
                "Make room there, or give --threads 1."
            ) from None
        future: Future[Any] = self._executor.submit(function, *arguments)
        return future

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except BrokenExecutor as error:
            raise WorkersLostError(
                "A worker process ended unexpectedly, perhaps for lack of memory. Try fewer --threads."
            ) from error

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        self._scratch.cleanup()


def _serve(parent: int, scratch: str) -> None:
    """The parent deals with Ctrl-C. If it is killed, its workers must not stay behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _load() -> None:
    __import__("kinfold.estimate")
