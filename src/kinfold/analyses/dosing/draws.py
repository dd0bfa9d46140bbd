"""Draws of one patient's effects, and of the population's, as a timeline lays them out."""

from dataclasses import dataclass

import numpy as np

from kinfold.analyses.dosing.records import QUANTILES, Interval
from kinfold.arrays import Floats
from kinfold.estimate.individual import Cloud, Patients
from kinfold.estimate.individual.patients import standard_points
from kinfold.simulation.timeline import Timeline

# Apart from those of the posterior's own points.
_FRESH, _POPULATION = 101, 102


@dataclass(frozen=True, eq=False)
class Draws:
    effects: Floats
    weights: Floats

    @staticmethod
    def equal(effects: Floats) -> "Draws":
        return Draws(effects, np.full(len(effects), 1 / len(effects)))


def past_effects(timeline: Timeline, patients: Patients, subject: int, effects: Floats) -> Floats:
    """Rows of a cloud's effects, with 0 for the occasions that it knows nothing of."""
    return np.asarray(effects @ _matches(timeline, patients, subject))


def with_new_occasions(
    timeline: Timeline, patients: Patients, subject: int, past: Floats, seed: int
) -> Floats:
    """Rows in the order of a key pair evenly with Sobol points in theirs (Gerber and Chopin 2015)."""
    fresh = np.flatnonzero(~_matches(timeline, patients, subject).any(0))[::-1]
    if not len(fresh):
        return past
    return np.asarray(
        past + standard_points(len(past), len(fresh), seed, _FRESH) @ _root(timeline)[:, fresh].T
    )


def population_effects(timeline: Timeline, count: int, seed: int) -> Floats:
    return np.asarray(standard_points(count, len(timeline.layout), seed, _POPULATION) @ _root(timeline).T)


def thinned_along(cloud: Cloud, count: int, first: Floats, second: Floats) -> Floats:
    """Evenly spread over two keys: bands of the first are walked up and down the second in turn."""
    order, band = first.argsort(), np.empty(len(first))
    band[order] = np.floor((cloud.weights[order].cumsum() - cloud.weights[order] / 2) * np.sqrt(count))
    rank = np.empty(len(first))
    rank[second.argsort()] = np.arange(len(first)) / len(first)
    return cloud.thinned(count, 2 * band + np.where(band % 2, 1 - rank, rank))


def spread_of(values: Floats) -> Floats:
    """(QUANTILES, ...) over a first axis of equally weighted draws. Any that failed count as highest."""
    ordered = np.sort(np.moveaxis(values, 0, -1))
    return np.moveaxis(ordered[..., (np.array(QUANTILES) * len(values)).astype(int)], -1, 0)


def interval_of(values: Floats) -> Interval:
    return Interval(*spread_of(values).tolist())


def _matches(timeline: Timeline, patients: Patients, subject: int) -> Floats:
    """(the cloud's entries, the timeline's): 1 where both are one effect on one occasion."""
    old, new = patients.engine.layout, timeline.layout
    same = (old.effect[:, None] == new.effect) & (old.occasion[:, None] == new.occasion)
    return np.asarray(same & old.present[subject][:, None], float)


def _root(timeline: Timeline) -> Floats:
    model, layout = timeline.model, timeline.layout
    sds = np.array([effect.sd for effect in model.effects])
    root = sds[:, None] * np.linalg.cholesky(model.effect_correlation())
    return np.asarray(
        root[np.ix_(layout.effect, layout.effect)] * (layout.occasion[:, None] == layout.occasion)
    )
