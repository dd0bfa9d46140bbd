"""`lump`: a model with fewer states that predicts as the full one does."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from kinfold.analyses.pbpk.lumping import Constraints, Request, reduce_model, scenario_of
from kinfold.api.caveats import require_known
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, paired, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.pbpk.reduction import LUMP_CONTENTS, Reduction
from kinfold.api.results import PathName, saved
from kinfold.api.times import Times, read_times
from kinfold.data import Events, read_events
from kinfold.data.options import Pairs
from kinfold.errors import InputError, one_of
from kinfold.model import Model
from kinfold.model.formulations import refuse_release
from kinfold.simulation import extrapolation_warnings, validity_warnings

__all__ = ["Reduction", "lump"]

Groups = str | Iterable[str | Iterable[str]] | None
Lumps = str | Iterable[str] | Mapping[str, str | Iterable[str]] | None

MOST_DRAWS = 100_000


def lump(
    model: ModelLike,
    data: DataLike = None,
    *,
    states: int | None = None,
    alone: Names = None,
    only_together: Groups = None,
    merge: Lumps = None,
    inverse: str = "weighted",
    criterion: str = "amounts",
    tolerance: float | None = None,
    draws: int | None = None,
    times: Times | None = None,
    output: Names = None,
    lumped_rates: str = "physiology",
    reference: str | Iterable[str] | Mapping[str, str | float] | None = None,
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
) -> Reduction:
    """Merge states, judged on the table's doses, covariates and times. The result has the reduced `model`.

    Without `states`, it is the smallest whose mean relative error is within `tolerance` (0.01). A list of
    states is "a,b" or ["a", "b"]: `alone` takes one, `only_together` a list of them, and `merge` a mapping
    from a lump's name to one. `inverse` is "weighted" or "moore-penrose", `criterion` "amounts" or "output",
    and `lumped_rates` "physiology" or "allometry". The other keywords are those of `simulate`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    full = inputs.with_settings(inputs.model)
    require_known(full)
    refuse_release(full, "lump")
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 < tolerance < 1):
        raise InputError(f"--tolerance is a fraction between 0 and 1, such as 0.05 for 5%, not {tolerance}.")
    groups = [only_together] if isinstance(only_together, str) else only_together or ()
    imposed = {name: _states(lump) for name, lump in paired("--merge", merge, "central=lung,artery").items()}
    constraints = Constraints(_states(alone), [_states(group) for group in groups], imposed)
    constraints.check(full)
    asked: dict[str, Any] = {
        "states": None if states is None else whole("--states", states, 1, 10**6),
        "inverse": one_of("--inverse", inverse, ("weighted", "moore-penrose")),
        "criterion": one_of("--criterion", criterion, ("amounts", "output")),
        "lumped_rates": one_of("--lumped-rates", lumped_rates, ("physiology", "allometry")),
        "tolerance": None if tolerance is None else float(tolerance),
        "draws": None if draws is None else whole("--draws", draws, 1, MOST_DRAWS),
    }
    grid = None if times is None else read_times(times, full.time_unit)

    def read(reader: Model) -> Events:
        events = read_events(data, reader.needs, inputs.reading, scored=False)
        return events if grid is None else events.with_times(grid)

    events = read(full)
    covariates = {name: str(value) for name, value in paired("--reference", reference, "WT=70").items()}
    scenario = scenario_of(full, events, inputs.machine, _states(output), covariates)
    given = {
        "times": grid if grid is None else grid.tolist(),
        "output": _states(output),
        "reference": covariates,
    }
    origin = inputs.origin(data, events, asked | vars(constraints) | given)
    if out is not None:
        LUMP_CONTENTS.destination(out, force, origin)
    reduced = reduce_model(full, scenario, Request(constraints, seed=inputs.seed, **asked), read)
    overruled = [p.name for p in full.parameters if p.name in inputs.settings and p.prior and not p.fixed]
    warnings = [
        *inputs.warnings,
        *events.warnings,
        *validity_warnings(full, events, inputs.machine),
        *extrapolation_warnings(full, events),
        *(
            f"{name} is drawn from its prior, so --set does not change which states merge."
            for name in overruled
        ),
        *reduced.warnings,
    ]
    result = Reduction(reduced.written.model, list(dict.fromkeys(warnings)), origin, LUMP_CONTENTS, reduced)
    return saved(result, out, force)


def _states(given: Names) -> list[str]:
    return listed(filter(None, (name.strip() for text in listed(given) for name in str(text).split(","))))
