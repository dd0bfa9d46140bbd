"""`evaluate`: which of these models predicts these patients, and well enough to dose from?"""

import functools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np

from kinfold import jit
from kinfold.analyses.evaluation.accuracy import unlogged
from kinfold.analyses.evaluation.appraisal import Request, Trial, try_model
from kinfold.analyses.evaluation.cohort import Cohort, table_levels
from kinfold.analyses.evaluation.comparison import Comparison, compare
from kinfold.analyses.evaluation.cuts import Rules
from kinfold.analyses.evaluation.local import FOLDS, WIDTH, reestimated
from kinfold.api.evaluation.inputs import (
    Candidate,
    assumptions_of,
    covariate_names,
    gather_each,
    level_logarithm,
    level_unit,
    read_each,
    read_target,
)
from kinfold.api.evaluation.result import Evaluation
from kinfold.api.fitting.fit import Progress
from kinfold.api.folders import FITTED
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.overlap import was_fitted_to
from kinfold.api.repeating import Cluster, TaskProgress, workers_for
from kinfold.api.results import Contents, PathName, saved
from kinfold.data import Events
from kinfold.data.options import Pairs, one_or_many
from kinfold.data.table import counted
from kinfold.diagnostics.groups import grouped
from kinfold.errors import AnalysisError, InputError, KinfoldError, one_of
from kinfold.estimate.individual.mixture import Scheme
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.parallel import Workers
from kinfold.simulation import validity_warnings

__all__ = ["Evaluation", "evaluate"]

_CONTENTS = Contents("evaluate", ("models", "errors", "levels", "forecasts", "vpc"))
_WITH_MODEL = replace(_CONTENTS, has_model=True, others=(FITTED,))


def evaluate(
    data: DataLike,
    models: ModelLike | Iterable[ModelLike],
    *,
    within_range: bool = False,
    by: Names = None,
    target: str | Sequence[float | None] | None = None,
    last: int | None = None,
    known_ahead: Names = None,
    weights: Scheme = "marginal",
    reestimate: str | None = None,
    prior_width: float = WIDTH,
    simulations: int | None = None,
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
    cluster: Cluster = None,
    progress: Progress | None = None,
    task_progress: TaskProgress | None = None,
) -> Evaluation:
    """Judge models, with all their values fixed, on patients whom they have not seen, and rank them.

    `models` is one model or a list of them. `by` names columns for subgroups ("SEX", "WT=10,20"), and
    `target` is a range of levels. A forecast uses the `last` visits (all), and no later covariate but those
    `known_ahead`. `reestimate` names a model, or "best". An entry of `set`, `columns`, `levels` or `units`
    that starts with `MODEL:` is for that model. The other keywords are those of `fit`.

    A model that cannot be evaluated raises nothing, unless none can: look at its `reason`.
    """
    one_of("--weights", weights, get_args(Scheme))
    if not isinstance(prior_width, numbers.Real) or not 0.001 <= prior_width <= 10:
        raise InputError(f"--prior-width is a fraction from 0.001 to 10, such as 0.3, not {prior_width}.")
    gathering = functools.partial(
        gather, additions=add, options=options, seed=seed, threads=threads, where=where, missing=missing,
        encoding=encoding, delimiter=delimiter, sheet=sheet, names=names, model_units=model_units,
    )  # fmt: skip
    given = one_or_many(models)
    scoped = {"settings": set, "columns": columns, "levels": levels, "units": units}
    every = gather_each(given, scoped, gathering)
    if reestimate not in (None, "best", *every):
        hint = suggestion(str(reestimate), every)
        raise InputError(f"--reestimate {reestimate} is neither `best` nor one of the models.{hint}")
    covariates = covariate_names(every.values())
    rules = Rules(None if last is None else whole("--last", last, 1, 1000), _known(known_ahead, covariates))
    count = None if simulations is None else whole("--simulations", simulations, 100, 10_000)
    read, reasons = read_each(data, every)
    if not read:
        raise InputError(_nothing_ran(reasons))
    first = next(iter(read.values()))
    cohort = _cohort(first, listed(by), target)
    request = Request(
        rules, bool(within_range), count, first.inputs.machine if cluster is None else jit.Machine(1)
    )

    chosen = {
        "within_range": bool(within_range), "by": listed(by), "target": cohort.target, "last": rules.last,
        "known_ahead": sorted(rules.known_ahead), "weights": weights, "simulations": count,
        **({"reestimate": reestimate, "prior_width": float(prior_width)} if reestimate else {}),
        "models": {name: dict(inputs.origin(None, None, {}).options) for name, inputs in every.items()},
    }  # fmt: skip
    sources = dict(first.inputs.origin(data, first.events, {}).sources)
    del sources["model"]
    sources |= {f"model {name}": inputs.sources["model"] for name, inputs in every.items()}
    origin = replace(first.inputs.origin(None, None, {}), options=chosen, sources=sources)
    contents = _WITH_MODEL if reestimate else _CONTENTS
    if out is not None:
        contents.destination(out, force, origin)

    def report(stage: str, done: int, total: int) -> None:
        if task_progress:
            task_progress(stage, done, total)
        elif progress and done and stage == "models":
            progress(done, math.nan)

    # Here one model's patients fill all the cores already, and processes would only add their start.
    with workers_for(jit.Machine(1), cluster, None, origin, report) as workers:
        written = dict(zip(every, given, strict=True))
        tasks = [
            _Task(x.model, x.events, x.lacking, was_fitted_to(written[name], x.inputs, x.events))
            for name, x in read.items()
        ]
        tried = workers.map("models", _tried, (cohort, request), tasks, journal=False)
        trials = {name: each for name, each in zip(read, tried, strict=True) if isinstance(each, Trial)}
        reasons |= {name: each for name, each in zip(read, tried, strict=True) if isinstance(each, str)}
        if not trials:
            raise InputError(_nothing_ran(reasons))
        comparison = compare(cohort, trials, weights)
        model = read[next(iter(comparison.scores or trials))].model
        if reestimate:
            name = model.name if reestimate == "best" else reestimate
            model, comparison = _reestimated(comparison, name, reasons, request, prior_width, workers)
    warnings = list(_warnings(comparison, read, reasons, covariates, rules))
    assumed = assumptions_of({name: read[name] for name in trials})
    result = Evaluation(
        model, warnings, origin, contents, comparison, {name: reasons.get(name) for name in every}, assumed
    )
    return saved(result, out, force)


