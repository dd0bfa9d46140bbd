"""The peaks of the population's posterior, from searches that start all over the priors."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.estimate.bayes.density import Target
from kinfold.estimate.bayes.population import log_priors
from kinfold.estimate.covariance import hessian
from kinfold.estimate.descent import Ending, descend
from kinfold.estimate.fitting import first_evaluation
from kinfold.estimate.flip_flop import exchanged
from kinfold.estimate.objective import Evaluation, Objective
from kinfold.estimate.priors import Penalty
from kinfold.estimate.space import Population

# Searches come in batches, for as long as some peak has been found only once: others may then remain.
_BATCH, _MOST_BATCHES = 8, 3
# A peak this much deviance below the best is no sign of others that matter.
_OUT_OF_REACH = 12.0
# A search that is still out of reach after this many evaluations is given up.
_PATIENCE = 60
_MOST_STATES_TO_EXCHANGE = 20
_ANOTHER_HILL = 0.25
# Starts are this many times as widely spread as the priors, but no SD on the log scale exceeds 1.
_DISPERSION = 3.0
# The search treats an order as a spring, which a gap of minus this stretches by a unit of deviance.
_SLACK = 0.02
# Searches that end within this many squared posterior SDs of each other have found one peak.
_SAME_PEAK = 1.0
# So have two with no deeper valley than this between them, in deviance: an objective can be that rough.
_SHALLOW = 2.0
# A measured curvature counts beyond this multiple of the expected. Within it, the expected samples better.
_STIFFER = 4.0


@dataclass(frozen=True)
class Summit:
    at: Evaluation
    searches: int
    # Whether the search from the model's own values, which is the first, ended here.
    is_nearest: bool

    @property
    def log_mass(self) -> float:
        return float(-(self.at.value + np.linalg.slogdet(self.at.information)[1]) / 2)


def find_summits(
    target: Target, events: Events, generator: np.random.Generator, progress: Callable[[int, float], None]
) -> list[Summit]:
    """The heaviest first."""
    objective = objective_for(target)
    found = [descend(objective, first_evaluation(objective, events, is_final=False), progress).best]

    def search(starts: Iterable[Evaluation]) -> None:
        for first in starts:
            objective.evaluations, highest = 0, min(found, key=lambda each: each.value)
            # Most searches lead back there, and the last few posterior SDs are two thirds of their work.
            descent = descend(objective, first, progress, _PATIENCE, known=highest)
            if descent.ending is Ending.KNOWN:
                found.append(highest)
                continue
            if not descent.converged and descent.best.value < highest.value + _OUT_OF_REACH:
                descent = descend(objective, descent.best, progress)
            found.extend([descent.best] if descent.converged else [])

    search(_exchanges(target, objective, found[0]))
    for _ in range(_MOST_BATCHES):
        search(_evaluated(objective, _starts(target, generator)))
        summits = _distinct(objective, found)
        top = summits[0].at.value
        if all(summit.searches > 1 for summit in summits if summit.at.value < top + _OUT_OF_REACH):
            break
    measured = (
        replace(summit, at=_measured(objective, summit.at))
        if summit.at.value < top + _OUT_OF_REACH
        else summit
        for summit in summits
    )
    return sorted(measured, key=lambda summit: -summit.log_mass)


def _measured(objective: Objective, peak: Evaluation) -> Evaluation:
    """With the true curvature: the expected one is far too flat where a variance matrix is near singular."""
    curvature = hessian(objective, peak, np.ones(len(peak.x), bool))
    if not np.isfinite(curvature).all():
        return peak
    factor = np.linalg.cholesky(peak.information)
    ratios, axes = np.linalg.eigh(np.linalg.solve(factor, np.linalg.solve(factor, curvature).T))
    return replace(
        peak, information=factor @ axes * np.where(ratios > _STIFFER, ratios, 1) @ (factor @ axes).T
    )


def objective_for(target: Target) -> Objective:
    """-2 log posterior of x, with the random effects integrated out.

    For censored or Student rows FOCEI is only rough. It is enough to start from, and far cheaper.
    """
    return Objective(target.engine, target.space, "focei", _penalty(target))


def _distinct(objective: Objective, found: list[Evaluation]) -> list[Summit]:
    summits: list[Summit] = []
    for each in sorted(found, key=lambda each: each.value):
        for position, known in enumerate(summits):
            if _on_one_hill(objective, known.at, each):
                summits[position] = Summit(known.at, known.searches + 1, known.is_nearest or each is found[0])
                break
        else:
            summits.append(Summit(each, 1, each is found[0]))
    return summits


def _on_one_hill(objective: Objective, higher: Evaluation, lower: Evaluation) -> bool:
    step = higher.x - lower.x
    if _squared_distance(higher, lower) < _SAME_PEAK:
        return True
    between = (objective(lower.x + share * step, lower) for share in (0.5, 0.25, 0.75, 0.1))
    return all(each is not None and each.value < lower.value + _SHALLOW for each in between)


def _evaluated(objective: Objective, points: Iterable[Floats]) -> Iterator[Evaluation]:
    found = map(objective, points)
    return (each for each in found if each is not None and np.isfinite(each.value))


def _exchanges(target: Target, objective: Objective, peak: Evaluation) -> list[Evaluation]:
    """The most promising starts at which two states have traded rates, as organs with like flows can.

    Such a mode may lie ten prior SDs away, where no random start would go.
    """
    states = range(min(len(target.model.states), _MOST_STATES_TO_EXCHANGE) if len(target.space.free) else 0)
    moved = (exchanged(objective, peak.x, pair) for pair in itertools.combinations(states, 2))
    allowed = (x for x in moved if x is not None and (target.gaps.typical(x) >= -_SLACK).all())

    def steepness(start: Evaluation) -> float:
        """Near 1 on the peak's own slopes, and far less on another's."""
        return (start.value - peak.value + _SHALLOW) / (_squared_distance(peak, start) + _SHALLOW)

    promising = (start for start in _evaluated(objective, allowed) if steepness(start) < _ANOTHER_HILL)
    return heapq.nsmallest(_BATCH, promising, key=steepness)


def _squared_distance(peak: Evaluation, other: Evaluation) -> float:
    """In the peak's posterior SDs."""
    step = other.x - peak.x
    return float(step @ peak.information @ step / 2)


