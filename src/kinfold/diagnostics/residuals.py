"""Residuals that need no simulation. Each has one entry per sample, and is NaN on a censored one."""

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.whitening import symmetrically_whitened
from kinfold.engine import Predictions, predict
from kinfold.engine.distributions import NOISES

# The work for one subject grows with the cube of this.
MOST_SAMPLES_FOR_CWRES = 1000


def differences(fitted: Fitted, predictions: Predictions) -> Floats:
    """DV less the prediction, on the scale where the noise is added."""
    observed = np.where(fitted.measured, fitted.events.schedule.observations.value, np.nan)
    return fitted.location(observed) - fitted.location(fitted.at_samples(predictions))


def residual_sds(fitted: Fitted) -> Floats:
    """At the individual estimates. Student's distribution has none with 2 degrees of freedom or fewer."""
    scale, degrees = (fitted.at_samples(fitted.individual, part) for part in ("scale", "degrees"))
    sds = np.where(scale > 0, scale, np.nan)
    for position, endpoint in enumerate(fitted.engine.equations.endpoints):
        own = fitted.events.schedule.observations.endpoint == position
        sds[own] *= NOISES[endpoint.distribution].shape.sd(degrees[own])
    return sds


def conditional_residuals(fitted: Fitted, root: Floats, individual_residuals: Floats, sds: Floats) -> Floats:
    """CWRES: C^(-1/2) (y - f + G eta), with C = G root root' G' + diag(v), and f, G and v at the mode."""
    layout = fitted.engine.layout
    if not len(layout):
        return individual_residuals / sds
    schedule = fitted.events.schedule
    slopes_per_sample = len(layout) * len(fitted.model.endpoints) * len(schedule.time) // len(sds)
    result = np.full(len(sds), np.nan)
    for samples in fitted.batches(slopes_per_sample):
        if (size := samples.shape[1]) <= MOST_SAMPLES_FOR_CWRES:
            slopes = _slopes(fitted, samples)
            effects = fitted.effects[fitted.subject[samples[:, 0]]]
            spread = np.concatenate([sds[samples, None] * np.eye(size), slopes @ root], axis=2)
            linearised = individual_residuals[samples] + np.matvec(slopes, effects)
            result[samples] = symmetrically_whitened(spread, linearised)
    return result


def _slopes(fitted: Fitted, samples: Indices) -> Floats:
    """G, of shape (subjects, samples, random effects)."""
    engine, schedule = fitted.engine, fitted.events.schedule
    subjects = fitted.subject[samples[:, 0]]
    nodes = [endpoint.prediction for endpoint in engine.equations.endpoints]
    found = predict(engine, nodes, fitted.parameters, fitted.effects[subjects], subjects, slopes=True)
    steps = schedule.observations.step[samples] + (found.starts[:-1] - schedule.starts[subjects])[:, None]
    places = schedule.observations.endpoint[samples], steps
    return np.asarray(
        found.slopes[places] / np.where(fitted.logged[samples], found.values[places], 1)[..., None]
    )
