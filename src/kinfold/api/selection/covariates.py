"""`covariates`: find which columns explain the differences between subjects, and write the model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace

from kinfold import jit
from kinfold.analyses.selection.allometry import PRIOR_SD
from kinfold.analyses.selection.columns import CompleteTable, complete_table
from kinfold.analyses.selection.findings import findings_of
from kinfold.analyses.selection.inclusion import stability
from kinfold.analyses.selection.options import Criterion, Options
from kinfold.analyses.selection.plan import Plan, prepare
from kinfold.analyses.selection.resampling import strata_of
from kinfold.analyses.selection.stepwise import Selection, search
from kinfold.analyses.selection.typical import Typical
from kinfold.api.caveats import require_known
from kinfold.api.folders import FINAL
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, paired, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.repeating import Cluster, TaskProgress, workers_for
from kinfold.api.results import Contents, PathName, saved
from kinfold.api.selection.covariate_result import CovariateSearch
from kinfold.data import Events
from kinfold.data.cells import to_number
from kinfold.data.options import Pairs, one_or_many
from kinfold.errors import InputError
from kinfold.estimate import Estimation, Method, estimate
from kinfold.simulation import validity_warnings

__all__ = ["CovariateSearch", "covariates"]

MOST_REPLICATES = 100_000
_SAME_FIT = 0.1


def covariates(
    model: ModelLike,
    data: DataLike = None,
    *,
    on: Names = None,
    try_: Names = None,
    forms: Names = None,
    keep: Names = None,
    centres: Names | Mapping[str, float | str] = None,
    criterion: Criterion = "lrt",
    forward: float | None = None,
    backward: float | None = None,
    weight: str | None = None,
    exponents: Settings = None,
    prior_sd: float = PRIOR_SD,
    at: Names | Mapping[str, float | Iterable[float]] = None,
    bootstrap: int = 0,
    stratify: str | None = None,
    method: Method | None = None,
    add: Additions = None,
    set: Settings = None,
    fix: Names = None,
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
    cluster: Cluster = None,
    task_progress: TaskProgress | None = None,
) -> CovariateSearch:
    """Try each column of `try_` on each definition or param of `on`, forwards and then backwards.

    `forms` are as "linear" or "AGE:maturation", and `keep` as "cl:WT" or "cl:WT:allometric". `forward` and
    `backward` are significance levels, 0.05 and 0.005 by default. `at` adds values of a covariate at which
    the result shows predictions. `bootstrap` repeats the whole search on so many resampled tables.
    The other keywords are those of `fit`. The result is a fit of the final model.
    """
    if criterion == "bic" and (forward, backward) != (None, None):
        raise InputError(
            "--forward and --backward are significance levels, which --criterion bic does not use."
        )
    asked = Options(
        on=_entries(on),
        tried=_entries(try_),
        forms=_entries(forms),
        keep=_entries(keep),
        centres=paired("--centre", centres, "WT=70"),
        weight=weight,
        exponents={name: to_number(str(x)) for name, x in paired("--exponent", exponents, "cl=0.75").items()},
        criterion=criterion,
        forward=Options.forward if forward is None else forward,
        backward=Options.backward if backward is None else backward,
        other_forms=True,
    )
    if bool(asked.on) != bool(asked.tried) or not (asked.on or asked.keep):
        raise InputError("Name the parameters and the columns to try on them, as in --on cl,v --try WT,AGE.")
    replicates = whole("--bootstrap", bootstrap, 0, MOST_REPLICATES)
    if stratify is not None and not replicates:
        raise InputError("--stratify is for the bootstrap. Give --bootstrap N too.")
    if not (isinstance(prior_sd, int | float) and 1e-6 <= prior_sd <= 100):
        raise InputError(f"--prior-sd must be from 0.000001 to 100, not {prior_sd}.")
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    if inputs.own_priors:
        raise InputError("The search cannot use $PRIOR. Remove it, or import the control stream first.")
    asked = replace(asked, method=method or inputs.own_method)
    initial = inputs.with_settings(inputs.model).with_fixed(listed(fix))
    require_known(initial, "estimation")
    table = complete_table(data, initial, asked.columns, inputs.reading)
    plan = prepare(initial, table, asked)
    events = table.events(plan.needs)
    extra, strata = _points(at, plan), strata_of(events, stratify)
    chosen = {
        key.replace("tried", "try"): value for key, value in asdict(asked).items() if key != "other_forms"
    }
    chosen |= {
        "prior_sd": prior_sd,
        "at": extra,
        "bootstrap": replicates,
        "stratify": stratify,
        "fix": listed(fix),
    }
    origin = inputs.origin(data, events, chosen)
    contents = Contents("covariates", ("steps", "parameters", "rows"), has_model=True, others=(FINAL,))
    if out is not None:
        contents.destination(out, force, origin)

    with workers_for(inputs.machine, cluster, out, origin, task_progress) as workers:
        selection = search(plan, events, workers, covariance=None, machine=inputs.machine)
        final, own_events = _refitted(selection, table, inputs.machine)
        repeated = stability(selection, replicates, inputs.seed, strata, workers) if replicates else None
        typical = Typical(selection.case, extra)
        findings = findings_of(selection, typical, prior_sd, repeated, workers, inputs.machine)
        warnings = inputs.after_fit(final.model, inputs.warnings)
        warnings += [*final.warnings, *findings.warnings, *events.warnings]
        warnings += validity_warnings(final.model, own_events, inputs.machine)
        if abs(final.ofv - selection.estimation.ofv) > _SAME_FIT:
            warnings.append(
                f"The search ended at an objective of {selection.estimation.ofv:.2f}, and the final fit at "
                f"{final.ofv:.2f}. The objective has several minima, so the steps may be off by as much."
            )
        result = CovariateSearch(
            model=final.model,
            warnings=warnings,
            method=final.method,
            converged=final.converged,
            ofv=final.ofv,
            aic=final.aic,
            bic=final.bic,
            condition_number=final.condition_number,
            covariance=final.covariance_kind,
            left_out=list(table.left_out),
            _origin=origin,
            _contents=contents,
            _estimation=final,
            _events=own_events,
            _dose_normalised=False,
            _findings=findings,
        )
        return saved(result, out, force)


def _refitted(selection: Selection, table: CompleteTable, machine: jit.Machine) -> tuple[Estimation, Events]:
    """What is reported is a plain fit of the very text that is written."""
    events = table.events(selection.model.needs)
    found = estimate(selection.model, events, machine, method=selection.case.plan.options.method)
    return replace(found, model=replace(found.model, seen=selection.model.seen)), events


def _entries(given: Names) -> tuple[str, ...]:
    parts = (part for text in listed(given) for part in str(text).split(",") if part.strip())
    return tuple(dict.fromkeys(":".join(map(str.strip, part.split(":"))) for part in parts))


def _points(given: Names | Mapping[str, float | Iterable[float]], plan: Plan) -> dict[str, list[float]]:
    entries = (
        given.items() if isinstance(given, Mapping) else [text.partition("=")[::2] for text in listed(given)]
    )
    continuous, points = {name.upper(): name for name in plan.centre_names}, dict[str, list[float]]()
    for name, values in entries:
        listing = values.split(",") if isinstance(values, str) else one_or_many(values)
        numbers = [to_number(str(each).strip()) for each in listing]
        if (column := continuous.get(name.strip().upper())) is None:
            raise InputError(f"--at names {name}, which is no continuous column of --try or --keep.")
        if not all(x > (0 if plan.columns[column].is_positive else -math.inf) for x in numbers):
            raise InputError(
                f"--at {name}={values} is not of the form WT=20,35, with values that it can have."
            )
        points.setdefault(column, []).extend(numbers)
    return points
