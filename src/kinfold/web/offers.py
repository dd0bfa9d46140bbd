"""The models that the page offers, and what its form needs to know of each."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from kinfold import catalog
from kinfold.api.models import find_model
from kinfold.api.published import entry_of
from kinfold.api.records import plain
from kinfold.api.regimen_checks import regimen_obstacle
from kinfold.api.results import PathName
from kinfold.data import PER_DOSE, CovariateNeed
from kinfold.errors import InputError
from kinfold.model import Model, read_model
from kinfold.units import conversion

_HINTS = tomllib.loads(files("kinfold.web").joinpath("hints.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Offer:
    model: Model
    text: str
    # The library's entry, and what the form adds to it.
    description: dict[str, Any]


def offers_of(own: Iterable[PathName]) -> dict[str, Offer]:
    """Files are read once, here: a request can only choose among them by name."""
    published = {name: read_model(catalog.model_path(name)) for name in catalog.published_names()}
    offers = {name: _offer(model, (), True) for name, model in published.items() if not model.inputs}
    for given in own:
        found = find_model(given)
        if found.model.name in offers:
            raise InputError(
                f"{given}: there is already a model {found.model.name}. Change its `model` line."
            )
        offers[found.model.name] = _offer(found.model, found.warnings, False)
    return offers


def _offer(model: Model, warnings: Iterable[str], published: bool) -> Offer:
    entry, needs = plain(entry_of(model)), model.needs
    for covariate, need in zip(entry["covariates"], needs.covariates, strict=True):
        covariate["label"] = _HINTS["labels"].get(need.name) if published else None
        covariate["units"] = _units(need)
    example, reason = _HINTS["examples"].get(model.drug), entry["reason"] or _obstacle(model)
    entry |= {
        "published": published,
        "dosable": reason is None,
        "reason": reason,
        "infused": published and model.drug in _HINTS["infused"],
        "warnings": list(warnings),
        "endpoint": needs.endpoints[0].name,
        "states": [{"name": state.name, "unit": state.unit} for state in needs.states],
        "first_state": needs.states[needs.default_state].name if needs.states else None,
        "example": example if example and example["units"].items() <= entry["units"].items() else None,
    }
    return Offer(model, model.to_text(), entry)


def _obstacle(model: Model) -> str | None:
    needs = model.needs
    if not needs.states:
        return "It has no state to take a dose."
    if not (needs.time_unit and needs.endpoints[0].unit and needs.states[needs.default_state].unit):
        return "The page needs the units of its time, its doses and its levels. State them in the file."
    if columns := [name for name in needs.occasions if name != PER_DOSE]:
        return f"The page has no place for its occasions ({', '.join(columns)}). Use kinfold dose."
    return regimen_obstacle(model, "kinfold dose --output")


def _units(need: CovariateNeed) -> list[str]:
    if need.unit is None or need.levels:
        return []
    other = _HINTS["other_units"].get(need.unit, need.unit)
    try:
        conversion(other, need.unit, need.molar_mass)
    except InputError:
        return [need.unit]
    return list(dict.fromkeys([other, need.unit]))
