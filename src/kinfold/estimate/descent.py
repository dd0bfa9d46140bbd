"""The outer minimisation: a trust region around the expected information, which BFGS refines.

SciPy's quasi-Newton methods cannot start from a known curvature or step back from a point where the
model fails; see docs/benchmarks.md for what that costs.
"""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.objective import Evaluation, Objective

MOST_EVALUATIONS = 3000
# A subject's better mode can raise the objective, so two modes could take turns for ever.
_MOST_EXPLORATIONS = 5
# All in units of the objective, where 1 is a standard error's worth.
_TOLERANCE = 1e-5
_NEGLIGIBLE = 1e-3
_FLAT_ENOUGH = 0.02
# Curvature learnt before a fall this large, per subject, is dropped.
_FAR = 0.1
_LARGEST_RADIUS = 2.5


class Ending(enum.Enum):
    MINIMUM = "the gradient vanishes"
    KINK = "the gradient does not vanish, but no nearby point is lower"
    BLOCKED = "the objective still falls towards values at which the model cannot be solved"
    EXHAUSTED = f"the objective was still falling after {MOST_EVALUATIONS:,} evaluations"


@dataclass(frozen=True)
class Descent:
    best: Evaluation
    ending: Ending
    # The objective after each step that lowered it.
    trace: tuple[float, ...]

    @property
    def converged(self) -> bool:
        return self.ending in (Ending.MINIMUM, Ending.KINK)


def descend(objective: Objective, start: Evaluation, progress: Callable[[int, float], None]) -> Descent:
    best, trace, explorations = start, [start.value], 0

    def accept(evaluation: Evaluation) -> None:
        nonlocal best
        best = evaluation
        trace.append(evaluation.value)
        progress(len(trace), evaluation.value)

    while objective.evaluations < MOST_EVALUATIONS:
        for lower in _follow_gradient(objective, best):
            accept(lower)
        stationary = _step(best.information, best.gradient, _scales(objective, best), 1.0)[1] < _FLAT_ENOUGH
        before, blocked = best.value, False
        for trial in _escapes(objective, best, stationary):
            blocked |= trial is None or not np.isfinite(trial.value)
            if trial is not None and trial.value < before - (1 if stationary else 10) * _NEGLIGIBLE:
                accept(trial)
                break
        else:
            explorations += 1
            explored = objective.explore(best) if explorations <= _MOST_EXPLORATIONS else best
            if explored is best or not np.isfinite(explored.value):
                ending = Ending.MINIMUM if stationary else Ending.BLOCKED if blocked else Ending.KINK
                return Descent(best, ending, tuple(trace))
            accept(explored)
    return Descent(best, Ending.EXHAUSTED, tuple(trace))


def _follow_gradient(objective: Objective, best: Evaluation) -> Iterator[Evaluation]:
    curvature, radius, restarted_at = best.information, 1.0, best.value
    while objective.evaluations < MOST_EVALUATIONS:
        scales = _scales(objective, best)
        step, expected = _step(_braked(objective, best, curvature), best.gradient, scales, radius)
        if expected < _TOLERANCE:
            # What was learnt, or a region that has shrunk, may hide a way down.
            hidden = _step(best.information, best.gradient, scales, 1.0)[1]
            if hidden < _NEGLIGIBLE or best.value > restarted_at - _FLAT_ENOUGH:
                return
            curvature, radius, restarted_at = best.information, 1.0, best.value
            continue
        trial = objective(best.x + step, best)
        fall = -np.inf if trial is None else best.value - trial.value
        length = float(np.linalg.norm(step / scales))
        if fall < 0.1 * expected:
            radius = length * (0.5 if fall > 0 else 0.3)
        elif fall > 0.5 * expected:
            radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
        if trial is not None and fall > _FAR * len(best.shares):
            curvature = trial.information
        elif trial is not None and fall > -3 * expected:
            curvature = _learn(curvature, step, trial.gradient - best.gradient)
        if trial is not None and fall > 0:
            best = trial
            yield best


