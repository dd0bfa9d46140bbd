"""Tables that are read together under one set of options, and that need not have an ID."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from kinfold.data.files import COMMENT_MARKS, read_bytes, read_sheets
from kinfold.data.headers import Headers, spelling
from kinfold.data.limits import MAX_TITLE_ROWS
from kinfold.data.options import DataOptions
from kinfold.data.sources import table_from_file, table_from_frame
from kinfold.data.table import Table
from kinfold.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


# Spellings that are taken for a role where no column has its name.
_USUAL = {
    "ID": r"SUBJ(ECT)?(ID|NO)?",
    "FORM": r"FORMULATION|TREATMENT",
    "DV": r"(MEAN)?(PLASMA)?CONC(ENTRATION)?",
    "DISSOLVED": r"(MEAN)?(CUMULATIVE)?(PERCENT|PCT|FRACTION)?(DRUG)?(DISSOLVED|DISSOLUTION|RELEASED?)",
}


def open_table(source: "str | PathLike[str] | pd.DataFrame", options: DataOptions, key: str) -> Table:
    """In a file, the header is the first row that names TIME and `key`, or failing that TIME and no DV."""
    if not isinstance(source, str | PathLike):
        return table_from_frame(source, options)
    path, mapping = Path(source), {name.upper(): column for name, column in options.columns.items()}
    sheets = read_sheets(path, read_bytes(path), options)
    found = []
    for sheet in sheets:
        for row in (options.names, *sheet.rows[:MAX_TITLE_ROWS]):
            cells = [cell.lstrip(" ".join(COMMENT_MARKS)).strip() for cell in row]
            headers = Headers(cells, _spelt(cells) | _present(cells, mapping))
            if time := headers.playing("TIME"):
                rank = 0 if headers.playing(key) else 2 if headers.playing("DV") else 1
                found.append((rank, sheet, {key: (headers.playing(key) or time)[0], "TIME": time[0]}))
    if not found:
        widest = max(sheets[0].rows[:20], key=lambda row: sum(map(bool, row)), default=[])
        raise InputError(
            f"{path}: no row names TIME; the table seems to begin with {str(widest)[:200]}. Say which column "
            "it is, as in --column TIME=HOURS. If the cells are split wrongly, set --delimiter."
        )
    best, sheet, columns = min(found, key=lambda each: each[0])
    for rival in (other for rank, other, _ in found if rank == best and other is not sheet):
        raise InputError(
            f"{sheet.name} and {rival.name} both hold a table. Choose the plasma's with --sheet; "
            "another needs a file of its own."
        )
    if sheet.delimiter is None:
        options = replace(options, sheet=sheet.name.removeprefix(f"{path}, sheet "))
    return table_from_file(path, replace(options, columns=mapping | columns), key)


def _spelt(written: Collection[str]) -> dict[str, str]:
    """The roles that one column plays under a usual spelling."""
    found = {}
    for role, pattern in _USUAL.items():
        own = [each for each in written if re.fullmatch(pattern, re.sub(r"[%.]", "", spelling(each)))]
        if len(own) == 1 and not Headers(written, {}).playing(role):
            found[role] = own[0]
    return found


def _present(written: Collection[str], columns: Mapping[str, str]) -> dict[str, str]:
    plain = Headers(written, {})
    return {
        name.upper(): each for name, each in columns.items() if each[:1] in ("", "=") or plain.called(each)
    }


def _columns_for(table: Table, options: DataOptions) -> dict[str, str]:
    given = _present(table.columns, options.columns)
    taken = {header for each in given.values() for header in Headers(table.columns, {}).called(each)}
    return {role: header for role, header in _spelt(table.columns).items() if header not in taken} | given


def require_columns(tables: Collection[Table], options: DataOptions) -> None:
    """An option may be meant for another table, but not for none."""
    written = dict.fromkeys(header for table in tables for header in table.columns)
    found = [Headers(table.columns, _columns_for(table, options)) for table in tables]
    mapping = Headers((), options.columns).mapping
    wanted = [(f"--column {name}={column}", column) for name, column in mapping.items() if column]
    wanted += [(f"--unit {name}", name.partition(":")[0]) for name in options.units]
    wanted += [(f"--level {name}", name) for name in options.levels]
    wanted += [(f"--missing {code}", code.rpartition("=")[0]) for code in options.missing if "=" in code]
    for option, name in wanted:
        if not any(_has(headers, name) for headers in found):
            raise InputError(
                f"{option}: no table has the column {name}. The columns are {', '.join(written)[:1000]}."
            )


def _has(headers: Headers, name: str) -> bool:
    name = name.strip().upper()
    return bool(headers.playing(name) or headers.called(name)) or name in map(str.upper, headers.constants)


def options_for(table: Table, options: DataOptions, columns: Mapping[str, str] | None = None) -> DataOptions:
    """Without what names a column that this table lacks. `columns` replace those given or usually spelt."""
    columns = _present(table.columns, columns) if columns else _columns_for(table, options)
    has = partial(_has, Headers(table.columns, columns))
    return replace(
        options,
        columns=columns,
        levels={name: codes for name, codes in options.levels.items() if has(name)},
        units={name: unit for name, unit in options.units.items() if has(name.partition(":")[0])},
        missing=tuple(code for code in options.missing if "=" not in code or has(code.rpartition("=")[0])),
    )


def header_of(table: Table, options: DataOptions, role: str) -> str | None:
    return next(iter(Headers(table.columns, _columns_for(table, options)).playing(role)), None)
