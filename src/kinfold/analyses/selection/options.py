"""What a covariate search is asked to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from kinfold.analyses.selection.forms import FORMS
from kinfold.errors import InputError, one_of
from kinfold.estimate import Method

Criterion = Literal["lrt", "bic"]


@dataclass(frozen=True)
class Options:
    # Definitions or params, and columns. Every pair is a candidate.
    on: tuple[str, ...] = ()
    tried: tuple[str, ...] = ()
    # Such as "linear" for every continuous column, or "AGE:maturation" for one.
    forms: tuple[str, ...] = ()
    # Such as "cl:WT" or "cl:WT:allometric": relations that are in every model.
    keep: tuple[str, ...] = ()
    # By column. The others are each data set's median over subjects, or its commonest level.
    centres: Mapping[str, float | str] = field(default_factory=dict)
    # The column of body weight, and allometric exponents by parameter, where names and units do not tell.
    weight: str | None = None
    exponents: Mapping[str, float] = field(default_factory=dict)
    criterion: Criterion = "lrt"
    # The significance levels of the two passes.
    forward: float = 0.05
    backward: float = 0.005
    method: Method = "focei"
    # Whether the model also holds the forms that were not asked for, so that they can be compared later.
    other_forms: bool = False

    def __post_init__(self) -> None:
        one_of("--criterion", self.criterion, get_args(Criterion))
        one_of("--method", self.method, get_args(Method))
        for entry in (*self.forms, *(each for each in self.keep if each.count(":") == 2)):
            one_of("form", entry.rpartition(":")[2], FORMS)
        for entry in self.keep:
            if entry.count(":") not in (1, 2) or not all(entry.split(":")):
                raise InputError(f"--keep {entry} is not of the form cl:WT or cl:WT:allometric.")
        for option, level in (("--forward", self.forward), ("--backward", self.backward)):
            if not (isinstance(level, int | float) and 0 < level < 1):
                raise InputError(
                    f"{option} is a significance level between 0 and 1, such as 0.05, not {level}."
                )
        if not all(map(math.isfinite, self.exponents.values())):
            raise InputError("--exponent needs a finite number, as in cl=0.75.")

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys([*self.on, *(entry.split(":")[0] for entry in self.keep)]))

    @property
    def columns(self) -> list[str]:
        names = [*self.tried, *(entry.split(":")[1] for entry in self.keep)]
        return list({name.upper(): name for name in names}.values())

    def own_forms(self, column: str) -> list[str]:
        """Those that are asked for this column by name."""
        entries = [entry.rpartition(":") for entry in self.forms]
        return [form for name, _, form in entries if name.upper() == column.upper()]

    def threshold(self, degrees: int, observations: int, *, backward: bool = False) -> float:
        """The change in the objective that a relation must reach."""
        if self.criterion == "bic":
            return degrees * math.log(observations)
        return chi_squared_threshold(self.backward if backward else self.forward, degrees)


def chi_squared_threshold(level: float, degrees: int) -> float:
    """A fixed exponent cannot gain more than a free one, so one degree of freedom is safe for it."""
    from scipy.special import chdtri

    return float(chdtri(max(degrees, 1), level))


def p_value(change: float, degrees: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(max(degrees, 1), max(change, 0)))
