"""The numbers of a model that a fit may change. Each checks itself, whether it is read or edited."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import InputError

PriorKind = Literal["normal", "lognormal", "halfnormal", "uniform", "loguniform"]
CaveatKind = Literal["assumed", "unverified", "unknown"]

# What a column held in the fitted data: its lowest and highest number, or its text levels.
Seen = tuple[float, float] | tuple[str, ...]

# Rounding leaves the smallest eigenvalue of a singular correlation matrix about this far below 0.
_ROUNDING = 1e-6
# The square of a prior's width must not overflow.
_WIDEST = 1e100


@dataclass(frozen=True)
class Prior:
    """`mean`, `sd`, `median`, `low` and `high` are in the parameter's unit; `cv` is a fraction."""

    kind: PriorKind
    arguments: Mapping[str, float] = field(hash=False)

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            if name in ("sd", "median", "cv") and not value > 0:
                raise InputError(f"A prior's {name} must be above 0.")
            if name in ("sd", "cv") and not 1 / _WIDEST <= value <= _WIDEST:
                raise InputError(f"This is a prior whose {name} is not between {1 / _WIDEST} and {_WIDEST}.")
        if "low" in self.arguments and not self.arguments["low"] < self.arguments["high"]:
            raise InputError(f"A {self.kind} prior's low must be below its high.")
        if self.kind == "loguniform" and not self.arguments["low"] > 0:
            raise InputError("A loguniform prior's low must be above 0.")

    @property
    def variance(self) -> float:
        """Of the logarithm, for a lognormal prior; infinite for a flat one."""
        arguments = self.arguments
        return math.log1p(arguments["cv"] ** 2) if "cv" in arguments else arguments.get("sd", math.inf) ** 2

    @property
    def support(self) -> tuple[float, float]:
        low = -math.inf if self.kind == "normal" else self.arguments.get("low", 0.0)
        return low, self.arguments.get("high", math.inf)


@dataclass(frozen=True)
class BlockPrior:
    """A prior on one whole block of random effects.

    `lkj` has a `shape`, and is on the correlations. `inverse_wishart` has `df` and `scale`, and is on the
    variance matrix; its scale matrix is `scale` times the identity.
    """

    effects: tuple[str, ...]
    kind: Literal["lkj", "inverse_wishart"]
    arguments: Mapping[str, float] = field(hash=False)

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            least = len(self.effects) - 1 if name == "df" else 0
            if not value > least:
                raise InputError(f"This prior's {name} must be above {least}.")
        if self.kind == "lkj" and len(self.effects) < 2:
            raise InputError("An lkj prior is on correlations, so it needs two or more random effects.")

    def without(self, off: Container[str]) -> "BlockPrior | None":
        """The marginal prior of the other effects, so that what is believed of them stays the same."""
        kept = tuple(name for name in self.effects if name not in off)
        lost = len(self.effects) - len(kept)
        if len(kept) < (2 if self.kind == "lkj" else 1):
            return None
        key, step = ("shape", lost / 2) if self.kind == "lkj" else ("df", -lost)
        return BlockPrior(kept, self.kind, {**self.arguments, key: self.arguments[key] + step})


@dataclass(frozen=True)
class Order:
    """`smaller` < `larger`, for two names. `ratio` is the node of larger / smaller, as a pure number."""

    smaller: str
    larger: str
    ratio: int


@dataclass(frozen=True)
class Module:
    """One use of a bundled module. `arguments` are as written; `defaults` are those that were left out."""

    name: str
    arguments: Mapping[str, str] = field(hash=False)
    defaults: Mapping[str, str] = field(hash=False)
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Caveat:
    """A doubt about a parameter's value, a random effect's SD or a definition's form.

    What is `unknown` is only a placeholder, and must reach no result.
    """

    kind: CaveatKind
    name: str
    reason: str


@dataclass(frozen=True)
class Parameter:
    """A population parameter. The value and bounds are in `unit`."""

    name: str
    value: float
    unit: str | None = None
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False
    prior: Prior | None = None

    def __post_init__(self) -> None:
        if self.lower < self.value < self.upper:
            return
        if not math.isfinite(self.value):
            raise InputError(f"{self.name} must be a finite number, not {self.value}.")
        if math.isinf(self.lower) or math.isinf(self.upper):
            bound = f"above {self.lower:g}" if math.isinf(self.upper) else f"below {self.upper:g}"
            raise InputError(f"{self.name} is {self.value:g}, but its bound says that it must be {bound}.")
        if self.value not in (self.lower, self.upper):
            raise InputError(
                f"{self.name} is {self.value:g}, outside its bounds {self.lower:g} .. {self.upper:g}."
            )
        if not self.fixed:
            raise InputError(
                f"{self.name} is {self.value:g}, on one of its bounds, where no fit can start. "
                "Move it inside them, or make it fixed."
            )


@dataclass(frozen=True)
class Effect:
    """A normal random effect with mean 0: per subject, per value of the column `per`, or per dose."""

    name: str
    sd: float
    fixed: bool = False
    per: str | None = None
    # On the SD.
    prior: Prior | None = None
    # The parameter that is multiplied by the effect's exponential wherever it is used.
    on: str | None = None

    def __post_init__(self) -> None:
        if not (self.sd >= 0 and math.isfinite(self.sd * self.sd)):
            raise InputError(f"The SD of {self.name} must be a finite number that is not negative.")
        if self.sd == 0 and not self.fixed:
            raise InputError(
                f"No fit can start from an SD of 0. Raise that of {self.name}, or make it fixed."
            )


@dataclass(frozen=True)
class Correlation:
    """A link between two random effects. `value` is their correlation unless `is_covariance`."""

    first: str
    second: str
    value: float
    is_covariance: bool = False
    fixed: bool = False

    def __post_init__(self) -> None:
        if not self.is_covariance and not -1 < self.value < 1:
            raise InputError(f"The correlation of {self.first} and {self.second} must lie between -1 and 1.")

    @property
    def name(self) -> str:
        return f"{self.first},{self.second}"


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance of a fit's estimates, on the natural scale. It is never a prior.

    A name is a parameter's, a random effect's for its SD, or "a,b" for the correlation of two effects.
    """

    names: tuple[str, ...]
    covariance: Floats

    def __post_init__(self) -> None:
        count = len(self.names)
        given = np.asarray(self.covariance, dtype=float)
        if given.shape != (count, count) or not np.isfinite(given).all():
            raise InputError("The uncertainty needs a finite covariance for every pair of its names.")
        # A file holds the lower triangle alone.
        covariance = np.tril(given) + np.tril(given, -1).T
        variances = covariance.diagonal()
        scale = np.sqrt(np.where(variances == 0, 1.0, np.abs(variances)))
        with np.errstate(over="ignore"):
            scaled = np.clip(covariance / scale / scale[:, None], -2, 2)
        if count and np.linalg.eigvalsh(scaled)[0] < -_ROUNDING:
            raise InputError("The uncertainty is not a covariance matrix: it is not positive semi-definite.")
        covariance.flags.writeable = False
        object.__setattr__(self, "covariance", covariance)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Uncertainty):
            return NotImplemented
        return self.names == other.names and np.array_equal(self.covariance, other.covariance)

    def __hash__(self) -> int:
        return hash(self.names)


Editable = Parameter | Effect | Correlation


def name_key(name: str) -> tuple[str, ...]:
    """What a name stands for: "a,b" and "b, a" are the same pair."""
    return tuple(sorted(part.strip() for part in name.split(",")))
