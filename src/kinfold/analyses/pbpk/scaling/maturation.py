"""Maturation functions that the user names, and whether a model has any."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.population import People, growth
from kinfold.analyses.pbpk.scaling.system import System
from kinfold.analyses.pbpk.terms import OUT
from kinfold.analyses.pbpk.values import named_values
from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.model import Model, Module, parse_model
from kinfold.model.lines import Expression
from kinfold.units import parse_unit

# Years. Below it, size alone overstates clearance.
MATURE = 2

_NUMBER = r"\s*(\d{1,9}(?:\.\d{0,9})?)\s*"
_OWN = re.compile(rf"\s*tm50\s*[:=]{_NUMBER}(week|day|month|year)\s*,\s*hill\s*[:=]{_NUMBER}", re.IGNORECASE)


@dataclass(frozen=True)
class Curve:
    text: str
    model: Model
    name: str

    def of(self, people: People) -> Floats:
        return np.asarray(named_values(self.model, [self.name], {"age": people.age})[0])

    @property
    def modules(self) -> list[Module]:
        wanted = "gfr_maturation" if self.text == "gfr" else "enzyme_maturation"
        return [module for module in self.model.modules if module.name == wanted]


def curve_of(text: str) -> Curve:
    names = [
        name.removeprefix("maturity_") for name in growth().nodes_by_name if name.startswith("maturity_")
    ]
    if text.lower() in names:
        return Curve(text.lower(), growth(), f"maturity_{text.lower()}")
    own = _OWN.fullmatch(text)
    if not own or not (float(own[1]) and float(own[3])):
        raise InputError(
            f"--mature: '{text}' is not a maturation function. Choose from {', '.join(sorted(names))}, or "
            "give the post-menstrual age at half maturity and the Hill coefficient, as in "
            "cl=tm50:54week,hill:3.9."
        )
    line = f"use maturation(age=age, tm50={own[1]} [{own[2].lower()}], hill={own[3]})"
    rest = "covariate age [year]\nparam sd = 1 [1]\nobserve maturity [1] ~ normal(sd=sd)"
    return Curve(text, parse_model(f"{line}\n{rest}"), "maturity")


def matures(system: System, expression: Expression, by: Collection[str]) -> bool:
    """Whether it reads any of `by`, other than through the size of an organ or of a volume, or binding."""
    volume = parse_unit("L").dimension
    stops = {
        name for name, module in system.module_of.items() if module in ("reference_person", "protein_binding")
    }
    stops |= {name for name, unit in system.units.items() if unit and parse_unit(unit).dimension == volume}
    return not system.behind([expression], stops).isdisjoint({*by, "person_age"})


def immature_routes(system: System, by: Collection[str]) -> list[str]:
    """The flows by which drug leaves for good with no maturation. Derivatives are judged as one."""
    inside = [line for line in system.flows if not system.leaves_depot(line) and line.expression]
    drug = [
        line
        for line in inside
        if line.kind == "flow" and line.source != OUT and line.target not in system.states
    ]
    found = [
        f"{x.source} -> {x.target}" for x in drug if x.expression and not matures(system, x.expression, by)
    ]
    if drug or any(x.expression and matures(system, x.expression, by) for x in inside):
        return found
    return ["the elimination"]
