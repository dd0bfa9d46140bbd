"""The uncertainty that a fit reports: of the kind asked for, or else of the next that can be had."""

from itertools import compress

import numpy as np

from kinfold.estimate.covariance import CovarianceKind, covariance_in_space
from kinfold.estimate.identifiability import Identifiability
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.model import Uncertainty


def uncertainty_of(
    objective: Objective, best: Evaluation, known: Identifiability, kind: CovarianceKind
) -> tuple[Uncertainty | None, CovarianceKind, list[str]]:
    """Of the determined estimates, on their natural scale; with the kind that was used, and warnings."""
    warnings: list[str] = []
    if not known.determined.any():
        return None, kind, warnings
    if kind != "hessian" and not known.scores_suffice:
        warnings.append(
            f"Too few subjects inform some of the estimates for the {kind} estimate, "
            "so the standard errors come from the Hessian."
        )
        kind = "hessian"
    covariance = covariance_in_space(objective, best, known.independent, kind, known.hessian)
    if covariance is None and kind != "score":
        covariance = covariance_in_space(objective, best, known.independent, "score")
        outcome = "there are none" if covariance is None else "they come from the subjects' scores"
        warnings.append(
            "The objective's Hessian is not positive definite, so the estimates may not be a unique minimum. "
            f"It gives no standard errors, and {outcome}."
        )
        kind = "score"
    elif covariance is None:
        warnings.append("The subjects' scores are linearly dependent, so there are no standard errors.")
    if covariance is None:
        return None, kind, warnings
    jacobian = objective.space.natural(best.x).jacobian[np.ix_(known.determined, known.independent)]
    natural = jacobian @ covariance @ jacobian.T
    names = tuple(compress(objective.space.names, known.determined))
    return Uncertainty(names, (natural + natural.T) / 2), kind, warnings
