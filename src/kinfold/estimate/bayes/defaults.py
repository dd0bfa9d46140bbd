"""Weak priors for whatever the model gives none."""

import math
from dataclasses import replace

from kinfold.model import BlockPrior, Effect, Model, Parameter, Prior

# A log-normal with this CV has 95% of its mass within a factor of about 100 of its median.
_WIDE_CV = 15.0
_WIDE = 10.0


def with_default_priors(model: Model) -> Model:
    names = [effect.name for effect in model.effects]
    covered = {name for prior in model.block_priors for name in prior.effects}
    whole = {
        name for prior in model.block_priors if prior.kind == "inverse_wishart" for name in prior.effects
    }
    blocks = [tuple(names[k] for k in block) for block in model.blocks if len(block) > 1]
    return replace(
        model,
        parameters=tuple(p if p.prior or p.fixed else replace(p, prior=_around(p)) for p in model.parameters),
        effects=tuple(
            e if e.prior or e.fixed or e.name in whole else replace(e, prior=_for_sd(e))
            for e in model.effects
        ),
        block_priors=(
            *model.block_priors,
            *(BlockPrior(block, "lkj", {"shape": 2.0}) for block in blocks if covered.isdisjoint(block)),
        ),
    )


def _around(parameter: Parameter) -> Prior:
    """The initial value is all that is known of the parameter's size."""
    value, lower, upper = parameter.value, parameter.lower, parameter.upper
    if math.isfinite(upper - lower):
        return Prior("uniform", {"low": lower, "high": upper})
    if lower >= 0:
        return Prior("lognormal", {"median": value, "cv": _WIDE_CV})
    return Prior("normal", {"mean": value, "sd": _WIDE * max(abs(value), 1)})


def _for_sd(effect: Effect) -> Prior:
    return Prior("halfnormal", {"sd": max(1.0, 3 * effect.sd)})
