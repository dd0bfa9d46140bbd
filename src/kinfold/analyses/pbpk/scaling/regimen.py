"""The one regimen that a table of adults stands for, and the adults who had it."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.data import Events
from kinfold.data.schedule import Schedule
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.units import conversion

# Later than any repeat of a dose.
_FOREVER = 1e9
# A dose that fewer of the subjects share is one of many, as when all are dosed per kg.
_COMMON = 0.25


class Series(NamedTuple):
    """Equal doses at equal intervals. `time` is from the regimen's first dose."""

    time: float
    state: int
    amount: float
    # Of an infusion; else 0, or the code of a modelled rate or duration.
    duration: float
    interval: float
    steady: int
    doses: int

    @property
    def times(self) -> Floats:
        return np.asarray(self.time + self.interval * np.arange(self.doses))


@dataclass(frozen=True)
class Regimen:
    series: tuple[Series, ...]
    # The times of the first row and of the first dose.
    opening: float
    start: float
    # 24 hours, in the model's unit.
    day: float
    # The adults who had it, and each subject's step of the first dose, or -1.
    subjects: Indices
    first_doses: Indices
    is_median: bool

    @property
    def amount(self) -> float:
        """Of the last dose, which is the maintenance dose where there is a loading one."""
        return max(self.series, key=lambda each: (each.times[-1], each.amount)).amount

    @property
    def is_repeated(self) -> bool:
        times = self._times
        return bool(
            any(each.steady for each in self.series)
            or len(times) > 2
            or (len(times) == 2 and times[1] >= self.day / 4)
        )

    @property
    def window(self) -> tuple[float, float]:
        """The last dosing interval, or the last 24 hours of uneven doses; after one course, the first 24."""
        if not self.is_repeated:
            return self.start, self.start + self.day
        times, last = self._times, max(self.series, key=lambda each: each.times[-1])
        running = [each for each in self.series if each.times[-1] + each.interval > times[-1]]
        length = max(
            (each.interval for each in running), default=float(times[-1] - times[:-1].max(initial=0))
        )
        end = min((each.times[-1] + each.interval for each in running), default=times[-1] + length)
        last_day = times[times > times[-1] - self.day * (1 - 1e-9)]
        if len(running) < 2 and last.time > 0 and last.doses * length < self.day and not last.steady:
            length, end = self.day, last_day[0] + self.day
        return self.start + max(float(end - length), 0), self.start + float(end)

    @property
    def _times(self) -> Floats:
        return np.unique(np.concatenate([each.times for each in self.series]))

    def described(self, model: Model) -> str:
        time = f" {model.time_unit or 'h'}"
        parts = []
        for each in self.series[:4]:
            state = model.states[each.state]
            text = f"{each.amount:.4g}{f' {state.unit}' if state.unit else ''} into {state.name}"
            text += f" over {each.duration:.3g}{time}" * (each.duration > 0)
            text += f" every {each.interval:g}{time}" * (each.interval > 0)
            text += " at steady state" if each.steady else f", {each.doses} times" * (each.doses > 1)
            parts.append(text + f" from {each.time:g}{time}" * (each.time > 0))
        more = f"; and {len(self.series) - 4} more" * (len(self.series) > 4)
        return "; ".join(parts) + more + ", once" * (len(self.series) == 1 and not self.is_repeated)


def regimen_of(model: Model, events: Events) -> Regimen:
    """The commonest in the subjects' first dosed periods, with its commonest amount, or else the median."""
    schedule = events.with_times([_FOREVER]).schedule
    steps = [_first_doses(schedule, subject) for subject in range(len(schedule.subjects))]
    own = {subject: _series(schedule, doses) for subject, doses in enumerate(steps) if len(doses)}
    own = {subject: series for subject, series in own.items() if all(each.amount > 0 for each in series)}
    if not own:
        raise InputError(
            f"{events.name} has no regimen to scale. Give the adult's doses as rows with an AMT above 0."
        )
    shapes = {subject: _shape(series) for subject, series in own.items()}
    shape = Counter(shapes.values()).most_common(1)[0][0]
    amounts = {subject: own[subject][0].amount for subject in own if shapes[subject] == shape}
    amount, count = Counter(amounts.values()).most_common(1)[0]
    is_median = len(amounts) > 1 and (count == 1 or count < _COMMON * len(amounts))
    subjects = [subject for subject in amounts if is_median or amounts[subject] == amount]
    first = subjects[0]
    factor = float(np.median(list(amounts.values()))) / amounts[first] if is_median else 1.0
    step = steps[first][0]
    regimen = Regimen(
        series=tuple(each._replace(amount=each.amount * factor) for each in own[first]),
        opening=float(schedule.time[np.flatnonzero(schedule.reset[: step + 1])[-1]]),
        start=float(schedule.time[step]),
        day=24 * conversion("h", model.time_unit or "h"),
        subjects=np.array(subjects, np.int32),
        first_doses=np.empty(0, np.int32),
        is_median=is_median,
    )
    plain = (_first_doses(events.schedule, subject) for subject in range(len(steps)))
    return replace(regimen, first_doses=np.array([x[0] if len(x) else -1 for x in plain], np.int32))


def _first_doses(schedule: Schedule, subject: int) -> Indices:
    steps = np.arange(*schedule.starts[subject : subject + 2], dtype=np.int32)
    period, dosed = schedule.reset[steps].cumsum(), schedule.dose[steps] >= 0
    return np.asarray(steps[dosed & (period == period[dosed.argmax()])])


def _series(schedule: Schedule, steps: Indices) -> list[Series]:
    doses, entry = schedule.doses, schedule.dose[steps]
    amount, rate = doses.amount[entry], doses.rate[entry]
    duration = np.where(
        rate > 0, amount / np.where(rate > 0, rate, 1), np.where(rate < 0, rate, doses.duration[entry])
    )
    steady = doses.steady[entry]
    time = (schedule.time[steps] - schedule.time[steps[0]]).round(9)
    columns = (time, doses.state[entry], amount, duration, doses.interval[entry] * (steady > 0), steady)
    singles = [Series._make((*row, 1)) for row in zip(*(column.tolist() for column in columns), strict=True)]
    found: list[Series] = []
    for _, alike in groupby(sorted(singles, key=lambda x: x[1:4]), key=lambda x: x[1:4]):
        first, *later = alike
        found.append(first)
        for dose in later:
            gap = round(dose.time - float(found[-1].times[-1]), 9)
            if dose.steady or not gap or (found[-1].interval and abs(gap - found[-1].interval) > 1e-7):
                found.append(dose)
            else:
                found[-1] = found[-1]._replace(interval=found[-1].interval or gap, doses=found[-1].doses + 1)
    # A steady state that others are added to goes on, so that one whole interval has them all.
    until = max((each.time + each.interval for each in found if each.steady == 2), default=0)
    found = [
        x._replace(doses=max(x.doses, math.ceil((until - x.time) / x.interval - 1e-9)))
        if x.steady and x.interval
        else x
        for x in found
    ]
    return sorted(found, key=lambda each: (each.time, each.steady != 1))


def _shape(series: list[Series]) -> tuple[Series, ...]:
    """What regimens share that differ only in their dose."""
    return tuple(
        x._replace(amount=round(x.amount / series[0].amount, 3), duration=float(f"{x.duration:.3g}"))
        for x in series
    )
