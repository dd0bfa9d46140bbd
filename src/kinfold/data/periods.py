"""The stretches of a subject's rows between resets. Within one, time never goes back."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data.cells import identities
from kinfold.data.fields import Fields
from kinfold.data.kinds import Kinds
from kinfold.data.needs import Needs
from kinfold.data.runs import Positions, changes, flags_at, lengths
from kinfold.data.times import Times


@dataclass(frozen=True)
class Periods:
    # The first and last row of each.
    first: Positions
    last: Positions
    # The time of the reset that ends it, if the clock runs on through that; otherwise infinity.
    end: Floats


def may_restart(fields: Fields, needs: Needs, kinds: Kinds, firsts: Positions) -> Flags:
    """The rows on which time may go back: a subject's first, a reset, or a dose on a new occasion."""
    allowed = kinds.reset.copy()
    allowed[firsts] = True
    occasions = [fields.roles.get("OCC"), *(fields.variables.get(name) for name in needs.occasions)]
    for field in filter(None, occasions):
        new = changes(identities(field.cells)) & kinds.dose & ~field.cells.missing
        new[1:] &= ~field.cells.missing[:-1]
        allowed |= new
    return allowed


def find_periods(fields: Fields, kinds: Kinds, firsts: Positions, times: Times, allowed: Flags) -> Periods:
    time, table = times.values, fields.table
    is_first = flags_at(firsts, len(time))
    back = (time[1:] < time[:-1]).nonzero()[0] + 1
    for row in back[~allowed[back]][:1]:
        cells = fields.roles["TIME"].cells
        advice = "Put the rows in order of time. For a new period, set EVID to 4."
        if times.from_clock:
            advice += " Clock times that pass midnight need the right DATE."
        table.fail(f"TIME goes back from {cells.cell(row - 1)} to {cells.cell(row)}. {advice}", row)
    starts = is_first | kinds.reset
    table.warn(
        back[~starts[back]],
        "TIME goes back on {rows} with a dose and a new occasion; each is read as EVID 4 (reset, dose).",
    )
    starts[back] = True

    first = starts.nonzero()[0]
    last = first + lengths(first, len(time)) - 1
    end = np.full(len(first), np.inf)
    if len(first) > len(firsts):
        reset_time = time[first[1:]]
        # Two periods that each begin with a dose at time 0 have a clock each, even with no row between.
        same_start = (reset_time == time[first[:-1]]) & np.logical_or.reduceat(kinds.dose, first)[:-1]
        runs_on = ~is_first[first[1:]] & (reset_time >= time[last[:-1]]) & ~same_start
        end[:-1][runs_on] = reset_time[runs_on]
    return Periods(first, last, end)
