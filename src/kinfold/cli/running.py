"""Runs a command, prints its result, and turns each way of failing into a message and an exit status."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from typer import Exit

import kinfold
from kinfold.api.progress import ProgressLine
from kinfold.errors import InputError, KinfoldError
from kinfold.text import printable

_FAILED, _BAD_INPUT = 1, 2
# What a shell reports for any program that Ctrl-C has stopped.
_INTERRUPTED = 130
_CLEAR_LINE = "\r\x1b[K"


def run(command: str, parameters: Mapping[str, Any]) -> None:
    """An option that was not given is left to the function's default. Data of None are the model's own."""
    keywords = {name: value for name, value in parameters.items() if value is not None or name == "data"}
    as_json = keywords.pop("json")
    try:
        with _progress_line(sys.stderr.isatty()) as line:
            function = getattr(kinfold, command)
            result = function(**keywords, **(line.keywords_for(function) if line else {}))
        written = f"\n\nWritten to {printable(keywords['out'])}" if "out" in keywords else ""
        _print(result.to_json() if as_json else f"{result.to_text()}{written}\n")
    except KinfoldError as error:
        _fail(str(error), _BAD_INPUT if isinstance(error, InputError) else _FAILED)
    except MemoryError:
        _fail("There is not enough memory. Use fewer subjects, times or replicates at once.", _FAILED)
    except KeyboardInterrupt:
        _fail("Interrupted.", _INTERRUPTED)
    except OSError as error:
        _fail(str(error), _FAILED)
    if getattr(result, "converged", None) is False or getattr(result, "unusable", None):
        raise Exit(_FAILED)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except OSError as error:
        # Python flushes again as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise Exit(_FAILED) from None
        _fail(f"The result could not be printed: {error.strerror}.", _FAILED)


def _fail(message: str, status: int) -> NoReturn:
    print("kinfold:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    raise Exit(status)


@contextmanager
def _progress_line(shown: bool) -> Iterator[ProgressLine | None]:
    """Notices are printed over it, and it is wiped afterwards."""
    wipe, line, notices = _CLEAR_LINE * shown, ProgressLine(sys.stderr), logging.StreamHandler()
    notices.setLevel(logging.WARNING)
    notices.setFormatter(logging.Formatter(wipe + "kinfold: %(message)s"))
    logging.getLogger("kinfold").addHandler(notices)
    print("Reading and compiling" * shown, end="", file=sys.stderr, flush=True)
    try:
        yield line if shown else None
    finally:
        logging.getLogger("kinfold").removeHandler(notices)
        line.close()
        print(wipe, end="", file=sys.stderr, flush=True)
