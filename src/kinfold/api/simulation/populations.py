"""`virtual_population`: people to simulate."""

from typing import TYPE_CHECKING

import numpy as np

from kinfold.analyses.pbpk.population import people_of, relative_weights, strata
from kinfold.api.ages import read_span
from kinfold.api.inputs import SEED, whole
from kinfold.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_MOST_PEOPLE = 1_000_000


def virtual_population(
    ages: str | float, count: int, *, female: float = 0.5, seed: int = SEED
) -> "pd.DataFrame":
    """A row for each person: ID, AGE in years, SEX (1 male, 2 female), WT in kg and HT in cm.

    Ages are spread evenly over a range such as "3..11" or "1month..2year". `female` is the share of girls and
    women. Weights are spread around the reference persons', by an assumed amount.
    """
    import pandas as pd

    low, high = read_span(str(ages))
    count = whole("count", count, 1, _MOST_PEOPLE)
    if not 0 <= female <= 1:
        raise InputError(f"female is a share from 0 to 1, not {female}.")
    generator = np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
    age, sex, size = (strata(count, generator) for _ in range(3))
    people = people_of(low + (high - low) * age, sex < female, relative_weights(size))
    columns = {"AGE": people.age, "SEX": 1 + people.female, "WT": people.weight, "HT": people.height}
    return pd.DataFrame({"ID": np.arange(1, count + 1), **columns})
