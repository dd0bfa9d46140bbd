"""`evaluate`: its speed, the level of its test, and a run on real data."""

import re
import tempfile
from pathlib import Path

import numpy as np

import kinfold
from benchmarks.jobs import MODELS, data_set
from benchmarks.timing import KINFOLD, agree, duration, fastest, heading, measured, peer, row
from examples.infliximab import run
from examples.infliximab.cohort import cohort
from kinfold import jit
from kinfold.data import read_events
from kinfold.diagnostics.npde import decorrelated_scores
from kinfold.simulation import simulate_replicates

DV = "DV [mg/L]"


def predictive_check():
    values = {"ka": 1.59, "cl": 2.75, "v": 31.8, "a": 0.7}
    values |= {"eta_ka": 0.4**0.5, "eta_cl": 0.07**0.5, "eta_v": 0.02**0.5}
    model, table = kinfold.read_model(MODELS / "fit-theo.kin").with_values(values), data_set("theo_sd")
    events, other = read_events(table, model.needs, scored=True), peer("vpc-theo")
    levels = events.schedule.observations

    def job():
        first, second = (
            simulate_replicates(model, events, jit.Machine(1), replicates=1000, seed=seed).observations.T[
                levels.step
            ]
            for seed in (1, 2)
        )
        return first, decorrelated_scores(levels.value.reshape(12, 11), second.reshape(12, 11, -1))

    (simulated, npde), seconds = fastest(job)
    heading("vpc-theo", "", "kinfold", "nlmixr2", "ratio")
    row("warm", duration(seconds), duration(other["warm_s"]), f"{other['warm_s'] / seconds:.0f}")
    row("simulated mean and SD", f"{simulated.mean():.3f}, {simulated.std():.3f}", "4.966, 2.858", "")
    row("NPDE mean and SD", f"{npde.mean():.3f}, {npde.std(ddof=1):.3f}", "-0.019, 0.892", "")
    # Both sides have Monte Carlo error. The peer's NPDE are not the R package npde's, which the tests hold
    # ours to: the transpose of the inverse Cholesky factor gives about its figures.
    agree("vpc-theo", np.allclose([simulated.mean(), simulated.std()], [4.966, 2.858], atol=0.06))


def speed():
    table = cohort()
    seconds = fastest(lambda: run.evaluated(table, threads=1).to_json(), budget=10)[1]
    heading("evaluate, on one thread", "job", "time", "memory")
    row("8 models, 157 patients, 1,000 simulations", duration(seconds), "")
    settings = [f"--set={m}:{name}={x}" for m, own in run.ASSUMED.items() for name, x in own.items()]
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1250, 5000):
            cohort(count).to_csv(path := Path(scratch) / "cohort.csv", index=False)
            command = [KINFOLD, "evaluate", path, *run.MODELS.values(), *settings, "--simulations=100"]
            # Once, since it is long, and with an empty cache.
            status, seconds, megabytes = measured([*command, "--threads=1", "--json"], f"{scratch}/{count}")
            agree("evaluate", status == 0)
            row(f"8 models, {count:,} patients, 100 simulations", duration(seconds), f"{megabytes:,.0f} MB")


def calibration(cohorts=200):
    """Model A is true. Its rivals are B, which is nearly the same, and D."""
    truth, rivals = run.MODELS["A"], [run.MODELS[letter] for letter in "BD"]
    found, first, tied, adequate = (
        {"all levels": [], "censored below 3 mg/L": [], "0.3 to 40 mg/L kept": []},
        0,
        0,
        0,
    )
    for seed in range(1000, 1000 + cohorts):
        table = cohort(seed=seed)
        result = kinfold.evaluate(table, [truth, *rivals], set={rivals[0]: run.ASSUMED[rivals[0]]}, threads=1)
        first, tied = first + (result.ranking[0] == truth), tied + (truth in result.tied)
        adequate += truth in result.adequate
        censored = table.assign(CENS=(table[DV] < 3).astype(int), **{DV: table[DV].clip(lower=3)})
        kept = table[table[DV].isna() | table[DV].between(0.3, 40)]
        others = [kinfold.evaluate(each, truth, threads=1) for each in (censored, kept)]
        for figures, each in zip(found.values(), (result, *others), strict=True):
            own = each.models[truth]
            rejected = own.npde.p_value <= 0.05, own.npde.classical.overall <= 0.05
            shares = *rejected, own.vpc["inside"] / own.vpc["points"], own.forecast.coverage.share
            figures.append([own.npde.mean, own.npde.variance, *shares])
    columns = (
        "NPDE mean",
        "variance",
        "calibrated test rejects",
        "classical",
        "VPC in band",
        "90% forecasts hold",
    )
    heading(f"The true model over {cohorts} cohorts", "", *columns)
    for label, figures in found.items():
        means = np.mean(figures, 0)
        row(label, *(f"{x:.2f}" for x in means[:2]), *(f"{x:.1%}" for x in means[2:]))
        # Three binomial standard errors. Dropping levels is a real misfit.
        agree("calibration", "kept" in label or abs(means[2] - 0.05) < 3 * np.sqrt(0.05 * 0.95 / cohorts))
    print(f"\nIt ranks first in {first}, is first or tied in {tied}, and is adequate in {adequate}.")
    agree("calibration", tied >= 0.95 * cohorts)


def real_data():
    """Phenobarbital in 59 infants: models are fitted to one half, and evaluated on the other."""
    table, text = data_set("pheno_sd"), (MODELS / "fit-pheno.kin").read_text()
    texts = {
        "weight_and_apgar": text,
        "weight": re.sub(r"param apgar.*| \* \(1 \+ apgar.*5\)\)", "", text),
        "no_covariates": re.sub(r"param apgar.*| \* \(1 \+ apgar.*5\)\)| \* WT", "", text),
        "volume_fixed": re.sub(r"random eta_v.*| \* exp\(eta_v\)", "", text),
    }
    columns = ("model", "score less the first's", "tied", "MDAPE", "90% forecasts hold", "NPDE p", "adequate")
    for half, label in enumerate(("even", "odd")):
        seen = half == table.ID % 2
        fits = [
            kinfold.fit(kinfold.parse_model(f"model {n}\n{own}"), table[seen]) for n, own in texts.items()
        ]
        result = kinfold.evaluate(table[~seen], fits)
        heading(f"Phenobarbital, fitted to the {label} IDs and evaluated on the others", *columns)
        for name, score in result.scores.items():
            own, ends = result.models[name], "{:.2f} to {:.2f}".format(*score.difference_interval)
            figures = (
                f"{own.forecast.mdape:.0f}%",
                f"{own.forecast.coverage.share:.0%}",
                f"{own.npde.p_value:.3f}",
            )
            row(name, f"{score.difference:.2f} ({ends})", score.tied, *figures, own.forecast.adequate)
        agree("real data", result.ranking[-1] == "no_covariates" and "no_covariates" not in result.tied)
