"""A table read patient by patient and up to a given moment, so that no one's rows bear on another's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Floats
from kinfold.data.clock import Clock, Stamp, clock_of
from kinfold.data.events import Events, schedule_events
from kinfold.data.fields import Fields
from kinfold.data.kinds import read_kinds
from kinfold.data.needs import Needs
from kinfold.data.options import DataOptions
from kinfold.data.periods import find_periods, may_restart
from kinfold.data.reading import read_fields, read_rows
from kinfold.data.rows import Rows
from kinfold.data.runs import Positions, changes, lengths
from kinfold.data.steps import ROUNDING
from kinfold.data.subjects import first_rows, lookalikes, warn_of_twins
from kinfold.data.table import counted
from kinfold.data.times import by_the_clock, read_times
from kinfold.data.unread import refuse_unread_doses, refuse_unread_levels
from kinfold.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

WEIGHT = "WT"
_FIRST: Positions = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Latest:
    """A covariate's last value, in the model's unit."""

    value: float | str
    unit: str | None
    # The times of the last row that states it, and of the first since it changed.
    stated: float
    since: float


@dataclass(frozen=True, eq=False)
class Chart:
    """One patient's rows up to `now`."""

    events: Events
    now: float
    clock: Clock | None
    # The model's covariates, and WT if the table has it.
    covariates: dict[str, Latest]
    warnings: tuple[str, ...]

    @property
    def place(self) -> str:
        """Of the last row, for messages."""
        return self.events.locate(len(self.events.schedule.time) - 1)

    def text(self, time: float) -> str | None:
        return self.clock.text(time) if self.clock else None


class Ward:
    """What is wrong with the table as a whole is raised here, and with one patient's rows by `chart`."""

    def __init__(
        self, source: "str | PathLike[str] | pd.DataFrame | None", needs: Needs, options: DataOptions
    ) -> None:
        self._needs, self._options = needs, replace(options, where=None, missing=())
        self._fields = fields = read_fields(source, needs, options)
        self.table = fields.table
        self._clocked = by_the_clock(fields)
        refuse_unread_doses(fields, strict=True)
        refuse_unread_levels(fields)
        # The covariates that some row lacks.
        self.gaps = [
            need.name for need in needs.covariates if fields.variables[need.name].cells.missing.any()
        ]
        ids, firsts = fields.roles["ID"].cells, first_rows(fields.roles["ID"])
        blocks: dict[str, list[Positions]] = {}
        for first, length in zip(firsts.tolist(), lengths(firsts, len(self.table)).tolist(), strict=True):
            blocks.setdefault(ids.cell(first), []).append(np.arange(first, first + length))
        warn_of_twins(fields.roles["ID"], firsts, list(map(ids.cell, firsts)))
        self.warnings = tuple(self.table.warnings)
        found = [entry for key in blocks for entry in self._keyed(key, blocks)]
        self._rows = {key: rows for _, key, rows in sorted(found, key=lambda entry: entry[0])}
        # If they are one patient, each would be advised on part of the chart.
        for key, other in lookalikes(blocks).items():
            self._rows[key] = InputError(
                f"{self.table.name}: the IDs {key!a} and {other!a} may be one patient. Spell them alike, "
                "or tell them apart by more than case."
            )
        self.subjects = tuple(self._rows)

    def chart(self, subject: str, at: float | Stamp | None) -> Chart:
        """Without `at`, it is the time of the patient's last row or repeated dose."""
        if isinstance(rows := self._rows[subject], InputError):
            raise rows
        fields, warnings = self._of(rows), []
        kinds = read_kinds(fields)
        restarts = may_restart(fields, self._needs, kinds, _FIRST)
        times = read_times(fields, self._needs.time_unit, _FIRST, restarts)
        if self._clocked and not times.from_clock and self._needs.time_unit not in (None, "h"):
            fields.table.fail(
                "TIME is a bare number, though other patients have clock times. Use one kind.", 0
            )
        clock = clock_of(fields, times)
        if isinstance(at, Stamp):
            try:
                if clock is None:
                    raise InputError(
                        f"'{at.text}' is a clock time, but TIME holds numbers. Write it like 36h."
                    )
                at = clock.time(at)
            except InputError as error:
                fields.table.fail(f"--at {error}", 0)
        # Time that goes back by mistake must not pass for a new clock.
        find_periods(fields, kinds, _FIRST, times, restarts)
        if at is not None and (kept := _count_until(fields, times.values, at)) < len(rows):
            warnings.append(
                f"Left out as lying after --at: {counted(len(rows) - kept, 'row')}, "
                f"{kinds.dose[kept:].sum()} with a "
                f"dose. The advice takes the place of planned doses. The first is {fields.table.place(kept)}."
            )
            fields = self._of(rows[:kept])
        read = read_rows(fields, self._needs, _FIRST, scored="DV" in fields.roles, may_lack_levels=True)
        events, last = schedule_events(read, np.empty(0)), float(read.times.values[-1])
        now = max(at, last) if at is not None else _last_event(read, events)
        if at is None and now > last:
            warnings.append(
                "ADDL gives doses after the last row, up to "
                f"{clock.text(now) if clock else f'time {now:g}'}. "
                "They count as given. If some are only planned, give --at."
            )
        own = [
            each
            for each in events.warnings
            if each not in self.warnings and not each.startswith("No subject")
        ]
        return Chart(events, now, clock, dict(_latest(read)), (*warnings, *own))

    def _of(self, rows: Positions) -> Fields:
        return Fields(replace(self.table.take(rows), warnings=[]), self._needs, self._options)

    def _keyed(
        self, key: str, blocks: dict[str, list[Positions]]
    ) -> Iterator[tuple[int, str, Positions | InputError]]:
        """An ID that returns is either a new subject, or spoils all of its rows."""
        own = blocks[key]
        if len(own) > 1:
            try:
                fields = self._of(np.concatenate(own))
                read_rows(fields, self._needs, np.cumsum([0, *map(len, own[:-1])]), scored=False)
            except InputError as error:
                yield own[0][0], key, error
                return
            self.warnings += (
                f"ID {key} is used again after another, and read as a new patient, as in {key}#2.",
            )
        numbered = (f"{key}#{use}" for use in count(2) if f"{key}#{use}" not in blocks)
        for rows in own:
            yield rows[0], key if rows is own[0] else next(numbered), rows


