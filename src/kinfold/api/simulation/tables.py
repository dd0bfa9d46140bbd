"""Lays simulated values out beside the user's rows, and exposures out as a table of their own."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data import Events
from kinfold.data.table import counted
from kinfold.diagnostics.columns import moved_aside
from kinfold.model import Model
from kinfold.simulation import Exposure, require_defined, sampling_rows
from kinfold.simulation.limits import Support

if TYPE_CHECKING:
    import pandas as pd

RESERVED = ("REP", "PRED", "IPRED", "DV")
FLAG = "EXTRAPOLATION"

# A name in the model, and a window.
Key = tuple[str, tuple[float, float]]

_UNIT = re.compile(r"\s*\[.*\]\s*$")


def row_table(
    events: Events,
    own: Mapping[str, Floats],
    outputs: Mapping[str, Floats],
    replicates: int | None,
    support: Support,
) -> tuple["pd.DataFrame", list[str]]:
    """The table and its warnings. `own` are the values of each row's endpoint, and `outputs` any others.

    Both are (rows) or (replicates, rows), in the model's units. Without `replicates` there is no REP.
    """
    import pandas as pd

    frame, headers, count = events.frame, events.headers, replicates or 1
    warnings = _undefined(events, {name: own[name] for name in own if name in RESERVED} | dict(outputs))
    if any(factor != 1 for factor in events.dv_factors):
        own = {name: values / np.array(events.dv_factors)[events.endpoint] for name, values in own.items()}
    added: dict[str, Any] = {"REP": np.arange(1, count + 1).repeat(len(frame))} if replicates else {}
    for name, values in {**own, **outputs}.items():
        added[name] = values.ravel() if values.size == count * len(frame) else np.tile(values.ravel(), count)
    if support.broken:
        added[FLAG] = np.tile(support.rows, count)
    if count > 1:
        frame = frame.take(np.tile(np.arange(len(frame)), count)).reset_index(drop=True)

    columns: dict[str, Any] = {}
    stems = {header: _UNIT.sub("", header) for header in frame.columns}
    moved, new = moved_aside(stems.values(), added, "_input"), set(added)
    for header, stem in stems.items():
        column, unit = frame[header], header.removeprefix(stem)
        if "DV" in own and header == headers.get("DV"):
            columns["DV" + unit] = added.pop("DV")
        elif "DV" in own and header in (headers.get("CENS"), headers.get("BLQ")):
            columns[header] = np.zeros(len(frame), np.int64)
            warnings.append(f"The simulated DV is never censored, so {header} is 0 on every row.")
        # A column that the model reads keeps its name wherever it can.
        elif stem in moved and (header in new or header not in headers.values()):
            columns[moved[stem] + unit] = column
            warnings.append(f"The table has a column {header} of its own, which is kept as {moved[stem]}.")
        else:
            columns[header] = column
    return pd.DataFrame(columns | added, copy=False), warnings


def exposure_table(
    model: Model,
    events: Events,
    found: Mapping[Key, Exposure],
    has_replicates: bool,
    intervals: Mapping[Key, Mapping[str, Floats]],
    support: Support,
) -> "pd.DataFrame":
    import pandas as pd

    parts = []
    for (name, (start, end)), exposure in found.items():
        replicates, entries = exposure.auc.shape
        columns: dict[str, Any] = {
            "ID": np.tile(np.array(events.schedule.subjects, object)[exposure.subject], replicates),
            "PERIOD": np.tile(exposure.period, replicates),
            **({"REP": np.arange(1, replicates + 1).repeat(entries)} if has_replicates else {}),
            "NAME": name,
            "START": start,
            "END": end,
            "AUC": exposure.auc.ravel(),
            "PEAK": exposure.peak.ravel(),
            "PEAK_TIME": exposure.peak_time.ravel(),
            "TROUGH": exposure.trough.ravel(),
            "UNIT": model.units_by_name.get(name) or "",
            "TIME_UNIT": model.time_unit or "",
        }
        for column, ends in intervals.get((name, (start, end)), {}).items():
            columns[column] = np.tile(ends[0], replicates)
        if support.broken:
            columns[FLAG] = np.tile(np.array(support.by_subject, object)[exposure.subject], replicates)
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _undefined(events: Events, columns: Mapping[str, Floats]) -> list[str]:
    """A sample must have a value. Other rows may lack one: with a warning, unless they are doses."""
    warnings = []
    for name, values in columns.items():
        if not (empty := np.isnan(values).any(0)).any():
            continue
        empty &= sampling_rows(events)
        if name in RESERVED:
            empty &= events.endpoint >= 0
            require_defined(events, values, empty & _samples(events), name)
        if empty.any():
            warnings.append(f"{name} is undefined, and so left empty, on {counted(int(empty.sum()), 'row')}.")
    return warnings


def _samples(events: Events) -> Flags:
    import pandas as pd

    if "MDV" not in events.headers:
        return events.is_observation
    unscored = pd.to_numeric(events.frame[events.headers["MDV"]], errors="coerce") > 0
    return events.is_observation & ~unscored.to_numpy(bool)
