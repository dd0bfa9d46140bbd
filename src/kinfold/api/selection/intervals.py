"""`bootstrap`, `profile` and `sir`: fit the model, then find intervals around its estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from kinfold.analyses.selection.intervals import bootstrap as bootstrapping
from kinfold.analyses.selection.intervals import sir as resampling
from kinfold.analyses.selection.intervals.anchor import Anchor, Findings, Problem, anchored
from kinfold.analyses.selection.intervals.profiles import profiles
from kinfold.analyses.selection.resampling import strata_of
from kinfold.api.caveats import require_known
from kinfold.api.folders import FITTED
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather, listed, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.repeating import Cluster, TaskProgress, workers_for
from kinfold.api.results import Contents, PathName, saved
from kinfold.api.selection.interval_base import Intervals
from kinfold.api.selection.interval_results import Bootstrap, Profile, Sir, model_with_draws
from kinfold.data.options import Pairs
from kinfold.errors import InputError, one_of
from kinfold.estimate.objective import Method
from kinfold.model.declarations import name_key
from kinfold.model.faults import suggestion
from kinfold.parallel import Workers
from kinfold.simulation import validity_warnings

_MOST = 100_000
_TABLES = {Bootstrap: ("replicates", "draws"), Profile: ("profiles",), Sir: ("draws",)}

_Result = TypeVar("_Result", bound=Intervals[Any])


def bootstrap(
    model: ModelLike,
    data: DataLike = None,
    *,
    replicates: int = 1000,
    stratify: str | None = None,
    method: Method | None = None,
    fix: Names = None,
    use_priors: bool = False,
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
    task_progress: TaskProgress | None = None,
) -> Bootstrap:
    """Fit the model again to `replicates` samples of the subjects, drawn with replacement.

    With `stratify`, each group in that column keeps its size. The other keywords are those of `fit`.
    """
    replicates = whole("--replicates", replicates, 2, _MOST)
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    job = _Job.of(inputs, data, method, fix, use_priors)
    events, subjects = job.problem.events, job.problem.sampled_subjects
    if subjects < bootstrapping.LEAST_SUBJECTS:
        raise InputError(
            f"A bootstrap needs at least {bootstrapping.LEAST_SUBJECTS} subjects with observations, and "
            f"{events.name} has {subjects}. Use profile or sir."
        )
    strata = strata_of(events, stratify)

    def find(anchor: Anchor, workers: Workers) -> Findings:
        return bootstrapping.bootstrap(bootstrapping.Design(anchor, inputs.seed, strata), replicates, workers)

    own = {"replicates": replicates, "stratify": stratify}
    return job.run(Bootstrap, find, own, out, force, cluster, task_progress)


def profile(
    model: ModelLike,
    data: DataLike = None,
    *,
    of: Names = None,
    method: Method | None = None,
    fix: Names = None,
    use_priors: bool = False,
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
    task_progress: TaskProgress | None = None,
) -> Profile:
    """Find where the objective rises by 3.84 as one quantity moves and the others are estimated again.

    `of` names parameters, random effects for their SDs, or pairs "a,b"; by default, all that is estimated.
    The other keywords are those of `fit`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    job = _Job.of(inputs, data, method, fix, use_priors)
    chosen = _positions(listed(of), job.problem.objective().space.names)

    def find(anchor: Anchor, workers: Workers) -> Findings:
        return profiles(anchor, chosen, inputs.machine, workers)

    return job.run(Profile, find, {"of": listed(of)}, out, force, cluster, task_progress)


def sir(
    model: ModelLike,
    data: DataLike = None,
    *,
    samples: int = 1000,
    draws: int = 1000,
    method: Method | None = None,
    fix: Names = None,
    use_priors: bool = False,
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
    task_progress: TaskProgress | None = None,
) -> Sir:
    """Sample the likelihood by sampling-importance-resampling, without fitting any sample.

    Rounds of `samples` go on until they are worth `draws` independent ones. The other keywords are those
    of `fit`.
    """
    samples, draws = whole("--samples", samples, 100, _MOST), whole("--draws", draws, 100, _MOST)
    if draws >= resampling.MOST_ROUNDS * samples:
        raise InputError(
            f"{resampling.MOST_ROUNDS} rounds of {samples:,} samples cannot be worth {draws:,} draws. "
            "Raise --samples."
        )
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    job = _Job.of(inputs, data, method, fix, use_priors)

    def find(anchor: Anchor, workers: Workers) -> Findings:
        return resampling.sir(anchor, samples, draws, inputs.seed, inputs.machine, workers)

    return job.run(Sir, find, {"samples": samples, "draws": draws}, out, force, cluster, task_progress)


def _positions(wanted: list[str], estimated: tuple[str, ...]) -> list[int]:
    """A list with commas is taken apart, unless it names a correlation."""
    places, chosen = {name_key(name): k for k, name in enumerate(estimated)}, set()
    for key in (name_key(str(text)) for text in wanted):
        for part in [key] if key in places else [(name,) for name in key]:
            if part not in places:
                hint = suggestion(part[0], estimated) or f" Choose from {'; '.join(estimated)}."
                raise InputError(f"--of {part[0]}: the model estimates nothing of that name.{hint}")
            chosen.add(places[part])
    return sorted(chosen or places.values())


@dataclass(frozen=True)
class _Job:
    inputs: Inputs
    data: DataLike
    problem: Problem
    options: Mapping[str, Any]

    @staticmethod
    def of(inputs: Inputs, data: DataLike, method: Method | None, fix: Names, use_priors: bool) -> "_Job":
        method, use_priors = method or inputs.own_method, use_priors or inputs.own_priors
        one_of("--method", method, get_args(Method))
        fixed, initial = listed(fix), inputs.with_settings(inputs.model)
        initial = initial.with_fixed(fixed) if fixed else initial
        require_known(initial, "estimation")
        problem = Problem(initial, inputs.read(data, scored=True), method, bool(use_priors))
        return _Job(inputs, data, problem, {"method": method, "fix": fixed, "use_priors": bool(use_priors)})

    def run(
        self,
        kind: type[_Result],
        find: Callable[[Anchor, Workers], Findings],
        own: Mapping[str, Any],
        out: PathName | None,
        force: bool,
        cluster: Cluster,
        progress: TaskProgress | None,
    ) -> _Result:
        inputs, events, command = self.inputs, self.problem.events, kind.__name__.lower()
        origin = inputs.origin(self.data, events, {"command": command, **own, **self.options})
        contents = Contents(command, ("intervals", *_TABLES[kind]), has_model=True, others=(FITTED,))
        if out is not None:
            contents.destination(out, force, origin)
        with workers_for(inputs.machine, cluster, out, origin, progress) as workers:
            found = find(anchored(self.problem, inputs.machine), workers)
            model = model_with_draws(found)
            warnings = inputs.after_fit(model, inputs.warnings)
            warnings += inputs.method_warnings(found.anchor.problem.method, estimate=False)
            warnings += [*found.anchor.warnings, *found.warnings, *events.warnings]
            warnings += validity_warnings(model, events, inputs.machine)
            result = kind(model, warnings, origin, contents, found)
            return saved(result, out, force)
