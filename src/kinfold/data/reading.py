"""Read an event table for a model."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kinfold.data.covariates import read_covariate, read_occasions
from kinfold.data.dosing import read_doses
from kinfold.data.events import Events, schedule_events
from kinfold.data.fields import Fields
from kinfold.data.kinds import read_kinds
from kinfold.data.needs import PER_DOSE, Needs
from kinfold.data.options import NO_OPTIONS, DataOptions, Dialect
from kinfold.data.periods import find_periods, may_restart
from kinfold.data.rows import Rows
from kinfold.data.runs import Positions
from kinfold.data.samples import read_samples
from kinfold.data.sources import table_from_file, table_from_frame
from kinfold.data.subjects import first_rows, subject_keys
from kinfold.data.times import read_times
from kinfold.data.unit_columns import refuse_other_units
from kinfold.data.unread import refuse_unread_doses, refuse_unread_infusions
from kinfold.data.unstated import require_units
from kinfold.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def read_events(
    source: "str | PathLike[str] | pd.DataFrame | None",
    needs: Needs,
    options: DataOptions = NO_OPTIONS,
    *,
    scored: bool | None,
    may_lack_levels: bool = False,
) -> Events:
    """Read a delimited file, a workbook or a frame, and check it against what the model needs.

    `scored` is true for a fit, which must have observations that the model can produce. Otherwise
    DV may be absent or a placeholder. With `may_lack_levels`, a scored table need not have any yet.
    None decides by the table: a DV that is 0 or missing throughout is a placeholder.
    Whatever cannot be read safely raises `InputError`.
    """
    fields = read_fields(source, needs, options)
    firsts = first_rows(fields.roles["ID"])
    if scored is None:
        table = fields.table
        said = len(table.warnings), len(table.conversions)
        rows = read_rows(fields, needs, firsts, scored=False)
        if not rows.samples.observations.value.any():
            return schedule_events(rows, np.empty(0))
        # The rows are judged once more, and everything would be said twice.
        del table.warnings[said[0] :], table.conversions[said[1] :]
    rows = read_rows(fields, needs, firsts, scored=scored is not False, may_lack_levels=may_lack_levels)
    return schedule_events(rows, np.empty(0))


def read_fields(
    source: "str | PathLike[str] | pd.DataFrame | None", needs: Needs, options: DataOptions
) -> Fields:
    own = options.reader(source, options) if isinstance(options, Dialect) else None
    if own is not None:
        table = own
    elif source is None:
        raise InputError("DATA is missing. Give an event table: only a NONMEM control stream names its own.")
    elif isinstance(source, str | PathLike):
        if needs.not_for and Path(source).name.casefold() == needs.not_for.casefold():
            raise InputError(
                f"{source}: the model is not for {needs.not_for}, which needs the rules of its control "
                "stream. Give the table that import wrote, or the control stream as MODEL. If this is "
                "another table, rename it, or delete the model's not_for line."
            )
        table = table_from_file(Path(source), options)
    else:
        table = table_from_frame(source, options)
    fields = Fields(table, needs, options)
    if options.model_units is False:
        require_units(fields, needs)
    if own is None:
        if needs.states:
            refuse_unread_doses(fields, strict=needs.rests_without_doses and "DV" not in fields.roles)
        refuse_unread_infusions(fields)
        refuse_other_units(fields, needs)
    return fields


def read_rows(
    fields: Fields, needs: Needs, firsts: Positions, *, scored: bool, may_lack_levels: bool = False
) -> Rows:
    """`firsts` are each subject's first row."""
    kinds = read_kinds(fields)
    restarts = may_restart(fields, needs, kinds, firsts)
    times = read_times(fields, needs.time_unit, firsts, restarts)
    if needs.start is not None:
        fields.roles["TIME"].refuse(
            firsts[times.values[firsts] > needs.start],
            f"the subject's first, but the model starts at {needs.start:g} and moves without a dose. "
            "Add a row with EVID 2 at that time.",
        )
    return Rows(
        needs=needs,
        fields=fields,
        subjects=subject_keys(fields.roles["ID"], firsts, times.clock, kinds.dose),
        firsts=firsts,
        kinds=kinds,
        times=times,
        periods=find_periods(fields, kinds, firsts, times, restarts),
        dosing=read_doses(fields, needs, kinds, times),
        samples=read_samples(fields, needs, kinds, firsts, scored=scored, may_lack_levels=may_lack_levels),
        covariates=tuple(
            read_covariate(fields.variables[need.name], need, firsts) for need in needs.covariates
        ),
        occasions={
            name: read_occasions(fields.variables[name], firsts)
            for name in needs.occasions
            if name != PER_DOSE
        },
    )
