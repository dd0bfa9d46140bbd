"""The methods of a fit, in one shape: each takes a `Task` to a `Solution`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kinfold.engine import Engine
from kinfold.estimate.identifiability import Identifiability
from kinfold.estimate.objective import Evaluation, Method, Objective
from kinfold.estimate.priors import Penalty
from kinfold.estimate.remarks import unseen_jumps, verdict
from kinfold.estimate.restarts import minimise
from kinfold.estimate.saem import search as saem
from kinfold.estimate.saem.judgement import determined
from kinfold.model import Model

FitMethod = Literal[Method, "saem"]


@dataclass(frozen=True)
class Task:
    # It finds the modes, and `first` is its value at the model's own values.
    objective: Objective
    first: Evaluation
    penalty: Penalty | None
    optimise: bool
    wants_errors: bool
    progress: Callable[[int, float], None]
    sampling: saem.Settings


@dataclass(frozen=True)
class Solution:
    # The one that the method minimises, whose curvature at `best` gives the standard errors.
    objective: Objective
    best: Evaluation
    trace: tuple[float, ...]
    warnings: tuple[str, ...] = ()
    # Both are None if nothing was estimated.
    converged: bool | None = None
    known: Identifiability | None = None
    history: saem.History | None = None


def _by_descent(task: Task) -> Solution:
    objective = task.objective
    if not task.optimise:
        return Solution(objective, task.first, (task.first.value,))
    descent, known, remarks = minimise(objective, task.first, task.progress)
    warnings = *verdict(descent, objective.space), *remarks, *unseen_jumps(objective.engine, objective.space)
    return Solution(objective, descent.best, descent.trace, warnings, descent.converged, known)


def _by_sampling(task: Task) -> Solution:
    run = saem.search(task.objective, task.penalty, task.first, task.sampling, task.optimise, task.progress)
    best, converged, known = run.objective.best, None, None
    if task.optimise:
        converged, known = run.converged, determined(run.objective, task.wants_errors and run.converged)
    return Solution(run.objective, best, (best.value,), tuple(run.warnings), converged, known, run.history)


# The objective whose modes a method starts from, and its search.
METHODS: Mapping[FitMethod, tuple[Method, Callable[[Task], Solution]]] = {
    "focei": ("focei", _by_descent),
    "laplace": ("laplace", _by_descent),
    "saem": ("focei", _by_sampling),
}


def suitable(method: FitMethod, model: Model, engine: Engine) -> tuple[FitMethod, list[str]]:
    """The method, or the one that must stand in for it and a warning."""
    if method == "saem" and not any(effect.sd for effect in model.effects):
        why = "Without random effects SAEM has nothing to sample, so the exact likelihood was used."
        return "laplace" if needs_exact_hessian(engine) else "focei", [why]
    if method == "focei" and needs_exact_hessian(engine):
        why = "FOCEI has no form for censored or Student rows, so Laplace's exact Hessian was used."
        return "laplace", [why]
    return method, []


def needs_exact_hessian(engine: Engine) -> bool:
    observations, endpoints = engine.schedule.observations, engine.equations.endpoints
    student = [position for position, endpoint in enumerate(endpoints) if endpoint.distribution == "student"]
    return bool(observations.censoring.any() or (student and np.isin(observations.endpoint, student).any()))
