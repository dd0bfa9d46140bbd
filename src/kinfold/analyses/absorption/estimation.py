"""From a model and a table to estimated inputs: choose the map, find the mode, sample, and check."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from kinfold import jit
from kinfold.analyses.absorption import imputation, misfit, mode
from kinfold.analyses.absorption.basis import Axis
from kinfold.analyses.absorption.design import Design, course_of, design_for
from kinfold.analyses.absorption.disposition import disposition_of
from kinfold.analyses.absorption.estimate import Estimate, Map
from kinfold.analyses.absorption.forward import Integration, SteadyState
from kinfold.analyses.absorption.mode import Mode
from kinfold.analyses.absorption.nuisance import nuisance_of
from kinfold.analyses.absorption.problem import Problem
from kinfold.analyses.absorption.sampling import Diagnostics, sample
from kinfold.analyses.absorption.scoring import Scoring
from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.errors import AnalysisError, InputError, KinfoldError
from kinfold.estimate.bayes.convergence import LEAST_ESS, RHAT_LIMIT
from kinfold.model import Model
from kinfold.simulation.streams import root_keys

Route = Literal["auto", "equations", "steady"]

# The steady state may be this far from the equations; unasked, also no more than this share of the noise.
STEADY_TOLERANCE, _SHARE_OF_NOISE = 0.05, 0.25
_CHECKED_DRAWS = 64


@dataclass(frozen=True)
class Options:
    seed: int = 1
    # False: the mode alone.
    posterior: bool = True
    # Hold the disposition at the model's values, without its random effects and its fit's uncertainty.
    typical: bool = False
    forward: Route = "auto"
    axis: Axis = "warped"
    # The number of basis functions, and the mode's tau, in place of the automatic choices.
    size: int | None = None
    tau: float | None = None


@dataclass(frozen=True, eq=False)
class Group:
    """Subjects that share a shape, as positions in the schedule, and the model of their disposition."""

    model: Model
    # Read for that model: a dose's place depends on the states.
    events: Events
    subjects: Sequence[int]


def estimate_inputs(
    groups: Mapping[str, Group],
    options: Options,
    machine: jit.Machine,
    progress: Callable[[int], None] = lambda done: None,
) -> dict[str, Estimate | KinfoldError]:
    """Each group on a thread of its own. One that cannot be estimated has its error in place of a result."""
    stop = threading.Event()

    def pulse() -> None:
        if stop.is_set():
            raise AnalysisError("Interrupted.")

    def attempt(group: Group) -> Estimate | KinfoldError:
        try:
            return estimate_input(group.model, group.events, group.subjects, options, machine, pulse)
        except KinfoldError as error:
            return error

    found: dict[str, Estimate | KinfoldError] = {}
    pool = ThreadPoolExecutor(machine.cores)
    try:
        # The groups fill the cores already, and idle BLAS threads would spin on them.
        with threadpool_limits(1, "blas"):
            for name, outcome in zip(groups, pool.map(attempt, groups.values()), strict=True):
                found[name] = outcome
                progress(len(found))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return found


def estimate_input(
    model: Model,
    events: Events,
    subjects: Sequence[int] = (0,),
    options: Options = Options(),
    machine: jit.Machine = jit.Machine(),  # noqa: B008
    pulse: Callable[[], None] = lambda: None,
) -> Estimate:
    """The input that these subjects share. `events` were read for `needs_of(model)`."""
    design = design_for(model, events, [course_of(model, events, each) for each in subjects], options.axis)
    # Searches and chains try inputs that overflow, and reject them.
    with np.errstate(all="ignore"):
        return _estimate(design, options, replace(machine, threads=1), pulse)


def _first_mode(design: Design, options: Options, machine: jit.Machine) -> tuple[Mode, Integration]:
    disposition = disposition_of(design.model)
    nuisance = nuisance_of(design, disposition, typical=options.typical)
    full = Integration(disposition, design.track, nuisance, machine)
    scoring = Scoring(disposition, design.track.schedule, machine)
    problem = Problem(design, disposition, nuisance, full, scoring, options.size or mode.SIZES[0], 0.0)
    misfit.require_scorable(problem)
    problem = replace(problem, level=mode.constant_level(problem))
    if options.forward == "steady":
        problem = _forced_to_steady_state(problem, full)
    return mode.first_mode(problem, options.tau), full


def _estimate(design: Design, options: Options, machine: jit.Machine, pulse: Callable[[], None]) -> Estimate:
    best, full = _first_mode(design, options, machine)
    # Rounded off, a burst's end or a plateau's leaves a true level to be taken for an outlier.
    if design.axis == "warped" and design.turn is None and (turn := mode.sharp_fall(best)):
        design = design_for(design.model, design.events, design.courses, design.axis, turn)
        best, full = _first_mode(design, options, machine)
    disposition, nuisance = full.disposition, full.nuisance
    if options.size is None:
        best = mode.with_enough_functions(best, hold=options.tau is not None)
    warnings = [*misfit.verdict(best), *_basis_warnings(best)]
    generator = np.random.default_rng(root_keys(options.seed, [each.subject for each in design.courses]))

    def drawn(start: Mode) -> tuple[Floats, Diagnostics | None]:
        if not options.posterior:
            return np.append(start.point, np.log(start.tau))[None], None
        return sample(start, generator, machine, pulse)

    kind: Map = "convolution" if disposition.linear else "equations"
    error, others = None, list[Mode]()
    if nuisance.moves_disposition:
        best, others = imputation.plausible_modes(
            best, options.seed, generator, pulse, draw=options.posterior
        )
    elif options.forward == "auto" and (shortcut := _shortcut(best, full, hold=options.tau is not None)):
        points, diagnostics = drawn(shortcut)
        gap, negligible = _steady_error(shortcut.problem, full, points)
        if negligible:
            kind, best, error = "steady", shortcut, gap
    if error is None:
        points, diagnostics = drawn(best)
    if options.forward == "steady":
        kind, error = "steady", _steady_error(best.problem, full, points)[0]
        if not error <= STEADY_TOLERANCE:
            warnings.append(
                f"The steady state is up to {error:.0%} from the full equations at a sample, so this "
                "estimate is off. Drop --forward steady."
            )
    if diagnostics and not diagnostics.converged:
        warnings.append(_unconverged(diagnostics, best.problem))
    pooled, problem = (
        imputation.pooled_draws(others, generator, machine, pulse) if others else points,
        best.problem,
    )
    mean = problem.mean_extent(pooled)[:, None]
    rates, extents = problem.rates(pooled) * mean, problem.nuisance.extents(problem.own(pooled)) / mean
    parameters = problem.nuisance.parameters(problem.own(pooled)[:, 0])
    if others:
        parameters = np.resize([each.problem.nuisance.values for each in others], parameters.shape)
    uncertain = nuisance.moves_disposition
    return Estimate(
        best, kind, points, rates, extents, parameters, uncertain, diagnostics, error, tuple(warnings)
    )


def _on_steady_state(problem: Problem, full: Integration, rates: Floats) -> Problem | None:
    steady = SteadyState(full, float((full.track.value @ rates).max()))
    return replace(problem, forward=steady) if steady.exists else None


def _forced_to_steady_state(problem: Problem, full: Integration) -> Problem:
    if problem.nuisance.moves_disposition:
        raise InputError("--forward steady holds the disposition at the model's values. Add --typical.")
    found = _on_steady_state(problem, full, problem.rates(np.zeros(problem.size)))
    if found is None:
        raise InputError("The model has no steady state under a constant input. Drop --forward steady.")
    return found


def _shortcut(best: Mode, full: Integration, *, hold: bool) -> Mode | None:
    """The mode on the steady state, if the kinetics are so fast that it cannot be told from the equations."""
    problem = best.problem
    if problem.disposition.linear or problem.nuisance.moves_disposition:
        return None
    steady = _on_steady_state(problem, full, problem.rates(best.point))
    if steady is None or not _steady_error(steady, full, best.point[None])[1]:
        return None
    return mode.improved(mode.moved_to(best, steady), hold=hold)


def _steady_error(steady: Problem, full: Integration, points: Floats) -> tuple[float, bool]:
    """The worst sample's median relative gap from the equations, and whether all gaps are negligible."""
    points, scoring = points[:: max(len(points) // _CHECKED_DRAWS, 1)], steady.scoring
    outputs = replace(steady, forward=full).solve(points)
    true = scoring.predictions(outputs)
    gap = abs(scoring.predictions(steady.solve(points)) - true)
    noise = scoring(true, outputs).scale * np.where(scoring.logged, true, 1)
    relative, in_noise = (float(np.median(gap / each, axis=0).max()) for each in (abs(true), noise))
    return relative, relative <= STEADY_TOLERANCE and in_noise <= _SHARE_OF_NOISE


def _basis_warnings(best: Mode) -> Iterator[str]:
    size = best.problem.size
    if mode.omitted_information(best)[size] > len(best.problem.design.ages):
        yield (
            f"The input changes faster than {size} basis functions can follow, so its sharpest turns are "
            "rounded and the bands there are too narrow."
        )


def _unconverged(found: Diagnostics, problem: Problem) -> str:
    advice = "Try another --seed" + (", or --typical." if problem.nuisance.moves_disposition else ".")
    if any(each.distribution == "student" for each in problem.disposition.equations.endpoints):
        advice = "The chains may disagree on whether a level is an outlier; lognormal noise allows none."
    return (
        f"The sampler did not converge in {found.draws:,} draws: R-hat is {found.max_rhat:.3f} (under "
        f"{RHAT_LIMIT} is needed), the ESS {found.min_ess:.0f} ({LEAST_ESS}), and the Raftery-Lewis "
        f"run length {found.run_length:,}. The bands are rough. {advice}"
    )
