"""How the parts of a model's formulas respond to the size of a typical adult."""

import math
from collections.abc import Mapping

import numpy as np

from kinfold.analyses.pbpk.scaling.system import System
from kinfold.analyses.pbpk.values import named_values, with_definitions
from kinfold.arrays import Floats
from kinfold.model.lines import Expression

# Of weight: the adult's, half of it, an infant's and a giant's.
_RATIOS = np.array([1, 0.5, 0.05, 3])
_NEARBY = 1.2


class Responses:
    """`sized` has each covariate that measures size, with the power of weight that it follows.

    `smallest` is the youngest child's weight over the adult's.
    """

    def __init__(
        self, system: System, sized: Mapping[str, float], adult: Mapping[str, float], smallest: float
    ) -> None:
        self._system, self.sized, self._smallest = system, sized, min(smallest, _RATIOS[1])
        ratios = np.append(_RATIOS, [self._smallest, self._smallest * _NEARBY])
        # Names that the options have added, and the model's own that they multiply.
        self.aliases: dict[str, Expression] = {}
        used = system.behind(system.roots, system.physiological) - system.physiological
        formulas = [*system.roots, *(each for name, each in system.definitions.items() if name in used)]
        parts = dict.fromkeys(
            part
            for formula in formulas
            for part in formula.walk()
            if self.has_size(part) and not system.is_moving(part)
        )
        extended, names = with_definitions(system.model, [part.to_text() for part in parts])
        covariates = {name: value * ratios ** sized.get(name, 0) for name, value in adult.items()}
        self._values = dict(zip(parts, named_values(extended, names, covariates), strict=True))

    def has_size(self, expression: Expression) -> bool:
        return not self._system.leaves(expression).isdisjoint(self.sized)

    def exponent(self, expression: Expression) -> float:
        """Between the adult's weight and half of it. NaN for what changes sign, as WT - 70 does."""
        values = self._of(expression)[: len(_RATIOS)]
        return math.log2(values[0] / values[1]) if (values > 0).all() or (values < 0).all() else math.nan

    def in_children(self, expression: Expression) -> Floats:
        """The exponent from the adult to the youngest child, and that around this child's weight.

        Both are infinite for what has fallen to 0 or below.
        """
        grown, *_, small, larger = self._of(expression)
        if grown > 0 and not small > 0:
            return np.full(2, math.inf)
        with np.errstate(all="ignore"):
            return np.asarray(np.log([small / grown, larger / small]) / np.log([self._smallest, _NEARBY]))

    def is_slope(self, term: Expression) -> bool:
        """Whether it changes sign with size, or is proportional to weight and reads no other covariate."""
        read = {need.name for need in self._system.model.covariates} & self._system.leaves(term)
        exponent = self.exponent(term)
        return math.isnan(exponent) or (math.isclose(exponent, 1) and read <= set(self.sized))

    def _of(self, expression: Expression) -> Floats:
        for alias, name in reversed(self.aliases.items()):
            expression = expression.substituted({alias: name})
        return np.asarray(self._values.get(expression, np.ones(len(_RATIOS) + 2)))
