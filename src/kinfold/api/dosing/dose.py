"""`dose`: each patient's most probable regimen and next dose, from the posterior."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from kinfold.analyses.dosing.advice import advise
from kinfold.analyses.dosing.averaging import Weighting
from kinfold.analyses.dosing.members import naming
from kinfold.analyses.dosing.records import Advice
from kinfold.analyses.dosing.request import Request
from kinfold.api.caveats import caveat_text
from kinfold.api.dosing.assumptions import assumptions_in, with_assumptions
from kinfold.api.dosing.averaging import Others, gather_all, warnings_of, with_others
from kinfold.api.dosing.options import Amounts, Targets, read_at, read_request, request_for
from kinfold.api.dosing.result import Dosing
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather
from kinfold.api.models import ModelLike, Settings
from kinfold.api.provenance import Source, files_of
from kinfold.api.results import Contents, PathName, saved
from kinfold.api.times import Times
from kinfold.data.clock import Stamp
from kinfold.data.options import Pairs
from kinfold.data.ward import Chart, Ward
from kinfold.errors import InputError, KinfoldError
from kinfold.model import Model
from kinfold.model.formulations import with_scores_as_effects

__all__ = ["Dosing", "dose"]

_CONTENTS = Contents("dose", ("patients", "regimens"))


def dose(
    model: ModelLike,
    data: DataLike = None,
    *,
    target: Targets,
    amounts: Amounts,
    intervals: Times,
    infusion: str | float | None = None,
    into: str | int | None = None,
    at: str | float | datetime | None = None,
    round: str | float | None = None,
    output: str | None = None,
    min_probability: float = 0.5,
    max_change: float = 3.0,
    extrapolate: bool = False,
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
    progress: Callable[[int, float], None] | None = None,
) -> Dosing:
    """Find how probably each regimen meets the targets at steady state, and what each patient gets next.

    `target` is text such as "auc24=400..600", a list of them, or `{"trough": (None, 20)}`. Every amount is
    tried at every interval; `round` is a step for the amounts. `at` is the present: later rows are not read.
    `average_with` names more models, whose posteriors are mixed with the first's by `weights`.
    The keywords from `add` on are those of `fit`.

    A patient whose rows are unusable raises nothing: look at `unusable`, and at that patient's `reason`.
    """
    gathering = functools.partial(
        gather, additions=add, options=options, seed=seed, threads=threads, where=where, missing=missing,
        encoding=encoding, delimiter=delimiter, sheet=sheet, names=names, model_units=model_units,
    )  # fmt: skip
    scoped = {"settings": set, "columns": columns, "levels": levels, "units": units}
    every, weighting = gather_all(model, average_with, weights, scoped, gathering), weights or "marginal"
    inputs, models = every[0], [_dosable(each, len(every) > 1) for each in every]
    chosen = models[0]
    request = read_request(
        chosen, inputs.seed, target=target, amounts=amounts, intervals=intervals, infusion=infusion,
        into=into, step=round, output=output, min_probability=min_probability, max_change=max_change,
        extrapolate=extrapolate,
    )  # fmt: skip
    others = tuple(request_for(each, request, output, into) for each in models[1:])
    request, present, wards = replace(request, others=others, weighting=weighting), read_at(at, chosen), []
    for each in every:
        with naming(each.model, bool(others)):
            wards.append(Ward(data, each.model.needs, each.reading))
    ward = wards[0]
    if any(each.subjects != ward.subjects for each in wards):
        raise InputError(
            f"{ward.table.name}: the models find different patients in it. Give each its own ID."
        )
    sources = {**inputs.sources, "data": Source(ward.table.name, ward.table.digest, files_of(data))}
    origin = replace(inputs, sources=sources).origin(None, None, _asked(request, present))
    origin = with_others(origin, every[1:], weighting)
    if out is not None:
        _CONTENTS.destination(out, force, origin)
    subjects, cases, conversions = {}, {}, dict[str, None]()
    for done, subject in enumerate(ward.subjects):
        try:
            charts = list(_charts(request, wards, subject, present))
            advice, cases[subject] = advise(charts, request, inputs.machine)
            assumed = [
                each
                for chart, own in zip(charts, every, strict=True)
                for each in assumptions_in(chart.events, own.reading, chart.covariates)
            ]
            subjects[subject] = with_assumptions(advice, assumed)
            conversions |= dict.fromkeys(each for chart in charts for each in chart.events.conversions)
        except KinfoldError as error:
            subjects[subject] = Advice(recommended=False, reason=str(error))
        if progress:
            progress(done + 1, math.nan)
    said = [[*own.warnings, *each.warnings] for own, each in zip(wards, every, strict=True)]
    warnings = [*_unit_warnings(request, list(conversions)), *warnings_of(every, said)]
    if gaps := ", ".join(dict.fromkeys(name for each in wards for name in each.gaps)):
        warnings.append(f"The table's gaps in {gaps} are filled with the patient's last (or first) value.")
    if output is None and len(chosen.endpoints) > 1:
        warnings.insert(
            0, f"The targets are taken to be for {request.output}. For another name, give --output."
        )
    result = Dosing(chosen, warnings, origin, _CONTENTS, subjects, list(conversions), request, cases)
    return saved(result, out, force)


def _dosable(inputs: Inputs, averaged: bool) -> Model:
    model = inputs.with_settings(inputs.model)
    if model.caveats:
        text = caveat_text(model, model.caveats)
        raise InputError(
            f"Model {model.name} cannot be used for dosing as it is. "
            + (text.replace("--set ", f"--set {model.name}:") if averaged else text)
        )
    return with_scores_as_effects(model)


def _charts(request: Request, wards: list[Ward], subject: str, at: float | Stamp | None) -> Iterator[Chart]:
    for own, ward in zip(request.every, wards, strict=True):
        with naming(own.model, bool(request.others)):
            chart = ward.chart(subject, at * (own.hour / request.hour) if isinstance(at, float) else at)
        yield chart


def _asked(request: Request, at: float | Stamp | None) -> dict[str, object]:
    return {
        "target": [request.target(name) for name in request.targets],
        "amounts": list(map(str, request.amounts)),
        "round": request.step and str(request.step),
        "intervals": request.intervals,
        "infusion": request.infusion,
        "into": None if request.into is None else request.model.states[request.into].name,
        "at": at.text if isinstance(at, Stamp) else at,
        **{
            name: getattr(request, name)
            for name in ("output", "min_probability", "max_change", "extrapolate")
        },
    }


def _unit_warnings(request: Request, conversions: list[str]) -> Iterator[str]:
    """Where a bare number in an option could have been meant in another unit."""
    if any(each.startswith(("DV", "AMT")) for each in conversions):
        yield (
            "The table's DV or AMT is converted. Targets and amounts without a unit are in the model's, as "
            "results are."
        )
    if any(
        each.hour != request.hour or each.unit_of("trough") != request.unit_of("trough")
        for each in request.others
    ):
        yield f"The models differ in their units. Options and results are in those of {request.model.name}."
    if request.model.time_unit is None:
        yield "The model has no line such as `time [h]`, so its time is taken to be in hours."
    if "auc24" in request.targets and request.hour != 1:
        yield f"auc24 counts time in hours, though the model's is in {request.model.time_unit}."
    if any(amount.unit for amount in request.amounts) and not all(
        state.unit for state in request.model.states
    ):
        yield "The model has no unit for its doses, so the amounts are not converted."
