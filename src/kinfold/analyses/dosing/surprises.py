"""Levels that the model can hardly produce, and what might explain them.

Each level is held against the population, and against the patient's other levels. Both predictions come
from one set of draws, half of the prior and half of the posterior, weighted as draws of that mixture.
"""

import numpy as np

from kinfold.analyses.dosing.draws import past_effects, spread_of
from kinfold.analyses.dosing.members import Member
from kinfold.analyses.dosing.records import Guard
from kinfold.analyses.dosing.request import number
from kinfold.arrays import Flags, Floats
from kinfold.estimate.individual import Cloud, Patients
from kinfold.estimate.individual.cloud import normalised, systematic
from kinfold.estimate.individual.patients import standard_points
from kinfold.simulation.timeline import just_before

# Of a patient who follows the model, for each of the two comparisons, shared among the levels.
FALSE_ALARMS = 0.005
_PLAUSIBLE = 0.02
_DRAWS, _STREAM = 2048, 103
_FACTORS = (10, 1000, 100)
# Stands in for an infinite deviance, so that sums of them can be taken apart.
_IMPOSSIBLE = 1e9
# A sample that is charted within this many hours of an infusion may have been drawn during it.
_NEAR_HOURS = 2


class _Predictions:
    def __init__(self, patients: Patients, cloud: Cloud, seed: int) -> None:
        self.patients = patients
        prior = standard_points(_DRAWS, len(patients.root), seed, _STREAM) @ patients.root.T
        self.effects = np.vstack([prior, cloud.effects[systematic(cloud.weights, _DRAWS)]])
        self.deviances = self._deviances()
        ratio = -(self.deviances.sum(0) + patients.constants[0]) / 2 - cloud.log_evidence
        self._base = -np.logaddexp(0, ratio)

    def weights(self, levels: Flags) -> Floats:
        """Of the draws, given these levels."""
        return normalised(self._base - self.deviances[levels].sum(0) / 2)[0]

    def tails(self, factor: float = 1.0) -> Floats:
        """(2, levels, draws): the chance of a value as low as each level times `factor`, and as high."""
        lower, upper = (np.asarray(self.patients.bounds[end]) for end in ("lower", "upper"))
        logged = self.patients.engine.logged
        lower, upper = (np.where(logged, end + np.log(factor), end * factor) for end in (lower, upper))
        # A level that is open on one side keeps its own bounds there: one that fails spoils all after it.
        low = np.exp(-self._deviances(lower=np.where(np.isinf(upper), lower, -np.inf), upper=upper) / 2)
        if (lower == upper).all():
            return np.array([low, 1 - low])
        high = np.exp(-self._deviances(lower=lower, upper=np.where(np.isinf(lower), upper, np.inf)) / 2)
        return np.array(
            [np.where(np.isinf(upper)[:, None], 1, low), np.where(np.isinf(lower)[:, None], 1, high)]
        )

    def _deviances(self, **bounds: Floats) -> Floats:
        return np.minimum(self.patients.level_deviances(self.effects, **bounds), _IMPOSSIBLE)


def level_guards(member: Member) -> list[Guard]:
    patients, cloud = member.patients, member.cloud
    count = int(patients.counts[0])
    if not count:
        return []
    found = _Predictions(patients, cloud, member.request.seed)
    tails, alone = found.tails(), np.eye(count, dtype=bool)
    prior = found.weights(np.zeros(count, bool))
    others = [found.weights(~own) for own in alone]
    by_prior = np.minimum(2 * (tails @ prior).min(0), 1)
    by_others = np.minimum([2 * (tails[:, k] @ others[k]).min() for k in range(count)], 1)
    # One wrong level makes the others look wrong beside it, so only the worst of those is named.
    flagged = by_prior < FALSE_ALARMS / count
    if not flagged.any():
        flagged = alone[by_others.argmin()] & (by_others < FALSE_ALARMS / count)
    guards = []
    for level in np.flatnonzero(flagged).tolist():
        unusual = bool(by_prior[level] < FALSE_ALARMS / count)
        weights = prior if unusual else others[level]
        tail = {"prior_tail": float(by_prior[level]), "leave_one_out_tail": float(by_others[level])}
        high = bool((tails[:, level] @ weights).argmin())
        guards.append(_surprise(member, found, level, weights, high, unusual, tail))
    return guards + _during_infusions(member, flagged)


def _surprise(
    member: Member,
    found: _Predictions,
    level: int,
    weights: Floats,
    high: bool,
    unusual: bool,
    tail: dict[str, float],
) -> Guard:
    request, events = member.request, member.chart.events
    rows, explanations, causes = events.schedule.observations, [], []
    step, value, endpoint = int(rows.step[level]), float(rows.value[level]), int(rows.endpoint[level])
    chances = {f: 2 * (found.tails(1 / f if high else f)[:, level] @ weights).min() for f in _FACTORS}
    if chances[factor := max(chances, key=chances.__getitem__)] >= _PLAUSIBLE:
        explanations.append(f"factor_{factor}")
        causes.append(f"a slip of unit or decimal point by a factor of {factor:,}")
    time, ends = events.schedule.time[step], member.given.ends
    near = (ends > member.given.times) & (
        abs(np.clip(time, member.given.times, ends) - time) <= _NEAR_HOURS * request.hour
    )
    if high and near.any() and step >= member.timeline.steps[0]:
        node = request.model.equations.endpoints[endpoint].prediction
        effects = past_effects(member.timeline, found.patients, 0, found.effects[systematic(weights, 512)])
        peaks = member.timeline.values([node], effects, ends[near])[0, 0].max(1)
        explanations.append("infusion" if value <= 1.25 * spread_of(peaks)[2] else "line")
        causes.append(
            "a sample drawn during the infusion"
            if explanations[-1] == "infusion"
            else "a sample drawn from the infusion's line"
        )
    unit, place = request.model.endpoints[endpoint].unit, events.locate(step)
    message = (
        f"The level of {number(value, 6)}{f' {unit}' if unit else ''} ({place}) is too "
        f"{'high' if high else 'low'} for "
        f"{'these doses in this model' if unusual else 'the model to produce beside the other levels'}. "
        + (f"It would be explained by {', or by '.join(causes)}. " if causes else "")
        + "Check its value, unit and time and the doses before it; set MDV to 1 to leave it out."
    )
    details = {"row": place, "value": value, "side": "high" if high else "low", **tail}
    return Guard("level", True, message, details | {"explanations": explanations})


def _during_infusions(member: Member, flagged: Flags) -> list[Guard]:
    """The curve is steep there, so a few minutes' error in the time is a large one in the estimate."""
    events, ends = member.chart.events, member.given.ends
    steps = events.schedule.observations.step[~flagged]
    times, short = events.schedule.time[steps, None], ends - member.given.times < 6 * member.request.hour
    inside = ((just_before(times) > member.given.times) & (times < just_before(ends)) & short).any(1)
    return [
        Guard(
            "level_in_infusion",
            False,
            f"The level at {events.locate(step)} is charted during an infusion. Check its time, and that it "
            "was not drawn from the same line.",
            {"row": events.locate(step)},
        )
        for step in steps[inside & (steps >= member.timeline.steps[0])].tolist()
    ]