def _clock_start(time: Floats) -> int:
    """The last row that turned the clock back, or else the first."""
    return int(np.flatnonzero(np.append(True, time[1:] < time[:-1]))[-1])


def _count_until(fields: Fields, time: Floats, at: float) -> int:
    start = _clock_start(time)
    kept = int((time[start:] <= at + ROUNDING * abs(at)).sum())
    if not kept:
        fields.table.fail(
            f"--at lies before {'this row' if start else 'the first row'}. Give a later time.", start
        )
    return start + kept


def _last_event(rows: Rows, events: Events) -> float:
    dosing, time = rows.dosing, rows.times.values
    origin = dosing.rows[dosing.series]
    ends = (time[origin] + dosing.additional * dosing.doses.interval[dosing.series])[
        origin >= rows.periods.first[-1]
    ]
    if ends.max(initial=-np.inf) <= time[-1]:
        return float(time[-1])
    # A later steady-state row may have cut a series short.
    schedule = events.with_times([ends.max()]).schedule
    return float(max(time[-1], schedule.time[schedule.dose >= 0][-1]))


def _latest(rows: Rows) -> Iterator[tuple[str, Latest]]:
    time = rows.times.values
    columns = [(c.need.name, c.field, c.values, c.need.unit, c.text_levels) for c in rows.covariates]
    if not any(name.upper() == WEIGHT for name, *_ in columns):
        others = (field for field in rows.fields.others() if field.name.upper() == WEIGHT)
        columns += [(WEIGHT, f, f.cells.floats, f.unit, ()) for f in others if not len(f.cells.unreadable)]
    for name, field, values, unit, levels in columns:
        if len(stated := np.flatnonzero(~field.cells.missing)):
            value, first = float(values[stated[-1]]), stated[changes(values[stated])][-1]
            when = np.maximum([stated[-1], first], _clock_start(time))
            yield name, Latest(levels[int(value)] if levels else value, unit, *time[when].tolist())
