"""Small made-up studies, for the tests of the diagnostics and of the report."""

import numpy as np
import pandas as pd

from kinfold import jit
from kinfold.data import data_options, read_events
from kinfold.diagnostics import diagnose
from kinfold.estimate import estimate
from kinfold.model import parse_model
from kinfold.simulation import simulate_replicates

BOLUS = """
time [h]
covariate WT [kg]
param cl_pop = 3 [L/h] > 0
param v_pop = 30 [L] > 0
param power = 0.75
param s = 0.15 > 0
random eta_cl ~ normal(sd=0.3)
random eta_v ~ normal(sd=0.2)
cl = cl_pop * (WT / 70 [kg])^power * exp(eta_cl)
v = v_pop * exp(eta_v)
state central [mg]
flow central -> out : cl / v * central
observe conc [mg/L] = central / v ~ lognormal(sd=s)
"""
OCCASIONS = BOLUS.replace("exp(eta_cl)", "exp(eta_cl + kappa)") + "random kappa ~ normal(sd=0.2) per OCC\n"
TWO_ENDPOINTS = BOLUS + "observe effect = 10 * conc / (conc + 1 [mg/L]) - 5 ~ normal(sd=0.3)\n"


def design(subjects=20, times=(0.5, 1, 2, 4, 8, 12), periods=1, amounts=(100,)):
    rows = [
        {
            "ID": subject + 1,
            "TIME": time,
            "AMT": 0 if row else amounts[subject % len(amounts)],
            "EVID": 0 if row else 4,
            "DV": 1.0 if row else np.nan,
            "WT": 50 + 7 * subject % 50,
            "OCC": period + 1,
        }
        for subject in range(subjects)
        for period in range(periods)
        for row, time in enumerate((0, *times))
    ]
    return pd.DataFrame(rows)


def simulated(text, table, seed=101):
    model = parse_model(text)
    events = read_events(table, model.needs, scored=False)
    drawn = simulate_replicates(model, events, jit.Machine(), replicates=1, seed=seed).observations[0]
    return table.assign(DV=drawn)


def censored(table, limit):
    return table.assign(CENS=(limit > table.DV).astype(int), DV=table.DV.clip(lower=limit))


def diagnosed(text, table, *, optimise=False, seed=0, dose_normalised=False, **options):
    model = parse_model(text)
    events = read_events(table, model.needs, data_options(**options), scored=True)
    return diagnose(
        estimate(model, events, jit.Machine(), optimise=optimise),
        events,
        seed,
        dose_normalised=dose_normalised,
    )
