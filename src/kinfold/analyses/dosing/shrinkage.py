"""Individual shrinkage: the share of a random effect's variance that a patient's levels leave unexplained."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.individual import Patients


def linearised_shrinkage(patients: Patients, points: Floats) -> Floats:
    """(subjects, entries), on the variance scale (Combes and others 2013, Pharm Res 30:2355).

    The diagonal of their inv(B) inv(Omega) is this for uncorrelated effects only. With correlations it is
    no longer 1 - var(estimates) / omega^2, which this remains.
    """
    return variance_shrinkage(patients, patients.linearised_variances(points))


def variance_shrinkage(patients: Patients, variances: Floats) -> Floats:
    """From posterior variances. NaN for an effect that is switched off."""
    shares = variances / np.where(patients.sds > 0, patients.sds**2, np.nan)
    # The root in `on_sd_scale` would magnify a rounding error.
    return np.where(abs(shares - 1) < 1e-12, 1.0, shares)


def on_sd_scale(shrinkage: Floats) -> Floats:
    """1 - SD(estimates) / omega. A posterior that is wider than the prior counts as 1."""
    return 1 - np.sqrt(np.maximum(1 - shrinkage, 0))
