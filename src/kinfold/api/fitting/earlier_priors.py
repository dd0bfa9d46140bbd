"""`fit --prior-from`: an earlier fit's estimates and standard errors as priors."""

import math
from dataclasses import replace

from kinfold.analyses.evaluation.local import prior_around
from kinfold.errors import InputError
from kinfold.model import Model, Parameter, Prior
from kinfold.units import unit_factor


def with_priors_from(model: Model, earlier: Model, *, sampled: bool) -> tuple[Model, list[str]]:
    """Each name gets a prior of its own, unless the model gives it one. With the warnings."""
    if earlier.uncertainty is None:
        raise InputError(f"--prior-from needs a fit with standard errors, and {earlier.name} has none.")
    variances = zip(
        earlier.uncertainty.names, earlier.uncertainty.covariance.diagonal().tolist(), strict=True
    )
    errors = {name: math.sqrt(variance) for name, variance in variances if variance > 0}
    known, priors = {each.name: each for each in earlier.parameters}, {}
    for each in model.parameters:
        if each.name in errors and (found := known.get(each.name)) and not (each.fixed or each.prior):
            try:
                factor = unit_factor(found.unit, each.unit)
                centre: Parameter = replace(each, value=found.value * factor)
            except InputError as error:
                raise InputError(f"--prior-from cannot carry {each.name} over: {error}") from None
            priors[each.name] = prior_around(centre, errors[each.name] * factor)
    wishart = {
        name for block in model.block_priors if block.kind == "inverse_wishart" for name in block.effects
    }
    free = {each.name for each in model.effects if not (each.fixed or each.prior or each.name in wishart)}
    for effect in earlier.effects if sampled else ():
        if effect.name in errors and effect.name in free:
            priors[effect.name] = Prior(
                "lognormal", {"median": effect.sd, "cv": errors[effect.name] / effect.sd}
            )
    if not priors:
        raise InputError(
            f"Model {earlier.name} has a standard error for nothing that model {model.name} estimates "
            "without a prior. Drop --prior-from."
        )
    warnings = []
    if left := [name for name in model.free_names if name not in priors]:
        why = (
            ""
            if sampled or not model.effects
            else " Only --method bayes takes priors on SDs of random effects."
        )
        warnings.append(f"--prior-from gives no prior to {', '.join(left)}.{why}")
    parameters = tuple(replace(each, prior=priors.get(each.name, each.prior)) for each in model.parameters)
    effects = tuple(replace(each, prior=priors.get(each.name, each.prior)) for each in model.effects)
    return replace(model, parameters=parameters, effects=effects), warnings
