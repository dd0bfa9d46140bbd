"""Small studies with a known truth."""

import numpy as np
import pandas as pd

from kinfold import jit
from kinfold.data import read_events
from kinfold.estimate import estimate
from kinfold.model import parse_model

ORAL = """
covariate WT
param ka = 1.3 > 0
param cl = 3 in 0 .. 50
param v = 30 > 0
param power = 0.7
param add = 0.1 > 0
param prop = 0.15 < 2
random eta_ka ~ normal(sd=0.4)
random eta_cl ~ normal(sd=0.3)
random eta_v ~ normal(sd=0.2)
correlation eta_cl, eta_v = 0.4
state depot
state x
c = x / (v * exp(eta_v))
flow depot -> x : ka * exp(eta_ka) * depot
flow x -> out : cl * (WT / 70)^power * exp(eta_cl) * c
observe y = c ~ normal(sd=sqrt(add^2 + (prop * c)^2))
"""


def oral_study(subjects=30, seed=1, eta_ka=0.4):
    """Drawn from ORAL's own values, by the closed form."""
    rng, times = np.random.default_rng(seed), np.array([0, 0.4, 1, 2.5, 6, 12, 24])
    weight = rng.uniform(40, 110, (subjects, 1))
    eta = rng.multivariate_normal([0, 0], [[0.09, 0.024], [0.024, 0.04]], subjects)
    ka = 1.3 * rng.lognormal(0, eta_ka, (subjects, 1))
    cl, v = 3 * (weight / 70) ** 0.7 * np.exp(eta[:, :1]), 30 * np.exp(eta[:, 1:])
    conc = 100 / v * ka / (ka - cl / v) * (np.exp(-cl / v * times) - np.exp(-ka * times))
    observed = np.where(times > 0, conc + np.hypot(0.1, 0.15 * conc) * rng.normal(size=conc.shape), np.nan)
    columns = {"ID": np.arange(subjects)[:, None], "TIME": times, "AMT": 100.0 * (times == 0), "WT": weight}
    return pd.DataFrame(
        {k: np.broadcast_to(x, conc.shape).ravel() for k, x in (columns | {"DV": observed}).items()}
    )


def fit(model, table, machine=None, **options):
    model = parse_model(model) if isinstance(model, str) else model
    events = read_events(pd.DataFrame(table), model.needs, scored=True)
    return estimate(model, events, machine or jit.Machine(), **options)