def _escapes(objective: Objective, best: Evaluation, stationary: bool) -> Iterator[Evaluation | None]:
    """Trials that the local model would not propose."""
    diagonal = best.information.diagonal()
    axes = np.eye(len(diagonal))
    # Next to a bound the transformation flattens the objective, even where it falls away from the bound.
    squeezed = (diagonal > 0) & (diagonal < 0.1) & (best.gradient**2 > _FLAT_ENOUGH * diagonal)
    for k in np.flatnonzero(squeezed & objective.space.leaves_bound(best.x, -best.gradient)):
        distance = -np.sign(best.gradient[k]) * np.log1p(abs(best.gradient[k]) / diagonal[k])
        for share in (0.5, 0.4, 1.0):
            yield objective(best.x + share * distance * axes[k], best)
    if stationary:
        return
    # A jump in the objective, as where a lag passes a sample, bars the gradient's way but not all others.
    errors = np.minimum(np.sqrt(2 / (diagonal + 1e-300)), _scales(objective, best))
    newton = _step(best.information, best.gradient, _scales(objective, best), 1.0)[0]
    for share in (1.0, 0.3, 0.1):
        yield objective(best.x + share * newton, best)
        for sign in (-1, 1):
            for k in np.argsort(-abs(best.gradient) * errors):
                yield objective(
                    best.x + share * sign * np.copysign(errors[k], best.gradient[k]) * axes[k], best
                )


def _braked(objective: Objective, at: Evaluation, curvature: Floats) -> Floats:
    """Towards a bound the objective flattens exponentially, so its curvature is at least its slope.

    Without this a variance would use up the region at every step, and sink too deep to come back.
    """
    least = (abs(at.gradient) + _TOLERANCE) * objective.space.approaches_bound(at.x, -at.gradient)
    return np.asarray(curvature + np.diag(np.maximum(least - curvature.diagonal(), 0)))


def _scales(objective: Objective, at: Evaluation) -> Floats:
    """What counts as a large change: 1 on a transformed scale, or else enough to matter to a subject."""
    scales, unbounded = np.ones(len(at.x)), objective.space.unbounded
    if len(unbounded):
        size = abs(at.x[unbounded])
        noticeable = np.sqrt(len(at.shares) / (abs(at.information[unbounded, unbounded]) + 1e-300))
        scales[unbounded] = np.clip(
            np.maximum(2 * noticeable, np.minimum(size / 2, 20 * noticeable)), 0, 10 * size + 10
        )
    return scales


def _step(curvature: Floats, gradient: Floats, scales: Floats, radius: float) -> tuple[Floats, float]:
    """The quadratic model's minimum within the region, and the fall that it predicts."""
    values, vectors = np.linalg.eigh(curvature * np.outer(scales, scales))
    # The floor keeps a parameter that has no influence from wandering on rounding errors.
    values, slopes = np.maximum(values, 1e-9), (gradient * scales) @ vectors
    damping, step = 0.0, slopes / values
    # Newton's method on 1/length, which is nearly linear in the damping (Moré and Sorensen 1983).
    for _ in range(30):
        length = np.sqrt(step @ step)
        if not length > 1.05 * radius:
            break
        direction = step / length
        damping += (length / radius - 1) / (direction @ (direction / (values + damping)))
        step = slopes / (values + damping)
    return -scales * (vectors @ step) * curvature.any(0), float(step @ (slopes - values * step / 2))


def _learn(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping."""
    image = curvature @ step
    assumed, found = step @ image, step @ change
    if not assumed > 0:
        return curvature
    if found < 0.2 * assumed:
        trust = 0.8 * assumed / (assumed - found)
        change, found = trust * change + (1 - trust) * image, 0.2 * assumed
    return np.asarray(curvature + np.outer(change, change / found) - np.outer(image, image / assumed))
