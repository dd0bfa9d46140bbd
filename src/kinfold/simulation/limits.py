"""A model's ranges held against the rows of a table: which rows and subjects are outside, in words."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data.runs import changes, latest
from kinfold.model import Seen


@dataclass(frozen=True, eq=False)
class Limit:
    """One range or set of levels, held against every row."""

    name: str
    # `stated` is the `range` of a covariate, and `defined` that of a definition.
    kind: Literal["stated", "defined", "fitted", "combination", "route"]
    # In `unit`, which is that of `held`.
    values: NDArray[Any]
    outside: Flags
    held: Seen
    unit: str | None = None
    # Whether the model declares it.
    declared: bool = True
    # For a combination: the other column, and per row its value and the usual range.
    by: str = ""
    usual: Floats | None = None

    def allowed(self, joint: str = "to") -> str:
        if isinstance(self.held[0], str):
            return ", ".join(map(str, self.held))
        return f"{self.held[0]:g} {joint} {self.held[1]:g}"

    def value(self, row: int) -> str:
        value = self.values[row]
        return value if isinstance(value, str) else f"{value:g}{f' {self.unit}' if self.unit else ''}"

    def text(self, row: int) -> str:
        if self.usual is None:
            basis = {"fitted": "fitted", "route": "checked"}.get(self.kind, "model's range")
            return f"{self.name} {self.value(row)} ({basis}: {self.allowed()})"
        at, low, high = self.usual[:, row]
        return f"{self.name} {self.value(row)} at {self.by} {at:g} (usual there: {low:.3g} to {high:.3g})"


@dataclass(frozen=True, eq=False)
class Support:
    limits: tuple[Limit, ...]
    # Per row, rising from 0.
    subject: Indices
    # Sentences on what could not be checked.
    unchecked: tuple[str, ...] = ()

    @cached_property
    def broken(self) -> list[Limit]:
        return [limit for limit in self.limits if limit.outside.any()]

    @property
    def unreported(self) -> list[Limit]:
        """The broken ones, less those of a column on rows where the reader has named its stated range."""
        said = {limit.name: limit.outside for limit in self.broken if limit.kind == "stated"}
        return [each for each in self.broken if (each.outside > said.get(each.name, False)).any()]

    @cached_property
    def subjects(self) -> Flags:
        """Per subject: whether any row is outside."""
        return self.subjects_of(self.broken)

    def subjects_of(self, limits: Iterable[Limit]) -> Flags:
        found = np.zeros(self.subject[-1] + 1, bool)
        for limit in limits:
            found[self.subject[limit.outside]] = True
        return found

    @cached_property
    def rows(self) -> NDArray[Any]:
        """Per row, what is outside there or was before, on which its prediction rests too. Else empty."""
        texts = np.full(len(self.subject), "", object)
        for limit in self.broken:
            source = latest_own(limit.outside, self.subject)
            rows = np.flatnonzero(source >= 0)
            # A text is made once for each run of like rows.
            fresh = changes(self.subject[rows]) | changes(limit.outside[rows])
            for values in (limit.values, *(() if limit.usual is None else limit.usual[:1])):
                fresh |= changes(values[source[rows]])
            own = [
                f"{'' if limit.outside[row] else 'earlier '}{limit.text(source[row])}" for row in rows[fresh]
            ]
            texts[rows] += np.where(texts[rows] == "", "", "; ").astype(object)
            texts[rows] += np.array(own, object)[fresh.cumsum() - 1]
        return texts

    @cached_property
    def by_subject(self) -> list[str]:
        """As on each subject's last row."""
        return list(self.rows[np.append(changes(self.subject)[1:], True)])


def latest_own(flags: Flags, subject: Indices) -> NDArray[np.intp]:
    """Per row, the subject's last flagged row so far, or -1."""
    source = latest(flags)
    return np.where(subject[source] == subject, source, -1)
