"""A posterior's steady-state exposures under each candidate, and a few draws that stand for it."""

from dataclasses import replace

import numpy as np

from kinfold.analyses.dosing.course import CURVE_DRAWS
from kinfold.analyses.dosing.decisions import Exposures, judged
from kinfold.analyses.dosing.draws import Draws, past_effects, thinned_along, with_new_occasions
from kinfold.analyses.dosing.records import MEASURES
from kinfold.analyses.dosing.request import Request
from kinfold.arrays import Floats
from kinfold.estimate.individual import Cloud, Patients
from kinfold.estimate.individual.cloud import systematic
from kinfold.simulation.steady import MEAN, TROUGH, SteadyStates

# Draws in place of the cloud. All candidates' areas have one order, so thinning along it loses little; new
# occasions add dimensions; and where amounts are not proportional each draw costs a run for each candidate.
_FOR_THE_AREA, _WITH_OCCASIONS, _NOT_PROPORTIONAL = 4096, 32768, 8192
_PILOT, _STRIDE = 32, 16


def exposures_of(states: SteadyStates, amounts: Floats, intervals: Floats, draws: Draws) -> Exposures:
    row, scale = np.arange(len(amounts)), np.ones(len(amounts))
    if states.proportional:
        (intervals, row), scale = np.unique(intervals, return_inverse=True), amounts
        amounts = np.ones(len(intervals))
    values = states.measures(amounts, intervals, draws.effects)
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
) -> tuple[Exposures, Draws, Floats]:
    """With their draws, and `CURVE_DRAWS` equally weighted ones that leave the coming occasions at 0."""
    timeline = states.timeline
    cloud = replace(cloud, effects=past_effects(timeline, patients, 0, cloud.effects))
    keys = [*dict.fromkeys([*map(MEASURES.index, request.targets), TROUGH, MEAN])][:2]
    chosen = [int(intervals.argsort()[len(intervals) // 2])]
    if not states.proportional:
        # Any other candidate might have no steady state, and so give the draws no order.
        pilot = Draws.equal(cloud.effects[systematic(cloud.weights, _PILOT)])
        tried = judged(
            exposures_of(states, amounts, intervals, pilot), request.targets, amounts, intervals, 1
        )
        count, chosen = _NOT_PROPORTIONAL, [int(np.argmax([r.probability - r.above / 100 for r in tried]))]
    elif any(effect.per and effect.sd for effect in request.model.effects):
        count = _WITH_OCCASIONS
    elif list(request.targets) == ["auc24"]:
        count = _FOR_THE_AREA
    else:
        whole = Draws(cloud.effects, cloud.weights)
        exposures = exposures_of(states, amounts, intervals, whole)
        order = exposures.values[keys, exposures.row[chosen[0]]]
        return exposures, whole, thinned_along(cloud, CURVE_DRAWS, *order)

    order = states.measures(amounts[chosen], intervals[chosen], cloud.effects)[keys, 0]
    past = thinned_along(cloud, count, *order)
    draws = Draws.equal(with_new_occasions(timeline, patients, 0, past, request.seed))
    exposures = _in_two_rounds(states, request, amounts, intervals, draws)
    return exposures, draws, thinned_along(cloud, CURVE_DRAWS, *order)


def _in_two_rounds(
    states: SteadyStates, request: Request, amounts: Floats, intervals: Floats, draws: Draws
) -> Exposures:
    """Where a few of the ordered draws all agree on every target, each stands in for its neighbours."""
    if states.proportional:
        return exposures_of(states, amounts, intervals, draws)
    few = exposures_of(states, amounts, intervals, Draws.equal(draws.effects[_STRIDE // 2 :: _STRIDE]))
    regimens, values = judged(few, request.targets, amounts, intervals, 1), few.values.repeat(_STRIDE, axis=2)
    unsure = np.array([any(max(own.values()) < 1 for own in each.targets.values()) for each in regimens])
    if unsure.any():
        values[:, unsure] = exposures_of(states, amounts[unsure], intervals[unsure], draws).values
    return replace(few, values=values, weights=draws.weights)
