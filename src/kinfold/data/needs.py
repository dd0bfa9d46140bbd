"""What a model asks of an event table."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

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
    # In g/mol: with it, a column in moles converts to mass, and back.
    molar_mass: float | None = None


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
    # The CMT number that the model states for it, and other names that reach it, with theirs.
    position: int | None = None
    holds: tuple[tuple[str, int | None], ...] = ()


@dataclass(frozen=True)
class EndpointNeed:
    """An `observe` line. A positive endpoint is log-normal, and cannot produce 0."""

    name: str
    unit: str | None = None
    positive: bool = False
    molar_mass: float | None = None
    # The column, and its value, that marks this endpoint's rows in place of DVID.
    selector: tuple[str, float] | None = None


class Compartment(NamedTuple):
    name: str
    # Counted from 1. Names without a position of their own share their state's first.
    position: int
    # The index in `Needs.states`.
    state: int


@dataclass(frozen=True)
class Needs:
    time_unit: str | None
    states: tuple[StateNeed, ...]
    endpoints: tuple[EndpointNeed, ...]
    covariates: tuple[CovariateNeed, ...] = ()
    # The columns within which random effects are drawn anew, or PER_DOSE.
    occasions: tuple[str, ...] = ()
    # The position that takes the doses without a CMT.
    default_position: int = 1
    # No subject's first row may be later than this.
    start: float | None = None
    # The name of a file that only the rules of another program read rightly.
    not_for: str | None = None

    @property
    def dose_unit(self) -> str | None:
        """Of a dose without a CMT."""
        return self.states[self.default_state].unit if self.states else None

    @property
    def rests_without_doses(self) -> bool:
        return bool(self.states) and all(state.starts_at_zero for state in self.states)

    @property
    def default_state(self) -> int:
        return next(each.state for each in self.compartments if each.position == self.default_position)

    @property
    def compartments(self) -> tuple[Compartment, ...]:
        """Every name and position by which CMT reaches a state. Those not stated follow the highest."""
        names = [[(state.name, state.position), *state.holds] for state in self.states]
        highest = max((number or 0 for group in names for _, number in group), default=0)
        found = []
        for index, group in enumerate(names):
            first = min((number for _, number in group if number), default=None)
            if first is None:
                first = highest = highest + 1
            found += [Compartment(name, number or first, index) for name, number in group]
        return tuple(found)
