"""The whole-body model of Wendling and others (2016) with nlmixr2's values, and its seven-state reduction."""

import math

import numpy as np
import pandas as pd

# Share of body mass, density, share of cardiac output, ln Kb.
TISSUES = {
    "LU": (0.76, 1.051, 100, 0.8334), "HT": (0.47, 1.030, 4, 1.1205), "BR": (2.00, 1.036, 12, 1.1),
    "MU": (40.00, 1.041, 17, 0.3), "AD": (21.42, 0.916, 5, 2.0), "SK": (3.71, 1.116, 5, -0.5238),
    "SP": (0.26, 1.054, 3, 0.3224), "PA": (0.14, 1.045, 1, 0.3224), "LI": (2.57, 1.040, 25.5, 1.7604),
    "ST": (0.21, 1.050, 1, 0.3224), "GU": (1.44, 1.043, 14, 1.2026), "BO": (14.29, 1.990, 5, 0.03),
    "KI": (0.44, 1.050, 19, 1.3171), "RB": (3.86, 1.040, 7.5, 0.3),
}  # fmt: skip
LUMPS = {"LUM": ("HT", "SK", "BO", "KI", "RB"), "SPL": ("SP", "PA", "ST", "GU")}
COMMON = """
covariate WT
CO = 11.22 * WT^0.81
param sigma = 0.25 > 0 fixed
observe conc = 1000 * c_VEN / 0.61 ~ lognormal(sd=sigma)
flow LI -> out : 0.028 / 0.61 * CLint * c_LI
flow LI -> VEN : 0.255 * CO * c_LI
"""


def reference_scenario():
    rows = [{"TIME": t / 10, "AMT": 0, "RATE": 0, "EVID": 0} for t in np.arange(1, 481)]
    return pd.DataFrame([{"TIME": 0, "AMT": 50, "RATE": 300, "EVID": 1}, *rows]).assign(ID=1, WT=70, CMT=1)


def _param(name, median, cv):
    return f"param {name} = {median} > 0 ~ lognormal(median={median}, cv={cv})"


def _capacity(name):
    mass, density, _, _ = TISSUES[name]
    return f"(Kb_{name} * WT * {mass / 100 / density})"


def _head(states, with_kb):
    return [
        *(f"state {name}" for name in states),
        _param("CLint", math.exp(7.6), 0.26),
        *(_param(f"Kb_{name}", math.exp(TISSUES[name][3]), 0.3) for name in with_kb),
        *(f"c_{name} = {name} / {_capacity(name)}" for name in with_kb if name in states),
    ]


def sixteen_states():
    lines = _head(["VEN", "ART", *TISSUES], TISSUES)
    lines += ["c_VEN = VEN / (WT * 0.0562 / 1.04)", "c_ART = ART / (WT * 0.0281 / 1.04)"]
    lines += [
        "flow VEN -> LU : CO * c_VEN",
        "flow LU -> ART : CO * c_LU",
        "flow ART -> LI : 0.065 * CO * c_ART",
    ]
    for name, (_, _, flow, _) in TISSUES.items():
        if name not in ("LU", "LI"):
            lines.append(f"flow ART -> {name} : {flow / 100} * CO * c_ART")
            lines.append(
                f"flow {name} -> {'LI' if name in LUMPS['SPL'] else 'VEN'} : {flow / 100} * CO * c_{name}"
            )
    return "\n".join(lines) + COMMON


def seven_states(original_parameters=False):
    """By the Moore-Penrose inverse: a lump's efflux is the mean of its members'."""
    lines = _head(
        ["VEN", "BR", "MU", "AD", "LI", *LUMPS], TISSUES if original_parameters else ["BR", "MU", "AD", "LI"]
    )
    lines += ["c_VEN = VEN / (3 * WT * 0.0281 / 1.04)", "flow VEN -> LI : 0.065 * CO * c_VEN"]
    for name in ("BR", "MU", "AD"):
        flow = TISSUES[name][2] / 100
        lines += [f"flow VEN -> {name} : {flow} * CO * c_VEN", f"flow {name} -> VEN : {flow} * CO * c_{name}"]
    for (lump, members), into, rate, cv in zip(
        LUMPS.items(), ("VEN", "LI"), (19.74, 26.13), (0.1954, 0.1633), strict=True
    ):
        rates = " + ".join(f"{TISSUES[name][2] / 100} * CO / {_capacity(name)}" for name in members)
        lines.append(
            f"k_{lump} = ({rates}) / {len(members)}" if original_parameters else _param(f"k_{lump}", rate, cv)
        )
        lines.append(f"flow VEN -> {lump} : {sum(TISSUES[name][2] for name in members) / 100} * CO * c_VEN")
        lines.append(f"flow {lump} -> {into} : k_{lump} * {lump}")
    return "\n".join(lines) + COMMON
