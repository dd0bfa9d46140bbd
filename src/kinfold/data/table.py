"""Named columns of cells, with where each row came from and what has been said about them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn

from kinfold.arrays import Flags
from kinfold.data.cells import Cells, Numbers
from kinfold.data.runs import Positions
from kinfold.errors import InputError

# Rows are picked by position, or by a flag for every row.
Picked = Positions | Flags


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def positions(rows: Picked) -> Positions:
    return rows.nonzero()[0] if rows.dtype.kind == "b" else rows  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: Mapping[str, Cells]
    # The number that an editor shows for each row.
    row_numbers: Positions
    # The file's bytes, or all of a frame's columns.
    content: bytes | Mapping[str, Cells]
    # None for a workbook or a frame, whose dates may be typed cells.
    delimiter: str | None = None
    guessed_encoding: str | None = None
    # The header of the ID column, once it is known.
    subject_header: str | None = None
    # By header, the row that gave it its unit.
    unit_rows: dict[str, int] = field(default_factory=dict)
    # These two grow while the table is read.
    warnings: list[str] = field(default_factory=list)
    conversions: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: Positions) -> "Table":
        columns = {header: cells.take(rows) for header, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def place(self, row: int) -> str:
        """Such as `row 41 (ID A-07)`."""
        number = int(self.row_numbers[row])
        place = f"row {number}" if isinstance(self.content, bytes) else f"row {number} = iloc[{number - 2}]"
        subject = self.columns[self.subject_header].cell(row) if self.subject_header else ""
        return f"{place} (ID {subject})" if subject else place

    def fail(self, cause: str, row: int | None = None) -> NoReturn:
        where = self.name if row is None else f"{self.name}, {self.place(row)}"
        if self.guessed_encoding and not (self.place(row or 0) + cause).isascii():
            western = ", as in --encoding cp1252" * ("1252" not in self.guessed_encoding)
            cause += (
                f" The file was read as {self.guessed_encoding}; if that is wrong, set --encoding{western}."
            )
        raise InputError(f"{where}: {cause}")

    def warn(self, rows: Picked, sentence: str) -> None:
        """Say `sentence`, with the count of rows in place of `{rows}`, if there are any."""
        found = positions(rows)
        if len(found):
            sentence = sentence.replace("{rows}", counted(len(found), "row"))
            self.warnings.append(
                f"{sentence} {'The first is' if len(found) > 1 else 'See'} {self.place(found[0])}."
            )

    def digest(self) -> str:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        digest = hashlib.sha256()
        for header, cells in self.content.items():
            kind, array = (
                (cells.values.dtype.str, cells.values)
                if isinstance(cells, Numbers)
                else (cells.labels, cells.codes)
            )
            digest.update(ascii((header, kind, len(array))).encode())
            digest.update(array.tobytes())
        return digest.hexdigest()
