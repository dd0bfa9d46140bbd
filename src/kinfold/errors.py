"""The two ways in which a call can fail. Each message is complete: where, what, and the way out."""

import os
import traceback
from collections.abc import Collection
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

from kinfold.keywords import keyword_note

_Choice = TypeVar("_Choice")


class KinfoldError(Exception):
    """A failure that is explained to the user without a traceback."""

    @cached_property
    def __notes__(self) -> list[str]:  # type: ignore[override]
        """Python prints these under the message; the command line and the web page do not."""
        return [note] if (note := keyword_note(str(self))) else []

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the user's own line and the message, without kinfold's frames."""
        package = os.path.dirname(__file__) + os.sep
        frames = traceback.extract_tb(self.__traceback__)
        own = list(takewhile(lambda frame: not frame.filename.startswith(package), frames))
        return [
            *(f"line {frame.lineno}: {frame.line}" for frame in own[-1:]),
            f"{type(self).__name__}: {self}",
            *self.__notes__,
        ]


class InputError(KinfoldError):
    """A model, table or option cannot be used as given (exit status 2)."""


class AnalysisError(KinfoldError):
    """The input was understood, but the analysis could not be carried out (exit status 1)."""


def one_of(what: str, given: _Choice, choices: Collection[str]) -> _Choice:
    """`what` is an option, or a noun such as "table"."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"There is no {what} {given}. Choose from {', '.join(choices)}.")
    return given
