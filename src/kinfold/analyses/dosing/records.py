"""One patient's advice, as Python and JSON show it. Times and amounts are in the model's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kinfold.record import Interval, Record

Measure = Literal["auc24", "peak", "trough"]
MEASURES: tuple[Measure, ...] = ("auc24", "peak", "trough")
# Above this relative error of a level, Baklouti and others (2022) advise against dosing individuals.
MOST_ERROR = 0.4


@dataclass(frozen=True, eq=False)
class Target(Record):
    """An open end is infinite, and null in JSON."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Shares(Record):
    probability: float
    below: float
    above: float


@dataclass(frozen=True, eq=False)
class Regimen(Record):
    amount: float
    interval: float
    daily: float
    # They add up to 1: every target is met; one is missed, but none exceeded; one is exceeded.
    probability: float
    below: float
    above: float
    targets: Mapping[Measure, Shares]
    exposure: Mapping[Measure, Interval]


@dataclass(frozen=True, eq=False)
class Current(Record):
    """A regimen's fields are None after a single dose, which has no interval."""

    amount: float
    into: str
    infusion: float | None
    # How it was inferred.
    basis: str
    last_dose: float
    last_dose_clock: str | None
    # Now.
    concentration: Interval
    interval: float | None = None
    daily: float | None = None
    probability: float | None = None
    below: float | None = None
    above: float | None = None
    targets: Mapping[Measure, Shares] | None = None
    exposure: Mapping[Measure, Interval] | None = None


@dataclass(frozen=True, eq=False)
class Step(Record):
    """A dose on the way to the steady state, and the trough that follows it."""

    time: float
    clock: str | None
    amount: float
    trough: Interval


@dataclass(frozen=True, eq=False)
class NextDose(Record):
    time: float
    clock: str | None
    amount: float
    # From now, and how much of that is for the level to fall.
    wait: float
    held: float
    loading: bool
    # Just before the dose.
    concentration: Interval
    path: Sequence[Step]
    # From this dose until the trough is within 10% of the steady state's. None if that is out of sight.
    time_to_steady_state: float | None


@dataclass(frozen=True, eq=False)
class NextSample(Record):
    time: float
    clock: str | None
    when: str
    # The share of the variance of the log target exposure that it is expected to remove.
    variance_removed: float


@dataclass(frozen=True, eq=False)
class Guard(Record):
    kind: str
    # If so, no regimen is recommended.
    objects: bool
    message: str
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Covariate(Record):
    value: float | str
    unit: str | None
    # The time since the last row that states it, and since the first that had this value.
    age: float
    unchanged: float
    # As the table has it, where that was converted.
    table_value: float | None = None
    table_unit: str | None = None
    # An option gave it, and not the table.
    assumed: bool = False


@dataclass(frozen=True, eq=False)
class Advice(Record):
    """For a patient whose rows are unusable there is only a `reason`."""

    recommended: bool
    reason: str | None
    best: Regimen | None = None
    # Where no target has an upper end: the lowest daily dose that is probable enough.
    lowest: Regimen | None = None
    # Only with a recommendation.
    next_dose: NextDose | None = None
    next_sample: NextSample | None = None
    current: Current | None = None
    regimens: Sequence[Regimen] = ()
    guards: Sequence[Guard] = ()
    warnings: Sequence[str] = ()
    extrapolated: bool = False
    # What is outside the model's ranges, whether or not extrapolation was allowed.
    outside: str | None = None
    at: float | None = None
    clock: str | None = None
    into: str | None = None
    # 0 for a bolus, and None where the model gives the length.
    infusion: float | None = None
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    levels: int | None = None
    effective_size: float | None = None
    # By model, where several are averaged.
    weights: Mapping[str, float] | None = None
