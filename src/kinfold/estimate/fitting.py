"""A population fit from start to finish: search, judge the result, and measure its uncertainty."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.engine import Engine, Status, require_solved
from kinfold.errors import AnalysisError, InputError
from kinfold.estimate.covariance import CovarianceKind, condition_number
from kinfold.estimate.methods import METHODS, FitMethod, Task, suitable
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.priors import parameter_penalty, within_support
from kinfold.estimate.remarks import doubtful_subjects, undetermined
from kinfold.estimate.saem import search as saem
from kinfold.estimate.space import Space
from kinfold.estimate.starts import observation_counts, timing_effects
from kinfold.estimate.uncertainty import uncertainty_of
from kinfold.model import Model

MOST_EFFECTS_PER_SUBJECT = 120


@dataclass(frozen=True, eq=False)
class Estimation:
    # With the estimates, their uncertainty, and the covariates' ranges.
    model: Model
    engine: Engine
    # The one used, which for `focei` on censored or Student rows is `laplace`.
    method: FitMethod
    # None if nothing was estimated.
    converged: bool | None
    ofv: float
    aic: float
    bic: float
    # By the names of `Uncertainty`; absent for what is fixed, on a bound or not identifiable.
    standard_errors: Mapping[str, float]
    covariance_kind: CovarianceKind | None
    condition_number: float | None
    # By random effect; absent where its SD is 0 or fewer than two subjects inform it.
    shrinkage: Mapping[str, float]
    # Per subject: its share of `ofv`, and its random effects and their variance, as in `engine.layout`.
    shares: Floats
    effects: Floats
    effect_covariances: Floats
    # Times its transpose, the population's variance of one subject's random effects.
    effect_root: Floats
    trace: tuple[float, ...]
    evaluations: int
    warnings: tuple[str, ...]
    # For `saem`, whose `shares` and `effect_covariances` are sampled; `effects` are modes all the same.
    history: saem.History | None = None


def estimate(
    model: Model,
    events: Events,
    machine: jit.Machine,
    *,
    method: FitMethod = "focei",
    optimise: bool = True,
    covariance: CovarianceKind | None = "sandwich",
    use_priors: bool = False,
    progress: Callable[[int, float], None] = lambda step, objective: None,
    sampling: saem.Settings = saem.Settings(),  # noqa: B008
) -> Estimation:
    engine = engine_to_fit(model, events, machine)
    method, warnings = suitable(method, model, engine)
    space = Space(within_support(model) if use_priors else model, engine.layout)
    if use_priors and covariance:
        # The subjects' scores know nothing of the priors.
        covariance = "hessian"
    penalty = parameter_penalty(model, space) if use_priors else None
    approximation, search = METHODS[method]
    objective = Objective(engine, space, approximation, penalty)
    first = first_evaluation(objective, events, is_final=not (optimise and space.names))
    found = search(Task(objective, first, penalty, optimise, bool(covariance), progress, sampling))
    objective, best, uncertainty = found.objective, found.best, None
    warnings += found.warnings
    if found.known:
        warnings += undetermined(found.known, space)
        if covariance and found.converged:
            uncertainty, covariance, remarks = uncertainty_of(objective, best, found.known, covariance)
            warnings += remarks
    warnings += doubtful_subjects(best, method, events)

    values, sds, correlations = space.estimates(model, best.x)
    fitted = model.with_estimates(values, sds, correlations, uncertainty, events.seen) if optimise else model
    ofv, root = float(best.shares.sum()), best.population.root
    comparable, count = ofv + float(log_jacobians(engine).sum()), len(space.names)
    errors = np.sqrt(np.diagonal(uncertainty.covariance)).tolist() if uncertainty else []
    # `@` would multiply one tiny matrix at a time.
    half = np.einsum("ab,jbc->jac", root, objective.curvature_inverse(best.modes))
    return Estimation(
        model=fitted,
        engine=engine,
        method=method,
        converged=found.converged,
        ofv=ofv,
        aic=comparable + 2 * count,
        bic=comparable + count * math.log(len(events.schedule.observations.step)),
        standard_errors=dict(zip(uncertainty.names if uncertainty else (), errors, strict=True)),
        covariance_kind=covariance if uncertainty else None,
        condition_number=condition_number(np.asarray(uncertainty.covariance)) if uncertainty else None,
        shrinkage=shrinkage_of(engine, best.effects, list(sds), np.array([*sds.values()])),
        shares=best.shares,
        effects=best.effects,
        effect_covariances=np.einsum("jac,dc->jad", half, root),
        effect_root=root,
        trace=found.trace,
        evaluations=objective.evaluations,
        warnings=tuple(warnings),
        history=found.history,
    )


def engine_to_fit(model: Model, events: Events, machine: jit.Machine) -> Engine:
    engine = Engine(model.equations, events.schedule, machine)
    if len(engine.layout) > MOST_EFFECTS_PER_SUBJECT:
        raise InputError(
            f"{events.name}: with its occasions a subject has {len(engine.layout)} random effects, and a fit "
            f"takes at most {MOST_EFFECTS_PER_SUBJECT}. Group doses or visits into fewer occasions."
        )
    return engine


def start_at(objective: Objective, x: Floats, is_final: bool = False) -> Evaluation | None:
    """Subjects' other modes are looked for only where they are likely, or no search follows."""
    first = objective(x)
    if first is not None and (is_final or first.modes.status.any() or timing_effects(objective.engine).any()):
        return objective.explore(first)
    return first


def first_evaluation(objective: Objective, events: Events, is_final: bool) -> Evaluation:
    first = start_at(objective, objective.space.start, is_final)
    assert first is not None, "the model has checked its correlations"
    for subject in np.flatnonzero(first.modes.status):
        # These two come from the design, whatever the values: the row must change, not the start.
        if (status := Status(first.modes.status[subject])) in (Status.ZERO_VARIANCE, Status.NOT_POSITIVE):
            raise InputError(f"{events.locate(int(first.modes.step[subject]))}: {status.reason}.")
    require_solved(first.modes.outcome, lambda step: f"At the model's own values, {events.locate(step)}")
    if not math.isfinite(first.value):
        lost = np.flatnonzero(~np.isfinite(first.shares + first.scores.sum(1)))
        whose = f" for ID {events.schedule.subjects[lost[0]]}" if len(lost) else ""
        raise AnalysisError(
            f"At the model's own values the objective is not finite{whose}. Start nearer to the data; "
            "with a prior, start where it allows."
        )
    return first


def log_jacobians(engine: Engine) -> Floats:
    """Per scored row: what turns the objective for log DV into that for DV."""
    observations = engine.schedule.observations
    return 2 * np.log(np.where(engine.logged & (observations.censoring == 0), observations.value, 1))


def shrinkage_of(engine: Engine, effects: Floats, names: list[str], sds: Floats) -> dict[str, float]:
    """1 - SD(modes) / omega, over the subjects with observations and the occasions that they have."""
    counted = engine.layout.present & (observation_counts(engine) > 0)[:, None]
    found = {name: effects[counted & (engine.layout.effect == k)] for k, name in enumerate(names)}
    return {
        name: float(1 - modes.std(ddof=1) / sd)
        for (name, modes), sd in zip(found.items(), sds, strict=True)
        if sd > 0 and len(modes) > 1
    }
