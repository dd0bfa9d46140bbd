"""Small models and designs with known answers."""

import pandas as pd

import kinfold
from kinfold.model import parse_model

RICH = [0.25, 0.5, 1, 2, 4, 8, 12, 24]

ORAL = """
time [h]
param ka = 1.2 > 0
param cl = 3 > 0
param v = 30 > 0
param sigma = 0.1 > 0
state depot
state central
flow depot -> central : ka * depot
flow central -> out : cl / v * central
observe conc = central / v ~ lognormal(sd=sigma)
"""
WITH_F = "param f = 0.7 in 0 .. 1\ndose depot : bioavailability=f" + ORAL

BOLUS = """
time [h]
param cl = 3 > 0
param v = 30 > 0
param sigma = 0.1 > 0
state central
flow central -> out : cl / v * central
observe conc = central / v ~ lognormal(sd=sigma)
"""


def study(times=RICH, subjects=1, first=1, **columns):
    rows = [{"TIME": 0, "AMT": 100, "EVID": 1}, *({"TIME": time, "AMT": 0, "EVID": 0} for time in times)]
    table = pd.DataFrame({"ID": range(first, first + subjects)}).merge(pd.DataFrame(rows), how="cross")
    return table.assign(**{"CMT": 1, **columns})


def analysed(text, table, **options):
    return kinfold.sensitivity(parse_model(text), table, **options)


def failing(result):
    return {name for name, passed in result.identifiable.items() if not passed}
