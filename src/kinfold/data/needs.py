"""What a model asks of an event table."""

from dataclasses import dataclass
from typing import Literal

Between = Literal["next", "previous", "linear"]

# The occasion level of random effects that are drawn for each dose.
PER_DOSE = "dose"


@dataclass(frozen=True)
class CovariateNeed:
    """A data column. A text level is coded as its position in `levels`; a numeric one is itself."""

    name: str
    unit: str | None = None
    levels: tuple[float, ...] | tuple[str, ...] | None = None
    range: tuple[float, float] | None = None
    between: Between = "next"


@dataclass(frozen=True)
class StateNeed:
    """A state that rows may dose."""

    name: str
    unit: str | None = None
    has_rate: bool = False
    has_duration: bool = False
    has_lag: bool = False
    # Some endpoint reads this state directly.
    observed: bool = False
    starts_at_zero: bool = True
    # The covariates and occasion columns on which its bioavailability or modelled rate depends.
    entry_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class EndpointNeed:
    """An `observe` line. A positive endpoint is log-normal, and cannot produce 0."""

    name: str
    unit: str | None = None
    positive: bool = False


@dataclass(frozen=True)
class Needs:
    time_unit: str | None
    states: tuple[StateNeed, ...]
    endpoints: tuple[EndpointNeed, ...]
    covariates: tuple[CovariateNeed, ...] = ()
    # The columns within which random effects are drawn anew, or PER_DOSE.
    occasions: tuple[str, ...] = ()
