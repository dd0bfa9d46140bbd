"""MAP estimates of 40 patients under each of 19 models, against NONMEM's."""

import numpy as np
import pandas as pd
import pytest

from kinfold import jit
from kinfold.data import DataOptions, data_options, read_events
from kinfold.estimate.individual import Patients, find_peaks
from kinfold.model import parse_model

PROPORTIONAL = "normal(sd=if f == 0 then sqrt(0.05) else sqrt(0.05) * f)"
SATURABLE = "flow A2 -> out : VMAX * f / (KM + f)"


def model(more="", noise=f"f ~ {PROPORTIONAL}", variance=0.2, **typical):
    """`typical` adds a log-normal parameter, or with None takes one of the base model's away."""
    typical = {name: x for name, x in ({"CL": 4, "V": 70, "KA": 1} | typical).items() if x is not None}
    lines = [f"random eta_{k} ~ normal(var={variance})\n{k} = {x} * exp(eta_{k})" for k, x in typical.items()]
    lines += ["state A1", "state A2", "f = A2 / V", f"observe {noise}", more]
    lines += ["flow A1 -> A2 : KA * A1"] * ("KA" in typical) + ["flow A2 -> out : CL * f"] * ("CL" in typical)
    return "\n".join(lines)


TWO_COMPARTMENTS = (
    "state A1\nstate A2\nflow A1 -> out : CL / V1 * A1\nflow A1 -> A2 : Q * (A1 / V1 - A2 / V2)\n"
)
MODELS = {
    "001": model(),
    "002": model(),
    "003": model("dose A1 : lag=TLAG", TLAG=1),
    "004": model("dose A2 : duration=D2", KA=None, D2=4),
    "005": model("dose A1 : duration=D1", D1=1),
    "006": model("dose A1 : bioavailability=0.2\ndose A2 : bioavailability=0.8, duration=D2", D2=4),
    "007": model(
        "state A3\nflow A3 -> A2 : KA3 * A3\ndose A1 : bioavailability=0.2\ndose A3 : bioavailability=0.8",
        KA3=0.25,
    ),
    "008": model("dose A1 : bioavailability=F / (1 + F)", F=1),
    "101": model("state A3\nflow A2 -> A3 : 4 * (f - A3 / VP)", VP=50),
    "201": model(SATURABLE, CL=None, VMAX=10000, KM=2500),
    "207": model(SATURABLE, VMAX=10000, KM=2500),
    "301": model("covariate BW\ncovariate SEX", CL="4 * (BW / 75)^1.5 * 0.75^SEX"),
    "401": model(
        "state A3\nA3' = 0.7 * CL * f - CLM * m\nobserve m = A3 / VM ~ normal(sd=sqrt(0.05) * m)",
        CLM=2.5,
        VM=60,
    ),
    "403": model(noise="f ~ normal(sd=sqrt(5000))"),
    "405": model(noise="f ~ normal(sd=sqrt(0.05 * f^2 + 5000))"),
    "407": model(noise="y = log(f) ~ normal(sd=sqrt(0.05))"),
    "504": model(variance=1),
    "901": TWO_COMPARTMENTS
    + """
    covariate BSA
    random eta_CL ~ normal(var=0.105)
    random eta_V1 ~ normal(var=0.0378)
    random eta_V2 ~ normal(var=0.026)
    CL = 6.38 * exp(eta_CL)
    V1 = 9.5 * BSA * exp(eta_V1)
    V2 = 9.56 * exp(eta_V2)
    Q = 2.7
    observe f = A1 / V1 ~ normal(sd=sqrt(0.0381) * f)
    """,
    "951": TWO_COMPARTMENTS
    + """
    covariate SCR
    covariate AGE
    random eta_CL ~ normal(var=0.266256)
    random eta_V1 ~ normal(var=0.233289)
    random eta_Q ~ normal(var=0.430336)
    random eta_V2 ~ normal(var=0.4096)
    random kappa_CL ~ normal(var=0.027225) per CYCLE
    covariance eta_CL, eta_V1 = 0.002401
    covariance eta_Q, eta_V2 = 0.084164
    CL = 7.1 * (SCR / 67)^-0.43 * (AGE / 62)^-0.22 * exp(eta_CL + kappa_CL)
    V1 = 25.1 * exp(eta_V1)
    Q = 0.15 * exp(eta_Q)
    V2 = 2.7 * exp(eta_V2)
    observe f = 2.2 * A1 / V1 ~ normal(sd=sqrt(0.2116 * f^2 + 225))
    """,
}


@pytest.mark.parametrize("number", MODELS)
def test_each_mode_is_nonmems_or_higher(number, shared):
    folder, parsed = shared / "reference/map_nonmem", parse_model(MODELS[number])
    endpoints = {"columns": {"DVID": "CMT"}, "levels": ["DVID:2=f", "DVID:3=m"]} if number == "401" else {}
    options = data_options(DataOptions(), **endpoints)
    events = read_events(folder / f"m{number}_data.csv", parsed.needs, options, scored=True)
    patients = Patients(parsed, events, jit.Machine())
    best, layout = find_peaks(patients).best, patients.engine.layout
    names = [
        parsed.effects[effect].name + (f"_{occasion + 1}" if occasion >= 0 else "")
        for effect, occasion in zip(layout.effect, layout.occasion, strict=True)
    ]
    theirs = pd.read_csv(folder / f"m{number}_etas.csv")[names].to_numpy()
    points = np.linalg.solve(patients.root, theirs.T).T
    deviances = patients.deviances(patients.engine.everyone, points) + (points**2).sum(1)
    assert not best.status.any()
    same = abs(best.point @ patients.root.T - theirs).max(1) < 0.001
    assert (same | (best.deviance < deviances)).all()
    assert same.sum() >= 30
