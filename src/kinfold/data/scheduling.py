"""From rows and the order of steps to the schedule, and the warnings that only that order reveals."""

from dataclasses import replace

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data.contexts import assign_contexts
from kinfold.data.rows import Rows
from kinfold.data.runs import Positions, changes, flags_at, group_of, lengths
from kinfold.data.schedule import Schedule
from kinfold.data.steps import Steps
from kinfold.data.table import Table


def build_schedule(rows: Rows, steps: Steps) -> Schedule:
    size, dosing = len(steps.time), rows.dosing
    if len(steps.repeats):
        row = np.ones(size, np.int32)
        row[0] = row[steps.repeats] = 0
        row.cumsum(out=row)
        row[steps.repeats] = -1
    else:
        row = np.arange(size, dtype=np.int32)
    reset = np.zeros(size, np.int32)
    reset[steps.of_rows[rows.periods.first]] = 1
    dose = np.full(size, -1, np.int32)
    dose[steps.of_rows[dosing.rows]] = np.arange(len(dosing.rows))
    dose[steps.repeats] = len(dosing.rows) + steps.series
    assignment = assign_contexts(rows, steps)
    observations = rows.samples.observations
    return Schedule(
        subjects=rows.subjects,
        starts=np.concatenate((steps.of_rows[rows.firsts], (size,))).astype(np.int32),
        time=steps.time,
        row=row,
        reset=reset,
        dose=dose,
        held=assignment.held,
        own=assignment.own,
        doses=dosing.doses,
        contexts=assignment.contexts,
        observations=replace(observations, step=steps.of_rows[observations.step].astype(np.int32)),
    )


def timing_warnings(rows: Rows, steps: Steps) -> list[str]:
    # These belong to one schedule, so they are kept out of the table's own warnings.
    table = replace(rows.fields.table, warnings=[])
    if len(steps.repeats):
        _warn_of_peaks(table, rows, steps)
    if any(state.entry_columns for state in rows.needs.states):
        _warn_of_late_entry(table, rows, steps)
    return table.warnings


def _moments(rows: Rows) -> Positions:
    """The first row of each group of rows at one time."""
    starts = changes(rows.times.values)
    starts[rows.periods.first] = True
    return starts.nonzero()[0]


def _following(rows: Rows, row: Positions) -> Positions:
    """The next row in the period, or the row itself at the period's end."""
    goes_on: Flags = ~flags_at(rows.periods.last, len(rows.times.values))[row]
    return row + goes_on


def _warn_of_peaks(table: Table, rows: Rows, steps: Steps) -> None:
    doses, entries = rows.dosing.doses, rows.dosing.series
    seen_at_once = np.array([state.observed and not state.has_lag for state in rows.needs.states])
    sudden = seen_at_once[doses.state[entries]] & (doses.rate[entries] == 0) & (doses.duration[entries] == 0)
    repeats = steps.repeats[(sudden & (doses.amount[entries] > 0))[steps.series]]
    if not len(repeats):
        return
    time = rows.times.values
    following = _following(rows, steps.last_row[repeats])
    moments = _moments(rows)
    hit = flags_at(following[time[following] == steps.time[repeats]], len(time))[moments]
    table.warn(
        hit.repeat(lengths(moments, len(time))) & rows.kinds.observation,
        "An ADDL bolus falls on the time of {rows} of observations, and comes first, so they are peaks. "
        "For a trough, give a slightly earlier time, or write that dose on a row after the sample.",
    )


def _warn_of_late_entry(table: Table, rows: Rows, steps: Steps) -> None:
    """Programs differ on which row gives F to a dose that enters later than its own row."""
    dosing, states = rows.dosing, rows.needs.states
    state = dosing.doses.state[: len(dosing.rows)]
    lagged = np.array([need.has_lag for need in states])[state]
    # The lag is not known here, so a lagged dose is taken to enter before the next later row.
    moments = _moments(rows)
    moment_ends = moments + lengths(moments, len(rows.times.values)) - 1
    repeated = dosing.series[steps.series]
    next_row = _following(rows, steps.last_row[steps.repeats])
    on_row = lagged[repeated] & (rows.times.values[next_row] == steps.time[steps.repeats])
    delayed = np.concatenate((dosing.rows[lagged], next_row[on_row]))
    dose = np.concatenate((repeated, lagged.nonzero()[0], repeated[on_row]))
    entry_row = np.concatenate((next_row, _following(rows, moment_ends[group_of(moments, delayed)])))

    columns: dict[str, Floats | Indices] = {
        **rows.occasions,
        **{covariate.need.name: covariate.values for covariate in rows.covariates},
    }
    for name, values in columns.items():
        depends = np.array([name in need.entry_columns for need in states])[state[dose]]
        differs = depends & (values[entry_row] != values[dosing.rows[dose]])
        table.warn(
            np.unique(dosing.rows[dose[differs]]),
            f"{name} changes between {{rows}} with a dose and the entry of a lagged or repeated dose. "
            "Bioavailability or a modelled rate depends on it, and programs differ on which value counts. "
            "Rows of their own for such doses remove the doubt.",
        )