def _starts(target: Target, generator: np.random.Generator) -> Floats:
    """Pairs that lie opposite each other around the model's own values."""
    space, free = target.space, len(target.space.free)
    values, slopes = space.parameters(space.start)
    spreads = np.zeros(len(space.start))
    for k, prior in enumerate(target.priors.of_parameters):
        assert prior is not None
        sd = np.sqrt(prior.variance) * (values[space.free[k]] if prior.kind == "lognormal" else 1)
        # An unbounded parameter's initial value is the only hint of its scale.
        widest = 1 if space.bounds[k].bounded else abs(values[space.free[k]]) / 2 or 1
        spreads[k] = min(_DISPERSION * sd / abs(slopes[k]), widest)
    steps = spreads * generator.standard_normal((_BATCH // 2 if free else 0, len(spreads)))
    return np.vstack([space.start + steps, space.start - steps])


def _penalty(target: Target) -> Penalty:
    size, gaps = target.priors.size, target.gaps
    steps = 1e-5 * np.vstack([np.zeros(size), np.eye(size)])
    slopes = np.pad(gaps.by_parameter, ((0, 0), (0, size - len(target.space.free)))) / _SLACK

    def penalty(population: Population) -> tuple[float, Floats, Floats]:
        values, gradients = log_priors(target.priors, population.x + steps, target.engine.machine)
        if not np.isfinite(gradients).all():
            return np.inf, np.zeros(size), np.eye(size)
        hessian = (gradients[0] - gradients[1:]) / 1e-5
        curvatures, axes = np.linalg.eigh(hessian + hessian.T)
        # A flat prior still has the Jacobian's curvature somewhere, and the frame needs a finite width.
        information = axes * np.maximum(curvatures, 1e-12 * curvatures.max()) @ axes.T
        stretch = np.minimum(gaps.typical(population.x), 0) / _SLACK
        broken = slopes[stretch < 0]
        return (
            float(stretch @ stretch - 2 * values[0]),
            2 * (stretch @ slopes - gradients[0]),
            information + 2 * broken.T @ broken,
        )

    return penalty
