"""`study`: simulate, fit, search and extrapolate many times, and see how well that went."""

import os

from kinfold.analyses.selection.study.preparation import in_study_terms
from kinfold.analyses.selection.study.replicate import Experiment, run_replicate
from kinfold.analyses.selection.study.summaries import replicate_tables, summaries
from kinfold.api.inputs import SEED, Names, checked_seed, listed, machine_of, whole
from kinfold.api.provenance import Origin
from kinfold.api.repeating import Cluster, TaskProgress, workers_for
from kinfold.api.results import PathName, saved
from kinfold.api.studies.file import TOP_KEYS, read_study
from kinfold.api.studies.result import CONTENTS, Study, outcome_warnings
from kinfold.api.studies.sections import open_study
from kinfold.errors import InputError

__all__ = ["Study", "study"]

MOST_STUDIES = 200_000


def study(
    study_file: PathName,
    *,
    replicates: int | None = None,
    only: Names = None,
    cluster: Cluster = None,
    out: PathName | None = None,
    force: bool = False,
    seed: int = SEED,
    threads: int | None = None,
    task_progress: TaskProgress | None = None,
) -> Study:
    """Run the simulation study that a TOML file describes.

    `replicates` takes the place of the file's number. `only` names scenarios, designs, populations, analyses
    or targets, and the others of their kind are left out. A fit that fails raises nothing: it is counted.
    """
    if not isinstance(study_file, str | os.PathLike):
        raise InputError(f"The study must be the path of a TOML file, not a {type(study_file).__name__}.")
    machine = machine_of(threads)
    seed, top, names = checked_seed(seed), open_study(study_file), listed(only)
    top.allow(TOP_KEYS)
    stated, level = top.get("replicates", int, default=200), top.number("level", 0, 1, 0.95)
    title = top.get("title", str, default=top.file.stem)
    if replicates is None:
        count = whole(top.place("replicates"), stated, 1, MOST_STUDIES)
    else:
        count = whole("--replicates", replicates, 1, MOST_STUDIES)
    plan = read_study(top, names)
    if count * len(plan.settings) > MOST_STUDIES:
        raise InputError(
            f"{count:,} replicates of {len(plan.settings):,} combinations are more than the limit of "
            f"{MOST_STUDIES:,} simulated studies. Ask for fewer, or choose some with --only."
        )
    origin = Origin(seed, {"replicates": count, "only": names}, top.sources)
    if out is not None:
        CONTENTS.destination(out, force, origin)

    # The combinations take turns, so that the progress bar moves evenly.
    tasks = [(setting, replicate) for replicate in range(count) for setting in range(len(plan.settings))]
    with workers_for(machine, cluster, out, origin, task_progress) as workers:
        outcomes = workers.map("simulated studies", run_replicate, Experiment(plan.settings, seed), tasks)
        tables = replicate_tables(plan.settings, tasks, outcomes, level)
        found = summaries(tables)
        subjects = {setting.names: setting.subjects for setting in plan.settings}
        for row in found["fits"]:
            row["subjects"] = subjects[row["scenario"], row["design"], row["population"]]
        warnings = list(map(in_study_terms, (*outcome_warnings(found), *plan.warnings)))
        result = Study(plan.model, warnings, origin, CONTENTS, title, count, level, found, tables)
        return saved(result, out, force)
