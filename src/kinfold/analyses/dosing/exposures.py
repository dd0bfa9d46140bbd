"""A posterior's steady-state exposures under each candidate, and a few draws that stand for it."""

from dataclasses import replace

import numpy as np

from kinfold.analyses.dosing.decisions import Exposures, judged
from kinfold.analyses.dosing.draws import Draws, past_effects, thinned_along, with_new_occasions
from kinfold.analyses.dosing.records import MEASURES
from kinfold.analyses.dosing.request import Request
from kinfold.analyses.dosing.screening import FEW, STRIDE, Screen, few_first
from kinfold.arrays import Floats
from kinfold.estimate.individual import Cloud, Patients
from kinfold.simulation.steady import MEAN, PEAK, TROUGH, SteadyStates

# Draws in place of the cloud. All candidates' areas have one order, so thinning along it loses little; new
# occasions add dimensions; and where amounts are not proportional each draw costs a run for each candidate.
_FOR_THE_AREA, _WITH_OCCASIONS, _NOT_PROPORTIONAL = 4096, 32768, 8192
# For a peak that no target is for, and that only needs an interval.
_FOR_THE_PEAK = 2048
_PILOT = 32


def exposures_of(
    states: SteadyStates, amounts: Floats, intervals: Floats, draws: Draws, peak: bool = True
) -> Exposures:
    row, scale = np.arange(len(amounts)), np.ones(len(amounts))
    if states.proportional:
        (intervals, row), scale = np.unique(intervals, return_inverse=True), amounts
        amounts = np.ones(len(intervals))
    values = states.measures(amounts, intervals, draws.effects, peak)
    # The area is per 24 hours and in hours, whatever the model's unit of time.
    values[MEAN] *= 24
    return Exposures(values, row.astype(np.int32), scale, draws.weights)


def posterior_exposures(
    states: SteadyStates,
    request: Request,
    patients: Patients,
    cloud: Cloud,
    amounts: Floats,
    intervals: Floats,
    few: int,
) -> tuple[Exposures, Draws, Floats]:
    """With their draws, and a `few` equally weighted ones that leave the coming occasions at 0."""
    timeline = states.timeline
    cloud = replace(cloud, effects=past_effects(timeline, patients, 0, cloud.effects))
    keys = [*dict.fromkeys([*map(MEASURES.index, request.targets), TROUGH, MEAN])][:2]
    chosen = [int(intervals.argsort()[len(intervals) // 2])]
    occasions = any(effect.per and effect.sd for effect in request.model.effects)
    if not states.proportional:
        # Any other candidate might have no steady state, and so give the draws no order.
        pilot = Draws.equal(cloud.thinned(_PILOT, cloud.effects.sum(1)))
        tried = judged(
            exposures_of(states, amounts, intervals, pilot), request.targets, amounts, intervals, 1
        )
        count = _NOT_PROPORTIONAL * (1 + occasions)
        chosen = [int(np.argmax([r.probability - r.above / 100 for r in tried]))]
    elif occasions:
        count = _WITH_OCCASIONS
    elif list(request.targets) == ["auc24"]:
        count = _FOR_THE_AREA
    else:
        whole, peak = Draws(cloud.effects, cloud.weights), "peak" in request.targets or states.peaks_at_once
        exposures = exposures_of(states, amounts, intervals, whole, peak)
        order = exposures.values[keys, exposures.row[chosen[0]]]
        if not peak:
            exposures.values[PEAK] = _rough_peaks(states, amounts, intervals, cloud, order)
        return exposures, whole, thinned_along(cloud, [few], *order)[0]

    order = states.measures(amounts[chosen], intervals[chosen], cloud.effects, peak=PEAK in keys)[keys, 0]
    past, shown = thinned_along(cloud, [count, few], *order)
    # Sobol points are even in runs, but every 16th lies in one thin slice. So the few get their own run.
    rows = slice(None) if states.proportional else few_first(count)
    past[rows] = with_new_occasions(timeline, patients, 0, past[rows], request.seed)
    draws = Draws.equal(past)
    return _in_two_rounds(states, request, amounts, intervals, draws), draws, shown


def _rough_peaks(
    states: SteadyStates, amounts: Floats, intervals: Floats, cloud: Cloud, order: Floats
) -> Floats:
    """(rows, the cloud's draws), with the right quantiles under its weights; no value is its draw's own."""
    (thinned,) = thinned_along(cloud, [_FOR_THE_PEAK], *order)
    peaks = np.sort(exposures_of(states, amounts, intervals, Draws.equal(thinned)).values[PEAK])
    middles = cloud.weights.cumsum() - cloud.weights / 2
    return peaks[:, (middles * _FOR_THE_PEAK).astype(int).clip(0, _FOR_THE_PEAK - 1)]


def _in_two_rounds(
    states: SteadyStates, request: Request, amounts: Floats, intervals: Floats, draws: Draws
) -> Exposures:
    """A few of the ordered draws stand in for the others, except near an end of a target."""
    if states.proportional:
        return exposures_of(states, amounts, intervals, draws)
    few = exposures_of(states, amounts, intervals, Draws.equal(draws.effects[FEW]))
    values, screen = few.values.repeat(STRIDE, axis=2), Screen(draws.effects)
    measures = list(map(MEASURES.index, request.targets))
    for k in range(len(amounts)):
        near = np.zeros(len(draws.weights), bool)
        for measure, target in zip(measures, request.targets.values(), strict=True):
            values[measure, k], own = screen(few.values[measure, k], target)
            near |= own
        if near.any():
            solved = exposures_of(
                states, amounts[[k]], intervals[[k]], Draws.equal(draws.effects[near]), PEAK in measures
            )
            for measure in measures:
                values[measure, k, near] = solved.values[measure, 0]
    return replace(few, values=values, weights=draws.weights)
