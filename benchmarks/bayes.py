"""The sampler and its gradient beside Stan."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

import kinfold
from benchmarks.jobs import FITS, MODELS, SHARED, data_set, uniform
from benchmarks.timing import KINFOLD, agree, duration, fastest, heading, peer, process, row
from kinfold import jit
from kinfold.data import read_events
from kinfold.engine import Engine
from kinfold.estimate.bayes.density import Density
from kinfold.estimate.bayes.frames import frame_at
from kinfold.estimate.bayes.peaks import objective_for
from kinfold.estimate.bayes.sampling import target_for


def sampling():
    model, priors, data = MODELS / "fit-theo.kin", MODELS / "bayes-theo-priors.kin", FITS["fit-theo"][1]()
    other, options = peer("bayes-theo"), {"method": "bayes", "warmup": 1000, "draws": 1000, "threads": 1}
    found, warm = fastest(lambda: kinfold.fit(model, data, add=priors, **options))
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [KINFOLD, "fit", model, SHARED / "data/theo_sd.csv", "--add", priors, "--json", *flags]
    ours, theirs = found.diagnostics.min_ess, other["result"]["min_bulk_ess"]
    heading("bayes-theo", "", "kinfold", "Stan", "ratio")
    row("least bulk ESS", f"{ours:,.0f}", f"{theirs:,.0f}", "")
    for label, seconds, their_seconds in (
        ("warm", warm, other["warm_s"]),
        ("with compilation", process(command, cold=True)[0], other["cold_s"]),
    ):
        rates = ours / seconds, theirs / their_seconds
        row(f"time, {label}", duration(seconds), duration(their_seconds), "")
        row(f"ESS per second, {label}", *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.0f}")
    draws = found.diagnostics.posterior
    columns = [
        *(np.log(draws[name]) for name in ("ka", "cl", "v")),
        *(draws[name] for name in (*found.random, "a")),
    ]
    for column, (name, mean) in zip(columns, other["result"]["mean"].items(), strict=True):
        row(f"mean of {name}", f"{column.mean():.3f}", f"{mean:.3f}", "")
        # Four Monte Carlo standard errors of the difference.
        agree("bayes-theo", abs(column.mean() - mean) < 4 * column.std() * math.sqrt(1 / ours + 1 / theirs))
    agree("bayes-theo", found.converged)


def gradient():
    """In Stan's coordinates, which are those of a frame that knows nothing of the data."""
    model, other = kinfold.read_model(MODELS / "grad-pbpk.kin"), peer("grad-pbpk")["result"]
    table = data_set("mavoglurant").sort_values(["ID", "OCC"], kind="stable")
    events = read_events(table, model.needs, scored=True)
    target = target_for(model, Engine(model.equations, events.schedule, jit.Machine(threads=1)))
    frame = frame_at(target, objective_for(target)(target.space.start))
    blank = {name: 0 * array for name, array in vars(frame.subjects).items()}
    density = Density(
        target,
        replace(frame, centre=np.zeros(9), spread=np.eye(9), subjects=replace(frame.subjects, **blank)),
    )
    point = np.concatenate([target.space.start, ndtri(uniform(120, 1))])
    (value, slopes), seconds = fastest(lambda: density(point), repeats=200)
    # The constants that the sampler has no need of: 2 pi for each normal, and two log-normals' medians.
    value += 2 - math.log(2 * math.pi) * (len(events.schedule.observations.step) + len(point)) / 2
    norm, theirs = np.linalg.norm(slopes), other["ms_per_gradient"] / 1000
    heading("grad-pbpk", "", "kinfold", "Stan", "ratio")
    row("one gradient", duration(seconds), duration(theirs), f"{theirs / seconds:.0f}")
    row("log density", f"{value:.5f}", other["log_density"], "")
    row("norm of the gradient", f"{norm:.5f}", other["gradient_norm"], "")
    ratios = np.array([value / other["log_density"], norm / other["gradient_norm"]])
    agree("grad-pbpk", abs(ratios - 1).max() < 1e-8 and np.allclose(slopes[:7], other["gradient_mu"], 1e-7))
