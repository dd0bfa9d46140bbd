"""Lumped rates that scale with body weight alone, as in equation 10 of Wendling and others 2016."""

from collections.abc import Iterable, Mapping

from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.lumping.roles import Role
from kinfold.analyses.pbpk.lumping.scenario import Scenario
from kinfold.data.seen import measure_of
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.lines import Expression, parse_expression
from kinfold.units import bracketed


def size_factor(model: Model, scenario: Scenario) -> Expression:
    by_name = [each for each in model.covariates if measure_of(each.name) == "weight"]
    found = by_name or [each for each in model.covariates if each.unit in ("kg", "lb")]
    if len(found) != 1:
        raise InputError("--lumped-rates allometry needs one covariate for body weight. Call it WT.")
    name, unit = found[0].name, bracketed(found[0].unit)
    return parse_expression(f"({name} / {scenario.described_reference(model)[name]!r}{unit})^-0.25")


def check_allometry(roles: Iterable[Role], names: Mapping[Lump, str]) -> None:
    for role in roles:
        if role.has_rate and (lost := [*role.shared, *role.effects]):
            raise InputError(
                f"The efflux of {names[role.lump]} depends on {', '.join(lost)}, which allometry would "
                "cut it off from. Use --lumped-rates physiology."
            )
