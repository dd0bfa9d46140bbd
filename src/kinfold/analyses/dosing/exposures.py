"""A posterior's steady-state exposures under each candidate."""

from dataclasses import replace

import numpy as np

from kinfold.analyses.dosing.decisions import Exposures, judged
from kinfold.analyses.dosing.draws import past_effects, thinned_along
from kinfold.analyses.dosing.records import MEASURES
from kinfold.analyses.dosing.request import Request
from kinfold.arrays import Floats
from kinfold.estimate.individual import Cloud, Patients
from kinfold.estimate.individual.cloud import systematic
from kinfold.simulation.steady import MEAN, TROUGH, SteadyStates

# Spread evenly over the exposures, so many draws keep the probabilities of the whole cloud to about 0.002.
DRAWS = 4096
_PILOT = 32


def exposures_of(states: SteadyStates, amounts: Floats, intervals: Floats, effects: Floats) -> Exposures:
    row, scale = np.arange(len(amounts)), np.ones(len(amounts))
    if states.proportional:
        (intervals, row), scale = np.unique(intervals, return_inverse=True), amounts
        amounts = np.ones(len(intervals))
    values = states.measures(amounts, intervals, effects)
    # The area is per 24 hours and in hours, whatever the model's unit of time.
    values[MEAN] *= 24
    return Exposures(values, row.astype(np.int32), scale, np.full(len(effects), 1 / len(effects)))


def representatives(
    states: SteadyStates,
    request: Request,
    patients: Patients,
    cloud: Cloud,
    amounts: Floats,
    intervals: Floats,
) -> Floats:
    """`DRAWS` rows of the cloud, laid out for the timeline and in the order of their exposures."""
    effects = past_effects(states.timeline, patients, 0, cloud.effects)
    cloud, chosen = replace(cloud, effects=effects), int(intervals.argsort()[len(intervals) // 2])
    if not states.proportional:
        # Any other candidate might have no steady state, and so give no order.
        pilot = exposures_of(states, amounts, intervals, effects[systematic(cloud.weights, _PILOT)])
        chosen = int(
            np.argmax(
                [r.probability - r.above / 100 for r in judged(pilot, request.targets, amounts, intervals, 1)]
            )
        )
    keys = states.measures(amounts[[chosen]], intervals[[chosen]], effects)[:, 0]
    first, second = [*dict.fromkeys([*map(MEASURES.index, request.targets), TROUGH, MEAN])][:2]
    return thinned_along(cloud, DRAWS, keys[first], keys[second])
