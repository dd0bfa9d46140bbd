"""Smooth predictions for a few subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.data import Schedule
from kinfold.diagnostics.fitted import Fitted
from kinfold.engine import Engine, predict

_POINTS = 200
# Times are added to every subject, so a large study gets fewer.
_MOST_ADDED_ROWS = 3_000_000


@dataclass(frozen=True, eq=False)
class Curve:
    """One period of one subject, in the model's units. NaN separates stretches that must not be joined."""

    subject: int
    # Counted from 1 among the subject's periods that have samples.
    period: int
    # Positions among the scored rows.
    samples: Indices
    dose_times: Floats
    time: Floats
    # (endpoints, times)
    typical: Floats
    individual: Floats


def curves(fitted: Fitted, subjects: Sequence[int], most_periods: int, endpoint: int | None) -> list[Curve]:
    schedule = fitted.events.schedule
    wanted = (schedule.observations.endpoint == endpoint) | (endpoint is None)
    stretch = _stretches(schedule)
    periods = [
        (subject, number, samples[wanted[samples]])
        for subject in subjects
        for number, samples in enumerate(_periods(fitted, stretch, subject)[:most_periods], 1)
        if wanted[samples].any()
    ]
    if not periods:
        return []
    sampled = [schedule.observations.step[samples] for _, _, samples in periods]
    spans = [np.arange(stretch.searchsorted(stretch[steps[0]]), steps[-1] + 1) for steps in sampled]
    dense = fitted.events.with_times(_grid(schedule, spans)).schedule
    engine, chosen = fitted.engine_for(dense), np.array(subjects, np.int32)
    typical, individual = (
        predict(engine, fitted.nodes, fitted.parameters, effects, chosen)
        for effects in (None, _effects(fitted, engine, chosen))
    )
    dense_stretch = _stretches(dense)
    endpoints = np.arange(len(engine.equations.endpoints), dtype=np.int32)[:, None]
    found = []
    for (subject, number, samples), span in zip(periods, spans, strict=True):
        steps = np.arange(*dense_stretch.searchsorted([stretch[span[0]], stretch[span[-1]] + 1]))
        steps = steps[dense.time[steps] <= schedule.time[span[-1]]]
        places = steps - dense.starts[subject] + typical.starts[list(subjects).index(subject)]
        breaks = np.flatnonzero(np.diff(dense_stretch[steps])) + 1
        lines = (fitted.read(each, "prediction", endpoints, places) for each in (typical, individual))
        drawn = (np.insert(values, breaks, np.nan, axis=-1) for values in (dense.time[steps], *lines))
        found.append(Curve(subject, number, samples, schedule.time[span][schedule.dose[span] >= 0], *drawn))
    return found


def _stretches(schedule: Schedule) -> Indices:
    """Per step, a number that rises wherever the states are replaced: at a reset or a steady-state dose."""
    steady = np.append(schedule.doses.steady, 0)[schedule.dose] == 1
    return np.cumsum((schedule.reset > 0) | steady, dtype=np.int32)


def _periods(fitted: Fitted, stretch: Indices, subject: int) -> list[Indices]:
    """A subject's samples by stretch. Sparse visits on one clock stay together: alone each is a dot."""
    schedule = fitted.events.schedule
    samples = np.arange(*fitted.subject.searchsorted([subject, subject + 1]), dtype=np.int32)
    if not len(samples):
        return []
    steps = schedule.observations.step[samples]
    apart = np.diff(stretch[steps]) > 0
    if len(samples) < 3 * (apart.sum() + 1):
        restarts = np.append(0, np.cumsum(np.diff(schedule.time[steps[0] : steps[-1] + 1]) < 0))
        apart = np.diff(restarts[steps - steps[0]]) > 0
    return np.split(samples, np.flatnonzero(apart) + 1)


def _grid(schedule: Schedule, spans: list[Indices]) -> Floats:
    parts = [np.empty(0)]
    for span in spans:
        start, stop = schedule.time[span[0]], schedule.time[span[-1]]
        if stop > start:
            # Powers of 2, so that the subjects share most of their times.
            spacing = 2.0 ** np.floor(np.log2((stop - start) / _POINTS))
            doses = schedule.time[span][schedule.dose[span] >= 0][-_POINTS:]
            even = np.arange(np.ceil(start / spacing), stop / spacing) * spacing
            early = (doses[-3:, None] + np.arange(1, 16) * spacing / 4).ravel()
            # The trough just before a bolus, without which its jump would be drawn as a slope.
            parts += [even, early, doses - spacing / 1024]
    grid = np.unique(np.concatenate(parts))
    allowed = max(_MOST_ADDED_ROWS // int(schedule.reset.sum()), 1)
    return grid[:: len(grid) // allowed + 1]


def _effects(fitted: Fitted, engine: Engine, subjects: Indices) -> Floats:
    """In the layout of a schedule with added times, which may reach further ADDL doses."""
    old, new = fitted.engine.layout, engine.layout
    same = (old.effect[:, None] == new.effect) & (old.occasion[:, None] == new.occasion)
    return np.asarray(fitted.effects[subjects] @ same)
