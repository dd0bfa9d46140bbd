"""How often a fit from distant initial values reaches the optimum that a start at the truth reaches.

Usage: python -m benchmarks.robustness [FACTOR] [STUDIES]
"""

import sys

import numpy as np
import pandas as pd

from kinfold import jit
from kinfold.data import read_events
from kinfold.errors import KinfoldError
from kinfold.estimate import estimate
from kinfold.model import parse_model
from kinfold.simulation import simulate_replicates

ORAL = "state depot\nstate x\nflow depot -> x : ka * depot\nc = x / v\n"
LINEAR = "flow x -> out : cl * c\n"
PERIPHERAL = "state p\nflow x -> p : q * c - q * p / vp\n"
COMBINED = "observe y = c ~ normal(sd=sqrt(add^2 + (prop * c)^2))\n"
RICH = [0.25, 0.5, 1, 2, 4, 6, 9, 12, 24]


def _model(body, varying, **constant):
    lines = [f"param {name} = {value} > 0" for name, value in constant.items()]
    for name, value in varying.items():
        lines += [f"param tv_{name} = {value} > 0", f"random eta_{name} ~ normal(sd=0.3)"]
        lines.append(f"{name} = tv_{name} * exp(eta_{name})")
    return parse_model("\n".join([*lines, body]))


def _design(times, amounts=(100,), subjects=40, **dose):
    rows = []
    for subject in range(subjects):
        rows.append({"ID": subject, "TIME": 0, "EVID": 1, "AMT": amounts[subject % len(amounts)], **dose})
        rows += [{"ID": subject, "TIME": time, "EVID": 0} for time in times]
    return pd.DataFrame(rows)


BASE = {"ka": 1.2, "cl": 3, "v": 30}
KINDS = {
    "oral, combined error": (_model(ORAL + LINEAR + COMBINED, BASE, add=0.05, prop=0.15), _design(RICH)),
    "oral, correlated, log-normal": (
        _model(
            ORAL + LINEAR + "correlation eta_cl, eta_v = 0.6\nobserve y = c ~ lognormal(sd=s)", BASE, s=0.2
        ),
        _design(RICH),
    ),
    "two compartments, infused": (
        _model(
            "state x\nc = x / v\n" + LINEAR + PERIPHERAL + "observe y = c ~ normal(sd=prop * c)",
            {"cl": 5, "v": 10, "q": 8, "vp": 40},
            prop=0.15,
        ),
        _design(RICH, RATE=400),
    ),
    "sparse, steady state": (
        _model("state x\nc = x / v\n" + LINEAR + COMBINED, {"cl": 3, "v": 30}, add=0.3, prop=0.1),
        _design([1.5, 11.5], subjects=100, RATE=100, SS=1, II=12),
    ),
    "random lag": (
        _model(ORAL + LINEAR + COMBINED + "dose depot : lag=lag", BASE | {"lag": 0.4}, add=0.05, prop=0.15),
        _design(RICH),
    ),
    "saturable": (
        _model(
            ORAL + "flow x -> out : vm * c / (km + c)\n" + COMBINED,
            {"ka": 1.2, "vm": 12, "v": 30},
            km=2,
            add=0.03,
            prop=0.15,
        ),
        _design(RICH, (30, 100, 300)),
    ),
    "turnover": (
        _model(
            "state x\nx' = -0.15 * x\nstate r = base\nr' = k * (base * (1 - x / (x + half)) - r)\n"
            "observe y = r ~ normal(sd=add)",
            {"base": 100, "k": 0.3, "half": 20},
            add=4,
        ),
        _design([0, *RICH, 36, 48], (30, 100, 300)),
    ),
    "Student errors": (
        _model(ORAL + LINEAR + "observe y = c ~ student(df=4, scale=s)", BASE, s=0.15),
        _design(RICH),
    ),
}


def study(model, design, seed, factor):
    """The fit from the truth, and the one from values up to `factor` times off, or None if it fails."""
    machine, rng = jit.Machine(), np.random.default_rng(seed)
    planned = read_events(design, model.needs, scored=False)
    simulated = simulate_replicates(model, planned, machine, replicates=1, seed=seed).observations[0]
    events = read_events(
        design.assign(DV=np.where(design.EVID == 0, simulated, np.nan)), model.needs, scored=True
    )
    start = {p.name: p.value * factor ** rng.uniform(-1, 1) for p in model.parameters}
    start |= {e.name: e.sd * factor ** rng.uniform(-0.5, 0.5) for e in model.effects}
    near = estimate(model, events, machine, covariance=None)
    try:
        return near, estimate(model.with_values(start), events, machine, covariance=None)
    except KinfoldError:
        return near, None


def main(factor=5, studies=25):
    print(f"| model | as low, of {studies} | another minimum | not converged | median evaluations |")
    print("|---|--:|--:|--:|--:|")
    for name, (model, design) in KINDS.items():
        pairs = [study(model, design, seed, factor) for seed in range(studies)]
        done = [(near, far) for near, far in pairs if far and far.converged]
        reached = sum(far.ofv < near.ofv + 0.1 for near, far in done)
        evaluations = np.median([far.evaluations for _, far in done])
        print(
            f"| {name} | {reached} | {len(done) - reached} | {studies - len(done)} | {evaluations:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
