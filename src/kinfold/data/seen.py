"""What a fit keeps of its table's covariates: ranges, levels, and which values went together."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data.covariates import SURE_MISSING_CODES, Covariate
from kinfold.data.field import Field
from kinfold.data.runs import changes

# The columns that are taken for a measure of the body without being told, in capitals.
BODY = {
    "age": ("AGE", "PNA"),
    "pma": ("PMA",),
    "height": ("HT", "HEIGHT", "HGT"),
    "weight": ("WT", "WEIGHT", "WGT", "WTKG", "BW", "BWT", "TBW"),
}

# A text column with more levels than this is taken for free text.
_MOST_LEVELS = 100
_FEWEST_SUBJECTS, _FEWEST_VALUES, _MOST_PAIRS, _KNOTS = 10, 5, 4, 5
_LEAST_CORRELATION = 0.5
# In logarithms. Columns that are worked out from one another differ by little more than rounding.
_LEAST_WIDTH = 0.15


class Knot(NamedTuple):
    """Where the column `by` was `at`, usual values ran from `low` to `high`. Between knots, interpolate."""

    by: str
    at: float
    low: float
    high: float


class Extent(tuple[float, float]):
    """The lowest and highest number of a column, and whatever else is known of it."""

    unit: str | None
    # All the values, where they are codes for categories and some in between did not occur.
    codes: tuple[float, ...]
    knots: tuple[Knot, ...]

    def __new__(
        cls,
        ends: Iterable[float],
        unit: str | None = None,
        codes: tuple[float, ...] = (),
        knots: tuple[Knot, ...] = (),
    ) -> Self:
        low, high = map(float, ends)
        span = super().__new__(cls, (low, high))
        span.unit, span.codes, span.knots = unit, codes, knots
        return span

    @classmethod
    def of(cls, held: Iterable[float | str]) -> Self:
        return held if isinstance(held, cls) else cls(map(float, held))


def measure_of(column: str) -> str | None:
    """The key of `BODY`."""
    return next((measure for measure, spellings in BODY.items() if column.upper() in spellings), None)


def unweighed(column: str, values: Floats) -> Flags:
    """Where a weight is 0, as tables for NONMEM often write "unknown". Not in a centred weight or a code."""
    is_weight = measure_of(column) == "weight" and (values > 1).any() and not (values < 0).any()
    return np.asarray((values == 0) & is_weight)


def seen_in(
    covariates: Iterable[Covariate],
    undeclared: Iterable[Field],
    units: Mapping[str, str | None],
    subject: Indices,
    counted: Flags,
) -> dict[str, tuple[float, float] | tuple[str, ...]]:
    """Of the rows that are `counted`."""
    seen: dict[str, tuple[float, float] | tuple[str, ...]] = {}
    numbers: dict[str, Floats] = {}

    def record(name: str, values: Floats) -> None:
        # A code for "unknown" would stretch the range over values that nobody had.
        values = np.where(np.isin(values, SURE_MISSING_CODES), np.nan, values)
        values[unweighed(name, values)] = np.nan
        if len(known := values[np.isfinite(values)]):
            seen[name], numbers[name] = Extent((known.min(), known.max()), units[name]), values

    for covariate in covariates:
        need, values = covariate.need, covariate.values[counted]
        if levels := covariate.text_levels:
            seen[need.name] = tuple(levels[int(code)] for code in np.unique(values))
        elif need.levels:
            codes = tuple(np.unique(values).tolist())
            has_gaps = sum(codes[0] <= float(level) <= codes[-1] for level in need.levels) > len(codes)
            seen[need.name] = Extent((codes[0], codes[-1]), codes=codes * has_gaps)
        else:
            seen[need.name] = Extent((covariate.low, covariate.high), units[need.name])
            record(need.name, values)
    declared = set(numbers)
    for other in undeclared:
        cells, texts = other.cells, len(other.cells.unreadable)
        # A few remarks among weights leave them weights.
        if not texts or (measure_of(other.name) and np.isfinite(cells.floats).sum() > texts):
            record(other.name, cells.floats[counted])
        elif len(cells.texts.labels) <= _MOST_LEVELS:
            labels = (cells.texts.labels[code] for code in np.unique(cells.texts.codes[counted]))
            if levels := tuple(sorted(filter(None, labels))):
                seen[other.name] = levels
    for name, knots in _usual_combinations(numbers, declared, subject[counted]):
        span = Extent.of(seen[name])
        seen[name] = Extent(span, span.unit, knots=(*span.knots, *knots))
    return seen


def _usual_combinations(
    columns: Mapping[str, Floats], declared: Collection[str], subject: Indices
) -> Iterator[tuple[str, tuple[Knot, ...]]]:
    """For the most closely related pairs among the model's covariates and the measures of the body."""
    ranks = {measure: rank for rank, measure in enumerate(BODY)}
    names = [name for name in columns if name in declared or measure_of(name)]
    # Weight is told by age, and not age by weight.
    names.sort(key=lambda name: ranks.get(measure_of(name) or "", len(ranks)))
    pairs = []
    for by, name in itertools.combinations(names, 2):
        x, y = columns[by], columns[name]
        kept = (changes(subject) | changes(x) | changes(y)) & (x >= 0) & np.isfinite(y)
        x, y, subjects = x[kept], y[kept], int(changes(subject[kept]).sum())
        if (
            subjects < _FEWEST_SUBJECTS
            or y.min() <= 0
            or min(map(len, map(np.unique, (x, y)))) < _FEWEST_VALUES
        ):
            continue
        if (strength := abs(np.corrcoef(np.sqrt(x), np.log(y))[0, 1])) >= _LEAST_CORRELATION:
            is_body = bool(measure_of(by) and measure_of(name))
            pairs.append((is_body + strength, name, _knots(by, x, y, subjects)))
    for _, name, knots in sorted(pairs, reverse=True)[:_MOST_PAIRS]:
        yield name, knots


def _knots(by: str, x: Floats, y: Floats, subjects: int) -> tuple[Knot, ...]:
    """A 99.9% prediction band of log y on a parabola in the root of x, widened to hold every value."""
    root = np.sqrt(x)
    scaled, places = (root - root.min()) / np.ptp(root), np.linspace(0, 1, _KNOTS)
    at = np.array([x.min(), *((root.min() + places[1:-1] * np.ptp(root)) ** 2), x.max()])
    design, basis = np.vander(scaled, 3), np.vander(places, 3)
    inverse = np.linalg.pinv(design.T @ design)
    centre = np.exp(basis @ inverse @ (design.T @ np.log(y)))
    misses, degrees = np.log(y / np.interp(x, at, centre)), subjects - 3
    # Student's quantile by Cornish and Fisher's expansion, since a fit should not wait for SciPy.
    quantile = 3.29 + 9.73 / degrees + 26.2 / degrees**2
    leverage = np.minimum((basis @ inverse * basis).sum(1) * len(y) / subjects, 1)
    width = quantile * np.sqrt((misses**2).mean() * subjects / degrees * (1 + leverage))
    width = np.maximum(width, max(1.05 * abs(misses).max(), _LEAST_WIDTH))
    rows = np.column_stack([at, centre * np.exp(-width), centre * np.exp(width)])
    return tuple(Knot(by, *(float(f"{number:.6g}") for number in row)) for row in rows)
