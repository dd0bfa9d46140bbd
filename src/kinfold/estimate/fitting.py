"""A population fit from start to finish: search, judge the result, and measure its uncertainty."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.engine import Engine, Status, require_solved
from kinfold.errors import AnalysisError, InputError
from kinfold.estimate import laplace
from kinfold.estimate.covariance import CovarianceKind, condition_number, covariance_in_space
from kinfold.estimate.descent import Descent, Ending
from kinfold.estimate.identifiability import Identifiability
from kinfold.estimate.jumps import Jumps
from kinfold.estimate.objective import Evaluation, Method, Objective
from kinfold.estimate.priors import parameter_penalty, within_support
from kinfold.estimate.restarts import minimise
from kinfold.estimate.saem import search as saem
from kinfold.estimate.saem.judgement import determined
from kinfold.estimate.search import MOST_TRIALS
from kinfold.estimate.space import Space
from kinfold.estimate.starts import observation_counts, timing_effects
from kinfold.model import Model, Uncertainty
from kinfold.text import some_of

MOST_EFFECTS_PER_SUBJECT = 120

FitMethod = Literal[Method, "saem"]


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
    warnings: list[str] = []
    if method == "saem" and not any(effect.sd for effect in model.effects):
        method = "laplace" if needs_exact_hessian(engine) else "focei"
        warnings.append(
            "Without random effects SAEM has nothing to sample, so the exact likelihood was used."
        )
    if method == "focei" and needs_exact_hessian(engine):
        method = "laplace"
        warnings.append(
            "FOCEI has no form for censored or Student rows, so Laplace's exact Hessian was used."
        )
    space = Space(within_support(model) if use_priors else model, engine.layout)
    if use_priors and covariance:
        # The subjects' scores know nothing of the priors.
        covariance = "hessian"
    penalty = parameter_penalty(model, space) if use_priors else None
    objective = Objective(engine, space, "focei" if method == "saem" else method, penalty)
    best = first_evaluation(objective, events, is_final=not (optimise and space.names))
    trace: tuple[float, ...] = (best.value,)
    converged, uncertainty, history = None, None, None
    if method == "saem":
        run = saem.search(objective, penalty, best, sampling, optimise, progress)
        objective, best, history = run.objective, run.objective.best, run.history
        trace = (best.value,)
        warnings += run.warnings
        if optimise:
            converged, known = run.converged, determined(run.objective, bool(covariance and run.converged))
    elif optimise:
        descent, known, remarks = minimise(objective, best, progress)
        best, trace, converged = descent.best, descent.trace, descent.converged
        warnings += [*_verdict(descent, space), *remarks, *_unseen_jumps(engine, space)]
    if optimise:
        warnings += _undetermined(known, space)
        if covariance and converged:
            covariance, uncertainty = _uncertainty(objective, best, known, covariance, warnings)

    warnings += _doubtful_subjects(best, method, events)
    values, sds, correlations = space.estimates(model, best.x)
    fitted = model.with_estimates(values, sds, correlations, uncertainty, events.seen) if optimise else model
    ofv, root = float(best.shares.sum()), best.population.root
    comparable, count = ofv + float(log_jacobians(engine).sum()), len(space.names)
    errors = np.sqrt(np.diagonal(uncertainty.covariance)).tolist() if uncertainty else []
    return Estimation(
        model=fitted,
        engine=engine,
        method=method,
        converged=converged,
        ofv=ofv,
        aic=comparable + 2 * count,
        bic=comparable + count * math.log(len(events.schedule.observations.step)),
        standard_errors=dict(zip(uncertainty.names if uncertainty else (), errors, strict=True)),
        covariance_kind=covariance if uncertainty else None,
        condition_number=condition_number(np.asarray(uncertainty.covariance)) if uncertainty else None,
        shrinkage=shrinkage_of(engine, best.effects, list(sds), np.array([*sds.values()])),
        shares=best.shares,
        effects=best.effects,
        effect_covariances=root @ objective.curvature_inverse(best.modes) @ root.T,
        effect_root=root,
        trace=trace,
        evaluations=objective.evaluations,
        warnings=tuple(warnings),
        history=history,
    )


def engine_to_fit(model: Model, events: Events, machine: jit.Machine) -> Engine:
    engine = Engine(model.equations, events.schedule, machine)
    if len(engine.layout) > MOST_EFFECTS_PER_SUBJECT:
        raise InputError(
            f"{events.name}: with its occasions a subject has {len(engine.layout)} random effects, and a fit "
            f"takes at most {MOST_EFFECTS_PER_SUBJECT}. Group doses or visits into fewer occasions."
        )
    return engine


def needs_exact_hessian(engine: Engine) -> bool:
    observations, endpoints = engine.schedule.observations, engine.equations.endpoints
    student = [position for position, endpoint in enumerate(endpoints) if endpoint.distribution == "student"]
    return bool(observations.censoring.any() or (student and np.isin(observations.endpoint, student).any()))


def first_evaluation(objective: Objective, events: Events, is_final: bool) -> Evaluation:
    first = objective(objective.space.start)
    assert first is not None, "the model has checked its correlations"
    if is_final or first.modes.status.any() or timing_effects(objective.engine).any():
        first = objective.explore(first)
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


def _verdict(descent: Descent, space: Space) -> Iterator[str]:
    ending, best = descent.ending, descent.best
    # Each row that is predicted exactly adds 2 to the slope in the logarithm of its SD.
    collapsed = space.leaves_bound(best.x, best.gradient) & (best.x < space.start - 20) & (best.gradient > 1)
    if ending is Ending.KINK:
        yield (
            f"The objective is not smooth at the estimates: {ending.value}. This happens where a lag or an "
            "infusion's end falls on a sampling time, or a subject has two modes. Standard errors are "
            "rough, and another start may end lower."
        )
    elif not descent.converged and collapsed.any():
        yield (
            "The fit did not converge: the objective falls without limit towards the bound of "
            f"{', '.join(_chosen(space.labels, collapsed))}. This happens where rows are predicted exactly, "
            "such as levels of 0 before any drug arrives. Censor or drop those, or fix the error."
        )
    elif ending is not Ending.MINIMUM:
        yield f"The fit did not converge: {ending.value}. Bound the parameters, or try other initial values."


def _undetermined(known: Identifiability, space: Space) -> Iterator[str]:
    for flags, sentence in (
        (known.on_bound, "On a bound, so without a standard error: {}. Consider a simpler model."),
        (
            known.without_influence,
            "Not identifiable: the data say next to nothing about {}. Fix or remove it.",
        ),
        (known.confounded, "Not identifiable: the data determine only a combination of {}. Fix one of them."),
    ):
        if flags.any():
            yield sentence.format(", ".join(_chosen(space.labels, flags)))


def _unseen_jumps(engine: Engine, space: Space) -> Iterator[str]:
    compares = any(node.operation in ("lt", "le") for node in engine.equations.nodes)
    if compares and Jumps(engine, space).has_level:
        yield (
            "A prediction or its noise changes form where a state crosses a level. If it jumps there, this "
            "method's gradients cannot see it, and the estimates may be biased. Use --method saem."
        )


def _doubtful_subjects(best: Evaluation, method: FitMethod, events: Events) -> Iterator[str]:
    def named(subjects: Indices) -> str:
        return "ID " + some_of([events.schedule.subjects[subject] for subject in subjects], 10)

    if len(unfinished := np.flatnonzero(best.modes.trials >= MOST_TRIALS).astype(np.int32)):
        yield (
            f"The search for the random effects did not finish for {named(unfinished)}, so their estimates "
            "and their share of the objective may be off. Check their rows."
        )
    if method == "laplace" and len(flat := laplace.doubtful(best.modes)):
        yield (
            f"Laplace's approximation is poor for {named(flat)}, where the likelihood is nearly flat or not "
            "smooth at the mode. The objective may be several points too low."
        )


def _uncertainty(
    objective: Objective, best: Evaluation, known: Identifiability, kind: CovarianceKind, warnings: list[str]
) -> tuple[CovarianceKind, Uncertainty | None]:
    if not known.determined.any():
        return kind, None
    if kind != "hessian" and not known.scores_suffice:
        warnings.append(
            f"Too few subjects inform some of the estimates for the {kind} estimate, "
            "so the standard errors come from the Hessian."
        )
        kind = "hessian"
    covariance = covariance_in_space(objective, best, known.independent, kind, known.hessian)
    if covariance is None and kind != "score":
        covariance = covariance_in_space(objective, best, known.independent, "score")
        outcome = "there are none" if covariance is None else "they come from the subjects' scores"
        warnings.append(
            "The objective's Hessian is not positive definite, so the estimates may not be a unique minimum. "
            f"It gives no standard errors, and {outcome}."
        )
        kind = "score"
    elif covariance is None:
        warnings.append("The subjects' scores are linearly dependent, so there are no standard errors.")
    if covariance is None:
        return kind, None
    jacobian = objective.space.natural(best.x).jacobian[np.ix_(known.determined, known.independent)]
    natural = jacobian @ covariance @ jacobian.T
    return kind, Uncertainty(_chosen(objective.space.names, known.determined), (natural + natural.T) / 2)


def _chosen(names: tuple[str, ...], flags: Flags) -> tuple[str, ...]:
    return tuple(name for name, flag in zip(names, flags, strict=True) if flag)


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
