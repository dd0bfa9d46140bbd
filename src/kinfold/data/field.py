"""One column under the name of its role or covariate: its values, and the refusal of bad cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data.cells import Cells
from kinfold.data.decimals import COMMA_NUMBER
from kinfold.data.runs import Positions
from kinfold.data.table import Picked, Table, positions
from kinfold.errors import InputError
from kinfold.text import folded
from kinfold.units import conversion


@dataclass(frozen=True, eq=False)
class Field:
    """One column in one role."""

    name: str
    header: str
    # With codes replaced by their meanings.
    cells: Cells
    unit: str | None
    table: Table

    @property
    def filled(self) -> Flags:
        """Where a cell is neither missing nor 0."""
        filled: Flags = (self.cells.floats != 0) & ~self.cells.missing
        return filled

    def refuse(self, rows: Picked, cause: str) -> None:
        """Fail at the first of `rows`, if there is one, saying `NAME is CELL, cause`."""
        for row in positions(rows)[:1]:
            written, meaning = self.table.columns[self.header].cell(row), self.cells.cell(row)
            cell = (written[:80] or "missing") + (
                "" if meaning == written else f" (read as {meaning or 'missing'})"
            )
            cell = cell if cell.isprintable() else repr(cell)
            name = self.header if self.header.upper() == self.name.upper() else f"{self.name} ({self.header})"
            self.table.fail(f"{name} is {cell}, {cause}", row)

    def numbers(self) -> Floats:
        """NaN where missing."""
        self.refuse_text(self.cells.unreadable)
        return self.cells.floats

    def refuse_text(self, rows: Picked) -> None:
        for row in positions(rows)[:1]:
            cell = self.cells.cell(row)
            if COMMA_NUMBER.fullmatch(cell):
                advice = "Its comma could mark decimals or thousands: use decimal points, and no separators."
            else:
                advice = f"Correct it, or give its meaning with --missing or --level {self.name}:TEXT=NUMBER."
            self.refuse(rows, f"which is not a finite number. {advice}")

    def codes(self, allowed: Sequence[int], meaning: str) -> Floats:
        """Numbers, each of which is missing or one of `allowed`."""
        numbers = self.numbers()
        known = np.isnan(numbers)
        for code in allowed:
            known |= numbers == code
        self.refuse(~known, f"but must be {meaning}.")
        return numbers

    def choices(self, names: Sequence[str]) -> Floats:
        """Positions from 1, written as such or as one of `names`. NaN where missing or other text."""
        if not len(self.cells.unreadable):
            return self.cells.floats
        named = self.cells.texts.each(lambda label: position_of(label, names) + 1)
        return np.where(np.isnan(named), self.cells.floats, named)

    def warn_of_shared_choices(self, rows: Positions, chosen: Floats, names: Sequence[str]) -> None:
        """A code that --level leaves out counts as a position, which may be one given to another code."""
        written = self.table.columns[self.header]
        if self.cells is written:
            return
        kept = self.cells.floats[rows] == written.floats[rows]
        mapped = ~kept & ~np.isnan(written.floats[rows])
        shared = rows[kept & np.isin(chosen[rows], chosen[rows[mapped]])]
        for row in shared[:1]:
            if 1 <= chosen[row] <= len(names):
                self.table.warn(
                    shared,
                    f"{self.name} {written.cell(row)} has no --level, so on {{rows}} it counts as a position "
                    f"and means {names[int(chosen[row]) - 1]}, as another code does. Map every code.",
                )

    def factor(
        self, unit: str | None, target: str | None, what: str | None = None, molar_mass: float | None = None
    ) -> float:
        """The factor from `unit` to the model's unit, noted among the conversions."""
        what = what or self.name
        if unit is None or unit == target:
            return 1.0
        if target is None:
            self.table.warnings.append(
                f"{what} is in {unit}, but the model has no unit for it: not converted."
            )
            return 1.0
        try:
            factor = conversion(unit, target, molar_mass)
        except InputError as error:
            row = self.table.unit_rows.get(self.header)
            source = f" Row {row} was read as units: correct it, or delete it." if row else ""
            self.table.fail(
                f"{what} (column {self.header}) cannot be converted from {unit} to {target}. {error}{source}"
            )
        if factor != 1:
            self.table.conversions.append(
                f"{what} is converted from {unit} to {target} (times {factor:.10g})."
            )
        return factor


def position_of(label: str, names: Sequence[str]) -> float:
    """Where `label` stands among `names`, in any case if that leaves no doubt. NaN if it is not there."""
    if label in names:
        return names.index(label)
    alike = [position for position, name in enumerate(names) if folded(name) == folded(label)]
    return alike[0] if len(alike) == 1 else np.nan
