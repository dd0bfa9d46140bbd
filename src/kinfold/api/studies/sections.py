"""The tables of a study file, whose values are checked as they are taken, and the files that they name."""

import math
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from kinfold.analyses.selection.study.preparation import concerning
from kinfold.api.provenance import Source, file_source
from kinfold.api.results import PathName
from kinfold.data.settings import read_toml
from kinfold.errors import InputError
from kinfold.model.faults import suggestion

STUDY_FORMAT = 1
_LARGEST = 1e100
_KINDS: dict[type, tuple[str, str]] = {
    str: ("text in quotes", "texts in quotes"),
    float: ("a finite number", "finite numbers"),
    int: ("a whole number", "whole numbers"),
    bool: ("true or false", "true or false"),
    list: ("a list", "lists"),
    dict: ("a table", "tables"),
}
_REQUIRED: Any = object()


@dataclass(frozen=True)
class Section:
    content: Mapping[str, Any]
    file: Path
    # The keys that lead here.
    trail: tuple[str, ...]
    # Everything that has been read for the study. All of a file's sections add to the same one.
    sources: dict[str, Source]

    def __contains__(self, key: str) -> bool:
        return key in self.content

    def place(self, *keys: str) -> str:
        trail = ".".join(key[:80] for key in (*self.trail, *keys))
        return f"{self.file}, {trail}" if trail else str(self.file)

    def fail(self, cause: str, *keys: str) -> NoReturn:
        raise InputError(f"{self.place(*keys)}: {cause}")

    def at(self, *keys: str) -> AbstractContextManager[None]:
        """Gives this place to the errors of code that knows nothing of the file."""
        return concerning(self.place(*keys))

    def allow(self, keys: str) -> None:
        known = keys.split()
        for key in self.content:
            if key not in known:
                self.fail(
                    f"'{key[:80]}' is no key here.{suggestion(key, known)} The keys are {', '.join(known)}."
                )

    def get(self, key: str, *kinds: type, default: Any = _REQUIRED) -> Any:
        if key not in self.content:
            return self.fail(f"'{key}' is missing.") if default is _REQUIRED else default
        if not is_one_of(value := self.content[key], *kinds):
            self.fail(f"must be {' or '.join(_KINDS[kind][0] for kind in kinds)}, not {_shown(value)}.", key)
        return value

    def number(
        self, key: str, low: float = -math.inf, high: float = math.inf, default: Any = _REQUIRED
    ) -> float:
        """Strictly between the limits."""
        if not low < (value := self.get(key, float, default=default)) < high and key in self:
            self.fail(f"must be above {low:g}{f' and below {high:g}' * (high < math.inf)}, not {value}.", key)
        return float(value)

    def items(self, key: str, *kinds: type) -> list[Any]:
        """A list, or one value that stands for it. Empty if the key is absent."""
        value = self.content.get(key, [])
        for item in (items := value if isinstance(value, list) else [value]):
            if not is_one_of(item, *kinds):
                self.fail(
                    f"must list {' or '.join(_KINDS[kind][1] for kind in kinds)}, not {_shown(item)}.", key
                )
        return items

    def names(self, key: str, known: Collection[str]) -> list[str]:
        """The texts under the key, each of which must be known."""
        for name in (names := self.items(key, str)):
            if name not in known:
                offer = suggestion(name, known) or f" Choose from {', '.join(known)[:500] or 'none'}."
                self.fail(f"there is no '{name[:80]}'.{offer}", key)
        return names

    def choice(self, key: str, known: Collection[str], default: Any = _REQUIRED) -> Any:
        value = self.get(key, str, default=default)
        self.names(key, known)
        return value

    def section(self, key: str, content: Mapping[str, Any] | None = None) -> "Section":
        content = self.get(key, dict, default={}) if content is None else content
        return Section(content, self.file, (*self.trail, key), self.sources)

    def sections(self, key: str) -> dict[str, "Section"]:
        """Those written as [key.NAME]."""
        group = self.section(key)
        for name, value in group.content.items():
            if not (name and isinstance(value, dict)):
                group.fail(f"each needs a name and a heading of its own, such as [{key}.first].")
        return {name: group.section(name) for name in group.content}

    def mapping(self, key: str, *kinds: type) -> dict[str, Any]:
        own = self.section(key)
        return {name: own.get(name, *kinds) for name in own.content}

    def path(self, key: str) -> Path:
        if "\0" in (name := self.get(key, str)) or not name:
            self.fail("is no file name.", key)
        return self.file.parent / str(name)

    def record(self, key: str, source: Source) -> None:
        self.sources[".".join((*self.trail, key))] = source


def is_one_of(value: object, *kinds: type) -> bool:
    if type(value) in (int, float) and float in kinds:
        return abs(value) <= _LARGEST  # type: ignore[arg-type]
    return type(value) in kinds


def _shown(value: object) -> str:
    return (
        "a table"
        if isinstance(value, dict)
        else str(value).lower()
        if isinstance(value, bool)
        else repr(value)[:80]
    )


def open_study(given: PathName) -> Section:
    path = Path(given)
    document, content = read_toml(path)
    top = Section(document, path, (), {"study": file_source(path, content)})
    if (version := top.get("format", int, default=STUDY_FORMAT)) != STUDY_FORMAT:
        top.fail(f"has format {version}, and this version of kinfold reads format {STUDY_FORMAT}.")
    return top
