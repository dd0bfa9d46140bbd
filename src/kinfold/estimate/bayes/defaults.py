"""Weak priors for whatever the model gives none."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kinfold.data import Events
from kinfold.engine import Engine
from kinfold.estimate.descent import descend
from kinfold.estimate.fitting import first_evaluation
from kinfold.estimate.objective import Objective
from kinfold.estimate.priors import parameter_penalty, within_support
from kinfold.estimate.space import Space
from kinfold.model import BlockPrior, Effect, Model, Parameter, Prior

# A log-normal with this CV has 95% of its mass within a factor of about 100 of its median.
_WIDE_CV = 15.0
_WIDE = 10.0
# Of a logarithm. The CV of a much wider log-normal would overflow.
_WIDEST_SD = 20.0


def with_default_priors(model: Model, far: Mapping[str, float] = {}) -> Model:
    """Each reaches to the value, if any, that `far` has for it."""
    names = [effect.name for effect in model.effects]
    covered = {name for prior in model.block_priors for name in prior.effects}
    whole = {
        name for prior in model.block_priors if prior.kind == "inverse_wishart" for name in prior.effects
    }
    blocks = [tuple(names[k] for k in block) for block in model.blocks if len(block) > 1]
    return replace(
        model,
        parameters=tuple(
            p if p.prior or p.fixed else replace(p, prior=_around(p, far.get(p.name, p.value)))
            for p in model.parameters
        ),
        effects=tuple(
            e if e.prior or e.fixed or e.name in whole else replace(e, prior=_for_sd(e, far.get(e.name, 0)))
            for e in model.effects
        ),
        block_priors=(
            *model.block_priors,
            *(BlockPrior(block, "lkj", {"shape": 2.0}) for block in blocks if covered.isdisjoint(block)),
        ),
    )


def far_estimates(
    model: Model, engine: Engine, events: Events, progress: Callable[[int, float], None]
) -> dict[str, float]:
    """By name: the FOCEI estimates that their default priors would fight, as initial values were far off.

    Such an estimate is over 2 of the prior's SDs out, and over 1 even if it is 2 standard errors wrong.
    """
    given, filled = _single_priors(model), _single_priors(with_default_priors(model))
    defaults = {
        name: prior for name, prior in filled.items() if name not in given and prior.kind != "uniform"
    }
    if not defaults:
        return {}
    space = Space(within_support(model), engine.layout)
    objective = Objective(engine, space, "focei", parameter_penalty(model, space))
    first = first_evaluation(objective, events, is_final=False)
    best = descend(objective, first, progress).best
    # Scaled, and with a ridge, so that what the data leave open gets a vast error.
    scales = np.sqrt(np.maximum(best.information.diagonal(), 1e-100))
    scaled = best.information / np.outer(scales, scales) + 1e-10 * np.eye(len(scales))
    errors = np.sqrt(2 * abs(np.linalg.inv(scaled).diagonal())) / scales
    nearer = best.x + np.clip(space.start - best.x, -2 * errors, 2 * errors)
    with np.errstate(all="ignore"):
        found = zip(space.names, *(space.natural(x).free.tolist() for x in (best.x, nearer)), strict=True)
    return {
        name: value
        for name, value, cautious in found
        if name in defaults and _score(defaults[name], value) > 2 and _score(defaults[name], cautious) > 1
    }


def _single_priors(model: Model) -> dict[str, Prior]:
    singles: list[Parameter | Effect] = [*model.parameters, *model.effects]
    return {each.name: each.prior for each in singles if each.prior}


def _score(prior: Prior, value: float) -> float:
    """How many of the prior's SDs the value lies from its centre."""
    if prior.kind == "lognormal":
        distance = math.log(value / prior.arguments["median"]) if value > 0 else math.nan
    else:
        distance = value - prior.arguments.get("mean", 0.0)
    return abs(distance) / math.sqrt(prior.variance)


def _around(parameter: Parameter, far: float) -> Prior:
    value, lower, upper = parameter.value, parameter.lower, parameter.upper
    if math.isfinite(upper - lower):
        return Prior("uniform", {"low": lower, "high": upper})
    if lower >= 0:
        sd = min(abs(math.log(far / value)), _WIDEST_SD)
        return Prior("lognormal", {"median": value, "cv": max(_WIDE_CV, math.sqrt(math.expm1(sd * sd)))})
    return Prior("normal", {"mean": value, "sd": _WIDE * max(abs(value), abs(far), 1)})


def _for_sd(effect: Effect, far: float) -> Prior:
    return Prior("halfnormal", {"sd": max(1.0, 3 * effect.sd, 3 * far)})
