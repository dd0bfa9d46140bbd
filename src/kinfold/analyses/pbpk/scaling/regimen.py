"""The one regimen that a table of adults stands for, and the adults who had it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
# The share of an interval by which a dose may be early or late, and still be on schedule.
_LATE = 0.1
# Among which a cycle is looked for.
_MOST_DOSES = 200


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
    def last(self) -> Series:
        """With the last dose, which is the maintenance dose where there is a loading one."""
        return max(self.series, key=lambda each: (each.times[-1], each.amount))

    @property
    def amount(self) -> float:
        return self.last.amount

    @property
    def is_repeated(self) -> bool:
        """Doses within six hours are one course."""
        return any(each.steady or each.times[-1] >= self.day / 4 for each in self.series)

    @property
    def end(self) -> float:
        """Of the last dose or infusion."""
        return self.start + max(float(each.times[-1]) + max(each.duration, 0) for each in self.series)

    @cached_property
    def window(self) -> tuple[float, float]:
        """The last dosing interval, or the last cycle of uneven doses; after one course, the first day."""
        if not self.is_repeated:
            return self.start, self.start + self.day
        last = max(each.times[-1] for each in self.series)
        running = [each for each in self.series if each.times[-1] + each.interval > last]
        if any(each.steady for each in running):
            end = min(each.times[-1] + each.interval for each in running)
            begin = max(end - max(each.interval for each in running), 0)
        else:
            begin, end = _last_cycle(self.series, 7 * self.day)
        return self.start + float(begin), self.start + float(end)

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
        is_single = len(self.series) == self.series[0].doses == 1 and not self.is_repeated
        return "; ".join(parts) + more + ", once" * is_single


def _last_cycle(series: Sequence[Series], longest: float) -> tuple[float, float]:
    """Of the patterns that the last doses repeat, the shortest of those that reach furthest back."""
    given = defaultdict(list)
    for each in series:
        for time in each.times[-_MOST_DOSES:].round(7).tolist():
            given[time].append((each.state, each.amount))
    times = np.array(sorted(given)[-_MOST_DOSES:])
    doses = [sorted(given[time]) for time in times]
    count, period, reach = 1, times[-1] - times[-2], 0
    for k in range(1, len(times) // 2 + 1):
        lags = (times[k:] - times[:-k])[::-1]
        usual = np.median(lags[: max(k, 3)])
        is_alike = np.array([x == y for x, y in zip(doses[k:], doses, strict=False)])[::-1]
        run = int(np.cumprod(is_alike & (abs(lags - usual) <= _LATE * usual / k)).sum())
        if run >= k and run + k > reach and (k == 1 or usual <= longest * (1 + _LATE / k)):
            count, period, reach = k, np.median(lags[:run]), run + k
    return times[-count], round(times[-count] + period, 9)


def regimen_of(model: Model, events: Events) -> Regimen:
    """The commonest in the subjects' first dosed periods, with its commonest amount, or else the median."""
    schedule = events.with_times([_FOREVER]).schedule
    day = 24 * conversion("h", model.time_unit or "h")
    steps = [_first_doses(schedule, subject) for subject in range(len(schedule.subjects))]
    own = {subject: _series(schedule, doses, day) for subject, doses in enumerate(steps) if len(doses)}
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
        day=day,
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


def _series(schedule: Schedule, steps: Indices, day: float) -> list[Series]:
    doses, entry = schedule.doses, schedule.dose[steps]
    amount, rate, steady = doses.amount[entry], doses.rate[entry], doses.steady[entry]
    # An endless infusion is the same as one a day that lasts all day.
    is_endless = (steady > 0) & (amount == 0) & (rate > 0)
    amount, interval = (
        np.where(is_endless, rate * day, amount),
        np.where(is_endless, day, doses.interval[entry]),
    )
    duration = np.where(
        rate > 0, amount / np.where(rate > 0, rate, 1), np.where(rate < 0, rate, doses.duration[entry])
    )
    time = (schedule.time[steps] - schedule.time[steps[0]]).round(9)
    columns = (time, doses.state[entry], amount, duration, interval * (steady > 0), steady)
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
