"""What in a patient's doses and covariates should be checked before the advice is followed."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from kinfold.analyses.dosing.records import Current, Guard, Regimen
from kinfold.analyses.dosing.regimens import Given, Present
from kinfold.analyses.dosing.request import Request, number
from kinfold.data.ward import Chart
from kinfold.units import parse_unit

_STALE_HOURS = 72
_OVERDUE = 1.5
# As for creatinine in the KDIGO definition of acute kidney injury (2012).
_UNSTABLE, _UNSTABLE_HOURS = 1.5, 168
# More than a loading dose, and less than a slipped decimal point.
_ODD_DOSE = 5
_LONG_HOURS, _RUNNING_HOURS = 6, 2


def covariate_guards(request: Request, chart: Chart, interval: float) -> Iterator[Guard]:
    # Age, height and categories do not move within a course.
    lasting, schedule = [parse_unit(unit).dimension for unit in ("h", "m")], chart.events.schedule
    ago = chart.now - schedule.time[schedule.row >= 0]
    for need in request.model.covariates:
        if need.levels or (need.unit and parse_unit(need.unit).dimension in lasting):
            continue
        age = chart.now - chart.covariates[need.name].stated
        if age > max(_STALE_HOURS * request.hour, 2 * interval):
            message = (
                f"{need.name} is {request.span(age)} old, and is taken to stay as it was. Add a newer value."
            )
            yield Guard("stale", False, message, {"name": need.name, "age": age})
        values = chart.events.covariate_columns[need.name][
            (ago >= 0) & (ago <= _UNSTABLE_HOURS * request.hour)
        ]
        if len(values) and values.min() > 0:
            latest, furthest = float(values[-1]), float(values[abs(np.log(values / values[-1])).argmax()])
            if max(latest / furthest, furthest / latest) >= _UNSTABLE * (1 - 1e-9):
                unit, factor = chart.events.table_unit(need.name) or (need.unit, 1)
                before, now = (number(each / factor, 4) for each in (furthest, latest))
                message = (
                    f"{need.name} has gone from {before} to {now}"
                    f"{f' {unit}' if unit else ''} within a week, and is taken to stay there. "
                    "While it moves there is no steady state: measure it and the level again soon."
                )
                yield Guard("unstable", False, message, {"name": need.name, "from": furthest, "to": latest})


def running_guards(request: Request, chart: Chart, given: Given, current: Current | None) -> Iterator[Guard]:
    """The next dose waits for an infusion's end, which must not be read as advice to let it run."""
    left = float(given.ends.max(initial=-np.inf)) - chart.now
    if current and left > _RUNNING_HOURS * request.hour and (current.above or 0) > 0.5:
        message = (
            f"An infusion has {request.span(left)} still to run, and is probably too much. The advice takes "
            "it to run to its end. If you stop it, shorten its row and ask again."
        )
        yield Guard("running", False, message, {"left": left})


def dose_guards(
    request: Request, chart: Chart, given: Given, present: Present | None, best: Regimen
) -> Iterator[Guard]:
    if present is None:
        return
    if (since := chart.now - present.last) > _OVERDUE * (present.interval or best.interval):
        message = (
            f"The last dose in the table was {request.span(since)} ago. The advice takes it that none was "
            "given since; if any was, add it."
        )
        yield Guard("overdue", False, message, {"since": since})
    rows = Counter(zip(given.times.tolist(), given.amounts.tolist(), given.routes, strict=True))
    for time, amount, _ in [row for row, count in rows.items() if count > 1][-1:]:
        message = (
            f"{_dose(request, chart, present, time, amount)} is charted twice, and counts twice. Check it."
        )
        yield Guard("dose", False, message, {"time": time, "amount": amount})
    # A bolus and the day-long infusion after it are not alike.
    kinds = [(route.state, route.infusion > _LONG_HOURS * request.hour) for route in given.routes]
    alike = np.array([kind == kinds[-1] for kind in kinds])
    amounts, times = given.amounts[alike], given.times[alike]
    # A single dose can only be held against the regimen, and the change guard speaks if it is small.
    single = len(amounts) == 1
    usual = best.amount if single else float(np.quantile(amounts, 0.5, method="lower"))
    ratios = amounts / usual if single else np.maximum(amounts / usual, usual / amounts)
    if ratios[odd := int(ratios.argmax())] > _ODD_DOSE and (best.probability >= 0.01 or not single):
        amount, time = float(amounts[odd]), float(times[odd])
        message = (
            f"{_dose(request, chart, present, time, amount)} is {number(amount / usual)} times "
            f"{'the most probable' if single else 'the usual'} amount. Check it, as the advice counts on it."
        )
        yield Guard("dose", False, message, {"time": time, "amount": amount})


def _dose(request: Request, chart: Chart, present: Present, time: float, amount: float) -> str:
    into = request.model.states[present.route.state].name
    return f"The dose of {request.amount(amount, into)} at {chart.text(time) or f'time {time:g}'}"
