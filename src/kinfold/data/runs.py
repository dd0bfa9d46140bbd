"""Array idioms for rows that come in consecutive groups, such as subjects or periods."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinfold.arrays import Flags

# NumPy indexes fastest with its own index type; only the schedule is narrowed to 32 bits.
Positions = NDArray[np.intp]

NOWHERE: Positions = np.empty(0, np.intp)


def changes(values: NDArray[Any]) -> Flags:
    """True at the first entry, and at each that differs from the one before."""
    changed = np.empty(len(values), np.bool_)
    changed[:1] = True
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def flags_at(positions: Positions, size: int) -> Flags:
    flags = np.zeros(size, np.bool_)
    flags[positions] = True
    return flags


def lengths(firsts: Positions, size: int) -> Positions:
    """The lengths of the groups that begin at `firsts` and together cover `size` entries."""
    return np.concatenate((firsts[1:], (size,))) - firsts


def group_of(firsts: Positions, positions: Positions) -> Positions:
    return firsts.searchsorted(positions, side="right") - 1


def latest(flags: Flags) -> Positions:
    """For each entry, the position of the last true one up to and including it, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def count_within(flags: Flags, firsts: Positions) -> Positions:
    """The running count of true entries, starting afresh in each group."""
    total = flags.cumsum()
    counts: Positions = total - (total[firsts] - flags[firsts]).repeat(lengths(firsts, len(flags)))
    return counts
