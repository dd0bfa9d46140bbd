"""Levels that the model cannot give, whatever the input."""

from collections.abc import Iterator

import numpy as np

from kinfold.analyses.absorption.mode import Mode
from kinfold.analyses.absorption.problem import Problem
from kinfold.arrays import Flags, Floats
from kinfold.engine import Status
from kinfold.errors import InputError

# A residual counts for at most this many times the noise, so that one outlier condemns nothing.
_OUTLYING = 4.0
# Mean squares of such residuals. Noise alone gives up to 1 if normal, and 1.6 with 4 degrees of freedom.
_POOR, _HOPELESS = 3.0, 6.0
# How often noise alone may be remarked on. Student's, with 4 degrees, puts one level in 60 beyond _OUTLYING.
_BY_CHANCE = 0.005


def require_scorable(problem: Problem) -> None:
    """Where the noise vanishes with the prediction, a level of 0 has no likelihood, or an infinite one."""
    design, scoring = problem.design, problem.scoring
    observations = design.observations
    measured = observations.censoring == 0
    if not observations.value[measured].any():
        raise InputError(f"{design.locate(0)}: every level is 0, so there is no input to estimate.")
    rates = np.zeros((1, len(design.grid.times)))
    outputs = problem.forward.solve(rates, np.zeros((1, *problem.nuisance.places.shape)))
    status = scoring(np.zeros((1, len(measured))), outputs).status[0]
    vanishing = np.isin(status, (Status.ZERO_VARIANCE, Status.NOT_POSITIVE))
    for level in np.flatnonzero(vanishing & (observations.censoring >= 0) & (observations.value <= 0))[:1]:
        raise InputError(
            f"{design.locate(level)}: DV is {observations.value[level]:g}, which no non-negative input can "
            "explain when the noise is in proportion to the level. Mark the row as censored, with CENS 1 and "
            "the assay's limit in DV; or set MDV to 1; or give the noise an additive term."
        )


def verdict(mode: Mode) -> Iterator[str]:
    """Raises `InputError` where even the best input is far from the levels."""
    problem, design = mode.problem, mode.problem.design
    outputs = problem.solve(mode.point[None])
    predictions = problem.scoring.predictions(outputs)
    scores = problem.scoring(predictions, outputs)
    for level in np.flatnonzero(scores.status[0])[:1]:
        raise InputError(f"{design.locate(level)}: {Status(int(scores.status[0, level])).reason}.")
    nearest = np.clip(
        scores.location[0], problem.scoring.arguments["lower"], problem.scoring.arguments["upper"]
    )
    residuals = np.where(scores.information[0] > 0, nearest - scores.location[0], 0) / scores.scale[0]
    squares, worst = np.mean(np.minimum(residuals**2, _OUTLYING**2)), int(abs(residuals).argmax())
    far = abs(residuals) > _OUTLYING
    if squares <= _POOR and not far.any():
        return
    is_scattered, unlikely = _beyond_chance(residuals, _degrees(problem, outputs[0]))
    far &= unlikely
    example = (
        f"At {design.locate(worst)} the level is {design.observations.value[worst]:.4g}, and the best input "
        f"gives {predictions[0, worst]:.4g}."
    )
    causes = (
        "Levels cannot fall faster than the disposition allows, nor scatter more than the noise of the "
        "observe line: check both, and the units."
    )
    if is_scattered and squares > _HOPELESS:
        raise InputError(f"No non-negative input explains these levels. {example} {causes}")
    if is_scattered and squares > _POOR:
        yield f"No non-negative input explains the levels well: the bands are too narrow. {example} {causes}"
    elif far.any():
        yield (
            f"No smooth, non-negative input explains {far.sum()} of the {len(far)} levels to within "
            f"{_OUTLYING:g} times the noise. {example}"
        )


def _beyond_chance(residuals: Floats, degrees: Floats) -> tuple[bool, Flags]:
    """Whether all together are too large, by Fisher's method; and which are, by Benjamini and Hochberg's."""
    # scipy.stats has both, but takes longer to import than an input takes to estimate.
    from scipy.special import chdtrc, stdtr

    tails, count = 2 * stdtr(degrees, -abs(residuals)), len(residuals)
    ordered = np.sort(tails)
    largest = ordered[ordered < _BY_CHANCE * np.arange(1, count + 1) / count].max(initial=-1)
    return bool(chdtrc(2 * count, -2 * np.log(tails).sum()) < _BY_CHANCE), tails <= largest


def _degrees(problem: Problem, outputs: Floats) -> Floats:
    """Of each level's noise. Infinite where it is normal, or where they depend on the prediction."""
    equations, known = problem.disposition.equations, problem.disposition.outputs
    found = np.full(outputs.shape[1], np.inf)
    for position, endpoint in enumerate(equations.endpoints):
        own, node = problem.scoring.endpoint == position, endpoint.degrees
        if node is not None and node in known:
            found[own] = outputs[known.index(node), own]
        elif node is not None and equations.nodes[node].operation == "number":
            found[own] = equations.nodes[node].constant
    return found
