"""An estimated input, and the curves that follow from its draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from kinfold.analyses.absorption.design import Design
from kinfold.analyses.absorption.disposition import amount_unit
from kinfold.analyses.absorption.mode import Mode
from kinfold.analyses.absorption.sampling import Diagnostics
from kinfold.arrays import Floats

Map = Literal["convolution", "equations", "steady"]


@dataclass(frozen=True, eq=False)
class Estimate:
    """Of one subject, or of several that share a shape. A `subject` is a position in `design.courses`.

    Every curve is (draws, times). Without a posterior, the mode is the one draw.
    """

    mode: Mode
    map: Map
    # (draws, the coordinates of the mode's problem and log tau)
    points: Floats
    # (draws, nodes) and (draws, subjects), with the disposition's uncertainty. The extents' product is 1.
    rates: Floats
    extents: Floats
    # (draws, the model's parameters): those under which each of the rates was drawn.
    parameters: Floats
    uncertain_disposition: bool
    diagnostics: Diagnostics | None
    # The largest relative gap between the steady state and the equations, where the first was used.
    steady_error: float | None
    warnings: tuple[str, ...]

    @property
    def design(self) -> Design:
        return self.mode.problem.design

    def fractions(self, ages: Floats, subject: int | None = None) -> Floats:
        """The share of one nominal dose that is absorbed `ages` after it; by default, the geometric mean.

        Where the table states no dose, it is the amount.
        """
        # In place, as fresh arrays of this size take longer to get than to fill.
        found = self.rates @ self.design.grid.areas(ages).T
        np.minimum(found, self._ceiling[:, None], out=found)
        found *= self._extent(subject)
        return np.asarray(found)

    def fraction_rates(self, ages: Floats, subject: int | None = None) -> Floats:
        """The slope of `fractions`."""
        grid, rates = self.design.grid, self.rates
        found = rates @ grid.weights(ages).T
        late = ages > self.design.sampled_until
        found[:, late] *= rates @ grid.areas(ages[late]).T < self._ceiling[:, None]
        found *= self._extent(subject)
        return np.asarray(found)

    def absorbed(self, times: Floats, subject: int) -> Floats:
        """The amount from all of the subject's doses, at times of the table."""
        course = self.design.courses[subject]
        doses = zip(course.dose_times, course.amounts, strict=True)
        return np.asarray(sum(amount * self.fractions(times - start, subject) for start, amount in doses))

    def rate(self, times: Floats, subject: int) -> Floats:
        """The input itself, in its declared unit."""
        course = self.design.courses[subject]
        doses = zip(course.dose_times, course.amounts / amount_unit(self.design.model)[1], strict=True)
        return np.asarray(
            sum(amount * self.fraction_rates(times - start, subject) for start, amount in doses)
        )

    @cached_property
    def _ceiling(self) -> Floats:
        """After the last level only the prior speaks, and it knows no limit. The dose is one."""
        sampled = self.rates @ self.design.grid.areas(np.array([self.design.sampled_until]))[0]
        return np.asarray(np.maximum(sampled, 1 if self.design.courses[0].stated else np.inf))

    def _extent(self, subject: int | None) -> Floats | float:
        return 1.0 if subject is None else self.extents[:, [subject]]
