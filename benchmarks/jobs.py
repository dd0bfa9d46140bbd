"""The jobs of ../shared/peers, as kinfold's model files and tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import expm
from scipy.special import ndtri

SHARED = Path(__file__).resolve().parents[2] / "shared"
MODELS = Path(__file__).parent / "models"


def data_set(name):
    return pd.read_csv(SHARED / "data" / f"{name}.csv")


def _mavoglurant():
    table = data_set("mavoglurant").query("EVID == 1 or MDV == 0")
    return table.assign(TIME=table.TIME + 1000 * (table.OCC - 1))[["ID", "TIME", "EVID", "AMT", "RATE", "DV"]]


def _saturable(condition):
    return data_set("Oral_1CPTMM").query(condition)[["ID", "TIME", "EVID", "AMT", "DV"]]


# Each is a model's name and a function that makes the table.
FITS = {
    "fit-theo": ("fit-theo", lambda: data_set("theo_sd")),
    "fit-pheno": ("fit-pheno", lambda: data_set("pheno_sd")),
    "fit-warfarin": ("fit-warfarin", lambda: data_set("warfarin").query("dvid == 'cp'")),
    "fit-mavoglurant": ("fit-mavoglurant", _mavoglurant),
    "fit-mm": ("fit-mm", lambda: _saturable("SD == 1 and EVID != 2")),
    "fit-mm-whole": ("fit-mm", lambda: _saturable("EVID != 2")),
}


def uniform(count, stream):
    return np.arange(1, count + 1) * np.sqrt((2, 3, 5, 7, 11, 13, 17, 19)[stream - 1]) % 1


def _spread(count, **medians):
    return {
        name: median * np.exp(0.3 * ndtri(uniform(count, stream)))
        for stream, (name, median) in enumerate(medians.items(), 1)
    }


def _dosed(count, **columns):
    return pd.DataFrame({"ID": np.arange(1, count + 1), "TIME": 0.0, **columns})


def two_compartments(count=10_000):
    subjects = _spread(count, KA=1.2, CL=5, V=40, Q=8, VP=80)
    return _dosed(count, AMT=100.0, II=12.0, ADDL=13, **subjects), np.arange(1.0, 200, 2)


def whole_body(count=1000):
    weight, clearance = 55 + 55 * uniform(count, 1), np.exp(7.6 + 0.4 * ndtri(uniform(count, 2)))
    return _dosed(count, AMT=50.0, RATE=300.0, WT=weight, CLINT=clearance), np.arange(481) / 10


def target_mediated(count=1000):
    subjects = _spread(count, CL=0.2, V=3, R0=10, KINT=2)
    return _dosed(count, AMT=1000.0, II=28.0, ADDL=2, **subjects), np.arange(1, 225) / 2 - 0.25


# Each makes a table with one dose row per subject, and the output times.
SIMULATIONS = {"sim-2cpt": two_compartments, "sim-pbpk": whole_body, "sim-tmdd": target_mediated}


def sparse_study(count):
    """Six samples each after an oral dose, from the closed form; `fit-theo.kin` fits it."""
    rng = np.random.default_rng(count)
    ka, cl, v = (
        median * rng.lognormal(0, sd, (count, 1)) for median, sd in ((1.5, 0.6), (2.8, 0.3), (32, 0.15))
    )
    times = np.array([0, 0.5, 1.5, 3, 6, 12, 24]) * rng.uniform(0.8, 1.2, (count, 7))
    conc = 320 / v * ka / (ka - cl / v) * (np.exp(-cl / v * times) - np.exp(-ka * times))
    observed = np.where(times > 0, conc + rng.normal(0, 0.7, conc.shape), np.nan)
    columns = {"TIME": times, "AMT": 320.0 * (times == 0), "DV": observed}
    return pd.DataFrame({"ID": np.repeat(np.arange(count), 7)} | {k: x.ravel() for k, x in columns.items()})


def ward(count=1000):
    """The patients of `map-1000`, with their levels from a matrix exponential."""
    weight, renal = 50 + 60 * uniform(count, 1), 30 + 100 * uniform(count, 2)
    scores = [ndtri(uniform(count, stream)) for stream in range(3, 9)]
    cl, v = 4.5 * (renal / 100) ** 0.8 * np.exp(0.3 * scores[0]), 50 * weight / 70 * np.exp(0.3 * scores[1])
    vp, starts = 40 * np.exp(0.4 * scores[2]), 12.0 * np.arange(6)
    rates = np.array([[-(cl + 6.5) / v, 6.5 / vp], [6.5 / v, -6.5 / vp]]).transpose(2, 0, 1)
    parts = [_dosed(count, AMT=1000.0, RATE=1000.0, WT=weight, CRCL=renal).assign(TIME=at) for at in starts]
    for time, noise in zip((11.5, 26.0, 59.5), scores[3:], strict=True):
        passed = sum(
            expm(rates * (time - at)) - expm(rates * (time - at - 1)) for at in starts[starts < time]
        )
        conc = 1000 * np.linalg.solve(rates, passed)[:, 0, 0] / v
        levels = _dosed(count, DV=conc + np.hypot(0.5, 0.15 * conc) * noise, WT=weight, CRCL=renal)
        parts.append(levels.assign(TIME=time)[(levels.ID % 2 == 0) | (time < 59)])
    return pd.concat(parts).sort_values(["ID", "TIME"], ignore_index=True)
