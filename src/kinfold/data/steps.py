"""The order of steps: the table's rows, with ADDL repeats and added output times between them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kinfold.arrays import Floats
from kinfold.data.limits import MAX_ADDED_ROWS, MAX_REPEATS, MAX_REPEATS_OF_ROW
from kinfold.data.rows import Rows
from kinfold.data.runs import NOWHERE, Positions, flags_at, group_of, lengths

# Times this close, relative to their size, are one time: 3 * 0.1 is 0.3. It is a hundred times what
# writing a number with 15 digits loses, and 0.03 ms in a year.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Steps:
    """A step that is neither a row nor a repeat is an added time."""

    time: Floats
    # For each step, its row, or the last row before it.
    last_row: Positions
    # The step of each row.
    of_rows: Positions
    # The steps of the repeats, in order, and the ADDL series to which each belongs.
    repeats: Positions
    series: Positions
    # The steps of added times that coincide with the row before them.
    on_row: Positions


def order_steps(rows: Rows, grid: Floats) -> Steps:
    """`grid` holds the times to add, rising by more than rounding."""
    every_row = np.arange(len(rows.times.values))
    steps = Steps(rows.times.values, every_row, every_row, NOWHERE, NOWHERE, NOWHERE)
    if len(rows.dosing.series):
        steps = _with_repeats(rows, steps, grid)
    return _with_grid(rows, steps, grid) if len(grid) else steps


def _slack(time: Floats, start: Floats, grid: Floats) -> Floats:
    """The rounding in a time that was counted up from a period's start or from the grid's."""
    size: Floats = np.abs(time) + np.abs(start) + np.abs(grid[:1]).sum()
    return ROUNDING * size


def _pairs(period: Positions, time: Floats) -> NDArray[np.complex128]:
    """Complex numbers sort as pairs, so one search serves every period."""
    pairs = np.empty(len(time), np.complex128)
    pairs.real, pairs.imag = period, time
    return pairs


def _with_repeats(rows: Rows, steps: Steps, grid: Floats) -> Steps:
    time, periods, dosing = steps.time, rows.periods, rows.dosing
    origin = dosing.rows[dosing.series]
    interval = dosing.doses.interval[dosing.series]
    period = group_of(periods.first, origin)
    last = periods.last[period]

    # A series stops at the next SS 1 row or reset; failing that, after the last time that is asked for.
    replacing = np.append(dosing.rows[dosing.doses.steady[: len(dosing.rows)] == 1], len(time))
    stop = np.minimum(replacing[replacing.searchsorted(origin, side="right")], last + 1)
    stop_time = np.where(stop <= last, time[np.minimum(stop, last)], periods.end[period])
    until = np.where(np.isfinite(stop_time), stop_time, np.maximum(time[last], grid.max(initial=-np.inf)))
    start = time[periods.first[period]]
    with np.errstate(over="ignore"):
        fitting = np.floor((until + _slack(until, start, grid) - time[origin]) / interval)
    counts = _within_limits(rows, origin, np.minimum(dosing.additional, fitting))
    if not counts.any():
        return steps

    series = np.arange(len(counts)).repeat(counts)
    number = np.arange(1, len(series) + 1) - (counts.cumsum() - counts)[series]
    due = time[origin][series] + number * interval[series]
    slack = _slack(due, start[series], grid)
    row_pairs = _pairs(np.arange(len(periods.first)).repeat(lengths(periods.first, len(time))), time)
    before = np.maximum(row_pairs.searchsorted(_pairs(period[series], due - slack)), (origin + 1)[series])
    # The row's time wins over the grid's, so that adding times changes no prediction.
    following = time[np.minimum(before, last[series])]
    on_row = np.abs(following - due) <= slack
    if len(grid):
        nearest = grid.take(grid.searchsorted(due - slack), mode="clip")
        due = np.where(np.abs(nearest - due) <= slack, nearest, due)
    due = np.where(on_row, following, due)

    # A repeat that is due at the stop is given only if some other row at that time can see it.
    given = (before < stop[series]) | (due + slack < stop_time[series])
    if not given.all():
        series, due, before = series[given], due[given], before[given]
    if ((before[1:] < before[:-1]) | ((before[1:] == before[:-1]) & (due[1:] < due[:-1]))).any():
        order = np.lexsort((due, before))
        series, due, before = series[order], due[order], before[order]

    sizes = np.bincount(before - 1, minlength=len(time)) + 1
    last_row = steps.last_row.repeat(sizes)
    repeats = before + np.arange(len(before))
    time = time[last_row]
    time[repeats] = due
    return Steps(time, last_row, sizes.cumsum() - sizes, repeats, series, NOWHERE)


def _within_limits(rows: Rows, origin: Positions, counts: Floats) -> Positions:
    field = rows.fields.roles["ADDL"]
    field.refuse(
        origin[counts > MAX_REPEATS_OF_ROW],
        f"which gives more than the limit of {MAX_REPEATS_OF_ROW:,} doses from one row. Check II, or use SS.",
    )
    field.refuse(
        origin[counts.cumsum() > MAX_REPEATS],
        f"which takes the table past the limit of {MAX_REPEATS:,} repeated doses. Split it, or use SS.",
    )
    return counts.astype(np.intp)


def _with_grid(rows: Rows, steps: Steps, grid: Floats) -> Steps:
    periods, time = rows.periods, steps.time
    firsts = steps.of_rows[periods.first]
    spans = lengths(firsts, len(time))
    slack = _slack(time, time[firsts].repeat(spans), grid)
    # After each step come the grid's times from `begin` up to `end`.
    begin = grid.searchsorted(time - slack)
    end = np.append(begin[1:], 0)
    closed = np.isfinite(periods.end)
    period_end = np.where(closed, periods.end, 0)
    period_stop = grid.searchsorted(period_end - _slack(period_end, time[firsts], grid))
    end[firsts + spans - 1] = np.where(closed, period_stop, len(grid))
    counts = np.maximum(end - begin, 0)
    if (total := int(counts.sum())) > MAX_ADDED_ROWS:
        rows.fields.table.fail(f"the times would add {total:,} rows, above the limit of {MAX_ADDED_ROWS:,}.")

    sizes = counts + 1
    moved = sizes.cumsum() - sizes
    # Positions on the grid rise by one, except where they jump back at each of the earlier steps.
    position = np.ones(len(time) + total, np.intp)
    position[moved] = begin - np.append(1, (begin + counts)[:-1])
    merged = grid.take(position.cumsum(out=position), mode="clip")
    merged[moved] = time
    coincide = ((counts > 0) & (grid.take(begin, mode="clip") <= time + slack)).nonzero()[0]
    merged[moved[coincide] + 1] = time[coincide]
    return replace(
        steps,
        time=merged,
        last_row=steps.last_row.repeat(sizes),
        of_rows=moved[steps.of_rows],
        repeats=moved[steps.repeats],
        on_row=moved[coincide[flags_at(steps.of_rows, len(time))[coincide]]] + 1,
    )