class _Task(NamedTuple):
    model: Model
    events: Events
    lacking: str | None
    familiar: bool


def _tried(shared: tuple[Cohort, Request], task: _Task) -> Trial | str:
    """Or why the model cannot be evaluated."""
    try:
        trial = replace(try_model(task.model, task.events, *shared, task.lacking), familiar=task.familiar)
    except KinfoldError as error:
        return str(error)
    # The simulations and resampling behind this are kept, and so are done by the worker too.
    _ = trial.appraisal
    return trial


def _reestimated(
    comparison: Comparison,
    name: str,
    reasons: Mapping[str, str],
    request: Request,
    width: float,
    workers: Workers,
) -> tuple[Model, Comparison]:
    if name not in comparison.scores:
        why = reasons.get(name) or comparison.trials[name].reason or ""
        raise InputError(f"--reestimate needs a model that can be ranked, and {name} cannot. {why}".strip())
    try:
        model, forecasts = reestimated(comparison.trials[name], request, width, workers)
    except AnalysisError as error:
        raise AnalysisError(f"--reestimate {name}: {error}") from None
    description = f"{name}, estimated anew and tried on patients left out in {FOLDS} folds,"
    return model, comparison.with_method("reestimated", description, forecasts)


def _known(given: Names, covariates: set[str]) -> set[str]:
    names = {part.strip().upper() for entry in listed(given) for part in str(entry).split(",")}
    for name in sorted(names - covariates - {"ALL"}):
        raise InputError(
            f"--known-ahead {name} is no covariate of these models.{suggestion(name, covariates)}"
        )
    return covariates if "ALL" in names else names


def _cohort(candidate: Candidate, by: list[str], target: str | Sequence[float | None] | None) -> Cohort:
    events, unit = candidate.events, level_unit(candidate)
    return Cohort(
        levels=table_levels(events),
        patient=events.schedule.subject_of(events.schedule.observations.step),
        ids=events.schedule.subjects,
        unit=unit,
        logarithm=level_logarithm(candidate),
        groups=grouped(events, by),
        target=None if target is None else read_target(target, unit),
        seed=candidate.inputs.seed,
    )


def _nothing_ran(reasons: Mapping[str, str]) -> str:
    if len({*reasons.values()}) == 1:
        return next(iter(reasons.values()))
    return "\n".join(["No model can be evaluated.", *(f"{name}: {why}" for name, why in reasons.items())])


def _warnings(
    comparison: Comparison,
    read: Mapping[str, Candidate],
    reasons: Mapping[str, str],
    covariates: set[str],
    rules: Rules,
) -> Iterator[str]:
    """What several models say alike is said once."""
    yield from (f"{name} is not evaluable. {reason}" for name, reason in reasons.items())
    said: dict[str, list[str]] = {}
    for name, trial in comparison.trials.items():
        model, inputs, events = read[name].model, read[name].inputs, read[name].events
        if trial.reason:
            yield f"{name} has population predictions only, and is not ranked. {trial.reason}"
        yield from inputs.warnings
        beyond = *trial.reach.warnings(events), *validity_warnings(model, events, inputs.machine)
        for sentence in dict.fromkeys([*beyond, *trial.warnings(rules)]):
            words = sentence.replace(",", "").split()
            if words[:2] != ["--column", "names"] or words[2] not in covariates:
                said.setdefault(sentence, []).append(name)
    for sentence, names in said.items():
        yield sentence if len(names) == len(comparison.trials) else f"{', '.join(names)}: {sentence}"
    if len(drugs := {drug.casefold() for name in comparison.trials if (drug := read[name].model.drug)}) > 1:
        yield f"The models are for different drugs ({', '.join(sorted(drugs))}). Keep those for the table's."
    cohort, levels = comparison.cohort, comparison.cohort.levels
    values = unlogged(levels.value, cohort.logarithm)
    if cohort.logarithm:
        yield "DV is logged. Relative errors and --target are for the level itself; ME is on DV's scale."
    ends = unlogged(np.array(levels.intervals()), cohort.logarithm)
    if cohort.target and (ends.max() < cohort.target[0] or ends.min() > cohort.target[1]):
        yield (
            f"The levels run from {values.min():g} to {values.max():g}, all on one side of the target, "
            "so the share of right decisions says little. Check the unit of --target."
        )
    if censored := int(np.count_nonzero(levels.censoring)):
        yield (
            f"Prediction errors leave out {counted(censored, 'censored level')}; scores, tests and the "
            "verdict on bias do not."
        )
    if low := int(((values <= 0) & (levels.censoring == 0)).sum()):
        yield (
            f"Relative errors leave out {counted(low, 'level')} of 0 or less. If they were below the assay's "
            "limit, mark them with CENS."
        )
    if not comparison.scores and any(trial.forecasts for trial in comparison.trials.values()):
        yield "No level is forecast by all of the models. Drop --within-range, or some models."
