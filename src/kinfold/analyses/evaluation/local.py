"""A model estimated anew on the cohort, with its own values as priors, and judged on patients left out."""

import re
from dataclasses import replace

import numpy as np

from kinfold.analyses.evaluation.appraisal import Request, Trial
from kinfold.analyses.evaluation.cuts import with_levels
from kinfold.analyses.evaluation.forecasts import Forecasts, forecast
from kinfold.arrays import Flags
from kinfold.errors import AnalysisError, InputError
from kinfold.estimate import estimate
from kinfold.model import Model, Parameter, Prior, parse_model
from kinfold.simulation.streams import root_keys

FOLDS, WIDTH = 5, 0.3
# A coefficient near 0 is taken to be as uncertain as one of this size.
_LEAST_SIZE = 0.5


def prior_around(parameter: Parameter, sd: float) -> Prior:
    """Log-normal for what must be positive, and normal otherwise."""
    if parameter.lower == 0:
        return Prior("lognormal", {"median": parameter.value, "cv": sd / parameter.value})
    return Prior("normal", {"mean": parameter.value, "sd": sd})


def reestimated(trial: Trial, request: Request, width: float) -> tuple[Model, Forecasts]:
    """The model from all patients, and each patient's forecasts from a model of the other folds."""
    fitted, seed = trial.checks.fitted, trial.cohort.seed
    start, events = _with_priors(fitted.model, width), fitted.events
    patients, place = np.unique(fitted.subject, return_inverse=True)
    if len(patients) < 2 * FOLDS:
        raise InputError(f"--reestimate needs {2 * FOLDS} patients with levels, and has {len(patients)}.")
    fold = (root_keys(seed, events.schedule.subjects)[patients].argsort().argsort() % FOLDS)[place]

    def fit(levels: Flags) -> Model:
        found = estimate(
            start, with_levels(events, levels), request.machine, covariance=None, use_priors=True
        )
        if not found.converged:
            raise AnalysisError("the fit did not converge. Try a smaller --prior-width.")
        return found.model

    parts = [
        forecast(fit(fold != k), with_levels(events, fold == k), request.machine, request.rules, seed)[0]
        for k in range(FOLDS)
    ]
    return _renamed(fit(fold >= 0), width), Forecasts.joined(parts)


def _with_priors(model: Model, width: float) -> Model:
    """The random effects' variances are held, since routine levels say too little about most of them."""

    def with_prior(each: Parameter) -> Parameter:
        # A unit gives a value near 0 no natural size.
        size = (
            abs(each.value)
            if each.lower == 0 or (each.unit and each.value)
            else max(abs(each.value), _LEAST_SIZE)
        )
        return each if each.fixed or each.prior else replace(each, prior=prior_around(each, width * size))

    names = [effect.name for effect in model.effects]
    held = model.with_fixed([*names, *(f"{names[i]},{names[j]}" for i, j in model.linked_pairs)])
    return replace(held, parameters=tuple(map(with_prior, held.parameters)), uncertainty=None)


def _renamed(model: Model, width: float) -> Model:
    name = re.sub(r"\W|^(?=\d)", "_", model.name, flags=re.ASCII) + "_local"
    note = f"# Estimated anew on local patients by `kinfold evaluate`, with priors of width {width:g}.\n"
    return parse_model(re.sub(r"(?m)^[ \t]*model[ \t].*", f"{note}model {name}", model.to_text(), count=1))
