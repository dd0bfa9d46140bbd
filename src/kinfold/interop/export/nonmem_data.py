"""What NONMEM needs in its data besides the events.

It advances to each record with that record's values. So whatever holds otherwise between rows becomes a
column or a further record, and the code stays free of variables that remember.
"""

from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.data.runs import latest
from kinfold.data.schedule import MODELLED_DURATION
from kinfold.interop.export.dataset import Dataset
from kinfold.interop.export.flat import Flat

_EVENT_COLUMNS = ("@AMT", "@CMT", "@RATE", "@DUR", "@SS", "@II", "@DV", "@CENS", "@LIMIT", "@BOUNDED")


def derived_columns(flat: Flat) -> dict[str, str]:
    """With what each must hold."""
    found = {}
    read = flat.reach(flat.derivatives.values())
    for need in flat.model.covariates:
        if need.between == "linear" and need.name in read:
            found[f"{need.name}#slope"] = f"the slope of {need.name} since the record before"
            found["time#row"] = "a copy of TIME"
    for state in flat.derivatives:
        if f"{state}#dose" in flat.uses:
            found[f"{state}#dose"] = f"the last AMT into {state} above this record, since any reset; else 0"
        if f"{state}#since" in flat.uses:
            found[f"{state}#time"] = f"the TIME of the last dose into {state} above this record"
            found[f"{state}#given"] = "1 if there is such a dose since any reset; else 0"
    return found


def nonmem_dataset(flat: Flat, events: Events, data: Dataset) -> Dataset:
    schedule, model = events.schedule, flat.model
    found: dict[str, Floats] = {"time#row": schedule.time}
    for position, need in enumerate(model.covariates):
        found[f"{need.name}#slope"] = schedule.contexts.slopes[schedule.held, position]
    for position, state in enumerate(flat.derivatives, 1):
        if flat.history(state):
            dosed, starts = data.columns["@CMT"] == position, schedule.reset == 1
            last = np.roll(latest(dosed | starts), 1)
            given = dosed[last] & ~starts
            found[f"{state}#dose"] = np.where(given, data.columns["@AMT"][last], 0)
            found[f"{state}#time"] = np.where(given, schedule.time[last], 0)
            found[f"{state}#given"] = given.astype(float)
    data = data.with_columns({key: found[key] for key in derived_columns(flat)})
    return _with_arrivals(_with_observations(flat, _with_rates(flat, data)), events)


def _with_rates(flat: Flat, data: Dataset) -> Dataset:
    """DUR becomes a rate, unless a bioavailability would then change the duration."""
    if "@DUR" not in data.columns:
        return data
    columns = dict(data.columns)
    timed, duration = columns["@DUR"] > 0, columns["@DUR"]
    scaled = [k for k, state in enumerate(flat.derivatives, 1) if (state, "bioavailability") in flat.dosing]
    modelled = timed & np.isin(columns["@CMT"], scaled)
    rates = np.where(modelled, MODELLED_DURATION, columns["@AMT"] / np.where(timed, duration, 1))
    columns["@RATE"] = np.where(timed, rates, columns.get("@RATE", 0.0))
    columns["@DUR"] = duration * modelled
    return replace(data, columns={key: x for key, x in columns.items() if key != "@DUR" or x.any()})


def _with_observations(flat: Flat, data: Dataset) -> Dataset:
    with np.errstate(divide="ignore", invalid="ignore"):
        values = {
            key: np.where(data.logged(flat.model), np.log(data.columns[key]), data.columns[key])
            for key in ("@DV", "@LIMIT")
            if key in data.columns
        }
    columns = {key: np.where(np.isfinite(x), x, 0) for key, x in values.items()}
    if "@LIMIT" in values:
        columns["@BOUNDED"] = np.isfinite(values["@LIMIT"]).astype(float)
    return data.with_columns(columns)


def _with_arrivals(data: Dataset, events: Events) -> Dataset:
    """A record with EVID 2 and the earlier values goes before each row whose own start only there."""
    schedule = events.schedule
    changed = np.zeros(len(data.steps), bool)
    for key, values in data.arriving.items():
        changed |= ~np.isclose(values, data.columns[key], rtol=1e-12, atol=0)
    changed &= (schedule.reset == 0) & (np.diff(schedule.time, prepend=np.inf) > 0)
    steps = data.steps.repeat(1 + changed)
    added = np.append(steps[:-1] == steps[1:], False)
    columns = {key: values[steps] for key, values in data.columns.items()}
    replacements = {"@EVID": 2.0, "@MDV": 1.0, **dict.fromkeys(_EVENT_COLUMNS, 0.0)}
    for key, column in columns.items():
        if key in data.arriving:
            column[added] = data.arriving[key][changed]
        elif key in replacements:
            column[added] = replacements[key]
    return replace(data, columns=columns, steps=steps)
