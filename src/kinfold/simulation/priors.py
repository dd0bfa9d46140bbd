"""Draws from a model's priors."""

import itertools
import math
from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats
from kinfold.model import BlockPrior, Effect, Model, Parameter, Prior
from kinfold.model.declarations import name_key
from kinfold.simulation.parameters import ParameterSets, parameter_sets

_SWEEPS = 20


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
            spread = math.sqrt(prior.variance)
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


def prior_draws(model: Model, count: int, seed: int) -> ParameterSets:
    """Independent draws of the whole population from its priors, with no regard to `order` lines.

    What is fixed or has no prior keeps its value; `Posterior.model` has a prior for all that is estimated.
    A block that cannot be drawn, for what is fixed in it, is NaN, and a warning names it.
    """
    generator, drawn, warnings = np.random.default_rng(seed), dict[str, Floats](), []
    singles: list[Parameter | Effect] = [*model.parameters, *model.effects]
    for each in singles:
        lower, upper = (each.lower, each.upper) if isinstance(each, Parameter) else (0, math.inf)
        if each.prior and not each.fixed:
            drawn[each.name] = prior_quantiles(each.prior, generator.uniform(1e-12, 1, count), lower, upper)
    for prior in model.block_priors:
        # With hardly any degrees of freedom, a variance can overflow.
        with np.errstate(all="ignore"):
            block = _block_draws(model, prior, count, generator)
        if any(np.isnan(values).all() for values in block.values()):
            warnings.append(f"The prior of {', '.join(prior.effects)} cannot be drawn, as a part is fixed.")
        drawn |= block
    sets = parameter_sets(model, tuple(drawn), np.reshape(list(drawn.values()), (-1, count)).T)
    return replace(sets, warnings=tuple(warnings))


def _block_draws(
    model: Model, prior: BlockPrior, count: int, generator: np.random.Generator
) -> dict[str, Floats]:
    """The free SDs and correlations that the prior is on."""
    from scipy import stats

    names, size, arguments = prior.effects, len(prior.effects), prior.arguments
    links = [link for link in model.correlations if link.fixed and link.first in names]
    fixed = {name_key(link.name) for link in links}
    pairs = {f"{names[j]},{names[i]}": (j, i) for j, i in itertools.combinations(range(size), 2)}
    pairs = {name: pair for name, pair in pairs.items() if name_key(name) not in fixed}
    free = [effect.name for effect in model.effects if effect.name in names and not effect.fixed]
    if prior.kind == "inverse_wishart":
        if links or len(free) < size:
            return dict.fromkeys([*free, *pairs], np.full(count, np.nan))
        matrices = stats.invwishart.rvs(arguments["df"], arguments["scale"] * np.eye(size), count, generator)
    elif any(link.is_covariance and link.value for link in links):
        return dict.fromkeys([*free, *pairs], np.full(count, np.nan))
    elif links:
        own = [[effect.name for effect in model.effects].index(name) for name in names]
        start = np.tile(model.effect_correlation()[np.ix_(own, own)], (count, 1, 1))
        matrices = _conditional_lkj(start, list(pairs.values()), arguments["shape"], generator)
    else:
        # The correlations of this Wishart matrix have the density det^(shape - 1), which is LKJ's.
        matrices = stats.wishart.rvs(2 * arguments["shape"] + size - 1, np.eye(size), count, generator)
    matrices = np.reshape(matrices, (count, size, size))
    sds = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    drawn = {name: matrices[:, j, i] / (sds[:, j] * sds[:, i]) for name, (j, i) in pairs.items()}
    return drawn | (dict(zip(names, sds.T, strict=True)) if prior.kind == "inverse_wishart" else {})


def _conditional_lkj(
    matrices: Floats, pairs: list[tuple[int, int]], shape: float, generator: np.random.Generator
) -> Floats:
    """Gibbs sampling of the free pairs. Given the rest, each is a beta variate over its possible range."""
    for j, i in pairs * (_SWEEPS if len(pairs) > 1 else 1):
        rest = np.delete(np.arange(matrices.shape[1]), [j, i])
        linked = matrices[:, rest][:, :, [j, i]]
        explained = linked.mT @ np.linalg.solve(matrices[:, rest][:, :, rest], linked)
        reach = np.sqrt((1 - explained[:, 0, 0]) * (1 - explained[:, 1, 1]))
        partial = np.clip(2 * generator.beta(shape, shape, len(matrices)) - 1, -0.9999, 0.9999)
        matrices[:, j, i] = matrices[:, i, j] = explained[:, 0, 1] + reach * partial
    return matrices
