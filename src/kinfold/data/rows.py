"""Everything that was read from a table, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass

from kinfold.arrays import Indices
from kinfold.data.covariates import Covariate
from kinfold.data.dosing import DoseRows
from kinfold.data.fields import Fields
from kinfold.data.kinds import Kinds
from kinfold.data.needs import Needs
from kinfold.data.periods import Periods
from kinfold.data.runs import Positions
from kinfold.data.samples import Samples
from kinfold.data.times import Times


@dataclass(frozen=True, eq=False)
class Rows:
    needs: Needs
    fields: Fields
    subjects: tuple[str, ...]
    # Each subject's first row.
    firsts: Positions
    kinds: Kinds
    times: Times
    periods: Periods
    dosing: DoseRows
    samples: Samples
    covariates: tuple[Covariate, ...]
    # Each row's occasion number, by column.
    occasions: Mapping[str, Indices]
