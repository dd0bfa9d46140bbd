"""`predictive`: does the model reproduce the exposures of these subjects, group by group?"""

import numpy as np

from kinfold.api.caveats import require_known
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.overlap import was_fitted_to
from kinfold.api.results import Contents, PathName, saved
from kinfold.api.simulation.predictive_result import Predictive
from kinfold.data import Events
from kinfold.data.options import Pairs
from kinfold.data.seen import measure_of
from kinfold.diagnostics.exposures import ExposureChecks
from kinfold.diagnostics.extrapolation import reach_of
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.groups import grouped
from kinfold.engine import Engine
from kinfold.simulation import require_room, validity_warnings
from kinfold.simulation.parameters import uncertain_parameters

__all__ = ["Predictive", "predictive"]

_CONTENTS = Contents("predictive", ("exposure", "vpc"))
_FEWEST_REPLICATES, _MOST_REPLICATES = 100, 100_000
# How many arrays of every row and replicate are held at once.
_COPIES = 5


def predictive(
    model: ModelLike,
    data: DataLike = None,
    *,
    by: Names = None,
    replicates: int = 1000,
    uncertainty: bool = True,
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
) -> Predictive:
    """Compare observed AUCs, peaks and troughs with those of simulated copies of the study.

    `by` names columns for the groups, with cuts if wanted: "WT=10,20". It defaults to the table's weight and
    age. Each replicate has parameters of its own, drawn from the fit's uncertainty, unless `uncertainty` is
    False. The other keywords are those of `fit`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    chosen, machine = inputs.with_settings(inputs.model), inputs.machine
    require_known(chosen)
    replicates = whole("--replicates", replicates, _FEWEST_REPLICATES, _MOST_REPLICATES)
    events = inputs.read(data, scored=True)
    require_room(replicates, events, _COPIES)
    asked = listed(by) or _body_columns(events)
    groups = grouped(events, asked)
    origin = inputs.origin(
        data, events, {"by": asked, "replicates": replicates, "uncertainty": bool(uncertainty)}
    )
    if out is not None:
        _CONTENTS.destination(out, force, origin)

    reach, engine = (
        reach_of(chosen, events, machine, inputs.seed),
        Engine(chosen.equations, events.schedule, machine),
    )
    fitted = Fitted(chosen, engine, events, np.zeros((len(events.schedule.subjects), len(engine.layout))))
    is_drawn = bool(uncertainty and chosen.uncertainty)
    checks = ExposureChecks(fitted, inputs.seed, replicates, is_drawn, groups, reach.support.subjects)
    warnings = [*inputs.warnings, *reach.warnings(events), *validity_warnings(chosen, events, machine)]
    warnings += checks.remarks()
    if is_drawn:
        warnings += uncertain_parameters(chosen, replicates, inputs.seed).warnings
    else:
        cause = "as asked" if chosen.uncertainty else "since the model has no valid covariance or posterior"
        warnings.append(f"The parameters are held at their values, {cause}, so the intervals are too narrow.")
    if was_fitted_to(model, inputs, events):
        warnings.append("The model was fitted to these subjects, so passing says nothing of other ones.")
    result = Predictive(chosen, list(dict.fromkeys(warnings)), origin, _CONTENTS, checks, reach.subjects)
    return saved(result, out, force)


def _body_columns(events: Events) -> list[str]:
    return [
        name
        for name, held in events.seen.items()
        if measure_of(name) in ("weight", "age") and not isinstance(held[0], str) and held[0] != held[-1]
    ]
