"""Shows how far a command has got, to someone who is waiting for it."""

import functools
import inspect
import math
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, TextIO

from kinfold.text import printable

# A shorter run shows nothing.
PATIENCE_SECONDS = 0.5
# Both are wider than what the command line shows before them.
_STEPS = "Step {n}{postfix:20}"
_TASKS = "{desc} {bar:20} {n:,} of {total:,} [{elapsed}, {remaining} left]"


class ProgressLine:
    """One line, which is wiped at the end."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._due = stream, time.monotonic() + PATIENCE_SECONDS
        self._bar: Any = None

    def keywords_for(self, command: Callable[..., Any]) -> dict[str, Any]:
        reports = {"progress": self._step, "task_progress": self._show}
        return {name: reports[name] for name in inspect.signature(command).parameters if name in reports}

    def _step(self, step: int, objective: float) -> None:
        self._show("", step, None, "" if math.isnan(objective) else f"objective {objective:.3f}")

    def _show(self, stage: str, done: int, total: int | None, remark: str = "") -> None:
        if time.monotonic() < self._due or total == 0:
            return
        label = printable(stage)[:36]
        if self._bar is None or (self._bar.desc, self._bar.total) != (label, total) or done < self._bar.n:
            # Its plain form works in every notebook; the other needs widgets.
            from tqdm import tqdm

            self.close()
            form = {"bar_format": _TASKS if total else _STEPS, "leave": False, "miniters": 1}
            self._bar = tqdm(desc=label, total=total, initial=done, postfix=remark, file=self._stream, **form)
        self._bar.set_postfix_str(remark, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def with_progress(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Python users get it. A `progress` or `task_progress` of their own, even None, wins."""

    @functools.wraps(command)
    def watched(*arguments: object, **keywords: object) -> object:
        if (stream := _watched_stream()) is None or keywords.keys() & {"progress", "task_progress"}:
            return command(*arguments, **keywords)
        with closing(ProgressLine(stream)) as line:
            return command(*arguments, **keywords, **line.keywords_for(command))

    # Where pickle looks for it.
    watched.__module__ = "kinfold"
    return watched


def _watched_stream() -> TextIO | None:
    """That of a notebook or a prompt. A script has none, even on a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        # A notebook would paint standard error red.
        return sys.stdout
    return sys.stderr if hasattr(sys, "ps1") and sys.stderr.isatty() else None
