"""Models and options that cannot be scaled."""

from collections.abc import Collection

from kinfold.analyses.pbpk.scaling.exponents import exponent_of_unit
from kinfold.analyses.pbpk.scaling.maturation import matures
from kinfold.analyses.pbpk.scaling.system import System, named
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.model.lines import Expression
from kinfold.units import parse_unit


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
