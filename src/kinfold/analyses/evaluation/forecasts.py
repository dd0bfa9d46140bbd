"""Each level as it would have been forecast from the levels before it, by one model or by several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.analyses.evaluation.cuts import Rules, cut_events, plan_forecasts
from kinfold.analyses.evaluation.draws import draw_ahead, informed_effects
from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import Events
from kinfold.engine import require_solved
from kinfold.engine.distributions import NOISES
from kinfold.engine.effects import layout_of
from kinfold.errors import AnalysisError
from kinfold.estimate.individual import Patients, find_peaks
from kinfold.estimate.individual.mixture import Scheme, Support, model_weights, supports
from kinfold.model import Model

# A forecast's distribution is kept as these quantiles, which stand for equally likely values.
SHARES = (np.arange(50) + 0.5) / 50
# The 5th and 95th percentiles among them.
INTERVAL = [2, 47]
# Cuts in a batch, times one more than their random effects. It bounds memory and the wait after Ctrl-C.
_BATCH = 2400


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One entry per forecast, by row and then horizon. Values are in the unit of the table's DV."""

    # The level's position in `Events.frame`.
    row: Indices
    horizon: Indices
    # How many levels were used.
    used: Indices
    # From the MAP.
    point: Floats
    # (forecasts, SHARES): of the level as it would be measured.
    quantiles: Floats
    # At horizon 1, the log of the forecast's density at the level, or of its mass beyond a limit. Else NaN.
    score: Floats
    # The fields of `Support`, from the levels used.
    support: Floats

    @property
    def keys(self) -> Any:
        return self.row.astype(np.int64) << 16 | self.horizon

    def chosen(self, entries: Flags | Indices) -> "Forecasts":
        return Forecasts(*(column[entries] for column in vars(self).values()))

    @staticmethod
    def joined(parts: Sequence["Forecasts"]) -> "Forecasts":
        every = Forecasts(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        return every.chosen(every.keys.argsort())


def forecast(
    model: Model, events: Events, machine: jit.Machine, rules: Rules, seed: int
) -> tuple[Forecasts, Floats]:
    """With each subject's MAP effects from all of its levels. The levels must be of one endpoint."""
    plan, schedule = plan_forecasts(model, events, rules), events.schedule
    (subject, first, stop, extra, frozen), (level, horizon, cut, closing) = plan.cuts.T, plan.asks.T
    steps, endpoint = schedule.observations.step, int(schedule.observations.endpoint[0])
    noise, factor = NOISES[model.equations.endpoints[endpoint].distribution], events.dv_factors[endpoint]
    ends = np.where(extra >= 0, steps[extra], frozen)
    np.maximum.at(ends, cut, steps[level])

    layout = layout_of(model.equations, schedule)
    entries = {pair: k for k, pair in enumerate(zip(layout.effect, layout.occasion, strict=True))}
    modes, support = np.zeros((len(ends), len(layout))), np.empty((len(ends), 3))
    point, quantiles = np.empty(len(level)), np.empty((len(level), len(SHARES)))
    # Like lengths go together, so that a batch has no more occasions than it needs.
    order = np.argsort(ends - schedule.starts[subject], kind="stable")
    for batch in np.array_split(order, -(-len(order) * (len(layout) + 1) // _BATCH)):
        known, source = cut_events(events, plan.cuts[batch], ends[batch], plan.freezes)
        patients = Patients(model, known, machine)
        patients.varying = informed_effects(patients)
        peaks = find_peaks(patients)
        require_solved(peaks.best.outcome, lambda step: events.locate(int(source[step])))  # noqa: B023
        place = np.full(len(ends), -1)
        place[batch] = np.arange(len(batch))
        asked = np.flatnonzero(place[cut] >= 0)
        owner = place[cut[asked]]
        wanted = known.schedule.starts[owner] + steps[level[asked]] - schedule.starts[subject[cut[asked]]]
        ahead = draw_ahead(patients, peaks, wanted, endpoint, seed)
        with np.errstate(over="ignore", invalid="ignore"):
            measured = noise.draw(ahead.drawn[0], ahead.drawn[1], ahead.drawn[2], ahead.uniform[owner])
        point[asked], quantiles[asked] = ahead.at_mode[0], _quantiles(measured, ahead.weights[owner])
        support[batch] = np.transpose(
            [*vars(supports(patients, ahead.log_evidence, peaks.best.deviance)).values()]
        )
        own = patients.engine.layout
        columns = [entries[pair] for pair in zip(own.effect, own.occasion, strict=True)]
        modes[batch[:, None], columns] = peaks.best.point @ patients.root.T
    if not (defined := np.isfinite(point + quantiles.sum(1))).all():
        raise AnalysisError(
            f"{events.locate(int(steps[level[defined.argmin()]]))}: the forecast is undefined."
        )

    effects = np.zeros((len(schedule.subjects), len(layout)))
    effects[subject[plan.whole]] = modes[plan.whole]
    # The density of a level given the others is a ratio of evidences. Each has draws around its own mode,
    # so the score is as accurate for a level far out in the forecast's tail as for any other.
    score = np.where(closing >= 0, support[closing, 0] - support[cut, 0], np.nan)
    found = horizon, (stop - first)[cut], point / factor, quantiles / factor, score, support[cut]
    return Forecasts(schedule.row[steps[level]], *found), effects


def shared(each: Sequence[Forecasts]) -> list[Forecasts]:
    """Only the forecasts that all have made."""
    keys, counts = np.unique(np.concatenate([one.keys for one in each]), return_counts=True)
    return [one.chosen(np.isin(one.keys, keys[counts == len(each)])) for one in each]


def combined(each: Sequence[Forecasts], scheme: Scheme, *, select: bool) -> tuple[Forecasts, Floats]:
    """The mixture of `shared` forecasts, and its weights, which come from the levels used and no others."""
    from scipy.special import logsumexp

    weights = model_weights([Support(*one.support.T) for one in each], scheme, select=select)
    quantiles = np.empty_like(each[0].quantiles)
    for start in range(0, len(quantiles), _BATCH):
        part = slice(start, start + _BATCH)
        pooled = np.hstack([one.quantiles[part] for one in each])
        quantiles[part] = _quantiles(pooled, weights.T[part].repeat(len(SHARES), axis=1) / len(SHARES))
    point = (weights * [one.point for one in each]).sum(0)
    score = np.asarray(logsumexp([one.score for one in each], 0, weights))
    like = each[0]
    return Forecasts(
        like.row, like.horizon, like.used, point, quantiles, score, np.nan * like.support
    ), weights


def _quantiles(values: Floats, weights: Floats) -> Floats:
    """Of each row. A draw for which the model fails, which is NaN, does not count."""
    order = values.argsort(axis=1)
    values, weights = (np.take_along_axis(each, order, 1) for each in (values, weights))
    weights = np.where(np.isfinite(values), weights, 0)
    middles = weights.cumsum(1) - weights / 2
    found = np.full((len(values), len(SHARES)), np.nan)
    for row, (own, counts, total) in enumerate(zip(values, weights > 1e-9, weights.sum(1), strict=True)):
        if total > 0.5:
            found[row] = np.interp(SHARES * total, middles[row, counts], own[counts])
    return found
