"""Priors on parameters, as a penalty on the objective: -2 log density, up to a constant."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats
from kinfold.model import Parameter


def within_support(parameter: Parameter) -> Parameter:
    """The parameter, bounded to where its prior allows."""
    if parameter.prior is None:
        return parameter
    low, high = parameter.prior.support
    return replace(parameter, lower=max(parameter.lower, low), upper=min(parameter.upper, high))


def penalty(parameters: Sequence[Parameter], values: Floats) -> Floats:
    """Three rows, with a column per parameter: the penalty, its slope, and its curvature at the mode."""
    terms = np.zeros((3, len(parameters)))
    for position, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
        prior = parameter.prior
        if prior is None or prior.kind == "uniform":
            continue
        if prior.kind == "loguniform":
            terms[:2, position] = 2 * np.log(value), 2 / value
        elif prior.kind == "lognormal":
            variance = math.log1p(prior.arguments["cv"] ** 2)
            distance = np.log(value / prior.arguments["median"])
            slope = (2 * distance / variance + 2) / value
            terms[:, position] = distance**2 / variance + 2 * distance, slope, 2 / (variance * value**2)
        else:
            variance, distance = prior.arguments["sd"] ** 2, value - prior.arguments.get("mean", 0.0)
            terms[:, position] = distance**2 / variance, 2 * distance / variance, 2 / variance
    return terms
