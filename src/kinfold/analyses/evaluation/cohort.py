"""The levels that all models are judged on, and where their patients lie outside a model's ranges."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.data.headers import name_and_unit
from kinfold.data.schedule import Observations
from kinfold.engine import Engine, predict
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion

_MOST_CODES, _MOST_GROUPS = 8, 20


@dataclass(frozen=True, eq=False)
class Cohort:
    """Arrays have one entry per level."""

    # In the unit of the table's DV; `step` holds positions in `Events.frame`, which all models share.
    levels: Observations
    patient: Indices
    ids: tuple[str, ...]
    unit: str | None
    # Where DV is logged, as `logarithm_factor` gives it. `target` is never logged.
    logarithm: float | None
    # By column and then by group.
    groups: Mapping[str, Mapping[str, Flags]]
    target: tuple[float, float] | None
    seed: int

    def at(self, rows: Indices) -> Indices:
        return np.asarray(self.levels.step.searchsorted(rows), np.int32)


def level_rows(events: Events) -> Indices:
    return events.schedule.row[events.schedule.observations.step]


def table_levels(events: Events) -> Observations:
    own = events.schedule.observations
    factor: Floats = np.array(events.dv_factors)[own.endpoint]
    return Observations(
        level_rows(events), own.endpoint, own.value / factor, own.censoring, own.limit / factor
    )


def subgroups(events: Events, column: str) -> dict[str, Flags]:
    """The levels by the column's latest value. One with many numbers is cut into thirds."""
    import pandas as pd

    headers = {name_and_unit(header)[0]: header for header in events.frame.columns} | dict(events.headers)
    columns: dict[str, Any] = {name: events.frame[header] for name, header in headers.items()}
    # Codes are shown by their meanings, but numbers in the table's own unit.
    columns |= {n: v for n, v in events.covariate_columns.items() if v.dtype == object or n not in columns}
    name = next((each for each in columns if each.upper() == column.upper()), None)
    if name is None:
        raise InputError(f"--by {column}: {events.name} has no such column.{suggestion(column, columns)}")
    schedule = events.schedule
    by_patient = pd.Series(np.asarray(columns[name])).groupby(
        schedule.subject_of(np.flatnonzero(schedule.row >= 0))
    )
    values = by_patient.ffill().iloc[level_rows(events)]
    if values.dtype.kind in "fiu" and values.nunique() > _MOST_CODES:
        thirds = values.groupby(pd.qcut(values, 3, labels=False, duplicates="drop")).agg(["min", "max"])
        groups = {f"{low:g} to {high:g}": values.between(low, high) for low, high in thirds.to_numpy()}
    elif values.nunique() <= _MOST_GROUPS:
        groups = {str(each).removesuffix(".0"): values == each for each in sorted(values.dropna().unique())}
    else:
        raise InputError(f"--by {column} has {values.nunique():,} values, and the limit is {_MOST_GROUPS}.")
    return {
        label: flags.to_numpy()
        for label, flags in (groups | {"missing": values.isna()}).items()
        if flags.any()
    }


def outside_ranges(model: Model, events: Events, machine: jit.Machine) -> dict[str, Flags]:
    """For each covariate or definition with a range, the subjects who leave it on some row.

    A covariate without a range has that of the data that the model was fitted to, if it was.
    """
    schedule, spans = events.schedule, []
    for position, need in enumerate(model.covariates):
        if not need.levels and (span := need.range or model.seen.get(need.name)):
            spans.append((need.name, schedule.contexts.covariates[schedule.own, position], span))
    if model.ranges:
        nodes = [model.nodes_by_name[name] for name in model.ranges]
        typical = predict(Engine(model.equations, schedule, machine), nodes, model.parameter_values()).values
        spans += zip(model.ranges, typical, model.ranges.values(), strict=True)
    found = {}
    for name, values, (low, high) in spans:
        # A conversion can round a value on the bound to just beyond it.
        slack = 1e-12 * abs(values)
        outside = (values + slack < float(low)) | (values - slack > float(high))
        found[name] = np.logical_or.reduceat(outside, schedule.starts[:-1])
    return found
