"""One small model with a closed form, and patients for it."""

import functools

import numpy as np
import pandas as pd

import kinfold

TEXT = """
model {name}
time [{time}]
covariate WT [kg] range {lightest} .. 120 between {between}
param cl_pop = {cl} [L/h] > 0
param v = 40 [L] > 0 fixed
param spread = 0.2 > 0
random eta_cl ~ normal(sd=0.4)
cl = cl_pop * WT / 70 [kg] * exp(eta_cl{occasion})
state central [mg]
flow central -> out : cl / v * central
observe conc [{unit}] = central / v ~ {noise}
{more}
"""
USUAL = {"name": "usual", "time": "h", "lightest": 30, "between": "next", "cl": 3, "unit": "mg/L"}
USUAL |= {"noise": "lognormal(sd=spread)", "occasion": "", "more": ""}
PER_DOSE = {"occasion": " + kappa", "more": "random kappa ~ normal(sd=0.2) per dose"}
UNITS = {"TIME": "h", "DV": "mg/L"}


@functools.cache
def model(**changes):
    return kinfold.parse_model(TEXT.format(**USUAL | changes))


def ward(count=30, visits=3, seed=5, truth=None):
    """500 mg every 12 hours, with a level 10 hours after each dose."""
    rows = [
        {"ID": patient, "TIME": 12.0 * visit + delay, "AMT": amount, "WT": 45.0 + 7 * patient % 50}
        for patient in range(count)
        for visit in range(visits)
        for delay, amount in ((0, 500), (10, 0))
    ]
    table = pd.DataFrame(rows).assign(DV=np.nan)
    return table.assign(DV=kinfold.simulate(truth or model(), table, seed=seed).table.DV)


def forecasts(table, models, **options):
    return kinfold.evaluate(table, models, simulations=100, **options).tables["forecasts"]
