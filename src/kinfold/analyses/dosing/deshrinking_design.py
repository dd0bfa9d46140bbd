"""A patient's design: who else has it, and simulated patients who do."""

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.engine import predict
from kinfold.engine.distributions import NOISES
from kinfold.estimate.individual import Patients
from kinfold.estimate.individual.patients import standard_points
from kinfold.simulation.solving import BATCH_VALUES

_BLOCK = 8192
# For each simulated patient that is wanted, at most this many are drawn.
_MOST_TRIES = 25


def same_designs(patients: Patients, subjects: Indices) -> list[list[int]]:
    """Groups of subjects who differ in nothing but the values of their measured levels."""
    schedule, groups = patients.engine.schedule, dict[tuple[bytes, ...], list[int]]()
    observations = schedule.observations
    for subject in subjects.tolist():
        steps, own = slice(*schedule.starts[subject : subject + 2]), patients.observations_of(subject)
        doses, contexts = schedule.dose[steps], np.append(schedule.held[steps], schedule.own[steps])
        parts = [
            *(schedule.time[steps], schedule.reset[steps], doses >= 0),
            *(column[doses[doses >= 0]] for column in vars(schedule.doses).values()),
            *(column[contexts] for column in vars(schedule.contexts).values()),
            *(observations.step[own] - steps.start, observations.endpoint[own], observations.censoring[own]),
            *_reportable(patients, subject),
        ]
        groups.setdefault(tuple(np.asarray(part).tobytes() for part in parts), []).append(subject)
    return list(groups.values())


def measured_levels(patients: Patients, subject: int) -> Floats:
    observations, own = patients.engine.schedule.observations, patients.observations_of(subject)
    return np.compress(observations.censoring[own] == 0, observations.value[own])


def simulate_design(patients: Patients, subject: int, count: int, seed: int) -> tuple[Floats, Floats, int]:
    """Up to `count` patients' effects and measured levels, and how many others the model failed for.

    Only those are kept whose levels are censored where the subject's are, and not elsewhere. The estimate
    of a patient with other rows censored is another statistic, with another regression.
    """
    from scipy.special import ndtr

    live, (lower, upper) = patients.varying[subject], _reportable(patients, subject)
    measured = patients.engine.schedule.observations.censoring[patients.observations_of(subject)] == 0
    kept: list[tuple[Floats, Floats]] = []
    drawn = found = failed = 0
    while found < count and drawn < _MOST_TRIES * count:
        stream, first = divmod(drawn, _BLOCK)
        size = (count - found) * max(drawn, 1) // max(found, 1)
        points = standard_points(_BLOCK, int(live.sum()) + len(lower), seed, stream)[first : first + size]
        effects = points[:, : live.sum()] @ patients.root[:, live].T
        levels = _levels(patients, subject, effects, ndtr(points[:, live.sum() :]))
        alike = ((lower <= levels) & (levels <= upper)).all(1)
        kept.append((effects[alike], levels[alike][:, measured]))
        drawn, found = drawn + len(points), found + int(alike.sum())
        failed += int(np.isnan(levels).any(1).sum())
    effects, levels = (np.concatenate(part)[:count] for part in zip(*kept, strict=True))
    return effects, levels, failed


def _reportable(patients: Patients, subject: int) -> tuple[Floats, Floats]:
    """Per row: the values that would have been reported as this one was, censored or measured.

    A measured row does not state the assay's limit. It takes that of the patient's censored rows of the same
    endpoint, where its own value agrees; without any, the estimate does not depend on the limit.
    """
    observations, own = patients.engine.schedule.observations, patients.observations_of(subject)
    value, side, endpoint = observations.value[own], observations.censoring[own], observations.endpoint[own]
    floor, ceiling = np.full(len(value), -np.inf), np.full(len(value), np.inf)
    for row in np.flatnonzero(side):
        agrees = (endpoint == endpoint[row]) & (side[row] * (value - value[row]) >= 0)
        bound, tighter = (floor, np.maximum) if side[row] > 0 else (ceiling, np.minimum)
        bound[agrees] = tighter(bound[agrees], value[row])
    other = observations.limit[own]
    return np.choose(side + 1, [value, floor, other]), np.choose(side + 1, [other, ceiling, value])


def _levels(patients: Patients, subject: int, effects: Floats, uniform: Floats) -> Floats:
    """(patients, the subject's scored rows), with residual error. NaN where the model fails."""
    engine, own = patients.engine, patients.observations_of(subject)
    schedule, nodes = engine.schedule, list(engine.equations.endpoint_nodes)
    start, stop = schedule.starts[subject : subject + 2]
    size, batches = max(BATCH_VALUES // (len(nodes) * (stop - start)), 64), []
    for first in range(0, len(effects), size):
        batch = effects[first : first + size]
        solved = predict(engine, nodes, patients.parameters, batch, np.full(len(batch), subject, np.int32))
        by_step = solved.values.reshape(len(nodes), len(batch), -1)
        batches.append(by_step[:, :, schedule.observations.step[own] - start])
    values, levels = dict(zip(nodes, np.concatenate(batches, 1), strict=True)), np.empty(uniform.shape)
    for position, endpoint in enumerate(engine.equations.endpoints):
        rows = schedule.observations.endpoint[own] == position
        prediction, scale = values[endpoint.prediction][:, rows], values[endpoint.scale][:, rows]
        degrees = scale if endpoint.degrees is None else values[endpoint.degrees][:, rows]
        with np.errstate(over="ignore", invalid="ignore"):
            levels[:, rows] = NOISES[endpoint.distribution].draw(prediction, scale, degrees, uniform[:, rows])
    return np.where(np.isfinite(levels), levels, np.nan)
