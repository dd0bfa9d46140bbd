"""The outer minimisation: a trust region around the expected information, which BFGS refines.

It needs fewer evaluations than SciPy's L-BFGS-B, and copes with kinks: see docs/benchmarks.md.
"""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.region import Region, learn

MOST_EVALUATIONS = 3000
# All in units of the objective, where 1 is a standard error's worth.
_TOLERANCE = 1e-5
_NEGLIGIBLE = 1e-3
_FLAT_ENOUGH = 0.02
# Curvature learnt before a fall this large, per subject, is dropped.
_FAR = 0.1
_WIDEST = 1e6
# A second descent that comes this close to a minimum ends there too.
_CAUGHT = 20.0


class Ending(enum.Enum):
    MINIMUM = "the gradient vanishes"
    KINK = "the gradient does not vanish, but no nearby point is lower"
    BLOCKED = "the objective still falls towards values at which the model cannot be solved"
    EXHAUSTED = f"the objective was still falling after {MOST_EVALUATIONS:,} evaluations"
    KNOWN = "it led back to a minimum that had been found before"


@dataclass(frozen=True)
class Descent:
    best: Evaluation
    ending: Ending
    # The objective after each step that lowered it.
    trace: tuple[float, ...]
    # Whether it ended on a kink, or met jumps on the way.
    is_rough: bool = False

    @property
    def converged(self) -> bool:
        return self.ending in (Ending.MINIMUM, Ending.KINK)


def descend(
    objective: Objective,
    start: Evaluation,
    progress: Callable[[int, float], None],
    most: int | None = None,
    known: Evaluation | None = None,
) -> Descent:
    """`most` replaces the limit on the objective's evaluations. Close above the `known` minimum, it stops."""
    best, trace, setbacks, most = start, [start.value], 0, most or MOST_EVALUATIONS
    # Among the points whose modes have been chosen afresh.
    lowest: Evaluation | None = None

    def evaluate(x: Floats, only_if_below: float) -> Evaluation | None:
        trial = objective(x, best, only_if_below=only_if_below)
        # A subject's best mode depends on the estimates, so two could take turns for ever. Once they
        # do, no step counts until the modes have been chosen afresh.
        if setbacks < 2 or trial is None or not trial.value < best.value:
            return trial
        # Smaller steps would creep so near to the jump that rounding the estimates could cross it.
        return objective.explore(trial) if trial.value < best.value - 5 * _NEGLIGIBLE else best

    def accept(evaluation: Evaluation) -> None:
        nonlocal best
        best = evaluation
        trace.append(evaluation.value)
        progress(len(trace), evaluation.value)

    curvature = best.information
    while objective.evaluations < most:
        for lower, shape in _follow_gradient(objective, evaluate, best, curvature, most):
            curvature = shape
            accept(lower)
            if known and _is_close_above(best, known):
                return Descent(best, Ending.KNOWN, tuple(trace))
        if objective.evaluations >= most:
            break
        region = Region(objective.space, best)
        # The information's weakest directions have just been tried; it may understate their curvature.
        stiffened = best.information + np.diag(1e-3 * best.information.diagonal())
        stationary = region.step(stiffened, _WIDEST)[1] < _FLAT_ENOUGH
        before, blocked = best.value, False
        for x in _escapes(region, stationary):
            trial = evaluate(x, before)
            blocked |= trial is None or not np.isfinite(trial.value)
            if trial is not None and trial.value < before - (1 if stationary else 10) * _NEGLIGIBLE:
                accept(trial)
                curvature = best.information
                break
        else:
            explored = objective.explore(best)
            ending = Ending.MINIMUM if stationary else Ending.BLOCKED if blocked else Ending.KINK
            if explored is best or not np.isfinite(explored.value):
                return Descent(best, ending, tuple(trace), ending is Ending.KINK or setbacks > 1)
            setbacks += explored.value > best.value - _NEGLIGIBLE
            lowest = explored if lowest is None or explored.value < lowest.value else lowest
            accept(lowest if setbacks == 2 else explored)
            # A few subjects' other modes move a smooth minimum, but hardly change its shape. Under
            # Laplace they do, as log det K bends sharply where a mode is about to vanish.
            if not (stationary and objective.method == "focei"):
                curvature = best.information
    return Descent(best, Ending.EXHAUSTED, tuple(trace))


