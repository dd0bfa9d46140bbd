"""Draws from a model's priors."""

import math

import numpy as np

from kinfold.arrays import Floats
from kinfold.model import Model, Prior


def prior_quantiles(
    prior: Prior, probabilities: Floats, lower: float = -math.inf, upper: float = math.inf
) -> Floats:
    """Of the prior cut off at the bounds."""
    from scipy.special import log_ndtr, ndtri_exp

    arguments = prior.arguments
    ends = np.array([max(lower, prior.support[0]), min(upper, prior.support[1])])
    logarithmic = prior.kind in ("lognormal", "loguniform")
    with np.errstate(divide="ignore"):
        ends = np.log(ends) if logarithmic else ends
        if "low" in arguments:
            values = ends[0] + probabilities * (ends[1] - ends[0])
        else:
            centre = math.log(arguments["median"]) if logarithmic else arguments.get("mean", 0.0)
            spread = math.sqrt(math.log1p(arguments["cv"] ** 2)) if logarithmic else arguments["sd"]
            # Mirrored into the lower tail, where the distribution function keeps its digits.
            spread *= -1 if ends[0] > centre else 1
            first, last = log_ndtr((ends - centre) / spread)
            mass = np.logaddexp(first + np.log1p(-probabilities), last + np.log(probabilities))
            values = centre + spread * ndtri_exp(mass)
    return np.asarray(np.exp(values) if logarithmic else values)


def prior_parameters(model: Model, count: int, seed: int) -> Floats:
    """A Latin hypercube over the priors, of shape (count, parameters). A single draw is their medians.

    A parameter that is fixed or has no prior keeps its value.
    """
    values, generator = np.tile(model.parameter_values(), (count, 1)), np.random.default_rng(seed)
    for position, parameter in enumerate(model.parameters):
        if parameter.prior and not parameter.fixed:
            within = generator.uniform(1e-9, 1 - 1e-9, count) if count > 1 else 0.5
            probabilities = (generator.permutation(count) + within) / count
            values[:, position] = prior_quantiles(
                parameter.prior, probabilities, parameter.lower, parameter.upper
            )
    return values
