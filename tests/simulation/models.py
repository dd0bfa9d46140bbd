"""One-compartment models whose answers are known in closed form, and short cuts to their events."""

import pandas as pd

from kinfold.data import read_events
from kinfold.model import parse_model

BOLUS = """
time [h]
param cl_pop = 2 > 0
param v_pop = 10 > 0
param sd = 0.1 > 0
random eta_cl ~ normal(sd=0.3)
random eta_v ~ normal(sd=0.2)
cl = cl_pop * exp(eta_cl)
v = v_pop * exp(eta_v)
state central
flow central -> out : cl / v * central
observe conc = central / v ~ normal(sd=sd)
"""
RATE = 0.2


def prepared(text, rows):
    model = parse_model(text)
    return model, read_events(pd.DataFrame(rows), model.needs, scored=False)


def dosed(ids=(1,), times=(1, 4)):
    """A dose of 100 at time 0, and samples."""
    return [{"ID": i, "TIME": t, "AMT": 100 * (t == 0)} for i in ids for t in (0, *times)]
