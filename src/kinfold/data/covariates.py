"""Each row's covariates and occasions: coded, converted, filled and held against their ranges."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.data.cells import identities, to_text
from kinfold.data.field import Field, position_of
from kinfold.data.needs import CovariateNeed
from kinfold.data.runs import Positions, changes, count_within, flags_at, group_of, latest, lengths

# What is written for "unknown" where a program wants a number.
_MISSING_CODES = (-9, -99, -999, -9999, -99999, 999, 9999, 99999)
SURE_MISSING_CODES = (-99, -999, -9999)


@dataclass(frozen=True)
class Covariate:
    need: CovariateNeed
    field: Field
    # One per row, in the model's unit; a text level as its position.
    values: Floats
    # From the table's unit to the model's.
    factor: float
    # The row that each value was taken from; None if there were no gaps.
    origin: Positions | None
    low: float
    high: float

    @property
    def text_levels(self) -> tuple[str, ...]:
        return _text_levels(self.need)


def read_covariate(field: Field, need: CovariateNeed, firsts: Positions) -> Covariate:
    values = _coded(field, need) if need.levels else field.numbers()
    origin = None
    low, high = float(values.min()), float(values.max())
    if np.isnan(low):
        origin = _fill(field, firsts)
        values = values[origin]
        low, high = float(values.min()), float(values.max())
    if need.range is None and low in SURE_MISSING_CODES:
        field.table.warn(
            field.cells.floats == low,
            f"{need.name} is {low:g} on {{rows}}, and is read as that number. If it means unknown, give "
            f"--missing={low:g}.",
        )
    factor = 1.0 if need.levels else field.factor(field.unit, need.unit, molar_mass=need.molar_mass)
    if factor != 1:
        values, low, high = values * factor, low * factor, high * factor
    if need.range is not None and (low < need.range[0] or high > need.range[1]):
        _check_range(field, need, need.range, values)
    return Covariate(need, field, values, factor, origin, low, high)


def read_occasions(field: Field, firsts: Positions) -> Indices:
    """Each subject's occasions counted from 0. A value that returns keeps its number."""
    field.refuse(field.cells.missing, "but the model draws random effects for each occasion.")
    values = identities(field.cells)
    starts = changes(values)
    starts[firsts] = True
    runs = starts.nonzero()[0]
    # Complex numbers sort as pairs.
    pairs = group_of(firsts, runs) + 1j * values[runs]
    _, first_run, which = np.unique(pairs, return_index=True, return_inverse=True)
    numbers = count_within(flags_at(first_run, len(runs)), runs.searchsorted(firsts)) - 1
    return numbers[first_run][which].astype(np.int32).repeat(lengths(runs, len(values)))


def _text_levels(need: CovariateNeed) -> tuple[str, ...]:
    return tuple(level for level in need.levels or () if isinstance(level, str))


def _coded(field: Field, need: CovariateNeed) -> Floats:
    if names := _text_levels(need):
        values = field.cells.texts.each(lambda label: position_of(label, names) if label else np.nan)
        known = ~np.isnan(values)
    else:
        values = field.cells.floats
        known = np.logical_or.reduce([values == level for level in need.levels or ()])
    field.refuse(
        ~(known | field.cells.missing),
        f"but the model knows only {', '.join(map(to_text, need.levels or ()))}. "
        f"Say which it means with --level {need.name}:CODE=LEVEL.",
    )
    return values


def _fill(field: Field, firsts: Positions) -> Positions:
    """The subject's last row with a value, or its first such row for a leading gap."""
    present = ~field.cells.missing
    field.refuse(
        firsts[~np.logical_or.reduceat(present, firsts)],
        "on every row of this subject. Give a value, or leave the subject out with --where.",
    )
    field.table.warn(
        field.cells.missing,
        f"{field.name} is missing on {{rows}}, and is filled with the subject's last (or first) value.",
    )
    known = present.nonzero()[0]
    first_known = known[known.searchsorted(firsts)]
    return np.maximum(latest(present), first_known.repeat(lengths(firsts, len(present))))


def _check_range(field: Field, need: CovariateNeed, bounds: tuple[float, float], values: Floats) -> None:
    # A conversion can round a value on the bound to just beyond it.
    slack = 1e-12 * np.abs(values)
    outside = (values + slack < bounds[0]) | (values - slack > bounds[1])
    span = f"{bounds[0]:g} to {bounds[1]:g} {need.unit or ''}".strip()
    coded = (outside & np.isin(field.cells.floats, _MISSING_CODES)).nonzero()[0]
    if len(coded):
        field.refuse(
            coded,
            f"outside the model's range of {span}, and looks like a code for a missing value. "
            f"If it is, give --missing={field.cells.floats[coded[0]]:g}.",
        )
    low, high = f"{values.min():g}", f"{values.max():g}"
    extent = f"is {low}" if low == high else f"runs from {low} to {high}"
    field.table.warn(outside, f"{need.name} is outside the model's range of {span} on {{rows}}; it {extent}.")
