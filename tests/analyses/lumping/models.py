"""The whole-body model of mavoglurant (Wendling and others 2016), written out flat, and smaller ones."""

import math

import numpy as np
import pandas as pd

from kinfold.analyses.pbpk.lumping import scenario_of
from kinfold.analyses.pbpk.values import named_values
from kinfold.data import read_events
from kinfold.engine import Engine, predict
from kinfold.jit import Machine

# Mass %, density, flow % and ln Kb, from nlmixr2's example.
ORGANS = {
    "lung": (0.76, 1.051, 100, 0.8334),
    "heart": (0.47, 1.030, 4, 1.1205),
    "brain": (2.00, 1.036, 12, 1.1),
    "muscle": (40.00, 1.041, 17, 0.3),
    "adipose": (21.42, 0.916, 5, 2.0),
    "skin": (3.71, 1.116, 5, -0.5238),
    "spleen": (0.26, 1.054, 3, 0.3224),
    "pancreas": (0.14, 1.045, 1, 0.3224),
    "liver": (2.57, 1.040, 25.5, 1.7604),
    "stomach": (0.21, 1.050, 1, 0.3224),
    "gut": (1.44, 1.043, 14, 1.2026),
    "bone": (14.29, 1.990, 5, 0.03),
    "kidney": (0.44, 1.050, 19, 1.3171),
    "artery": (2.81, 1.040, None, None),
    "vein": (5.62, 1.040, None, None),
    "rest": (3.86, 1.040, 7.5, 0.3),
}
CENTRAL, SPLANCHNIC = ["lung", "artery", "vein"], ["spleen", "pancreas", "stomach", "gut"]
TISSUES = ["heart", "skin", "bone", "kidney", "rest"]
CONSTRAINTS = {"alone": "brain,liver", "only_together": [",".join(CENTRAL), ",".join(SPLANCHNIC)]}
SCHEME = {"central": CENTRAL, "tissues": TISSUES, "splanchnic": SPLANCHNIC}
GRID = np.arange(1, 481) / 10
DOSE = pd.DataFrame([{"ID": 1, "TIME": 0, "AMT": 50, "RATE": 300, "CMT": "vein", "WT": 70}])


def _lognormal(name, median, cv, unit=""):
    return f"param {name} = {median!r} {unit} > 0 ~ lognormal(median={median!r}, cv={cv})"


def whole_body(clearance="clint"):
    lines = [
        "model whole_body",
        "time [h]",
        "covariate WT [kg]",
        _lognormal("clint", math.exp(7.6), 0.26, "[L/h]"),
        *(_lognormal(f"kb_{o}", math.exp(row[3]), 0.3) for o, row in ORGANS.items() if row[3] is not None),
        "param bp = 0.61 fixed",
        "param fup = 0.028 fixed",
        "param sigma = 0.2 > 0",
        "co = 11.22 [L/h] * (WT / 1 [kg])^0.81",
        "fub = fup / bp",
        "q_hepatic = q_liver - q_spleen - q_pancreas - q_stomach - q_gut",
    ]
    for organ, (mass, density, flow, kb) in ORGANS.items():
        lines += [f"state {organ} [mg]", f"v_{organ} = WT * {mass / 100:.4f} / {density} [kg/L]"]
        if kb is None:
            lines.append(f"c_{organ} = {organ} / v_{organ}")
            continue
        source = "vein" if organ == "lung" else "artery"
        target = "artery" if organ == "lung" else "liver" if organ in SPLANCHNIC else "vein"
        inflow = "q_hepatic" if organ == "liver" else f"q_{organ}"
        lines += [
            f"q_{organ} = {flow / 100} * co",
            f"c_{organ} = {organ} / (v_{organ} * kb_{organ})",
            f"flow {source} -> {organ} : {inflow} * c_{source}",
            f"flow {organ} -> {target} : q_{organ} * c_{organ}",
        ]
    lines += [
        f"flow liver -> out : fub * {clearance} * c_liver",
        "observe conc [ng/mL] = c_vein / bp ~ lognormal(sd=sigma)",
    ]
    return "\n".join(lines) + "\n"


SATURABLE = whole_body("clint / (1 + fub * c_liver / 0.01 [mg/L])")


def many_tissues(count, seed=0):
    """Blood, a liver and so many tissues, whose efflux rates span three orders of magnitude."""
    random = np.random.default_rng(seed)
    lines = ["time [h]", "state blood [mg]", "state liver [mg]", _lognormal("cl", 20.0, 0.3, "[L/h]")]
    lines += ["c_blood = blood / 5 [L]", "c_liver = liver / 6 [L]", "flow liver -> out : cl * c_liver"]
    lines += ["flow blood -> liver : 90 [L/h] * c_blood", "flow liver -> blood : 90 [L/h] * c_liver"]
    for k in range(count):
        flow, rate = round(10 ** random.uniform(-0.3, 1.3), 2), 10 ** random.uniform(-1.2, 1.8)
        lines += [
            f"state t{k} [mg]",
            _lognormal(f"v{k}", round(flow / rate, 4), 0.3, "[L]"),
            f"flow blood -> t{k} : {flow} [L/h] * c_blood",
            f"flow t{k} -> blood : {flow} [L/h] * t{k} / v{k}",
        ]
    return "\n".join([*lines, "observe conc [mg/L] = c_blood ~ lognormal(sd=0.2)", ""])


def merged(groups):
    return {frozenset(group) for group in groups if len(group) > 1}


def value_of(model, name, data=DOSE):
    return named_values(model, [name], {"WT": data.WT.to_numpy(float)}).item()


def course(model, data, times, name):
    """From the engine, as `simulate` would compile its checks of the ranges too for each model."""
    schedule = read_events(data, model.needs, scored=False).with_times(times).schedule
    found = predict(Engine(model.equations, schedule), [model.nodes_by_name[name]], model.parameter_values())
    return found.values[0, schedule.row >= 0][-len(times) :]


def matrix_of(model):
    """K of a linear model for 70 kg, from the derivatives at unit vectors."""
    scenario = scenario_of(
        model, read_events(DOSE, model.needs, scored=False).with_times([1]), Machine(), [], {}
    )
    size = len(model.states)
    parameters = np.tile(model.parameter_values(), (size, 1))
    return scenario.evaluate(model.equations, model.equations.derivatives, parameters, np.eye(size))
