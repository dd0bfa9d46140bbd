"""Redraws the figures of Baklouti and others 2022 for both drugs, and prints their Table 3.

Usage: python examples/deshrinking/run.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import kinfold
from kinfold import jit
from kinfold.analyses.dosing.deshrinking import deshrinker_for
from kinfold.analyses.dosing.deshrinking_curve import fit_curve
from kinfold.catalog import model_path
from kinfold.data import read_events
from kinfold.estimate.individual import Patients

DOG = {"AGE": 8, "WT": 25, "SCR": 2.25, "DISEASED": "yes"}
# His body mass index is 25.4.
MAN = {"AGE": 50, "WT": 82.296, "HT": 180, "SEX": "male"}
INFUSIONS, AMOUNTS = [0, 8, 16, 24, 32, 40, *range(48, 193, 24)], [200] * 13 + [0]
DESIGNS = {
    "iohexol_dog": pd.DataFrame({"TIME": [0, 180], "AMT": [1600, 0], **DOG}),
    "isavuconazole": pd.DataFrame({"TIME": [*INFUSIONS, 195], "AMT": AMOUNTS, "RATE": AMOUNTS, **MAN}),
}
MODELS = {name: kinfold.read_model(model_path(name)) for name in DESIGNS}


def ward(name, levels):
    """A patient with the paper's design for each level."""
    table = pd.DataFrame({"ID": range(len(levels)), "DV": levels}).merge(DESIGNS[name], how="cross")
    return table.assign(DV=table.DV.where(table.AMT == 0))


def deshrinker(name, ridges=(1.0,), seed=1):
    events = read_events(ward(name, [1.0]), MODELS[name].needs, scored=True)
    return deshrinker_for(Patients(MODELS[name], events, jit.Machine()), 0, 5000, ridges, seed)


def study(name, count=20_000, seed=1):
    """The true eta_cl of new patients, who had no part in the regression, beside each estimate of it."""
    model = MODELS[name]
    table = kinfold.simulate(model, ward(name, [1.0]), replicates=count, output="eta_cl", seed=seed).table
    samples = table[table.AMT == 0]
    levels = samples.DV.to_numpy()
    found = deshrinker(name, seed=seed)(levels[:, None])
    # With one level the posterior mean is a smooth function of it.
    grid = np.geomspace(levels[levels > 0].min(), levels.max(), 60)
    subjects = kinfold.individual(model, ward(name, grid), estimates="posterior", seed=seed).subjects
    columns = {
        "level": levels,
        "truth": samples.eta_cl.to_numpy(),
        "MAP": found.estimates[:, 0],
        "de-shrunk": found.values[:, 0],
        "posterior mean": np.interp(levels, grid, [each.mean["eta_cl"] for each in subjects.values()]),
    }
    return pd.DataFrame(columns | {"lower": found.intervals[1, :, 0], "upper": found.intervals[2, :, 0]})


def gain(patients, estimate):
    errors = [((patients[column] - patients.truth) ** 2).mean() for column in (estimate, "MAP")]
    return 1 - errors[0] / errors[1]


def measures(name, patients):
    typical = kinfold.individual(MODELS[name], ward(name, [1.0]), estimates="map")
    variance = typical.model.effects[0].sd ** 2
    return {
        "gain of the de-shrunk estimate": gain(patients, "de-shrunk"),
        "gain of the posterior mean": gain(patients, "posterior mean"),
        "shrinkage of the MAP": 1 - patients.MAP.var() / variance,
        "shrinkage of the de-shrunk estimate": 1 - patients["de-shrunk"].var() / variance,
        "Combes's shrinkage": typical.subjects["0"].shrinkages["variance_scale"]["at_zero"]["eta_cl"],
        "coverage of the 95% interval": patients.truth.between(patients.lower, patients.upper).mean(),
    }


def draw_regression(axes, name, patients, estimate):
    curve = fit_curve(patients[estimate].to_numpy(), patients.truth.to_numpy())
    axes.plot(patients[estimate][:5000], patients.truth[:5000], ".", color="0.4", markersize=1.5, alpha=0.4)
    axes.axline((0, 0), slope=1, color="#d55e00", label="first bisector")
    axes.plot(curve.knots, curve.values, color="#009e73", label="regression")
    axes.plot(curve.knots, curve.quantiles[1:].T, color="#0072b2", label=["95% prediction interval", None])
    axes.set(title=name, xlabel=f"{estimate} estimate of eta_cl", ylabel="true eta_cl")


def draw_gains(axes, name, patients):
    for by, label in (("truth", "by true eta_cl"), ("MAP", "by MAP estimate")):
        groups = [group for _, group in patients.groupby(pd.qcut(patients[by], 20), observed=True)]
        gains = [100 * gain(group, "de-shrunk") for group in groups]
        axes.plot([group[by].mean() for group in groups], gains, "o-", markersize=3, label=label)
    axes.axhline(0, color="0.5", linewidth=0.7)
    axes.set(title=name, xlabel="eta_cl", ylabel="fall in mean squared error, %")


def main(folder):
    from matplotlib.figure import Figure

    studies = {name: study(name) for name in DESIGNS}
    figures = [Figure(size, layout="constrained") for size in ((5, 4.2), (9, 8), (9, 3.8))]
    draw_regression(figures[0].subplots(), "iohexol_dog", studies["iohexol_dog"], "MAP")
    panels = figures[1].subplots(2, 2, sharex="row", sharey="row"), figures[2].subplots(1, 2)
    for (name, patients), pair, alone in zip(studies.items(), *panels, strict=True):
        for axes, estimate in zip(pair, ("MAP", "de-shrunk"), strict=True):
            draw_regression(axes, name, patients, estimate)
        draw_gains(alone, name, patients)
    folder.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(figures, 1):
        figure.axes[0].legend(frameon=False)
        figure.savefig(folder / f"figure-{number}.png", dpi=130)
    table = pd.DataFrame({name: measures(name, patients) for name, patients in studies.items()})
    print(table.to_string(float_format="{:.1%}".format), f"\nFigures are in {folder}.", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "deshrinking-results"))
