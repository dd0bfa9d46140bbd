"""What all results share: warnings, provenance, JSON, a summary, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from kinfold.api.destination import Destination, Writer
from kinfold.api.folders import AS_READ, FINAL, FITTED, FORMAT, OWN_FILES, REDUCED, REPORT, RESULT
from kinfold.api.provenance import Origin, Provenance
from kinfold.api.records import json_text, plain
from kinfold.api.summary import Page, Summary
from kinfold.api.tables import write_cells, write_csv
from kinfold.errors import InputError
from kinfold.keywords import keyword_note
from kinfold.model import Model

if TYPE_CHECKING:
    import pandas as pd

PathName = str | PathLike[str]


@dataclass(frozen=True)
class Contents:
    """What a command writes. `out` ending in .csv takes the first table, and in .kin the model."""

    command: str
    tables: Sequence[str] = ()
    has_model: bool = False
    # What a folder gets besides the tables, the report and the result.
    others: Sequence[str] = ()

    def __post_init__(self) -> None:
        assert OWN_FILES.issuperset(self.files), "--force removes only the files that are listed there"

    @property
    def files(self) -> list[str]:
        """The result comes last: once it is there, so is the rest."""
        return [*(f"{table}.csv" for table in self.tables), *self.others, REPORT, RESULT]

    def files_for(self, origin: Origin) -> list[str]:
        keeps_table = origin.as_read is not None and not {FITTED, FINAL}.isdisjoint(self.others)
        return [AS_READ] * keeps_table + self.files

    def destination(self, out: PathName, force: bool, origin: Origin) -> Destination:
        if not str(out):
            raise InputError("--out is empty. Name a file or a folder.")
        destination = Destination(Path(out), force, origin.files)
        if not {".csv": self.tables, ".kin": self.has_model, None: True}[destination.suffix]:
            raise InputError(
                f"{out}: {self.command} has no {destination.suffix} file to write. Name a folder."
            )
        destination.check(self.files_for(origin))
        return destination


class Document:
    """For an outcome that is no `Result`, and whose fields are the keys of its JSON document."""

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **plain(vars(self))}

    def to_json(self) -> str:
        return json_text(self.to_dict())

    def to_text(self) -> str:
        return repr(self)


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """The keys of the JSON document are attributes."""

    _KEYS: ClassVar[tuple[str, ...]]

    model: Model
    warnings: list[str]
    _origin: Origin
    _contents: Contents

    @cached_property
    def provenance(self) -> Provenance:
        return self._origin.provenance()

    @property
    def name(self) -> str:
        """The model's."""
        return self.model.name

    def to_dict(self) -> dict[str, Any]:
        keys = ("name", *self._KEYS, "warnings", "provenance")
        return {"format": FORMAT, **{key: plain(getattr(self, key)) for key in keys}}

    def to_json(self) -> str:
        return json_text(self.to_dict())

    def to_text(self) -> str:
        """What the command prints."""
        return self._summary().text()

    def save(self, out: PathName, *, force: bool = False) -> None:
        """Write a .csv file, a .kin file or a folder. Nothing is replaced without `force`."""
        destination = self._contents.destination(out, force, self._origin)
        writers = self._writers()
        if destination.suffix:
            name = FITTED if destination.suffix == ".kin" else f"{self._contents.tables[0]}.csv"
            destination.write({destination.path.name: writers[name]})
        else:
            destination.write({name: writers[name] for name in self._contents.files_for(self._origin)})

    def show(self) -> Page:
        """The report with its plots, as the last line of a notebook's cell."""
        return Page(self._report())

    def __repr__(self) -> str:
        text = self.to_text()
        return "\n".join(filter(None, [text, keyword_note(text)]))

    def _repr_html_(self) -> str:
        summary = self._summary()
        return summary.html() + (f"<p>{note}</p>" if (note := keyword_note(summary.text())) else "")

    @abstractmethod
    def _summary(self) -> Summary: ...

    def _table(self, name: str) -> "pd.DataFrame":
        raise KeyError(name)

    def _stored(self) -> dict[str, Any]:
        """A folder's document, which may also hold what is too slow to work out for every call."""
        return self.to_dict()

    def _report(self) -> str:
        return self._summary().page()

    def _writers(self) -> Mapping[str, Writer]:
        def write_text(path: Path, text: str) -> None:
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

        listing, table = {"files": self._contents.files_for(self._origin)}, self._origin.as_read
        return {
            **{
                f"{name}.csv": lambda path, name=name: write_csv(self._table(name), path)
                for name in self._contents.tables
            },
            **dict.fromkeys((FITTED, REDUCED), lambda path: write_text(path, self.model.to_text())),
            **({AS_READ: lambda path: write_cells(table, path)} if table else {}),
            REPORT: lambda path: write_text(path, self._report()),
            RESULT: lambda path: write_text(path, json_text(self._stored() | listing)),
        }


_Result = TypeVar("_Result", bound=Result)


def saved(result: _Result, out: PathName | None, force: bool) -> _Result:
    if out is not None:
        result.save(out, force=force)
    return result
