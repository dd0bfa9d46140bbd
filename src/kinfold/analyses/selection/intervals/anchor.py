"""The fit around which all three methods work, and the form in which each gives its findings."""

from dataclasses import dataclass, replace

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats
from kinfold.data import Events
from kinfold.errors import AnalysisError, InputError
from kinfold.estimate import estimate
from kinfold.estimate.fitting import engine_to_fit
from kinfold.estimate.identifiability import identifiability
from kinfold.estimate.methods import needs_exact_hessian
from kinfold.estimate.objective import Evaluation, Method, Objective
from kinfold.estimate.priors import Penalty, parameter_penalty, within_support
from kinfold.estimate.space import Population, Space
from kinfold.model import Model

# A fall in the objective that is more than the searches' leftovers.
LOWER = 0.05


@dataclass(frozen=True, eq=False)
class Problem:
    # With the user's initial values.
    initial: Model
    events: Events
    method: Method
    use_priors: bool

    @property
    def sampled_subjects(self) -> int:
        """Those with an observation."""
        schedule = self.events.schedule
        return len(np.unique(schedule.subject_of(schedule.observations.step)))

    @property
    def bounded(self) -> Model:
        return within_support(self.initial) if self.use_priors else self.initial

    def model_at(self, x: Floats) -> Model:
        return self.initial.with_estimates(*self.objective().space.estimates(self.initial, x))

    def objective(self, events: Events | None = None, extra: Penalty | None = None) -> Objective:
        """On one thread, as for a task."""
        engine = engine_to_fit(self.initial, events or self.events, jit.Machine(1))
        space = Space(self.bounded, engine.layout)
        priors = parameter_penalty(self.initial, space) if self.use_priors else None
        if not (priors and extra):
            return Objective(engine, space, self.method, priors or extra)

        def both(population: Population) -> tuple[float, Floats, Floats]:
            first, second = priors(population), extra(population)
            return first[0] + second[0], first[1] + second[1], first[2] + second[2]

        return Objective(engine, space, self.method, both)


@dataclass(frozen=True, eq=False)
class Anchor:
    """The arrays have an entry per estimated quantity. All but `x` are on the natural scale."""

    problem: Problem
    model: Model
    ofv: float
    warnings: tuple[str, ...]
    names: tuple[str, ...]
    labels: tuple[str, ...]
    x: Floats
    values: Floats
    # The fit's own standard errors; NaN where it has none.
    errors: Floats
    # (2, quantities)
    bounds: Floats
    on_bound: Flags
    determined: Flags


@dataclass(frozen=True, eq=False)
class Findings:
    anchor: Anchor
    # (3, quantities): the lower limit, the median and the upper limit. NaN where there is none.
    limits: Floats
    # Per quantity; NaN for a profile.
    errors: Floats
    biases: Floats
    # By name, for each quantity that was studied: what to know of its interval, or "".
    remarks: dict[str, str]
    # (draws, quantities), all equally likely. NaN where a draw says nothing of a quantity.
    draws: Floats
    converged: bool
    warnings: tuple[str, ...]


def anchored(problem: Problem, machine: jit.Machine, start: Floats | None = None) -> Anchor:
    """`start` has the coordinates to search from, in place of the user's values."""
    initial, events = problem.initial, problem.events
    begun = initial if start is None else problem.model_at(start)
    found = estimate(begun, events, machine, method=problem.method, use_priors=problem.use_priors)
    if not found.converged:
        raise AnalysisError(f"There are no estimates to put intervals around. {' '.join(found.warnings)}")
    problem = replace(problem, method="laplace") if needs_exact_hessian(found.engine) else problem
    objective = problem.objective()
    space, warnings = objective.space, found.warnings
    if not space.names:
        raise InputError(f"Everything in model {initial.name} is fixed, so nothing has an interval.")
    if start is None and initial.seen and found.trace[0] - found.trace[-1] > 2 * LOWER:
        warnings += (
            f"Model {initial.name} comes from a fit, but fitting it here lowered the objective by "
            f"{found.trace[0] - found.trace[-1]:.3g}. The intervals are around the new estimates: check that "
            "the rows, --method and --use-priors are those of that fit.",
        )
    best = explored(objective, space.coordinates(found.model))
    known = identifiability(objective, best)
    ranges = [(p.lower, p.upper) for p in problem.bounded.parameters if not p.fixed]
    ranges += [(-1, 1) if "," in name else (0, np.inf) for name in space.names[len(ranges) :]]
    return Anchor(
        problem=problem,
        model=found.model,
        ofv=found.ofv,
        warnings=warnings,
        names=space.names,
        labels=space.labels,
        x=best.x,
        values=space.natural(best.x).free,
        errors=np.array([found.standard_errors.get(name, np.nan) for name in space.names]),
        bounds=np.transpose(ranges),
        on_bound=known.on_bound,
        determined=known.determined,
    )


def explored(objective: Objective, x: Floats) -> Evaluation:
    """At a point where some fit has ended."""
    found = objective(x)
    assert found is not None
    return objective.explore(found)


def quiet(step: int, objective: float) -> None:
    """The progress that is shown is that of the tasks, and not of a search."""
