"""A table from a file or a frame: its header, and the rows that are neither blank nor comments."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kinfold.data.cells import FAILED_FORMULA, Cells, Numbers, Texts, to_text
from kinfold.data.files import COMMENT_MARKS, Sheet, read_bytes, read_sheets
from kinfold.data.guesses import likely_columns
from kinfold.data.headers import Headers
from kinfold.data.limits import MAX_ROWS, MAX_TITLE_ROWS
from kinfold.data.options import DataOptions
from kinfold.data.table import Table, counted
from kinfold.data.unit_rows import NEAREST, rows_above, units_in, with_units
from kinfold.errors import InputError
from kinfold.text import unguarded

if TYPE_CHECKING:
    import pandas as pd

_FRAME = "data frame"
# Any number, time or date, but not the digits in 1/h or m2.
_NUMERIC = re.compile(r"^[^A-Za-z]*\d[^A-Za-z]*$|\d:\d|\d{4}")
# Text copied from a page brings these along, and a header with one would lose its role.
_INVISIBLE = dict.fromkeys((0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, 0xFEFF))


def table_from_file(path: Path, options: DataOptions, key: str = "ID") -> Table:
    """The header is the first row that names `key` and TIME."""
    content = read_bytes(path)
    sheet, header_row = _choose(read_sheets(path, content, options), options, key)
    headers = list(options.names) or _header_cells(sheet, header_row)
    _check_headers(sheet.name, headers, len(sheet.rows) - header_row - 1)

    marks, noted = _comment_marks(headers[0]), {}
    for index in _beside_header(sheet, header_row, marks, replaced=bool(options.names)):
        if units := units_in(sheet, index, headers, options.columns):
            headers = with_units(f"{sheet.name}, row {index + 1}", headers, units)
            noted[index + 1] = [headers[k] for k in units if k < len(headers) and headers[k]]
    rows, numbers, comments = [], [], []
    for number, row in enumerate(islice(sheet.rows, header_row + 1, None), header_row + 2):
        first = row[0].strip() if row else ""
        if number in noted:
            continue
        if _is_comment(first, marks):
            comments.append(number)
        elif first or any(cell.strip() for cell in row):
            rows.append(row)
            numbers.append(number)
    if not rows:
        why = f" Those that start with {' or '.join(marks)} are comments." if comments else ""
        raise InputError(f"{sheet.name}: has no data rows.{why}")
    _check_widths(sheet.name, headers, rows, numbers, options)

    # `zip(*rows)` would make an iterator for each row, and keep the garbage collector busy.
    columns = [Texts.of([row[k] for row in rows]).relabelled(unguarded) for k in range(len(rows[0]))]
    named = {header: cells for header, cells in zip(headers, columns, strict=False) if header}
    table = Table(sheet.name, named, np.array(numbers), content, sheet.delimiter, sheet.guessed_encoding)
    if unnamed := sum(any(cells.labels) for cells in columns) - sum(any(c.labels) for c in named.values()):
        table.warnings.append(f"Left out {counted(unnamed, 'column')} without a name.")
    for number, names in noted.items():
        table.warnings.append(f"Row {number} is read as units: {', '.join(names)}.")
        table.unit_rows.update(dict.fromkeys(names, number))
    _note_comments(table, comments)
    return table


def table_from_frame(frame: "pd.DataFrame", options: DataOptions) -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The data must be a file or a pandas frame, not {type(frame).__name__}.")
    headers = list(options.names) or _unmarked([to_text(name).strip() for name in frame.columns.tolist()])
    if len(headers) != frame.shape[1]:
        raise InputError(f"{_FRAME}: has {frame.shape[1]} columns, but {len(headers)} names were given.")
    _check_headers(_FRAME, headers, len(frame))
    # Some columns are read later, when the caller may have edited the frame. From 3.0, pandas guards them.
    if pd.__version__.startswith("2."):
        frame = frame.copy()
    pairs = zip(headers, frame.items(), strict=True)
    columns = {header: _cells(series) for header, (_, series) in pairs if header}
    if not len(frame) or not columns:
        raise InputError(f"{_FRAME}: has no data rows.")
    table = Table(_FRAME, columns, np.arange(2, len(frame) + 2), columns)

    first_header, first = next(iter(columns.items()))
    skipped = first.missing
    if skipped.any():
        skipped = np.logical_and.reduce([cells.missing for cells in columns.values()])
    if isinstance(first, Texts):
        marks = _comment_marks(first_header)
        comments = first.matching(lambda label: _is_comment(label, marks))
        _note_comments(table, table.row_numbers[comments].tolist())
        skipped = skipped | comments
    if skipped.all():
        table.fail("has no data rows.")
    return table.take((~skipped).nonzero()[0]) if skipped.any() else table


def _cells(series: "pd.Series[Any]") -> Cells:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        values = series.to_numpy()
        if values.dtype.kind == "f" and values.itemsize < 8:
            # Widening 0.1 in binary would give 0.10000000149, and part a dose from its sample.
            return Numbers(values.astype(str).astype(np.float64))
        return Numbers(values, series)
    try:
        codes, distinct = series.factorize()
    except TypeError:  # cells that hold lists
        codes, distinct = series.astype(str).factorize()
    # The code of a missing value, -1, finds the last label.
    labels = Texts.of([*map(to_text, distinct.tolist()), *([""] if codes.min(initial=0) < 0 else [])])
    return Texts(labels.codes[codes], labels.labels)


def _beside_header(sheet: Sheet, header_row: int, marks: tuple[str, ...], *, replaced: bool) -> list[int]:
    """The nearest rows that are no events, a header that --names has `replaced` among them."""
    found = list(rows_above(sheet, header_row + replaced))
    for index, row in enumerate(sheet.rows[header_row + 1 : header_row + 1 + NEAREST], header_row + 1):
        if any(map(_NUMERIC.search, row)) and not _is_comment(row[0].strip(), marks):
            break
        found.append(index)
    return found


def _comment_marks(first_header: str) -> tuple[str, ...]:
    return (*COMMENT_MARKS, "C", "c") if first_header.upper() == "C" else COMMENT_MARKS


def _is_comment(first: str, marks: tuple[str, ...]) -> bool:
    """A failed formula starts like a comment, but its row is an event."""
    return first.startswith(marks) and not FAILED_FORMULA.fullmatch(first)


def _note_comments(table: Table, numbers: Sequence[int]) -> None:
    if numbers:
        table.warnings.append(
            f"Skipped {counted(len(numbers), 'row')} marked as comments, from row {numbers[0]}."
        )


def _unmarked(headers: list[str]) -> list[str]:
    """`#ID` is ID."""
    return [header.lstrip("".join(COMMENT_MARKS)).strip() or header for header in headers[:1]] + headers[1:]


def _header_cells(sheet: Sheet, index: int) -> list[str]:
    cells = [unguarded(cell.translate(_INVISIBLE).strip()) for cell in sheet.rows[index]]
    if sheet.delimiter != " ":
        return _unmarked(cells)
    headers: list[str] = []
    for cell in cells[1:] if cells and cells[0] in COMMENT_MARKS else cells:
        if headers and cell.startswith(("[", "(")):
            headers[-1] += f" {cell}"
        else:
            headers.append(cell)
    return _unmarked(headers)


def _find_header(sheet: Sheet, options: DataOptions, key: str) -> int | None:
    """A header behind `#` gives way to a plain one among the comments."""
    commented = None
    for index, row in enumerate(islice(sheet.rows, MAX_TITLE_ROWS)):
        text = "".join(row).strip()
        is_comment = text.startswith(COMMENT_MARKS)
        headers = Headers(_header_cells(sheet, index), options.columns)
        wanted = {key}.difference(map(str.upper, headers.constants)) | {"TIME"}
        if all(headers.playing(role) or headers.called(role) for role in wanted):
            if not is_comment:
                return index
            commented = index if commented is None else commented
        elif commented is not None and text and not is_comment:
            break
    return commented


def _choose(sheets: list[Sheet], options: DataOptions, key: str) -> tuple[Sheet, int]:
    """The sheet that holds the table, and the position of its header: -1 if it has none."""
    sheets = [sheet for sheet in sheets if sheet.rows] or sheets
    found = [(sheet, row) for sheet in sheets if (row := _find_header(sheet, options, key)) is not None]
    if not found and options.names:
        found = [(sheet, -1) for sheet in sheets]
    if len(found) > 1:
        raise InputError(f"{found[0][0].name} and {found[1][0].name} both hold a table. Choose with --sheet.")
    if found:
        return found[0]
    sheet = sheets[0]
    widest = max(sheet.rows[:20], key=lambda row: sum(map(bool, row)), default=[])
    named, example = ("TIME", "") if key == "TIME" else (f"both {key} and TIME", f"--column {key}=COLUMN ")
    alone = " For a single subject, give --column ID==1." * (key == "ID")
    raise InputError(
        f"{sheet.name}: no row names {named}; the table seems to begin with {str(widest)[:200]}. "
        f"Say which columns they are ({example}--column TIME=HOURS), or name the columns of a "
        "file without a header (--names ID,TIME,AMT,DV). If the cells are split wrongly, set --delimiter."
        + alone
        + (likely_columns(map(str, widest), options.columns) if key == "ID" else "")
    )


def _check_headers(name: str, headers: list[str], rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name}: has {rows:,} rows, above the limit of {MAX_ROWS:,}. Split it.")
    earlier: dict[str, str] = {}
    for header in filter(None, headers):
        if header.upper() in earlier:
            raise InputError(
                f"{name}: the columns {earlier[header.upper()]} and {header} have the same name. "
                "Rename one, or give all the names with --names."
            )
        earlier[header.upper()] = header


def _check_widths(
    name: str, headers: list[str], rows: list[list[str]], numbers: list[int], options: DataOptions
) -> None:
    widths = set(map(len, rows))
    if len(widths) == 1:
        # A closing delimiter on the header alone, or on every row alike, shifts nothing.
        width = len(rows[0])
        beyond = width > len(headers) and any("".join(row[len(headers) :]).strip() for row in rows)
        if not beyond and not any(headers[width:]):
            return
    row, number = next(pair for pair in zip(rows, numbers, strict=True) if len(pair[0]) != len(headers))
    subject = Headers(headers, options.columns).playing("ID")
    position = headers.index(subject[0]) if subject else len(row)
    place = f"row {number} (ID {row[position].strip()})" if position < len(row) else f"row {number}"
    advice = (
        "Give one name for each cell with --names."
        if len(widths) == 1
        else "Write a missing value as a dot, quote text that holds the delimiter, and start a note with #."
    )
    raise InputError(f"{name}, {place}: has {counted(len(row), 'cell')} under {len(headers)} names. {advice}")
