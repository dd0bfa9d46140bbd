"""The table of estimates."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kinfold.diagnostics.definitions import lognormal_nodes, static_definitions
from kinfold.estimate import Estimation
from kinfold.model import Model
from kinfold.model.declarations import name_key

if TYPE_CHECKING:
    import pandas as pd

# Half of a 95% interval, in standard errors.
HALF_WIDTH = NormalDist().inv_cdf(0.975)
_COLUMNS = {
    "name": object,
    "kind": object,
    "estimate": float,
    "unit": object,
    "se": float,
    "rse_percent": float,
    "lower": float,
    "upper": float,
    "fixed": bool,
    "cv_percent": float,
    "cv_of": object,
    "shrinkage": float,
    "per": object,
}


class _Quantity(NamedTuple):
    name: str
    kind: str
    estimate: float
    fixed: bool
    bounds: tuple[float, float]
    unit: str | None = None
    cv_percent: float | None = None
    cv_of: str | None = None
    per: str | None = None


def parameter_table(estimation: Estimation) -> "pd.DataFrame":
    import pandas as pd

    errors = {name_key(name): error for name, error in estimation.standard_errors.items()}
    rows = []
    for quantity in _quantities(estimation.model):
        error = errors.get(name_key(quantity.name), math.nan)
        lower, upper = interval(quantity.estimate, error, *quantity.bounds)
        relative = 100 * error / abs(quantity.estimate) if quantity.estimate else math.nan
        uncertainty = {"se": error, "rse_percent": relative, "lower": lower, "upper": upper}
        rows.append(quantity._asdict() | uncertainty | {"shrinkage": estimation.shrinkage.get(quantity.name)})
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def interval(estimate: float, error: float, lower: float, upper: float) -> tuple[float, float]:
    """Wald's, on the scale where the bounds are infinitely far: a logarithm for one, a logit for two."""
    steps = np.array([-HALF_WIDTH, HALF_WIDTH]) * error
    below, above = np.float64(estimate - lower), np.float64(upper - estimate)
    with np.errstate(all="ignore"):
        if math.isfinite(upper - lower):
            ends = lower + (upper - lower) / (1 + above / below * np.exp(-steps / below - steps / above))
        elif math.isfinite(lower):
            ends = lower + below * np.exp(steps / below)
        elif math.isfinite(upper):
            ends = upper - above * np.exp(-steps / above)
        else:
            ends = estimate + steps
    return float(ends[0]), float(ends[1])


def _quantities(model: Model) -> Iterator[_Quantity]:
    for p in model.parameters:
        yield _Quantity(p.name, "parameter", p.value, p.fixed, (p.lower, p.upper), p.unit)
    definitions = static_definitions(model)
    for position, effect in enumerate(model.effects):
        nodes = lognormal_nodes(model.equations, position)
        cv_of = next((each.name for each in definitions if each.node in nodes), None)
        with np.errstate(over="ignore"):
            cv = 100 * math.sqrt(np.expm1(effect.sd**2)) if cv_of else None
        unit = model.units_by_name.get(effect.name)
        yield _Quantity(
            effect.name, "sd", effect.sd, effect.fixed, (0, math.inf), unit, cv, cv_of, effect.per
        )
    correlation = model.effect_correlation()
    fixed = {name_key(link.name) for link in model.correlations if link.fixed}
    for j, i in model.linked_pairs:
        first, second = model.effects[j], model.effects[i]
        name, value = f"{first.name},{second.name}", correlation[i, j]
        yield _Quantity(name, "correlation", value, name_key(name) in fixed, (-1, 1), per=first.per)