def _is_close_above(at: Evaluation, minimum: Evaluation) -> bool:
    apart = at.x - minimum.x
    rise = apart @ (at.information + minimum.information) @ apart / 4
    return bool(rise < _CAUGHT and 0 < at.value - minimum.value < 2 * _CAUGHT)


def _follow_gradient(
    objective: Objective,
    evaluate: Callable[[Floats, float], Evaluation | None],
    best: Evaluation,
    curvature: Floats,
    most: int,
) -> Iterator[tuple[Evaluation, Floats]]:
    """Each lower point, with the curvature that has been learnt so far."""
    radius, restarted_at = 1.0, np.inf
    while objective.evaluations < most:
        region = Region(objective.space, best)
        step, expected = region.step(curvature, radius)
        if expected < _TOLERANCE:
            # What was learnt, or a region that has shrunk, may hide a way down.
            leap, hidden = region.step(best.information, _WIDEST)
            if hidden < _NEGLIGIBLE or best.value > restarted_at - _FLAT_ENOUGH:
                return
            curvature, radius, restarted_at = (
                best.information,
                float(np.linalg.norm(leap / region.scales)),
                best.value,
            )
            continue
        # Nothing is learnt from a trial that went badly wrong, so its gradient can be spared.
        trial = evaluate(best.x + step, best.value + 3 * expected + _NEGLIGIBLE)
        fall = -np.inf if trial is None else best.value - trial.value
        length = float(np.linalg.norm(step / region.scales))
        if fall < 0.1 * expected:
            radius = length * (0.5 if fall > 0 else 0.3)
        elif fall > 0.5 * expected:
            radius = min(max(radius, 2 * length), _WIDEST)
        if trial is not None and fall > _FAR * len(best.shares):
            curvature = trial.information
        elif trial is not None and fall > -3 * expected:
            curvature = learn(curvature, step, trial.gradient - best.gradient)
        if trial is not None and fall > 0:
            best = trial
            yield best, curvature


def _escapes(region: Region, stationary: bool) -> Iterator[Floats]:
    """Points that the local model would not propose."""
    x, gradient, diagonal = region.at.x, region.at.gradient, abs(region.at.information.diagonal())
    axes = np.eye(len(x))
    # Next to a bound the transformation flattens the objective, even where it falls away from the bound.
    squeezed = (diagonal > 0) & (diagonal < 0.1) & (gradient**2 > _FLAT_ENOUGH * diagonal)
    for k in np.flatnonzero(squeezed & region.space.leaves_bound(x, -gradient)):
        distance = -np.sign(gradient[k]) * np.log1p(abs(gradient[k]) / diagonal[k])
        yield from (x + share * distance * axes[k] for share in (0.5, 0.4, 1.0))
    # A parameter that starts at 0 and is squared, or times another such, has no slope there, yet matters.
    idle = np.flatnonzero((diagonal == 0) & (gradient == 0))
    for direction in [*axes[idle], *([axes[idle].sum(0)] if len(idle) > 1 else [])]:
        yield from (x + distance * direction for distance in (0.1, -0.1, 1e-3, -1e-3, 3, -3))
    if stationary:
        return
    # A jump in the objective, as where a lag passes a sample, bars the gradient's way but not all others.
    errors = np.minimum(np.sqrt(2 / (diagonal + 1e-300)), region.scales)
    downhill = (axes * np.copysign(errors, -gradient))[np.argsort(-abs(gradient) * errors)]
    newton = region.step(region.at.information, 1.0)[0]
    for share in (1.0, 0.3, 0.1):
        yield from x + share * np.vstack([newton, downhill, -downhill])
