"""Which of the practical times for a sample says most about the target exposure."""

import numpy as np

from kinfold.analyses.dosing.next_dose import Outlook
from kinfold.analyses.dosing.records import NextSample
from kinfold.arrays import Floats
from kinfold.engine.distributions import NOISES
from kinfold.model import Model
from kinfold.simulation.timeline import Future, just_before

# A later sample nearly always says a little more, but the answer is needed soon.
_GOOD_ENOUGH = 0.9
_HORIZON_HOURS, _MOST_DOSES = 48, 6


def measured_endpoint(model: Model, output: str) -> int:
    """The `observe` line of that name, or else the first."""
    return next((k for k, endpoint in enumerate(model.endpoints) if endpoint.name == output), 0)


def sampled_doses(interval: float, hour: float) -> int:
    return int(np.clip(_HORIZON_HOURS * hour / interval + 1e-9, 1, _MOST_DOSES))


def next_sample(
    outlook: Outlook, future: Future, interval: float, exposures: Floats, names: list[str]
) -> tuple[NextSample | None, float]:
    """With the residual error there, as a share of the level. `exposures` is (targets, draws).

    `names` are those of the doses to come, and the last sample is just before the last of them. The variance
    removed is that of the best linear estimate from one sample, with its noise.
    """
    request, model = outlook.request, outlook.request.model
    endpoint = model.equations.endpoints[measured_endpoint(model, request.output)]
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
    times = np.array([time for time, *_ in options])
    times = np.maximum(
        np.where([before for _, before, _ in options], just_before(times), times), outlook.timeline.start
    )
    levels, scales = outlook.timeline.values(
        [endpoint.prediction, endpoint.scale], outlook.effects, times, future
    )[:, 0]
    noise = NOISES[endpoint.distribution]
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.expm1(scales**2)) if noise.logarithmic else scales / abs(levels)
        logs, located = np.log(exposures), noise.location(levels)
        usable = np.isfinite(logs).all(0) & ~np.isnan(levels).any(1)
        if usable.sum() < 2:
            return None, 0.0
        logs, located, scales = logs[:, usable], located[usable], scales[usable]
        logs, located = logs - logs.mean(1, keepdims=True), located - located.mean(0)
        variances = (logs**2).mean(1, keepdims=True)
        explained = (logs @ located / len(located)) ** 2 / (variances * (located**2 + scales**2).mean(0))
    shares = np.where(np.isfinite(explained) & (variances > 1e-20), explained, 0).mean(0)
    best = int((shares >= _GOOD_ENOUGH * shares.max()).argmax())
    (time, _, when), error = options[best], float(np.median(errors[usable, len(options) > 1 :]))
    sample = NextSample(time, outlook.chart.text(time), when, float(shares[best]))
    return sample if shares[best] > 0 else None, error
