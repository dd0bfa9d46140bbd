"""Warnings for a table that takes a model beyond where it is known to hold."""

from collections.abc import Iterator

import numpy as np

from kinfold import jit
from kinfold.data import Events
from kinfold.data.table import counted
from kinfold.engine.structure import structure_of
from kinfold.model import Model
from kinfold.simulation.limits import Limit
from kinfold.simulation.replicates import locate_row
from kinfold.simulation.support import DOSED, support_of

__all__ = ["DOSED", "dosed_states", "extrapolation_warnings", "limit_warning", "validity_warnings"]


def validity_warnings(model: Model, events: Events, machine: jit.Machine) -> Iterator[str]:
    """Added steady states in a non-linear model, and definitions outside their `range`."""
    schedule = events.schedule
    adding = np.flatnonzero(schedule.doses.steady == 2)
    if len(adding) and not structure_of(model.equations).linear:
        yield (
            f"SS is 2 on {counted(len(adding), 'row')}, but the model is not linear, so adding steady states "
            "only approximates the combined regimen. Write the doses out with ADDL for the exact answer. "
            f"See {events.locate(int((schedule.dose == adding[0]).argmax()))}."
        )
    broken = support_of(model, events, machine).broken if model.ranges else ()
    yield from (limit_warning(limit, events) for limit in broken if limit.kind == "defined")


def extrapolation_warnings(model: Model, events: Events) -> Iterator[str]:
    """Columns with values that the data behind a fitted model did not have, whether it uses them or not."""
    broken = support_of(model, events, None).unreported if model.seen else ()
    yield from (limit_warning(limit, events) for limit in broken)


def limit_warning(limit: Limit, events: Events) -> str:
    row, rows = int(limit.outside.argmax()), counted(int(limit.outside.sum()), "row")
    name, place = limit.name, locate_row(events, row)
    if limit.kind == "route":
        return (
            f"The model was checked only on doses into {limit.allowed()}, and may be far off for those into "
            f"{', '.join(dict.fromkeys(limit.values[limit.outside]))}. Check it with such doses too."
        )
    if limit.kind == "combination":
        return (
            f"{name} is far from what went with that {limit.by} in the fitted data on {rows}, so the "
            f"predictions extrapolate. See {place}: {limit.text(row)}."
        )
    if limit.kind == "fitted":
        cause = f"what the model was fitted to or checked on ({limit.allowed('..')}) on {rows}"
        return (
            f"{name} is outside {cause}, so the predictions extrapolate. It is {limit.value(row)} at {place}."
        )
    return (
        f"{name} is outside the model's range of {limit.allowed('..')} on {rows}. "
        f"It is {limit.values[row]:g} at {place}."
    )


def dosed_states(model: Model, events: Events) -> tuple[str, ...]:
    return tuple(model.states[state].name for state in np.unique(events.schedule.doses.state))
