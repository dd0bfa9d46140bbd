"""Models and options that cannot be scaled."""

import math
from collections.abc import Collection

from kinfold.analyses.pbpk.scaling.allometry import Decision
from kinfold.analyses.pbpk.scaling.exponents import Exponents, exponent_of_unit
from kinfold.analyses.pbpk.scaling.maturation import MATURE, immature_routes, matures
from kinfold.analyses.pbpk.scaling.system import System, named
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.model.lines import Expression
from kinfold.units import parse_unit

# Of allometry's power: a relation that is weaker than this leaves a child as large as an adult.
HARDLY = 0.15
# The same for one that levels off towards children, as a floor or an intercept makes it.
_LEVEL = 0.4


def require_shrinking(decision: Decision) -> None:
    name, expected = decision.name, decision.expected
    if decision.rule != "model" or not expected > 0.5:
        return
    power = f"Write it as a power, such as (WT / 70)^{expected:g}, and fit again."
    if math.isinf(decision.exponent):
        raise InputError(f"The model's own formula makes {name} negative or 0 in a child. {power}")
    if decision.exponent < HARDLY * expected:
        raise InputError(
            f"{name} reads the size, but hardly shrinks with it: its power of weight is "
            f"{decision.exponent:.2g}, where allometry has {expected:g}. Give --size {name}={expected:g} to "
            f"add allometry, or --size {name}=0 to keep it as it is."
        )
    if decision.local < min(_LEVEL * expected, decision.exponent - 0.05):
        raise InputError(
            f"{name} reads the size, but levels off in children: at the youngest age its power of weight "
            f"is {decision.local:.2g}, where allometry has {expected:g}. {power} Or keep it as it is, with "
            f"--size {name}=0."
        )


def require_scalable(model: Model, dosed: Collection[str]) -> None:
    for module in model.modules:
        if module.name == "adult_by_weight":
            weight = module.arguments["weight"]
            raise InputError(
                f"Model {model.name} uses adult_by_weight, which describes adults only. Replace that line "
                f"with 'use reference_person(age=AGE, weight={weight}, female=(SEX == 2))', declare AGE "
                "and SEX, and lump and fit again: estimates do not carry over between the two physiologies."
            )
    for state in model.states:
        if state.name in dosed and state.unit and exponent_of_unit(state.unit) != 1:
            raise InputError(
                f"Doses into {state.name} are in [{state.unit}]. To be scaled they must be amounts, such "
                "as mg."
            )


def require_exposure(system: System) -> None:
    if system.states.isdisjoint(system.dosed) and not any(map(system.is_absorption, system.roots)):
        raise InputError(
            f"No dose of the table reaches {system.target}. Name a concentration with --exposure-of."
        )
    formulas = (system.definitions[x] for x in system.behind([named(system.target)]) & {*system.definitions})
    if any(
        part.word in ("log", "log10") and system.is_moving(part) for each in formulas for part in each.walk()
    ):
        raise InputError(
            f"{system.target} is a logarithm. Define the concentration, and name it with --exposure-of."
        )


def require_quantity(system: System, name: str) -> None:
    used = system.behind(system.roots) & {*system.parameters, *system.definitions}
    known = sorted(x for x in used if not x.startswith("_") and not system.is_moving(named(x)))
    if name not in known:
        advice = suggestion(name, known) or f" Choose from {', '.join(known[:30])}."
        raise InputError(
            f"'{name}' is not a parameter or constant definition that {system.target} depends on.{advice}"
        )


def require_maturation(system: System, exponents: Exponents, ageing: Collection[str]) -> None:
    if routes := immature_routes(system, exponents, ageing):
        raise InputError(
            f"Under {MATURE} years, size alone overstates clearance, and the model has no maturation for "
            f"{', '.join(routes)}. Name a function for each, as in --mature cl=gfr, --mature cl=cyp3a4 or "
            "--mature cl=tm50:54week,hill:3.9, with cl=none for what is mature at birth. Or ask for ages "
            f"from {MATURE} years."
        )


def require_immature(system: System, name: str, ageing: Collection[str]) -> None:
    if (unit := system.units[name]) and parse_unit(unit).dimension == parse_unit("L").dimension:
        raise InputError(f"--mature {name}: this is a volume, and maturation applies to clearance.")
    users = (each for each in system.roots if name in system.behind([each]))
    if matures(system, named(name), ageing) or all(
        _is_matured_in(system, each, name, ageing) for each in users
    ):
        raise InputError(
            f"--mature {name}: it has a maturation function already, and a second would count it twice."
        )


def _is_matured_in(system: System, expression: Expression, name: str, ageing: Collection[str]) -> bool:
    """Whether the product that holds the name has a factor that matures."""
    holders = [x for x in expression.operands if name in system.behind([x])]
    if expression.word in system.definitions and expression.word != name:
        holders = [system.definitions[expression.word]]
    beside = (
        x
        for x in expression.operands
        if expression.word == "*" and x not in holders and not system.is_moving(x)
    )
    return any(matures(system, x, ageing) for x in beside) or (
        bool(holders) and all(_is_matured_in(system, x, name, ageing) for x in holders)
    )
