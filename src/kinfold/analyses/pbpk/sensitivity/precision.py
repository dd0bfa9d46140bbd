"""From the information to verdicts: standard errors, what to fix, and how far each prior would shrink."""

from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.sensitivity.ideal import Ideal
from kinfold.analyses.pbpk.sensitivity.rank import Rank
from kinfold.arrays import Flags, Floats

# A variance inflated this much by the other parameters is rounding error's version of infinity.
_SINGULAR = 1e11


@dataclass(frozen=True)
class Precision:
    """Errors are in the coordinates. `errors` goes on to the SDs and correlations."""

    errors: Floats
    identifiable: Flags
    # With these fixed, the rest are identifiable, and have these errors.
    fix: list[int]
    errors_if_fixed: Floats
    # 1 - posterior SD / prior SD; NaN without a prior.
    prior_shrinkage: Floats


def precision_of(ideal: Ideal, information: Floats, rank: Rank, most_rse: float) -> Precision:
    coordinates = ideal.problem.coordinates
    count = len(coordinates.names)
    # A parameter that may have either sign, such as a slope, can be well known and yet be near 0.
    size = np.where(coordinates.relative, abs(coordinates.values), coordinates.unit)
    with np.errstate(divide="ignore"):
        reach = np.minimum(1 / size, 1 / ideal.peaks)
    limit = most_rse * np.where(coordinates.signed, np.maximum(reach, coordinates.relative), 1)

    errors = _standard_errors(information, np.ones(len(information), bool))
    errors[:count][~rank.identifiable] = np.inf
    free = np.append(rank.independent, np.ones(len(information) - count, bool))
    while True:
        remaining = _standard_errors(information, free)[:count]
        excess = np.where(free[:count], remaining / limit, 0)
        if excess.max() <= 1:
            break
        # Among infinite errors, a slight ridge shows which parameter the flat direction mostly is.
        ridge = np.diag(1e-9 * information.diagonal().max() * np.ones(len(free)))
        worst = (
            _standard_errors(information + ridge, free)[:count] / limit if np.isinf(excess).any() else excess
        )
        free[np.where(excess > 1, worst, 0).argmax()] = False

    priors = np.zeros(len(information))
    priors[:count] = np.nan_to_num(coordinates.prior_sd**-2)
    posterior = _standard_errors(information + np.diag(priors), np.ones(len(information), bool))[:count]
    return Precision(
        errors=errors,
        identifiable=errors[:count] <= limit,
        fix=np.flatnonzero(~free).tolist(),
        errors_if_fixed=np.where(free[:count], remaining, np.nan),
        prior_shrinkage=np.maximum(1 - posterior / coordinates.prior_sd, 0),
    )


def _standard_errors(information: Floats, free: Flags) -> Floats:
    """With those that are not `free` known. Infinite where the information is singular."""
    errors = np.full(len(information), np.inf)
    kept = free & (information.diagonal() > 1e-200)
    scale = np.sqrt(information.diagonal()[kept])
    values, vectors = np.linalg.eigh(information[np.ix_(kept, kept)] / np.outer(scale, scale))
    inflation = (vectors**2 / np.maximum(values, 1e-16)).sum(1)
    errors[kept] = np.where(inflation < _SINGULAR, np.sqrt(inflation) / scale, np.inf)
    return errors
