"""Covariates in the units of the user's table, which is what the reader of the advice holds them against."""

import re

from kinfold.data import Events
from kinfold.model import Model
from kinfold.units import conversion


def table_unit(model: Model, events: Events, name: str) -> tuple[str, float] | None:
    """With the factor from it to the model's unit. None for a covariate that was not converted."""
    for need in model.covariates:
        pattern = f"{re.escape(need.name)} is converted from (.+) to {re.escape(need.unit or '')} "
        for said in events.conversions if need.name == name else ():
            if need.unit and (match := re.match(pattern, said)):
                return match[1], conversion(match[1], need.unit, need.molar_mass)
    return None
