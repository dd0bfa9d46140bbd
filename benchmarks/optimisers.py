"""The outer search beside SciPy's, on the same objective and exact gradient.

Usage: python -m benchmarks.optimisers
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.jobs import FITS, MODELS
from benchmarks.timing import heading, row
from kinfold.data import read_events
from kinfold.engine import Engine
from kinfold.estimate.descent import descend
from kinfold.estimate.objective import Objective
from kinfold.estimate.space import Space
from kinfold.model import read_model


def own(objective):
    return descend(objective, objective(objective.space.start), lambda *_: None).best.value


def scipys(objective):
    latest = None

    def value_and_gradient(x):
        nonlocal latest
        found = objective(x, latest)
        if found is None or not np.isfinite(found.value):
            return 1e100, np.zeros(len(x))
        latest = found
        return found.value, found.gradient

    return minimize(value_and_gradient, objective.space.start, jac=True, method="L-BFGS-B").fun


if __name__ == "__main__":
    heading("Evaluations (and objective)", "job", "kinfold", "L-BFGS-B")
    for job, (name, make) in FITS.items():
        model, cells = read_model(MODELS / f"{name}.kin"), []
        for search in (own, scipys):
            engine = Engine(model.equations, read_events(make(), model.needs, scored=True).schedule)
            objective = Objective(engine, Space(model, engine.layout), "focei")
            value = search(objective)
            cells.append(f"{objective.evaluations} ({value:.2f})")
        row(job, *cells)
