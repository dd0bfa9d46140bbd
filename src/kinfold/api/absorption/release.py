"""`release`: estimate a model's unknown input from the levels that it caused."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from kinfold.analyses.absorption.basis import Axis
from kinfold.analyses.absorption.disposition import disposition_of
from kinfold.analyses.absorption.estimate import Estimate
from kinfold.analyses.absorption.estimation import Group, Options, Route, estimate_inputs
from kinfold.analyses.absorption.findings import measures_of, subject_inputs
from kinfold.analyses.absorption.pooling import pooled
from kinfold.analyses.absorption.proportionality import proportionality_of
from kinfold.analyses.absorption.reference import require_linear
from kinfold.analyses.absorption.remarks import formulation_remarks, named, remarks
from kinfold.api.absorption.release_inputs import (
    by_periods,
    forms_of,
    has_periods,
    in_dose_unit,
    members_of,
    read_levels,
    read_reference,
    with_references,
)
from kinfold.api.absorption.release_result import Release, SharedInput, release_contents
from kinfold.api.caveats import require_known
from kinfold.api.folders import FORMULATIONS
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather
from kinfold.api.models import ModelLike, Settings
from kinfold.api.provenance import Source, files_of
from kinfold.api.results import PathName, saved
from kinfold.api.times import read_times
from kinfold.data import Events
from kinfold.data.options import Pairs
from kinfold.errors import InputError, one_of
from kinfold.model import Model
from kinfold.simulation import extrapolation_warnings


def release(
    model: ModelLike,
    data: DataLike = None,
    *,
    reference: "DataLike | None" = None,
    reference_where: Names = None,
    by: str | None = None,
    burst: str | float | None = None,
    typical: bool = False,
    posterior: bool = True,
    forward: Route = "auto",
    axis: Axis = "warped",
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
) -> Release:
    """Estimate the rate at which drug enters, for each subject or for each value of the column `by`.

    `reference` holds levels after an intravenous or immediate-release dose, whose response then replaces
    the model's disposition; `reference_where` chooses its rows. `burst` is the time within which absorption
    counts as a burst. `typical` ignores the model's random effects and uncertainty, and `posterior=False`
    gives the mode alone. The other keywords are those of `fit`.

    Chains that do not converge raise nothing: look at `converged`, `unusable` and `warnings`.
    """
    one_of("--forward", forward, get_args(Route))
    one_of("--axis", axis, get_args(Axis))
    if reference_where and reference is None:
        raise InputError("--reference-where chooses rows of the reference. Give --reference too.")
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    disposition_of(inputs.model)
    inputs = in_dose_unit(inputs, data)
    known = inputs.with_settings(inputs.model)
    require_known(known)
    burst_time = None if burst is None else _burst_time(burst, known)
    events = read_levels(data, inputs, known)
    if not len(events.schedule.observations.step):
        raise InputError(f"{events.name} has no levels. Say which column holds them, as in --column DV=CONC.")
    warnings = [*inputs.warnings, *events.warnings, *extrapolation_warnings(known, events)]
    events = by_periods(events)
    forms, members, sources, responses = forms_of(events), members_of(events, by), {}, None
    unlike = _unlike(events, forms, members, by)
    if reference is not None:
        responses = read_reference(reference, reference_where, inputs, known)
        sources["reference"] = Source(responses.name, lambda: responses.digest, files_of(reference))
    chosen = {"by": by, "burst": burst_time, "reference_where": reference_where and str(reference_where)}
    settings = Options(inputs.seed, bool(posterior), bool(typical), forward, axis)
    chosen |= {name: getattr(settings, name) for name in ("posterior", "typical", "forward", "axis")}
    origin = inputs.origin(data, events, chosen, **sources)
    if out is not None:
        release_contents(0 if unlike else len(members) if by else 1).destination(out, force, origin)

    groups = {name: Group(known, events, subjects) for name, subjects in members.items()}
    if responses is not None:
        require_linear(known, events, inputs.machine)
        known, groups, more = with_references(known, groups, data, responses, inputs)
        warnings += more
    report = progress or (lambda step, objective: None)
    outcomes = estimate_inputs(groups, settings, inputs.machine, lambda done: report(done, math.nan))
    estimates = {name: each for name, each in outcomes.items() if isinstance(each, Estimate)}
    failures = {name: each for name, each in outcomes.items() if not isinstance(each, Estimate)}
    if not estimates:
        raise next(iter(failures.values()))
    keys = events.schedule.subjects
    found = {
        key: each
        for name, estimate in estimates.items()
        for key, each in subject_inputs(estimate, name if by else None, burst_time).items()
    }
    unusable = {
        keys[subject]: str(
            failures.get(name, f"{events.name}, ID {keys[subject]}: no level follows the dose.")
        )
        for name, subjects in members.items()
        for subject in subjects
        if keys[subject] not in found
    }
    if unusable:
        warnings.append(f"There is no estimate for {named(list(unusable))}. {next(iter(unusable.values()))}")
    # Between different products, a difference in bioavailability says nothing of the dose.
    one_product = len({*forms}) == 1
    proportionality = proportionality_of(estimates.values()) if one_product else None
    warnings += remarks(list(estimates.values()), found, proportionality)
    if not all(each.dose for each in found.values()):
        unlike = "A formulation releases a share of each dose, and the table does not state every dose."
    behind = {name: [each] for name, each in estimates.items()} if by else {"": list(estimates.values())}
    curves = {} if unlike else {name: pooled(known, each, inputs.seed) for name, each in behind.items()}
    warnings += [unlike] if unlike else formulation_remarks(curves, by)
    shared = {
        name: SharedInput(
            **measures_of(each, None, burst_time),
            subjects=[course.subject for course in each.design.courses],
            formulation=None if unlike else file,
        )
        for file, (name, each) in zip(FORMULATIONS, estimates.items(), strict=False)
        if by
    }
    result = Release(
        model=known,
        warnings=list(dict.fromkeys(warnings)),
        subjects={key: found[key] for key in keys if key in found},
        groups=shared,
        dose_proportionality=proportionality,
        unusable=unusable,
        conversions=[*known.conversions, *events.conversions],
        _estimates=estimates,
        _curves=curves,
        _by=by,
        _unlike=unlike,
        _origin=origin,
        _contents=release_contents(len(curves)),
    )
    return saved(result, out, force)


def _unlike(
    events: Events, forms: Sequence[str | None], members: Mapping[str, Sequence[int]], by: str | None
) -> str | None:
    """Why there is no formulation, where it would be the mean of different products."""
    together = members.values() if by else [range(len(forms))]
    if any(len({forms[subject] for subject in subjects}) > 1 for subjects in together):
        return "No formulation is made, as it would mix different values of FORM. Give --by FORM."
    if has_periods(events) and not by and not any(forms):
        return "No formulation is made, as the periods may be of different products. Say which with --by."
    return None


def _burst_time(given: str | float, model: Model) -> float:
    times = read_times(given, model.time_unit)
    if len(times) != 1 or not 0 < times[0] < math.inf:
        raise InputError(f"--burst must be one time above 0, such as 24h, not {given}.")
    return float(times[0])
