"""`individual`: each patient's own parameters, with the population's values held fixed."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from kinfold.analyses.dosing.agreement import require_agreement
from kinfold.analyses.dosing.averaging import Weighting, average_of
from kinfold.analyses.dosing.deshrinking import FEWEST_SIMULATIONS, RIDGES, SIMULATIONS
from kinfold.analyses.dosing.individual_estimates import (
    Estimates,
    Findings,
    Request,
    estimate_individuals,
    with_uncertainty,
)
from kinfold.analyses.dosing.individual_warnings import individual_warnings
from kinfold.analyses.dosing.members import naming
from kinfold.api.caveats import require_known
from kinfold.api.dosing.averaging import Others, gather_all, warnings_of, with_others
from kinfold.api.dosing.individual_result import Individuals
from kinfold.api.fitting.fit import Progress
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.results import Contents, PathName, saved
from kinfold.data import Events, read_events
from kinfold.data.options import Pairs
from kinfold.diagnostics.extrapolation import Reach, reach_of
from kinfold.errors import AnalysisError, InputError, one_of
from kinfold.estimate.individual import Patients
from kinfold.model import Model
from kinfold.simulation import validity_warnings

__all__ = ["Individuals", "individual"]

MOST_SIMULATIONS = 50_000

_CONTENTS = Contents("individual", ("estimates",))
_AVERAGED = Contents("individual", ("estimates", "predictions"))


def individual(
    model: ModelLike,
    data: DataLike = None,
    *,
    estimates: Estimates = "deshrunk",
    simulations: int | None = None,
    search_lambda: bool = False,
    average_with: Others = None,
    weights: Weighting | None = None,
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
    progress: Progress | None = None,
) -> Individuals:
    """Estimate each patient's random effects and parameters: the mode, the posterior, and de-shrunk.

    `estimates` stops at "map" or "posterior". De-shrinking takes `simulations` patients (5,000) with each
    patient's design, and with `search_lambda` tries five ridge estimates in place of the mode. With
    `average_with`, every model is fitted, and each patient gets `weights` and averaged `predictions`.
    The other keywords are those of `fit`.

    A patient who cannot be solved raises nothing: look at `converged`, and at that patient's `reason`.
    """
    one_of("--estimates", estimates, get_args(Estimates))
    if estimates != "deshrunk" and (search_lambda or simulations is not None):
        raise InputError(
            f"--simulations and --search-lambda are for de-shrinking. Drop them, or --estimates {estimates}."
        )
    count = SIMULATIONS if simulations is None else simulations
    count = whole("--simulations", count, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
    gathering = functools.partial(
        gather, additions=add, options=options, seed=seed, threads=threads, where=where, missing=missing,
        encoding=encoding, delimiter=delimiter, sheet=sheet, names=names, model_units=model_units,
    )  # fmt: skip
    scoped = {"settings": set, "columns": columns, "levels": levels, "units": units}
    every, weighting = gather_all(model, average_with, weights, scoped, gathering), weights or "marginal"
    inputs, averaged, read = every[0], len(every) > 1, []
    for each in every:
        with naming(each.model, averaged):
            read.append(_read(each, data))
    (chosen, events), contents = read[0], _AVERAGED if averaged else _CONTENTS
    for other, its_events in read[1:]:
        require_agreement(chosen, events, other, its_events)
    deshrinking = {"simulations": count, "search_lambda": bool(search_lambda)}
    origin = inputs.origin(
        data, events, {"estimates": estimates, **(deshrinking if estimates == "deshrunk" else {})}
    )
    origin = with_others(origin, every[1:], weighting)
    if out is not None:
        contents.destination(out, force, origin)
    request = Request(estimates, count, RIDGES if search_lambda else RIDGES[:1], inputs.seed)
    found = [
        estimate_individuals(
            Patients(*pair, inputs.machine),
            request,
            lambda done: progress(done, math.nan) if progress else None,
        )
        for pair in read
    ]
    reaches = [reach_of(*pair, inputs.machine, inputs.seed) for pair in read]
    for k, pair in enumerate(zip(found, reaches, strict=True)):
        found[k], reaches[k] = _widened_outside(*pair)
    warnings = warnings_of(every, list(map(_warnings, every, found, reaches)))
    outside: dict[str, str] = {}
    for key, beyond in (pair for reach in reaches for pair in reach.subjects.items()):
        outside[key] = "; ".join(dict.fromkeys(filter(None, [outside.get(key), beyond.outside])))
    averages = {}
    for subject, key in enumerate(events.schedule.subjects if averaged else ()):
        try:
            averages[key] = average_of(found, subject, weighting)
        except AnalysisError as error:
            warnings.append(f"ID {key} has no weights or averaged predictions. {error}")
    result = Individuals(
        chosen, warnings, origin, contents, found[0], found[1:], averages, weighting, outside
    )
    return saved(result, out, force)


def _read(inputs: Inputs, data: DataLike) -> tuple[Model, Events]:
    model = inputs.with_settings(inputs.model)
    require_known(model)
    if not any(effect.sd for effect in model.effects):
        raise InputError(
            f"Model {model.name} has no random effect that varies, so levels cannot tell one patient from "
            "another. Add a `random` line, or use `simulate`."
        )
    return model, read_events(data, model.needs, inputs.reading, scored=True, may_lack_levels=True)


def _widened_outside(findings: Findings, reach: Reach) -> tuple[Findings, Reach]:
    outside = [subject for subject in findings.posteriors if reach.support.subjects[subject]]
    if not (outside and findings.patients.model.uncertainty):
        return findings, reach
    try:
        findings = with_uncertainty(findings, outside)
        remark = (
            "the individual parameters' medians and intervals include the uncertainty of the population's "
            "values. Modes, random effects, de-shrunk estimates and averaged predictions take those as known."
        )
    except AnalysisError as error:
        remark = (
            f"the intervals are too narrow, since the parameters' uncertainty could not be added. {error}"
        )
    return findings, replace(reach, remarks=[*reach.remarks, f"For patients outside the ranges, {remark}"])


def _warnings(inputs: Inputs, findings: Findings, reach: Reach) -> Iterator[str]:
    model, events = findings.patients.model, findings.patients.events
    yield from individual_warnings(findings)
    if not len(events.schedule.observations.step):
        yield f"{events.name} has no level, so every estimate is the population's."
    yield from dict.fromkeys([*reach.warnings(events), *validity_warnings(model, events, inputs.machine)])
    yield from inputs.warnings
