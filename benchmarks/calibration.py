"""Simulation-based calibration of the sampler (Talts and others 2018).

Each study takes its truth from the priors and its data from a closed form. If the sampler is right, the
truth's rank among the posterior draws is uniform. Usage: python -m benchmarks.calibration [STUDIES]
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import kinfold
from benchmarks.timing import heading, row
from kinfold.simulation.priors import prior_draws

MODEL = kinfold.parse_model("""
param ka = 1.5 > 0 ~ lognormal(median=1.5, cv=0.3)
param cl = 3 > 0 ~ lognormal(median=3, cv=0.4)
param v = 30 > 0 ~ lognormal(median=30, cv=0.3)
param sigma = 0.2 > 0 ~ lognormal(median=0.2, cv=0.3)
random eta_ka ~ normal(sd=0.3) on ka
random eta_cl ~ normal(sd=0.3) on cl
random eta_v ~ normal(sd=0.3) on v
prior eta_ka ~ halfnormal(sd=0.3)
prior eta_cl, eta_v ~ inverse_wishart(df=8, scale=0.4)
state depot
state central
flow depot -> central : ka * depot
flow central -> out : cl / v * central
observe conc = central / v ~ lognormal(sd=sigma)
""")
SUBJECTS, TIMES, LIMIT = 10, np.array([0.5, 1.5, 4, 10, 24]), 0.25
# A thinned set of 99 draws gives 100 ranks, which fall evenly into 10 bins.
KEPT, BINS = 99, 10


def ranks_of(study):
    truth, generator = prior_draws(MODEL, 1, seed=study), np.random.default_rng([study, 1])
    (values,), (sds,), (correlation,) = truth.values, truth.sds, truth.correlations
    effects = generator.multivariate_normal(np.zeros(3), np.outer(sds, sds) * correlation, SUBJECTS)
    ka, cl, v = (values[:3] * np.exp(effects)).T[:, :, None]
    conc = 100 / v * ka / (ka - cl / v) * (np.exp(-cl / v * TIMES) - np.exp(-ka * TIMES))
    observed = np.pad(conc * generator.lognormal(0, values[3], conc.shape), ((0, 0), (1, 0))).ravel()
    times = np.tile([0, *TIMES], SUBJECTS)
    table = pd.DataFrame(
        {
            "ID": np.arange(SUBJECTS).repeat(len(TIMES) + 1),
            "TIME": times,
            "AMT": 100 * (times == 0),
            "DV": np.where(times > 0, np.maximum(observed, LIMIT), np.nan),
            "CENS": 1 * ((times > 0) & (observed < LIMIT)),
        }
    )
    fit = kinfold.fit(MODEL, table, method="bayes", seed=study)
    posterior = fit.posterior.posterior
    names = ["ka", "cl", "v", "sigma", "sd(eta_ka)", "sd(eta_cl)", "sd(eta_v)", "correlation(eta_cl,eta_v)"]
    drawn = {name: posterior[name].to_numpy() for name in names}
    drawn |= {f"{name} of one subject": posterior[name].to_numpy()[:, :, 0] for name in fit.random}
    true = [*values, *sds, correlation[1, 2], *effects[0]]
    chosen = np.linspace(0, drawn["ka"].size - 1, KEPT).astype(int)
    ranks = {
        name: (each.ravel()[chosen] < x).sum() for (name, each), x in zip(drawn.items(), true, strict=True)
    }
    return ranks | {"converged": fit.converged}


def main(studies):
    found = pd.DataFrame(map(ranks_of, range(studies)))
    converged, least = found.pop("converged").sum(), 1.0
    title = f"Calibration: {studies:,} studies, all counted; {converged:,} converged"
    heading(title, "quantity", "ranks in each tenth", "p of uniformity")
    for name, ranks in found.items():
        counts = np.bincount(ranks * BINS // (KEPT + 1), minlength=BINS)
        least = min(least, p := stats.chisquare(counts).pvalue)
        row(name, " ".join(map(str, counts)), f"{p:.2g}")
    if least < 0.01 / found.shape[1]:
        sys.exit("The ranks are not uniform.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
