"""Small models with closed forms, and patients for them."""

import numpy as np
import pandas as pd

import kinfold

ONE = """
time [h]
covariate WT [kg] range 40 .. 120
param cl_pop = 4 [L/h]
param sd = 0.1
random eta_cl ~ normal(sd=0.3)
random eta_v ~ normal(sd=0.2)
cl [L/h] = cl_pop * WT / 70 [kg] * exp(eta_cl) range 0 .. 6.5
v = 50 [L] * exp(eta_v)
state central [mg]
flow central -> out : cl / v * central
observe conc [mg/L] = central / v ~ lognormal(sd=sd)
"""
MODEL = kinfold.parse_model(ONE)
ASKED = {"target": "auc24=400..600", "amounts": "250..2500:250", "intervals": "8,12,24"}


def infused(cl, v, time, doses, amount=1000):
    """Over an hour each."""
    k, since = cl / v, [time - dose for dose in doses if dose < time]
    return sum(amount / cl * -np.expm1(-k * min(s, 1)) * np.exp(-k * max(s - 1, 0)) for s in since)


def chart(levels=(), doses=(0, 12, 24), amount=1000, subject="A", **columns):
    rows = [{"TIME": time, "DV": value} for time, value in levels]
    rows += [{"TIME": time, "AMT": amount, "DUR": 1} for time in doses]
    table = pd.DataFrame(rows, columns=["TIME", "AMT", "DUR", "DV"], dtype=float)
    return table.sort_values("TIME", kind="stable").assign(**({"ID": subject, "WT": 70.0} | columns))


def chart_of(cl, doses=(0, 12, 24), amount=1000, **columns):
    """With an exact peak and trough after the last dose."""
    times = doses[-1] + np.array([2, 11.5])
    return chart([(t, infused(cl, 50, t, doses, amount)) for t in times], doses, amount, **columns)


def dosed(table, model=MODEL, **options):
    return kinfold.dose(model, table, **(ASKED | options))


def advised(table, model=MODEL, **options):
    return dosed(table, model, **options).subjects["A"]


def kinds(advice):
    return {guard.kind: guard for guard in advice.guards}
