"""What rxode2 needs in its data, and which tables it would solve differently."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.interop.evaluating import evaluated
from kinfold.interop.export.dataset import Dataset
from kinfold.interop.export.flat import Flat
from kinfold.interop.export.shared import line_of
from kinfold.interop.refusals import Refusals
from kinfold.interop.rest import at_rest

# As a share of the time: far above rounding, and far below any solver's tolerance.
_NUDGE = 1e-10


def nlmixr2_dataset(flat: Flat, events: Events, data: Dataset, refusals: Refusals) -> Dataset:
    schedule, columns = events.schedule, data.columns
    history = any(flat.history(state) for state in flat.derivatives)
    firsts, resets = schedule.starts[:-1], np.flatnonzero(columns["@EVID"] >= 3)
    if len(resets) and history:
        construct = "a reset in a model with last_dose or since_dose, which rxode2 does not reset"
        refusals.add(0, construct, events.locate(int(resets[0])))
    # rxode2 starts the system at time 0, also after a reset, and not at the row.
    late = [*firsts[schedule.time[firsts] > 0], *resets]
    if late and not at_rest(flat.model):
        construct = "a reset or a first row after time 0, in a model that moves without a dose"
        refusals.add(0, construct, f"{events.locate(int(late[0]))}: rxode2 would start it earlier")
    _check_changes(flat, events, data, refusals)
    _check_lags(flat, events, data, refusals)
    data = _without_limits(flat, events, data, refusals)

    # rxode2 takes the doses first among rows at one time. Where that matters, the earlier rows move up.
    seen = [k for k, state in enumerate(flat.model.states, 1) if state.observed or history]
    matters = np.isin(columns.get("@CMT", 0 * data.steps), seen) | (columns["@EVID"] >= 3)
    matters |= columns.get("@SS", 0) > 0
    for key in data.arriving:
        matters |= np.diff(columns[key], prepend=np.nan) != 0
    tied = np.isclose(schedule.time[1:], schedule.time[:-1], rtol=1e-12, atol=0)
    tied[firsts[1:] - 1] = False
    nudges = np.zeros(len(data.steps))
    for step in np.flatnonzero(tied)[::-1]:
        nudges[step] = nudges[step + 1] + matters[step + 1]
    changes = {"@TIME": schedule.time - _NUDGE * nudges * np.maximum(np.abs(schedule.time), 1)}
    # A sample without a measurement is only predicted.
    changes["@EVID"] = np.where((columns["@EVID"] == 0) & (columns["@MDV"] == 1), 2.0, columns["@EVID"])
    if "@CMT" in columns:
        # Each endpoint has a compartment's number, after those of the states.
        changes["@CMT"] = np.where(
            columns["@CMT"], columns["@CMT"], len(flat.derivatives) + columns.get("@DVID", 1)
        )
    return data.with_columns(changes)


def _without_limits(flat: Flat, events: Events, data: Dataset, refusals: Refusals) -> Dataset:
    """To nlmixr2 LIMIT truncates the noise (Beal's M2 and M4), which is another likelihood."""
    columns = dict(data.columns)
    if (limits := columns.pop("@LIMIT", None)) is not None:
        bounding = np.isfinite(limits) & (columns["@CENS"] != 0) & ~(data.logged(flat.model) & (limits <= 0))
        for step in np.flatnonzero(bounding)[:1]:
            detail = f"{events.locate(int(step))}: nlmixr2 would truncate the noise there; leave out LIMIT"
            refusals.add(0, "a censored interval with two ends", detail)
    return replace(data, columns=columns)


def read_after_lag(flat: Flat) -> list[tuple[str, str]]:
    """The state and column where kinfold reads the column as the lag ends, and rxode2 on the dose's row."""
    carried = {need.name for need in flat.model.covariates if need.between == "previous"}
    return [
        (state, column)
        for (state, key), formula in flat.dosing.items()
        if key in ("bioavailability", "rate") and (state, "lag") in flat.dosing
        for column in sorted(flat.columns_behind(formula) - carried)
    ]


def _check_lags(flat: Flat, events: Events, data: Dataset, refusals: Refusals) -> None:
    schedule = events.schedule
    for state, column in read_after_lag(flat):
        # Twice the typical lag leaves room for its random effects.
        ends = schedule.time + 2 * _typical_lags(flat, data, state)
        doses = np.flatnonzero(data.columns["@CMT"] == list(flat.derivatives).index(state) + 1)
        for step, stop in zip(doses, schedule.starts[schedule.subject_of(doses) + 1], strict=True):
            entry = step + np.searchsorted(schedule.time[step:stop], ends[step], "right")
            if (data.arriving[column][step + 1 : min(entry + 1, stop)] != data.columns[column][step]).any():
                construct = f"a bioavailability or rate whose {column.partition('#')[0]} changes during a lag"
                detail = f"{events.locate(int(step))}: rxode2 would take the value on the dose's row"
                refusals.add(line_of(flat.model, "dose", state), construct, detail)
                break


def _typical_lags(flat: Flat, data: Dataset, state: str) -> Floats:
    values: dict[str, Floats | float] = defaultdict(float, data.columns)
    values.update(zip(flat.parameters, flat.model.parameter_values().tolist(), strict=True))
    for word, formula in flat.definitions.items():
        values[word] = evaluated(formula, values)
    return evaluated(flat.dosing[state, "lag"], values)


def _check_changes(flat: Flat, events: Events, data: Dataset, refusals: Refusals) -> None:
    """The doses that rxode2 gets wrong in a subject whose covariates or occasions change."""
    columns = data.columns
    read = {*flat.uses, *(f"{effect.per}#occasion" for effect in flat.model.effects)}
    changed = np.zeros(len(data.steps), bool)
    for key in read & data.arriving.keys():
        changed[1:] |= np.diff(columns[key]) != 0
    changed[events.schedule.starts[:-1]] = False
    changing = np.isin(columns["@ID"], columns["@ID"][changed])
    lagged = [k for k, state in enumerate(flat.derivatives, 1) if (state, "lag") in flat.dosing]
    modelled = (columns.get("@RATE", 0) < 0) & np.isin(columns.get("@CMT", 0), lagged)
    for doses, construct, why in (
        (modelled, "a modelled infusion with a lag", "rxode2 fails to solve it"),
        (
            columns.get("@SS", 0) > 0,
            "a steady state",
            "rxode2 would use later values; give the doses with ADDL",
        ),
    ):
        for step in np.flatnonzero(doses & changing)[:1]:
            detail = f"{events.locate(int(step))}: {why}"
            refusals.add(0, f"{construct} in a subject whose covariates or occasions change", detail)
