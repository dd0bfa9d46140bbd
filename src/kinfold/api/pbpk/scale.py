"""`scale`: from a model of adults to exposures and doses in children."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from kinfold.analyses.pbpk.circulation import balance_warnings
from kinfold.analyses.pbpk.scaling.adults import STANDARD_WEIGHT, adults_of
from kinfold.analyses.pbpk.scaling.children import ChildModel, Choices, child_model
from kinfold.analyses.pbpk.scaling.cohorts import METRICS, Trial
from kinfold.analyses.pbpk.scaling.covariates import MEASURES
from kinfold.analyses.pbpk.scaling.extrapolating import extrapolate
from kinfold.analyses.pbpk.scaling.observed import (
    ages_and_weights,
    body_need,
    compare,
    observed_needs,
    with_covariates,
)
from kinfold.analyses.pbpk.scaling.regimen import regimen_of
from kinfold.api.ages import read_ages
from kinfold.api.caveats import require_known
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather, paired, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.pbpk.scaling_result import CONTENTS, WITH_OBSERVED, Scaling
from kinfold.api.provenance import Source, files_of
from kinfold.api.regimen_checks import regimen_obstacle
from kinfold.api.results import PathName, saved
from kinfold.api.times import Times
from kinfold.data import Events, read_events
from kinfold.data.needs import Needs
from kinfold.data.options import Pairs
from kinfold.errors import InputError, one_of
from kinfold.model.formulations import refuse_release
from kinfold.simulation import extrapolation_warnings, validity_warnings
from kinfold.simulation.solving import nodes_named

__all__ = ["Scaling", "scale"]

Assignments = str | Iterable[str] | Mapping[str, str | float] | None

_MOST_SUBJECTS = 20_000


def scale(
    model: ModelLike,
    data: DataLike = None,
    *,
    ages: Times,
    match: str | None = None,
    mature: Assignments = None,
    observed: "DataLike | None" = None,
    size: Assignments = None,
    child: Assignments = None,
    adult_weight: float | None = None,
    exposure_of: str | None = None,
    subjects: int = 500,
    add: Additions = None,
    set: Settings = None,
    columns: Pairs | None = None,
    levels: Pairs | None = None,
    units: Pairs | None = None,
    model_units: bool = False,
    where: Names = None,
    missing: Codes = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | int | None = None,
    names: Names = None,
    options: PathName | None = None,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
) -> Scaling:
    """Predict children on the regimen of the adults in `data`, and find the dose that matches their exposure.

    `ages` is text such as "3..11" or "1month..2year", or numbers in years. `match` is "auc24", "auc", "peak"
    or "trough". `mature` maps a clearance to its maturation function, `size` a quantity to the power of
    weight that it is to be multiplied by, and `child` a covariate to its value in children. `observed` is an
    event table of real children, with AGE and WT. The other keywords are those of `simulate`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    grown, years = inputs.with_settings(inputs.model), read_ages(ages)
    require_known(grown)
    refuse_release(grown, "scale")
    subjects = whole("--subjects", subjects, 20, _MOST_SUBJECTS)
    if match is not None:
        one_of("--match", match, METRICS)
    lightest, heaviest = MEASURES["weight"].adults
    if adult_weight is not None and not lightest <= adult_weight <= heaviest:
        raise InputError(f"--adult-weight is in kg, from {lightest} to {heaviest}, not {adult_weight}.")
    if not grown.equations.derivatives:
        raise InputError(f"Model {grown.name} has no states, so it has no doses or clearances to scale.")
    if obstacle := regimen_obstacle(grown, None if exposure_of else "--exposure-of"):
        raise InputError(obstacle)
    target = next(iter(nodes_named(grown, [exposure_of or grown.endpoints[0].name])))
    choices = Choices(
        _powers(size), _texts("--mature", mature, "cl=gfr"), _texts("--child", child, "CRCL=gfr")
    )
    sources = {
        need.name: x
        for need in grown.covariates
        for name, x in choices.child.items()
        if name.upper() == need.name.upper() and x in MEASURES
    }

    events, needs = _read_adults(inputs, data, sources)
    regimen = regimen_of(grown, events)
    adults = adults_of(grown, events, needs, regimen, sources)
    dosed = {grown.states[each.state].name for each in regimen.series}
    weight = float(adult_weight or adults.weight or STANDARD_WEIGHT)

    def from_age(youngest: float) -> ChildModel:
        try:
            return child_model(grown, target, dosed, adults.typical, weight, youngest, choices)
        except RecursionError:
            raise InputError("The model's formulas are nested too deeply to be scaled.") from None

    scaled = from_age(years[0])
    real, others = None, {}
    if observed is not None:
        their_needs = observed_needs(grown, {name: role.source for name, role in scaled.roles.items()})
        real = read_events(observed, their_needs, replace(inputs.reading, where=None), scored=True)
        if (youngest := float(ages_and_weights(real, their_needs)[0].min())) < years[0]:
            scaled = from_age(youngest)
        others["observed"] = Source(real.name, lambda: real.digest, files_of(observed))
    asked = {
        "ages": years,
        "match": match,
        "subjects": subjects,
        "adult_weight": adult_weight,
        "exposure_of": target,
    }
    origin = inputs.origin(data, events, asked | vars(choices), **others)
    contents = WITH_OBSERVED if real else CONTENTS
    if out is not None:
        contents.destination(out, force, origin)

    trial = Trial(scaled.model, regimen, target, inputs.machine, inputs.seed)
    found = extrapolate(trial, scaled, adults.covariates, adults.typical, years, subjects, match)
    compared = compare(trial, scaled, real, their_needs, adults.typical) if real else None
    own = with_covariates(events, events.schedule.contexts.covariates[:, : len(grown.covariates)])
    warnings = [
        *inputs.warnings,
        *events.warnings,
        *balance_warnings(grown, own),
        *scaled.warnings,
        *found.warnings,
    ]
    warnings += validity_warnings(grown, own, inputs.machine)
    warnings += extrapolation_warnings(grown, events)
    warnings += real.warnings if real else ()
    if scaled.size and not (adult_weight or adults.weight):
        warnings.append(
            f"{events.name} has no usable WT column, so the model is taken to describe an adult of "
            f"{weight:g} kg. Give --adult-weight if it does not."
        )
    if len(adults.keys) == 1 < len(events.schedule.subjects):
        warnings.append(
            f"No two subjects share a regimen, so that of ID {adults.keys[0]} is used. Choose with --where."
        )
    if not grown.time_unit:
        warnings.append("The model has no time line, so its times are taken to be hours.")
    if not exposure_of and len(grown.endpoints) > 1:
        warnings.append(f"Exposures are of {target}, the first endpoint. Choose another with --exposure-of.")
    result = Scaling(
        model=scaled.model,
        warnings=list(dict.fromkeys(warnings)),
        _origin=origin,
        _contents=contents,
        _original=grown,
        _child=scaled,
        _adults=adults,
        _table_subjects=len(events.schedule.subjects),
        _found=found,
        _observed=compared,
    )
    if result.illustration:
        result.warnings.insert(
            0, "These children are an illustration: no data on mavoglurant in children are behind them."
        )
    return saved(result, out, force)


def _read_adults(inputs: Inputs, data: DataLike, sources: Mapping[str, str]) -> tuple[Events, Needs]:
    """With weights and ages where the table has them, even if the model does not read them."""
    own = inputs.model.needs
    known = {need.name for need in own.covariates}
    extra = [
        x
        for x in (body_need(inputs.model, measure, sources) for measure in ("weight", "age"))
        if x.name not in known
    ]
    for more in dict.fromkeys([tuple(extra), *((need,) for need in extra)]) if extra else ():
        needs = replace(own, covariates=(*own.covariates, *more))
        try:
            return read_events(data, needs, inputs.reading, scored=False), needs
        except InputError:
            continue
    return inputs.read(data, scored=False), own


def _texts(option: str, given: Assignments, example: str) -> dict[str, str]:
    return {name: str(value) for name, value in paired(option, given, example).items()}


def _powers(given: Assignments) -> dict[str, float]:
    powers = {}
    for name, text in _texts("--size", given, "cl=0.75").items():
        try:
            powers[name] = float(text)
        except ValueError:
            powers[name] = math.nan
        if not abs(powers[name]) <= 2:
            raise InputError(
                f"--size {name}={text}: give a power of weight from -2 to 2, or 0 to leave {name} as it is."
            )
    return powers
