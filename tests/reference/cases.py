"""NONMEM's fits in ../shared/reference, in kinfold's terms. Tests and benchmarks both read them here."""

import functools
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from kinfold import jit
from kinfold.data import data_options, read_events
from kinfold.estimate import estimate
from kinfold.model import read_model


@dataclass(frozen=True)
class Case:
    folder: str
    suffix: str = ""
    model: str | None = None
    method: str = "focei"
    covariance: str | None = "sandwich"
    data_options: dict = field(default_factory=dict)

    @property
    def path(self):
        return Path(__file__).parent / "models" / f"{self.model or self.folder + self.suffix}.kin"

    def table(self, shared, name="data"):
        suffix = "" if name == "data" else self.suffix
        path = shared / "reference" / f"fit_{self.folder}" / f"{name}{suffix}.csv"
        return pd.read_csv(path) if path.exists() else None

    def expected(self, shared, suffix=None):
        name = f"expected{self.suffix if suffix is None else suffix}.json"
        return json.loads((shared / "reference" / f"fit_{self.folder}" / name).read_text())

    def events(self, shared, model):
        return read_events(self.table(shared), model.needs, data_options(**self.data_options), scored=True)

    def model_at_estimates(self, shared):
        estimates = {name: entry["estimate"] for name, entry in self.expected(shared)["parameters"].items()}
        model = read_model(self.path)
        roots = {name[4:-1]: math.sqrt(value) for name, value in estimates.items() if name.startswith("var(")}
        correlations = {
            pair: value / (roots[pair[0]] * roots[pair[1]])
            for name, value in estimates.items()
            if name.startswith("cov(") and (pair := tuple(re.findall(r"\w+", name)[1:]))
        }
        values = {parameter.name: (estimates | roots)[parameter.name] for parameter in model.parameters}
        return model.with_estimates(
            values, {effect.name: roots[effect.name] for effect in model.effects}, correlations
        )


def as_nonmem(model, name):
    """One of NONMEM's quantities from a fitted model, and its standard error by the delta method."""
    values = {p.name: p.value for p in model.parameters} | {
        effect.name: effect.sd for effect in model.effects
    }
    kind, *names = re.findall(r"\w+", name)
    if not names:
        value, slopes = values[name], {name: 1.0}
    elif kind == "var":
        value, slopes = values[names[0]] ** 2, {names[0]: 2 * values[names[0]]}
    else:
        order = [effect.name for effect in model.effects]
        value = model.effect_covariance()[order.index(names[0]), order.index(names[1])]
        slopes = {own: value / values[own] for own in names}
        slopes[",".join(sorted(names, key=order.index))] = values[names[0]] * values[names[1]]
    if model.uncertainty is None:
        return value, None
    gradient = [slopes.get(own, 0.0) for own in model.uncertainty.names]
    return value, math.sqrt(gradient @ model.uncertainty.covariance @ gradient)


CASES = {
    "phenobarbital": Case("phenobarbital"),
    "theophylline": Case("theophylline"),
    "theophylline_laplace": Case("theophylline", "_laplace", model="theophylline", method="laplace"),
    "warfarin": Case("warfarin"),
    "warfarin_lag": Case("warfarin", "_lag", covariance=None),
    "infusion_covariates": Case("infusion_covariates", covariance="hessian"),
    "infusion_covariates_reduced": Case("infusion_covariates", "_reduced", covariance="hessian"),
    "two_compartment_covariates": Case("two_compartment_covariates", covariance=None),
    "m3_blq": Case("m3_blq", method="laplace", covariance="score"),
    "iov_moxonidine": Case("iov_moxonidine", covariance=None),
    "target_mediated_ode": Case(
        "target_mediated_ode",
        covariance="hessian",
        data_options={"columns": "DVID=CMT", "levels": ["DVID:1=drug", "DVID:3=target_conc"]},
    ),
    "rifampicin_transit": Case("rifampicin_transit", covariance="score"),
}


@functools.cache
def evaluated(name, shared):
    """The estimation at NONMEM's estimates, and its events."""
    case = CASES[name]
    model = case.model_at_estimates(shared)
    events = case.events(shared, model)
    return estimate(model, events, jit.Machine(), method=case.method, optimise=False), events
