"""What `simulate` adds for the subjects who are outside the model's ranges."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.diagnostics.extrapolation import DRAWS, ENDS
from kinfold.errors import AnalysisError
from kinfold.simulation import Exposure, Replicates

Simulated = TypeVar("Simulated", Replicates, Exposure)

_FEWEST_DRAWS = 100
# Typical values that may be worked out for an interval that nobody asked for.
_MOST_VALUES = 30_000_000
# What the search for a peak costs, in rows.
EXPOSURE_COST = 300


def drawn_outside(simulate: Callable[[bool], Simulated], outside: Callable[[Simulated], Flags]) -> Simulated:
    """With drawn parameters for the rows or entries that are `outside`, and the estimates for the others.

    So a subject's values do not depend on who else is in the table.
    """
    try:
        drawn = simulate(True)
    except AnalysisError as error:
        raise AnalysisError(
            f"{error} Outside the model's ranges its parameters are drawn; --no-uncertainty holds them."
        ) from None
    if (chosen := outside(drawn)).all():
        return drawn

    def merged(new: Any, old: Any) -> Any:
        if isinstance(new, Mapping):
            return {name: merged(new[name], old[name]) for name in new}
        return np.where(chosen, new, old) if isinstance(new, np.ndarray) and new.ndim == 2 else new

    held = vars(simulate(False))
    return replace(drawn, **{name: merged(new, held[name]) for name, new in vars(drawn).items()})


def typical_intervals(
    draw: Callable[[int], Mapping[str, Floats]], outside: Flags, cost: int, warnings: list[str]
) -> dict[str, Floats]:
    """NAME_LOWER and NAME_UPPER, (1, entries), for each of the arrays that so many draws give."""
    lost = "The typical values have no interval from the parameters' uncertainty, since"
    if (draws := min(DRAWS, _MOST_VALUES // cost)) < _FEWEST_DRAWS:
        warnings.append(f"{lost} the table is too large. Simulate fewer subjects or times at once.")
        return {}
    try:
        drawn = draw(draws)
    except AnalysisError as error:
        warnings.append(f"{lost} some draws fail. {error}")
        return {}
    return {
        f"{name}_{end}": np.where(outside, values, np.nan)[None]
        for name, each in drawn.items()
        for end, values in zip(("LOWER", "UPPER"), np.quantile(each, ENDS, axis=0), strict=True)
    }
