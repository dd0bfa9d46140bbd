"""Which of the practical times for a sample says most about the target exposure."""

import numpy as np

from kinfold.analyses.dosing.agreement import level_factors
from kinfold.analyses.dosing.next_dose import Outlook
from kinfold.analyses.dosing.records import NextSample
from kinfold.arrays import Floats
from kinfold.engine.distributions import NOISES
from kinfold.model import Model
from kinfold.simulation.timeline import Future, just_before

# A later sample nearly always says a little more, but the answer is needed soon.
_GOOD_ENOUGH = 0.9
_HORIZON_HOURS, _MOST_DOSES = 48, 6
# A sample within this share of an interval of the last only measures the same thing again.
_REPEAT = 0.25


def measured_endpoint(model: Model, output: str) -> int:
    """The `observe` line of that name, or else the first."""
    return next((k for k, endpoint in enumerate(model.endpoints) if endpoint.name == output), 0)


def sampled_doses(interval: float, hour: float) -> int:
    return int(np.clip(_HORIZON_HOURS * hour / interval + 1e-9, 1, _MOST_DOSES))


def next_sample(
    outlook: Outlook, future: Future, interval: float, exposures: Floats, names: list[str], again: bool
) -> tuple[NextSample | None, float]:
    """With the residual error there, as a share of the level. `exposures` is (targets, draws).

    `names` are those of the doses to come, and the last sample is just before the last of them. The variance
    removed is that of the best linear estimate from one sample, with its noise.
    It repeats the last level, with little time and no dose between them, only if `again` is true.
    """
    request = outlook.request
    # Drug is still spreading, or being absorbed, for the first hour or two.
    settled = outlook.route.infusion + (1 if outlook.route.infusion else 2) * request.hour
    phases = [
        *([settled] if settled < 0.4 * interval else []),
        *([interval / 2] if settled < interval / 2 else []),
    ]
    options = []
    for time, name in zip([*future.times.tolist(), float(future.times[-1] + interval)], names, strict=False):
        options.append((time, True, f"just before {name}"))
        if name != names[-1]:
            options += [
                (time + phase, False, f"{request.span(phase)} after the start of {name}") for phase in phases
            ]
    if not again and len(options) > 1 and _repeats(outlook, options[0][0], interval):
        del options[0]
    times = np.array([time for time, *_ in options])
    times = np.maximum(
        np.where([before for _, before, _ in options], just_before(times), times), outlook.timeline.start
    )
    with np.errstate(all="ignore"):
        located, scales, errors = _noisy_levels(outlook, times, future)
        logs = np.log(exposures)
        usable = np.isfinite(logs).all(0) & ~np.isnan(located).any(1)
        if usable.sum() < 2:
            return None, 0.0
        logs, located, scales = logs[:, usable], located[usable], scales[usable]
        logs, located = logs - logs.mean(1, keepdims=True), located - located.mean(0)
        variances = (logs**2).mean(1, keepdims=True)
        explained = (logs @ located / len(located)) ** 2 / (variances * (located**2 + scales**2).mean(0))
    shares = np.where(np.isfinite(explained) & (variances > 1e-20), explained, 0).mean(0)
    best = int((shares >= _GOOD_ENOUGH * shares.max()).argmax())
    later = (times > future.times[0]) | (len(options) == 1)
    (time, _, when), error = options[best], float(np.median(errors[usable][:, later]))
    sample = NextSample(time, outlook.chart.text(time), when, float(shares[best]))
    return sample if shares[best] > 0 else None, error


def _repeats(outlook: Outlook, time: float, interval: float) -> bool:
    timeline, schedule = outlook.timeline, outlook.timeline.table
    steps, rows = timeline.steps, schedule.observations
    measured = rows.step[rows.endpoint == measured_endpoint(timeline.model, outlook.request.output)]
    last = int(measured.max(initial=-1))
    undosed = last >= steps[0] and not (schedule.dose[last : steps[-1] + 1] >= 0).any()
    return bool(undosed and time - schedule.time[last] < _REPEAT * interval)


def _noisy_levels(outlook: Outlook, times: Floats, future: Future) -> Floats:
    """(3, draws, times): the levels and their noise on one scale, and the noise as a share of the level."""
    first, strands, found = outlook.request.model, outlook.draws.live, []
    position = measured_endpoint(first, outlook.request.output)
    endpoints = [strand.timeline.model.equations.endpoints[position] for strand in strands]
    noises = [NOISES[each.distribution] for each in endpoints]
    for strand, endpoint, noise in zip(strands, endpoints, noises, strict=True):
        levels, scales = strand.values([endpoint.prediction, endpoint.scale], times, future)[:, 0]
        errors = np.sqrt(np.expm1(scales**2)) if noise.logarithmic else scales / abs(levels)
        factor = level_factors(first, strand.timeline.model)[position]
        if all(each.logarithmic for each in noises):
            found.append([noise.location(levels / factor), scales, errors])
        else:
            found.append(
                [levels / factor, (errors * levels if noise.logarithmic else scales) / factor, errors]
            )
    return np.concatenate(found, axis=1)
