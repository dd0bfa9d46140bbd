"""Warnings for a table that takes a model beyond where it is known to hold."""

from collections.abc import Iterator

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags
from kinfold.data import Events
from kinfold.data.table import counted
from kinfold.engine import Engine, predict
from kinfold.engine.structure import structure_of
from kinfold.model import Model
from kinfold.simulation.replicates import locate_row

# Stands among the columns that a reduced model has seen.
DOSED = "dosed states"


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
    if not model.ranges:
        return
    nodes = [model.nodes_by_name[name] for name in model.ranges]
    engine = Engine(model.equations, schedule, machine)
    typical = predict(engine, nodes, model.parameter_values()).values[:, schedule.row >= 0]
    for (name, (low, high)), values in zip(model.ranges.items(), typical, strict=True):
        if (outside := (values < low) | (values > high)).any():
            yield (
                f"{name} is outside the model's range of {low:g} .. {high:g} on {_rows(outside)}. "
                f"It is {values[outside][0]:g} at {locate_row(events, int(outside.argmax()))}."
            )


def extrapolation_warnings(model: Model, events: Events) -> Iterator[str]:
    """Columns with values that the data behind a fitted model did not have, whether it uses them or not."""
    checked = model.seen.get(DOSED, ())
    if checked and (new := [state for state in dosed_states(model, events) if state not in checked]):
        yield (
            f"The model was checked only on doses into {', '.join(map(str, checked))}, and may be far off "
            f"for those into {', '.join(new)}. Check it with such doses too."
        )
    fitted = {column.upper(): seen for column, seen in model.seen.items()}
    for column, values in events.covariate_columns.items() if fitted else ():
        seen = fitted.get(column.upper())
        if not seen or isinstance(seen[0], str) != (values.dtype == object):
            continue
        if isinstance(seen[0], str):
            outside = np.array([value is not None and value not in seen for value in values])
            held = ", ".join(map(str, seen))
        else:
            outside, held = (values < seen[0]) | (values > seen[1]), f"{seen[0]:g} .. {seen[1]:g}"
        if outside.any():
            first = format(values[outside][0], "s" if values.dtype == object else "g")
            yield (
                f"{column} is outside what the model was fitted to or checked on ({held}) on "
                f"{_rows(outside)}, so the predictions extrapolate. "
                f"It is {first} at {locate_row(events, int(outside.argmax()))}."
            )


def dosed_states(model: Model, events: Events) -> tuple[str, ...]:
    return tuple(model.states[state].name for state in np.unique(events.schedule.doses.state))


def _rows(flags: Flags) -> str:
    return counted(int(flags.sum()), "row")
