"""What a table measures and when, the subjects that stand for the rest, and denser versions of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data import Events
from kinfold.data.schedule import Schedule
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.simulation import sampling_rows

_CONTRASTING_SUBJECTS = 4
_MOST_SAMPLES = 500
_MOST_FILLED_PERIODS = 4


@dataclass(frozen=True)
class Design:
    schedule: Schedule
    # (endpoints, steps)
    sampled: Flags
    # Per step: whether `excerpt` added it.
    added: Flags


def design_of(model: Model, table: Events, times: Floats | None) -> tuple[Events, Design, list[str]]:
    """The measured rows, or in a table without measurements the planned ones; and any added times."""
    import pandas as pd

    events = table if times is None else table.with_times(times)
    schedule, warnings = events.schedule, []
    observations, steps = schedule.observations, np.flatnonzero(schedule.row >= 0)
    taken = np.zeros(len(schedule.time), bool)
    if len(observations.step):
        taken[observations.step[observations.censoring == 0]] = True
        if censored := np.count_nonzero(observations.censoring):
            warnings.append(f"The {censored:,} censored samples are left out, although they say a little.")
    else:
        planned = events.is_observation
        if "MDV" in events.headers:
            kept = (
                pd.to_numeric(events.frame[events.headers["MDV"]], errors="coerce").fillna(0).to_numpy() == 0
            )
            planned = planned & kept if (planned & kept).any() else planned
        taken[steps] = planned
    if times is not None and len(times):
        # An added row is the last at its time, which may have been rounded to that of another row.
        ordered, clock = np.sort(times), schedule.time
        nearest = ordered[((ordered[1:] + ordered[:-1]) / 2).searchsorted(clock)]
        last = np.append((np.diff(clock) != 0) | (schedule.reset[1:] > 0), True)
        taken[steps] |= sampling_rows(events) & (last & np.isclose(clock, nearest, 1e-12, 0))[steps]
    if not taken.any():
        raise InputError(
            f"{events.name} has no samples to judge. Add rows with EVID 0, which need no DV, or give "
            "their times, as in --times 0.5h,1h,2h,4h,8h,24h."
        )
    endpoint = np.full(len(taken), -1)
    endpoint[steps] = events.endpoint
    if (taken & (endpoint < 0)).any():
        warnings.append("Samples without a DVID are taken to measure every endpoint.")
    sampled = taken & ((endpoint < 0) | (endpoint == np.arange(len(model.endpoints))[:, None]))
    return events, Design(schedule, sampled, np.zeros_like(taken)), warnings


def contrasting_subjects(design: Design) -> list[int]:
    """The most ordinary subject, then in turn the one least like those so far in doses and covariates."""
    schedule, firsts = design.schedule, design.schedule.starts[:-1]
    doses, steps = schedule.doses, np.flatnonzero(schedule.dose >= 0)
    entries, receiver = schedule.dose[steps], schedule.subject_of(steps)
    routes, route = np.unique(
        4 * doses.state + 2 * ((doses.rate != 0) | (doses.duration != 0)) + (doses.steady > 0),
        return_inverse=True,
    )
    amounts = np.zeros((len(firsts), len(routes)))
    np.maximum.at(amounts, (receiver, route[entries]), doses.amount[entries])
    features = np.column_stack(
        [
            amounts,
            amounts > 0,
            np.bincount(receiver, minlength=len(firsts)),
            schedule.contexts.covariates[schedule.own[firsts]],
            np.add.reduceat(design.sampled, firsts, axis=1, dtype=int).T,
            np.maximum.reduceat(schedule.time, firsts) - np.minimum.reduceat(schedule.time, firsts),
        ]
    )
    candidates = np.flatnonzero(np.logical_or.reduceat(design.sampled.any(0), firsts))
    features = features[candidates] / np.maximum(np.ptp(features[candidates], axis=0), 1e-300)
    features[:, np.ptp(features, axis=0) == 0] = 0
    chosen = [int(abs(features - np.median(features, axis=0)).sum(1).argmin())]
    while len(chosen) < _CONTRASTING_SUBJECTS:
        distance = np.min([abs(features - features[each]).sum(1) for each in chosen], axis=0)
        if not distance.any():
            break
        chosen.append(int(distance.argmax()))
    return [int(candidates[each]) for each in chosen]


def evenly(start: float, end: float, doses: Floats) -> Floats:
    """For a plot: closer at first, where curves change fastest."""
    return start + (end - start) * np.linspace(0, 1, 61)[1:-1] ** 2


def densely(start: float, end: float, doses: Floats) -> Floats:
    """Every time scale after the first doses and the last, down to a ten-thousandth of the period."""
    span = end - start or 1.0
    anchors = np.unique([start, *doses[:2], *doses[-1:]])
    times = (anchors[:, None] + span * np.geomspace(1e-4, 0.9, 32)).ravel()
    times = np.append(times, start + span * np.linspace(0.07, 0.97, 12))
    return np.unique(times[times < start + span])


def excerpt(
    design: Design,
    subjects: Sequence[int],
    fill: Callable[[float, float, Floats], Floats],
    most_samples: int = _MOST_SAMPLES,
) -> Design:
    """These subjects alone, with the times that `fill` gives for a period's start, end and doses."""
    table = design.schedule
    sources, contexts, times, flags = [], [], [], []
    sampled = design.sampled.copy()
    for subject in subjects:
        steps = np.arange(table.starts[subject], table.starts[subject + 1])
        for row in sampled:
            own = steps[row[steps]]
            if len(own) > most_samples:
                row[own] = False
                row[own[np.linspace(0, len(own) - 1, most_samples).round().astype(int)]] = True
        before, new, held = [], [], []
        periods = [p for p in np.split(steps, np.flatnonzero(table.reset[steps])[1:]) if sampled[:, p].any()]
        for period in periods[:_MOST_FILLED_PERIODS]:
            clock = table.time[period]
            new.append(fill(clock[0], clock[-1], clock[table.dose[period] >= 0]))
            places = clock.searchsorted(new[-1], side="right")
            before.append(period[0] - steps[0] + places)
            # An added time has the covariates of the interval that it lies in.
            held.append(np.append(table.held[period], table.own[period[-1]])[places])
        where = np.concatenate(before)
        source = np.insert(steps, where, steps[where - 1])
        added = np.insert(np.zeros(len(steps), bool), where, True)
        # A row that is no sample, event or change of covariates only costs time.
        idle = (table.dose[source] < 0) & (table.reset[source] == 0) & ~sampled[:, source].any(0) & ~added
        kept = ~(idle & (np.ptp(table.held[steps]) == 0))
        sources.append(source[kept])
        flags.append(added[kept])
        times.append(np.insert(table.time[steps], where, np.concatenate(new))[kept])
        contexts.append(np.insert(table.held[steps], where, np.concatenate(held))[kept])
    source, added, context = (np.concatenate(each) for each in (sources, flags, contexts))
    schedule = replace(
        table,
        subjects=tuple(table.subjects[subject] for subject in subjects),
        starts=np.cumsum([0, *map(len, sources)], dtype=np.int32),
        time=np.concatenate(times),
        row=np.where(added, -1, table.row[source]),
        reset=np.where(added, 0, table.reset[source]),
        dose=np.where(added, -1, table.dose[source]),
        held=context,
        own=np.where(added, context, table.own[source]),
    )
    return Design(schedule, sampled[:, source] & ~added, added)
