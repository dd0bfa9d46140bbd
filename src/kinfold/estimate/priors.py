"""Priors as deviances: -2 log density, up to a constant. `maths` is NumPy or `jit`."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.estimate.space import COMPLEX_STEP, Population, Space
from kinfold.model import Model, Prior

# What is added to the objective at a point, with its gradient and a Hessian that is not indefinite.
Penalty = Callable[[Population], tuple[float, Floats, Floats]]


def within_support(model: Model) -> Model:
    """The model with its free parameters bounded to where their priors allow."""
    for p in model.parameters:
        if p.prior and not p.fixed:
            require_usable(p.name, p.value, p.prior)
    parameters = (
        replace(p, lower=max(p.lower, p.prior.support[0]), upper=min(p.upper, p.prior.support[1]))
        if p.prior and not p.fixed
        else p
        for p in model.parameters
    )
    return replace(model, parameters=tuple(parameters))


def require_usable(label: str, value: float, prior: Prior) -> None:
    if not prior.support[0] < value < prior.support[1]:
        raise InputError(f"{label} is {value:g}, which its {prior.kind} prior rules out. Move it inside.")


def prior_deviance(prior: Prior | None, value: Any, maths: ModuleType) -> Any:
    if prior is None or prior.kind == "uniform":
        return 0 * value
    if prior.kind == "loguniform":
        return 2 * maths.log(value)
    if prior.kind == "lognormal":
        distance = maths.log(value / prior.arguments["median"])
        return distance * distance / prior.variance + 2 * distance
    distance = value - prior.arguments.get("mean", 0.0)
    return distance * distance / prior.variance


def parameter_penalty(model: Model, space: Space) -> Penalty:
    """For the priors on parameters alone, on their natural scale."""
    priors = [model.parameters[k].prior for k in space.free]
    precisions = np.array([2 / prior.variance if prior else 0 for prior in priors])
    logarithmic = np.array([prior is not None and prior.kind == "lognormal" for prior in priors], bool)

    def penalty(population: Population) -> tuple[float, Floats, Floats]:
        values, variances = population.parameters[space.free], (0, len(population.x) - len(priors))
        terms = np.array(
            [
                prior_deviance(prior, x + 1j * COMPLEX_STEP, np)
                for prior, x in zip(priors, values, strict=True)
            ]
        )
        curvatures = precisions * (population.slopes / np.where(logarithmic, values, 1)) ** 2
        gradient = terms.imag / COMPLEX_STEP * population.slopes
        return terms.real.sum(), np.pad(gradient, variances), np.diag(np.pad(curvatures, variances))

    return penalty
