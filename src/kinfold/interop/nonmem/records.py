"""Reads data records as NM-TRAN does: by position, and not by a header."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kinfold.arrays import Flags
from kinfold.data.cells import Cells, Numbers, Texts, to_number, to_text
from kinfold.data.fields import Fields
from kinfold.data.files import read_bytes
from kinfold.data.headers import DATE_ROLES
from kinfold.data.limits import MAX_ROWS
from kinfold.data.needs import Needs
from kinfold.data.options import DataOptions
from kinfold.data.runs import changes
from kinfold.data.table import Table, counted
from kinfold.data.times import by_the_clock, clock_seconds, read_times
from kinfold.errors import InputError
from kinfold.interop.nonmem.items import Layout
from kinfold.model.syntax import COMPARISONS
from kinfold.text import encoding_of

_SEPARATOR = re.compile(r" *[,\t] *| +")
_SHORT_EXPONENT = re.compile(r"(?<=[\d.])(?=[-+]\d+$)")


def lines_of(path: Path) -> tuple[bytes, list[str]]:
    content = read_bytes(path)
    text = content.decode(encoding_of(content), "replace")
    return content, re.split(r"\r*\n|\r", text.rstrip("\x1a\r\n \t"))


def cells_of(line: str) -> list[str]:
    return _SEPARATOR.split(line.strip(" ")) if " " in line or "\t" in line else line.split(",")


def header_of(lines: list[str]) -> list[str]:
    """The words of the last line above the numbers that has several."""
    header: list[str] = []
    for line in lines[:1000]:
        cells = [cell.strip("\"'#@ ").upper() for cell in cells_of(line.lstrip("#@ "))]
        numbers = sum(not np.isnan(to_number(cell)) for cell in cells)
        if 2 * numbers >= len(cells) > 1 and not line.startswith("#"):
            break
        header = cells if len(cells) >= len(header) and len(cells) > 1 else header
    return header


def read_records(path: Path, layout: Layout) -> Table:
    """The records that count, under kinfold's names, with times as numbers. Null items are still missing."""
    content, lines = lines_of(path)
    if len(lines) > MAX_ROWS:
        raise InputError(f"{path}: has {len(lines):,} rows, above the limit of {MAX_ROWS:,}. Split it.")
    numbers = [
        number
        for number, line in enumerate(lines, 1)
        if not layout.is_comment(line) and (layout.blank_is_record or line.strip())
    ][: layout.most_records]
    if not numbers:
        raise InputError(f"{path}: has no data rows.")
    width, rows = len(layout.items), [cells_of(lines[number - 1]) for number in numbers]
    columns = zip(*(row[:width] + [""] * (width - len(row)) for row in rows), strict=True)
    written = dict(enumerate(map(_texts, columns)))
    table = Table(str(path), {}, np.array(numbers), content, ",")
    kept = kept_rows(table, written, layout)
    needed = max(k for k, item in enumerate(layout.items, 1) if item.column)
    table.warn(
        kept & [len(row) < needed for row in rows], "$INPUT has more items than {rows}; the rest are null."
    )
    header = header_of(lines)
    if moved := [label for label in _misplaced(header, layout) if layout.columns.get(label)]:
        table.warnings.append(
            f"The header of {path.name} has {', '.join(moved)} elsewhere. As in NONMEM, $INPUT holds."
        )
    named = {item.column: written[k] for k, item in enumerate(layout.items) if item.column}
    table = replace(table, columns=named, subject_header="ID" if "ID" in named else None).take(
        kept.nonzero()[0]
    )
    return _with_numbers(table)


def _misplaced(header: list[str], layout: Layout) -> list[str]:
    return [
        item.labels[0]
        for k, item in enumerate(layout.items)
        if set(item.labels) & set(header) and not set(item.labels) & set(header[k : k + 1])
    ]


def kept_rows(table: Table, written: Mapping[int, Cells], layout: Layout) -> Flags:
    """`written` has the items by position. A row that one filter has settled is not shown to the next."""
    met = np.zeros(len(table), np.bool_)
    for position, operator, value in layout.filters:
        cells = written[position].texts
        if operator.startswith("is"):
            met |= cells.matching(("" if value == "." else value).__eq__) == (operator == "is")
            continue
        numbers = cells.each(lambda label: _number(label) if label else layout.null)
        for row in (~met & (np.isnan(numbers) | np.isnan(_number(value)))).nonzero()[0][:1]:
            label = layout.items[position].labels[0]
            table.fail(f"$DATA compares {label}, which is {cells.cell(row)}, with {value} as numbers.", row)
        met |= COMPARISONS[operator](numbers, _number(value))
    kept = met if layout.accepts else ~met
    if not kept.any():
        table.fail("no row is left after the filters of $DATA.")
    if not kept.all():
        word = "ACCEPT" if layout.accepts else "IGNORE"
        table.warnings.append(f"{word} in $DATA left out {counted(int((~kept).sum()), 'row')}.")
    return kept


def _texts(cells: tuple[str, ...]) -> Texts:
    """Unlike elsewhere, NA is text."""
    codes = {label: code for code, label in enumerate(dict.fromkeys(cells))}
    written = Texts(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), list(codes))
    return written.relabelled(lambda label: "" if label == "." else label)


def _number(text: str) -> float:
    """A lone sign is 0, and 2-1 is 0.2."""
    return 0.0 if text in ("+", "-", ".") else to_number(_SHORT_EXPONENT.sub("e", text))


def _with_numbers(table: Table) -> Table:
    def respelt(label: str) -> str:
        return label if np.isnan(value := _number(label)) else to_text(value)

    columns: dict[str, Cells] = {
        column: cells if column in DATE_ROLES else cells.texts.relabelled(respelt)
        for column, cells in table.columns.items()
    }
    if "II" in columns:
        columns["II"] = columns["II"].texts.relabelled(
            lambda label: to_text(clock_seconds(label) / 3600) if ":" in label else label
        )
    if "ID" in columns and "TIME" in columns:
        columns["TIME"] = columns["TIME"].texts.relabelled(lambda label: label or "0")
        fields = Fields(replace(table, columns=columns), Needs("h", (), ()), DataOptions(units={"TIME": "h"}))
        if by_the_clock(fields):
            firsts = changes(columns["ID"].texts.codes).nonzero()[0]
            resets = columns["EVID"].floats >= 3 if "EVID" in columns else np.zeros(len(table), np.bool_)
            resets[firsts] = True
            columns["TIME"] = Numbers(read_times(fields, "h", firsts, resets).values)
    return replace(table, columns={name: cells for name, cells in columns.items() if name not in DATE_ROLES})
