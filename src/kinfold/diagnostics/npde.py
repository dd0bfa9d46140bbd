"""Normal scores of the observations among their simulated replicates."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.whitening import cholesky_factors

# With fewer, the simulated covariance is so rough that it inflates the variance of a subject's NPDE.
REPLICATES_PER_SAMPLE = 10


def normal_scores(observed: Floats, simulated: Floats) -> Floats:
    """NPD. `simulated` has the shape of `observed`, and then the replicates."""
    from scipy.special import ndtri

    count = simulated.shape[-1]
    share = np.count_nonzero(simulated < observed[..., None], axis=-1) / count
    return np.where(np.isnan(observed), np.nan, ndtri(np.clip(share, 0.5 / count, 1 - 0.5 / count)))


def decorrelated(observed: Floats, simulated: Floats) -> tuple[Floats, Floats]:
    """PWRES, and the like for each replicate, for shapes (subjects, n[, replicates]).

    It is by the Cholesky factor of the simulated covariance, as in the R package npde.
    """
    mean = simulated.mean(axis=-1, keepdims=True)
    centred = simulated - mean
    inverse = cholesky_factors(centred)[1] * np.sqrt(simulated.shape[-1] - 1)
    return np.matvec(inverse, observed - mean[..., 0]), inverse @ centred


def decorrelated_scores(observed: Floats, simulated: Floats) -> Floats:
    """NPDE."""
    return normal_scores(*decorrelated(observed, simulated))


def simulation_scores(fitted: Fitted, simulated: Floats) -> dict[str, Floats]:
    """PWRES, NPDE and NPD per sample, from simulations of shape (samples, replicates)."""
    observed = fitted.location(fitted.events.schedule.observations.value)
    pwres, npde, npd = np.full((3, len(observed)), np.nan)
    replicates = simulated.shape[1]
    for samples in fitted.batches(replicates):
        located = fitted.location(simulated[samples], samples)
        npd[samples] = normal_scores(fitted.events.schedule.observations.value[samples], simulated[samples])
        if samples.shape[1] * REPLICATES_PER_SAMPLE <= replicates:
            pwres[samples], others = decorrelated(observed[samples], located)
            npde[samples] = normal_scores(pwres[samples], others)
    return {"PWRES": pwres, "NPDE": npde, "NPD": npd}


def replicate_count(fitted: Fitted) -> int:
    """1,000; fewer for a large table, to bound the memory; more where a subject's NPDE need them."""
    rows = len(fitted.events.endpoint)
    wanted = REPLICATES_PER_SAMPLE * int(np.bincount(fitted.subject[fitted.measured], minlength=1).max())
    return max(100, min(1000, 10_000_000 // rows), min(wanted, 5000, 30_000_000 // rows))
