"""Short cuts from model text and rows to the layers under test."""

import numpy as np
import pandas as pd

from kinfold import jit
from kinfold.data import read_events
from kinfold.engine import Engine, predict
from kinfold.model import parse_model


def engine_for(model, rows, machine=None, **options):
    model = parse_model(model) if isinstance(model, str) else model
    events = read_events(pd.DataFrame(rows), model.needs, scored=False)
    return model, Engine(model.equations, events.schedule, machine or jit.Machine(), **options)


def solve(model, rows, names, effects=None, machine=None, slopes=False, **options):
    """The predictions, and the steps that are rows."""
    model, engine = engine_for(model, rows, machine, **options)
    values = np.array([parameter.value for parameter in model.parameters], float)
    nodes = [model.nodes_by_name[name] for name in names]
    return predict(engine, nodes, values, effects, slopes=slopes), engine.schedule.row >= 0


def at_rows(model, rows, *names, **options):
    predictions, is_row = solve(model, rows, names, **options)
    assert not predictions.outcome.status.any()
    values = predictions.values[:, is_row]
    return values[0] if len(names) == 1 else values
