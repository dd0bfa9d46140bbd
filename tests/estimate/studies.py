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


OBSERVE = "normal(sd=sqrt(add^2 + (prop * c)^2))"
DOSING = (
    "param lag = 0.1 > 0\nparam f = 0.8 in 0 .. 1\ndose depot : lag=lag * exp(eta_ka / 4), bioavailability=f"
)
SATURABLE = ORAL.replace("exp(eta_cl) * c", "exp(eta_cl) * c / (1 + c / 5)")
TRANSIT = "\n".join(
    f"state {b}\nflow {a} -> {b} : cl / v * {a} * exp(eta_v) - 0.2 * {b}" for a, b in ("xp", "pq", "qr", "rs")
)
OCCASIONS = ORAL.replace("exp(eta_ka)", "exp(eta_ka + kappa)") + "random kappa ~ normal(sd=0.2) per OCC"


def steady(table):
    dosed = table.AMT > 0
    return table.assign(SS=1 * dosed, II=24 * dosed, RATE=130 * dosed)


def censored(table):
    low = table.DV < 0.8
    return table.assign(CENS=1 * low, DV=table.DV.mask(low, 0.8), LIMIT=np.where(table.ID % 2, 0, np.nan))


VARIANTS = {
    "plain": (ORAL, None, "focei", None),
    "ladder": (ORAL + DOSING, steady, "focei", "matrix exponential"),
    "steady state": (ORAL + DOSING, steady, "focei", None),
    "saturable": (SATURABLE + DOSING, steady, "focei", None),
    "rodas": (SATURABLE, None, "focei", "Rodas4"),
    "rodas with loops": (SATURABLE + TRANSIT, None, "focei", "Rodas4"),
    "occasions": (OCCASIONS, lambda table: table.assign(OCC=1 * (table.TIME > table.ID)), "focei", None),
    "fixed correlation": (ORAL + "covariance eta_ka, eta_v = 0.01 fixed", None, "focei", None),
    "lognormal": (
        ORAL.replace(OBSERVE, "lognormal(sd=prop + add * c)"),
        lambda table: table.abs(),
        "focei",
        None,
    ),
    "laplace": (ORAL, None, "laplace", None),
    "censored": (ORAL, censored, "laplace", None),
    "student": (
        ORAL.replace(OBSERVE, "student(df=100 * add, scale=0.2 + prop * c)"),
        censored,
        "laplace",
        None,
    ),
}


def fit(model, table, machine=None, **options):
    model = parse_model(model) if isinstance(model, str) else model
    events = read_events(pd.DataFrame(table), model.needs, scored=True)
    return estimate(model, events, machine or jit.Machine(), **options)
