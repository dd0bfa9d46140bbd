"""The columns to try as covariates: what they hold, and the subjects that have them all."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from kinfold.data import CovariateNeed, DataOptions, Events, Needs
from kinfold.data.cells import to_number
from kinfold.data.covariates import SURE_MISSING_CODES
from kinfold.data.events import schedule_events
from kinfold.data.field import Field
from kinfold.data.fields import Fields
from kinfold.data.headers import name_and_unit
from kinfold.data.options import NO_OPTIONS
from kinfold.data.reading import read_fields, read_rows
from kinfold.data.runs import Positions, lengths
from kinfold.data.seen import unweighed
from kinfold.data.subjects import first_rows
from kinfold.data.table import Table
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.lexer import NAME, RESERVED
from kinfold.text import folded
from kinfold.units import known_unit, parse_unit

if TYPE_CHECKING:
    import pandas as pd

MOST_LEVELS = 20
# Whole numbers without a unit are taken for codes if there are no more than this.
MOST_CODES = 5


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None
    # None if it is continuous.
    levels: tuple[float | str, ...] | None
    is_positive: bool
    is_declared: bool
    # That of the numbers written beside it. A model without units would be refused if it got some.
    number_unit: str | None = None

    @property
    def codes(self) -> list[float]:
        """What a schedule holds for each level."""
        return [k if isinstance(level, str) else level for k, level in enumerate(self.levels or ())]


@dataclass(frozen=True)
class CompleteTable:
    """A table without the subjects that lack a column, so that every fit has the same rows."""

    # The columns by their names in capitals, as the model or else the table spells them.
    fields: Mapping[str, Field]
    # The IDs of the subjects that are gone.
    left_out: tuple[str, ...]
    _table: Table
    _firsts: Positions
    _reading: DataOptions

    def events(self, needs: Needs) -> Events:
        table = replace(self._table, warnings=list(self._table.warnings), conversions=[])
        rows = read_rows(Fields(table, needs, self._reading), needs, self._firsts, scored=True)
        return schedule_events(rows, np.empty(0))


def complete_table(
    source: "str | PathLike[str] | pd.DataFrame | None",
    model: Model,
    names: Iterable[str],
    reading: DataOptions = NO_OPTIONS,
) -> CompleteTable:
    declared = {need.name.upper(): need.name for need in model.covariates}
    new = {name.upper(): name for name in names if name.upper() not in declared}
    for name in new.values():
        _check_name(name)
    needs = replace(model.needs, covariates=(*model.covariates, *map(CovariateNeed, new.values())))
    fields = read_fields(source, needs, reading)
    table, firsts = fields.table, first_rows(fields.roles["ID"])
    lacks = {
        name: np.logical_and.reduceat(fields.variables[name].cells.missing, firsts) for name in new.values()
    }
    gone = np.logical_or.reduce([np.zeros(len(firsts), bool), *lacks.values()])
    left_out = tuple(fields.roles["ID"].cells.cell(row) for row in firsts[gone])
    reading = replace(reading, where=None)
    if left_out:
        which = ", ".join(f"{name} for {flags.sum():,}" for name, flags in lacks.items() if flags.any())
        fact = f"{len(left_out):,} of {len(firsts):,} subjects lack a column to try ({which})"
        if 2 * len(left_out) > len(firsts):
            table.fail(f"{fact}. Try other columns, or choose the subjects with --where.")
        shown = ", ".join(left_out[:10]) + ", ..." * (len(left_out) > 10)
        table.warnings.append(f"{fact}, and are left out of every fit: ID {shown}.")
        sizes = lengths(firsts, len(table))
        table = table.take(np.flatnonzero(~gone.repeat(sizes)))
        firsts = sizes[~gone].cumsum() - sizes[~gone]
    scratch = Fields(replace(table, warnings=[], conversions=[]), needs, reading)
    found = {key: scratch.variables[name] for key, name in (declared | new).items()}
    for key in new:
        if (written := name_and_unit(found[key].header)[0]).upper() == key:
            found[key] = replace(found[key], name=written)
        for role in ("ID", "DV"):
            if role in fields.roles and fields.roles[role].header == found[key].header:
                raise InputError(f"{new[key]} is the table's {role}, so it cannot be a covariate.")
    return CompleteTable(found, left_out, table, firsts, reading)


def describe(table: CompleteTable, model: Model, name: str, categorical: bool | None) -> Column:
    """`categorical` is None unless the user has said what the column is."""
    field = table.fields[name.upper()]
    need = next((each for each in model.covariates if each.name == field.name), None)
    if need is None and field.name in model.units_by_name:
        raise InputError(
            f"Model {model.name} uses the name {field.name} for something that is no column. "
            f"Try the column under another name, as with --column {field.name}_DATA={field.header}."
        )
    if need and need.levels and (categorical is not False or isinstance(need.levels[0], str)):
        return Column(need.name, need.unit, need.levels, False, True)
    if need is None and len(field.cells.unreadable) and categorical is not False:
        return Column(field.name, None, _text_levels(field), False, False)
    numbers = field.numbers()
    for row in np.flatnonzero(np.isin(numbers, SURE_MISSING_CODES))[:1]:
        advice = f"Give --missing={numbers[row]:g}."
        field.refuse(np.array([row]), f"which looks like a code for a missing value. {advice}")
    advice = f"If it means unknown, give --level {field.name}:0=. to read it as missing."
    field.refuse(unweighed(field.name, numbers), f"which nobody weighs. {advice}")
    unit = need.unit if need else known_unit(field.unit)
    factor = field.factor(field.unit, need.unit, molar_mass=need.molar_mass) if need else 1.0
    values = np.unique(numbers[~np.isnan(numbers)]) * factor
    if categorical is None:
        may_be_codes = not (unit or field.unit) and (need is None or need.between != "linear")
        categorical = may_be_codes and len(values) <= MOST_CODES and bool((values % 1 == 0).all())
    if categorical and len(values) > MOST_LEVELS:
        raise InputError(f"{field.name} has {len(values):,} values; a category has at most {MOST_LEVELS}.")
    levels = tuple(values.tolist()) if categorical else None
    unit = None if levels and not need else unit
    has_units = any(each.unit for each in model.states) or any(each.unit for each in model.parameters)
    beside = unit if unit and (has_units or not parse_unit(unit).dimension) else None
    return Column(field.name, unit, levels, bool((values > 0).all()), bool(need), beside)


def _check_name(name: str) -> None:
    if not re.fullmatch(NAME, name) or name in (*RESERVED, "t", "out"):
        raise InputError(
            f"'{name[:80]}' cannot be a name in a model. Try the column under another name, "
            f"as with --column 'NEW={name[:80]}' --try NEW."
        )


def _text_levels(field: Field) -> tuple[str, ...]:
    """Spellings that differ only in case are one level, as they are when the table is read."""
    labels = sorted(filter(None, field.cells.texts.labels), reverse=True)
    levels = tuple(sorted({folded(label): label for label in labels}.values()))
    if sum(not np.isnan(to_number(level)) for level in levels) > MOST_CODES:
        field.refuse_text(field.cells.unreadable)
    if len(levels) > MOST_LEVELS:
        field.table.fail(f"{field.name} has {len(levels):,} texts; a category has at most {MOST_LEVELS}.")
    return levels
