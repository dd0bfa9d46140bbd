"""Models that are averaged must see one and the same patient, each in its own units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.units import conversion


@dataclass(frozen=True)
class Factors:
    """From the first model's units to another's."""

    time: float = 1.0
    amount: float = 1.0
    output: float = 1.0


def time_factor(first: Model, other: Model) -> float:
    return conversion(first.time_unit or "h", other.time_unit or "h")


def amount_factor(first: Model, other: Model, state: int, its_state: int) -> float:
    own, its = first.needs.states[state], other.needs.states[its_state]
    if own.observed != its.observed:
        raise InputError(
            f"A dose would go into {own.name} in model {first.name} and into {its.name} in model "
            f"{other.name}, and only one of those is where levels are measured. Average models of one route."
        )
    return _factor(first, other, "doses", own.unit, its.unit, None)


def value_factor(first: Model, other: Model, name: str, its_name: str) -> float:
    ends = [
        *(e for e in first.endpoints if e.name == name),
        *(e for e in other.endpoints if e.name == its_name),
    ]
    mass = next((each.molar_mass for each in ends if each.molar_mass), None)
    return _factor(first, other, name, first.units_by_name.get(name), other.units_by_name.get(its_name), mass)


def level_factors(first: Model, other: Model) -> Floats:
    """For each endpoint, of models that can be averaged at all."""
    if first.drug and other.drug and first.drug.casefold() != other.drug.casefold():
        raise InputError(
            f"Model {first.name} is for {first.drug} and model {other.name} for {other.drug}, so they cannot "
            "be averaged."
        )
    names, its_names = ([each.name for each in model.endpoints] for model in (first, other))
    if names != its_names and len(names) + len(its_names) > 2:
        raise InputError(
            f"Model {first.name} observes {', '.join(names)} and model {other.name} {', '.join(its_names)}. "
            "To be averaged, they need the same `observe` lines in the same order."
        )
    return np.array([value_factor(first, other, *pair) for pair in zip(names, its_names, strict=True)])


def require_agreement(first: Model, events: Events, other: Model, its_events: Events) -> None:
    """A column without a unit is read in each model's own, which cannot be right for two that differ."""
    for column in _disagreements(first, events, other, its_events):
        raise InputError(
            f"{events.name}: models {first.name} and {other.name} read {column} differently. Give the "
            f"table's own unit, as in --unit {column}=UNIT."
        )


def _disagreements(first: Model, events: Events, other: Model, its_events: Events) -> Iterator[str]:
    def differ(own: Floats, its: Floats, factor: Floats | float) -> bool:
        return own.shape != its.shape or not np.allclose(own * factor, its, rtol=1e-9, atol=0)

    own, its, time = events.schedule, its_events.schedule, time_factor(first, other)
    if differ(own.time[own.row >= 0], its.time[its.row >= 0], time):
        yield "TIME"
    if differ(own.doses.interval, its.doses.interval, time):
        yield "II"
    if differ(own.doses.duration, its.doses.duration, time):
        yield "DUR"
    pairs = list(zip(own.doses.state.tolist(), its.doses.state.tolist(), strict=True))
    factors = {pair: amount_factor(first, other, *pair) for pair in set(pairs)}
    amount = np.array([factors[pair] for pair in pairs])
    if differ(own.doses.amount, its.doses.amount, amount):
        yield "AMT"
    if differ(own.doses.rate.clip(0), its.doses.rate.clip(0), amount / time):
        yield "RATE"
    levels = level_factors(first, other)[own.observations.endpoint]
    if differ(own.observations.value, its.observations.value, levels):
        yield "DV"
    its_needs = {need.name.upper(): need for need in other.covariates}
    for need in first.covariates:
        if (twin := its_needs.get(need.name.upper())) and need.unit and twin.unit and need.unit != twin.unit:
            factor = _factor(
                first, other, need.name, need.unit, twin.unit, need.molar_mass or twin.molar_mass
            )
            # Each model may round the molar mass in its own way.
            values, its_values = events.covariate_columns[need.name], its_events.covariate_columns[twin.name]
            if not np.allclose(values * factor, its_values, rtol=0.01, atol=0):
                yield need.name


def _factor(
    first: Model, other: Model, what: str, unit: str | None, its_unit: str | None, mass: float | None
) -> float:
    if unit == its_unit:
        return 1.0
    problem = (
        f"Model {first.name} has {what} in {unit or 'no unit'} and model {other.name} in "
        f"{its_unit or 'no unit'}, so they cannot be averaged."
    )
    if unit is None or its_unit is None:
        raise InputError(f"{problem} Give both a unit.")
    try:
        return conversion(unit, its_unit, mass)
    except InputError as error:
        raise InputError(f"{problem} {error}") from None
