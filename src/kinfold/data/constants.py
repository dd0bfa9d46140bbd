"""Columns that a table lacks, made from the one value that the user gives, as in `--column WT==70`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kinfold.data.cells import MISSING_TEXTS, Numbers, Texts, to_number
from kinfold.data.headers import Headers
from kinfold.data.table import Table


def with_constants(table: Table, mapping: Mapping[str, str]) -> Table:
    """A constant never overrules what a table holds. Adding the same one again changes nothing."""
    headers, columns = Headers(table.columns, mapping), dict(table.columns)
    for name, text in headers.constants.items():
        option, number = f"--column {name}=={text}", to_number(text)
        # A role may go by another spelling, unless that column has been given another job.
        others = {
            key: column for key, column in mapping.items() if key != name and key.upper() != column.upper()
        }
        if text in MISSING_TEXTS:
            table.fail(f"{option} gives no value. Write it like --column WT==70.")
        for header in Headers(table.columns, others).playing(name):
            cells = columns[header]
            if cells.missing.all():
                del columns[header]
            elif not ((cells.floats == number).all() or cells.texts.labels == [text]):
                table.fail(
                    f"has a column {header}, so {option} is not used. Drop it, or fill the column's gaps "
                    f"with --level {name}:.={text}"
                )
        if not any(header in columns for header in headers.called(name)):
            # As text, 4.5 would make a table with decimal commas doubtful.
            columns[name] = (
                Texts(np.zeros(len(table), np.intp), [text])
                if np.isnan(number)
                else Numbers(np.full(len(table), number))
            )
            table.warnings.append(f"{name} is taken to be {text} on every row.")
    return replace(table, columns=columns) if headers.constants else table
