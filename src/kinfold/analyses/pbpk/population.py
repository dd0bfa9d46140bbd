"""Virtual people: ages, sexes, and weights spread around the reference persons'."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinfold.analyses.pbpk.values import named_values
from kinfold.arrays import Flags, Floats
from kinfold.model import Model, parse_model

# Assumed: of log weight at a given age and sex, cut off where `reference_person` stops being valid.
WEIGHT_SD = 0.14
_LIGHTEST, _HEAVIEST = 0.7, 1.4
# Assumed: at a given age, height goes with this power of weight.
_HEIGHT_POWER = 0.25

SPREAD = (
    f"Assumed: weights are log-normal around the reference person's, with an SD of {WEIGHT_SD} and within "
    f"{_LIGHTEST} to {_HEAVIEST} times it; height follows that ratio to the power {_HEIGHT_POWER}."
)

_GROWTH = """
covariate age [year]
covariate female
covariate relative [1]
use reference_person(age=age, female=female)
weight [kg] = relative * reference_weight
use gfr_maturation(age=age, weight=weight)
use enzyme_maturation(age=age)
param sd = 1 [kg]
observe weight [kg] ~ normal(sd=sd)
"""


@dataclass(frozen=True)
class People:
    """In years, kg and cm."""

    age: Floats
    female: Flags
    weight: Floats
    height: Floats

    def physiology(self, name: str) -> Floats:
        """`gfr`, or a name that `enzyme_maturation` or `gfr_maturation` gives."""
        reference = named_values(growth(), ["reference_weight"], {"age": self.age, "female": self.female})[0]
        given = {"age": self.age, "female": self.female, "relative": self.weight / reference}
        return np.asarray(named_values(growth(), [name], given)[0])


@functools.cache
def growth() -> Model:
    return parse_model(_GROWTH)


def people_of(age: ArrayLike, female: ArrayLike, relative: ArrayLike = 1.0) -> People:
    """`relative` is the weight over the reference person's."""
    ages, sexes, ratios = np.broadcast_arrays(np.asarray(age, float), np.asarray(female, bool), relative)
    weight, height = named_values(
        growth(), ["reference_weight", "reference_height"], {"age": ages, "female": sexes}
    )
    return People(ages, sexes, weight * ratios, height * ratios**_HEIGHT_POWER)


def strata(count: int, generator: np.random.Generator) -> Floats:
    """Evenly spread shares in a random order, so that a small population has the right percentiles."""
    return np.asarray((generator.permutation(count) + 0.5) / count)


def relative_weights(shares: Floats) -> Floats:
    from scipy.special import ndtr, ndtri

    low, high = (ndtr(math.log(ratio) / WEIGHT_SD) for ratio in (_LIGHTEST, _HEAVIEST))
    return np.asarray(np.exp(WEIGHT_SD * ndtri(low + (high - low) * shares)))


def age_text(years: float) -> str:
    if not years:
        return "birth"
    per_year, unit = (
        (1, "year") if years >= 2 or years == 1 else (12, "month") if years > 0.083 else (365.25, "day")
    )
    count = f"{years * per_year:.3g}"
    return f"{count} {unit}{'s' * (count != '1')}"
