"""A table that has been read: its schedule, and the way back from steps to the user's rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data.output import Output
from kinfold.data.rows import Rows
from kinfold.data.runs import flags_at, latest
from kinfold.data.schedule import Schedule
from kinfold.data.scheduling import build_schedule, timing_warnings
from kinfold.data.seen import seen_in
from kinfold.data.steps import ROUNDING, Steps, order_steps
from kinfold.errors import InputError
from kinfold.units import known_unit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """What `read_events` returns. "Per row" means per row of `frame`, which `schedule.row` indexes.

    Arrays and the frame are shared with later callers: copy before changing them.
    """

    schedule: Schedule
    warnings: tuple[str, ...]
    conversions: tuple[str, ...]
    _rows: Rows = field(repr=False)
    _steps: Steps = field(repr=False)
    _grid: Floats = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"<Events from {self.name}: {len(self.schedule.subjects)} subjects, {self.dose_rows} doses, "
            f"{len(self.schedule.observations.step)} observations>"
        )

    @property
    def name(self) -> str:
        """The source, as messages call it."""
        return self._rows.fields.table.name

    @property
    def dose_rows(self) -> int:
        """The number of rows with a dose, not counting ADDL repeats."""
        return len(self._rows.dosing.rows)

    def table_unit(self, covariate: str) -> tuple[str, float] | None:
        """With the factor from it to the model's unit. None for a covariate that was not converted."""
        for each in self._rows.covariates:
            if each.need.name == covariate and each.field.unit and each.factor != 1:
                return each.field.unit, each.factor
        return None

    @property
    def headers(self) -> Mapping[str, str]:
        """The column of `frame` for each role that the table has, and each covariate of the model."""
        fields = self._rows.fields
        return {name: found.header for name, found in (fields.variables | fields.roles).items()}

    @property
    def dv_factors(self) -> tuple[float, ...]:
        """For each endpoint, what DV was multiplied by to reach the model's unit."""
        return self._rows.samples.dv_factors

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file, or of the frame's names and values."""
        return self._rows.fields.table.digest()

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """Every kept row and added time, in order, with the table's own columns, codes and units."""
        return self._output.frame()

    @cached_property
    def endpoint(self) -> Indices:
        """Per row, scored or not; -1 if unknown. With one endpoint, every row belongs to it."""
        return self._output.spread(self._rows.samples.endpoint, 0 if len(self.dv_factors) == 1 else -1)

    @cached_property
    def is_observation(self) -> Flags:
        """Per row: EVID 0, whatever its MDV and DV. False for an added time."""
        return self._output.spread(self._rows.kinds.observation, False)

    @cached_property
    def time_after_dose(self) -> Floats:
        """Per step, counting repeats and ignoring lag. NaN until the period's first dose."""
        schedule = self.schedule
        is_dose = schedule.dose >= 0
        since = latest(is_dose | (schedule.reset == 1))
        return np.where(is_dose[since], schedule.time - schedule.time[since], np.nan)

    @cached_property
    def covariate_columns(self) -> Mapping[str, NDArray[Any]]:
        """Per row, the model's covariates in its units and level names, and each column without a role.

        Numbers are floats, NaN where missing. Text is an object array, None where missing.
        """
        return self._output.covariate_columns()

    @cached_property
    def seen(self) -> Mapping[str, tuple[float, float] | tuple[str, ...]]:
        """The range or the levels of each of `covariate_columns`, except empty ones and free text.

        A subject without observations tells a fit nothing, and counts only if nobody has any.
        """
        rows = self._rows
        subject = flags_at(rows.firsts, len(self._steps.of_rows)).cumsum(dtype=np.int32) - 1
        observed = self.schedule.subject_of(self.schedule.observations.step)
        counted = flags_at(observed.astype(np.intp), len(rows.firsts))[subject] | (not len(observed))
        return seen_in(rows.covariates, self._output.undeclared, self.covariate_units, subject, counted)

    @cached_property
    def covariate_units(self) -> Mapping[str, str | None]:
        """Of each of `covariate_columns`, where the model or the table states one."""
        own = {
            each.need.name: each.need.unit or known_unit(each.field.unit) for each in self._rows.covariates
        }
        return own | {other.name: known_unit(other.unit) for other in self._output.undeclared}

    def first_stated(self, chosen: Flags) -> Indices:
        """Per subject, the step by which each chosen covariate of the model has had a value."""
        rows, found = self._rows, self.schedule.starts[:-1]
        steps = np.flatnonzero(self.schedule.row >= 0)
        for covariate, wanted in zip(rows.covariates, chosen, strict=True):
            if wanted and covariate.origin is not None:
                found = np.maximum(found, steps[covariate.origin[rows.firsts]])
        return found

    def locate(self, step: int) -> str:
        """Where a step came from, such as `pk.csv, row 41 (ID A-07)`."""
        table, dosing = self._rows.fields.table, self._rows.dosing
        row, time = int(self._steps.last_row[step]), self.schedule.time[step]
        if self._steps.of_rows[row] == step:
            return f"{table.name}, {table.place(row)}"
        if (entry := self.schedule.dose[step]) < 0:
            return f"{table.name}, added time {time:g} after {table.place(row)}"
        origin = dosing.rows[dosing.series[entry - len(dosing.rows)]]
        return f"{table.name}, {table.place(origin)}, repeated at time {time:g}"

    def with_times(self, times: ArrayLike) -> "Events":
        """Add rows for output at `times`, in the model's unit, to each period of every subject.

        An added row comes after the rows and repeats at its time, and changes no other prediction.
        Times before a period's first row, or from a later reset onwards, are not part of that period.
        """
        try:
            grid = np.unique(np.append(self._grid, np.asarray(times, np.float64)))
        except (TypeError, ValueError):
            grid = np.array([np.nan])
        if not np.isfinite(grid).all():
            raise InputError("The times to add must be finite numbers.")
        distinct = np.diff(grid, prepend=-np.inf) > 4 * ROUNDING * (np.abs(grid) + np.abs(grid[:1]))
        return schedule_events(self._rows, grid[distinct])

    @cached_property
    def _output(self) -> Output:
        return Output(self._rows, self._steps, self.schedule)


def schedule_events(rows: Rows, grid: Floats) -> Events:
    steps = order_steps(rows, grid)
    table = rows.fields.table
    warnings = dict.fromkeys([*table.warnings, *timing_warnings(rows, steps)])
    return Events(build_schedule(rows, steps), tuple(warnings), tuple(table.conversions), rows, steps, grid)
