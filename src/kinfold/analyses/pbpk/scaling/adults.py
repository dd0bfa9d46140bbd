"""The adults whom the children are compared with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.scaling.children import Columns
from kinfold.analyses.pbpk.scaling.covariates import MEASURES, is_category
from kinfold.analyses.pbpk.scaling.observed import body_need, body_values
from kinfold.analyses.pbpk.scaling.regimen import Regimen
from kinfold.data import Events
from kinfold.data.needs import Needs
from kinfold.errors import InputError
from kinfold.model import Model

STANDARD_WEIGHT = 70.0


@dataclass(frozen=True)
class Adults:
    # Of those who had the regimen, at their first dose.
    keys: list[str]
    covariates: Columns
    # Their median covariates, and commonest levels.
    typical: Mapping[str, float]
    # The median of the whole table, in kg, since a fit describes all its subjects. None if it has no weights.
    weight: float | None


def adults_of(
    model: Model, events: Events, needs: Needs, regimen: Regimen, sources: Mapping[str, object]
) -> Adults:
    """`needs` are the model's, with any column for weight or age that the table has besides."""
    schedule = events.schedule
    rows = schedule.contexts.covariates[schedule.own[regimen.first_doses[regimen.subjects]]]
    covariates = {need.name: rows[:, k] for k, need in enumerate(model.covariates)}
    typical = {}
    for need in model.covariates:
        levels, counts = np.unique(covariates[need.name], return_counts=True)
        typical[need.name] = float(
            levels[counts.argmax()] if is_category(need) else np.median(covariates[need.name])
        )
    medians = {}
    for measure in ("weight", "age"):
        need = body_need(model, measure, sources)
        if any(need.name == each.name for each in needs.covariates):
            medians[measure] = float(
                np.median(body_values(events, needs, need, measure, schedule.own[schedule.starts[:-1]]))
            )
            low, high = MEASURES[measure].adults
            if not low <= medians[measure] <= high:
                raise InputError(
                    f"{events.name} must hold adults, but its median {need.name} is {medians[measure]:g} "
                    f"{MEASURES[measure].unit}. Choose the adults with --where, or state the column's "
                    "unit with --unit."
                )
    return Adults(
        [schedule.subjects[each] for each in regimen.subjects], covariates, typical, medians.get("weight")
    )
