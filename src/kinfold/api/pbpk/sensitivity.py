"""`sensitivity`: which parameters move the predictions, and which a design can identify."""

import numbers

from kinfold.analyses.pbpk.sensitivity import analyse
from kinfold.api.caveats import require_known
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.pbpk.sensitivity_result import Sensitivity
from kinfold.api.results import Contents, PathName, saved
from kinfold.api.times import Times, read_times
from kinfold.data.options import Pairs
from kinfold.errors import InputError
from kinfold.simulation import extrapolation_warnings, validity_warnings

__all__ = ["Sensitivity", "sensitivity"]

MOST_DRAWS = 100_000

_CONTENTS = Contents("sensitivity", ("sensitivities", "parameters"))


def sensitivity(
    model: ModelLike,
    data: DataLike = None,
    *,
    draws: int = 1000,
    times: Times | None = None,
    output: Names = None,
    max_rse: float = 1.0,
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
) -> Sensitivity:
    """Find how the predictions respond to each parameter, and which ones the table's design identifies.

    A parameter is `identifiable` if the model's structure allows it and its expected relative standard
    error is at most `max_rse`, a fraction. The table needs no DV. `times` adds planned samples, `output`
    adds the sensitivities of any name in the model, and `draws` are taken from the priors. The other
    keywords are those of `fit`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    chosen, draws = inputs.with_settings(inputs.model), whole("--draws", draws, 1, MOST_DRAWS)
    require_known(chosen)
    if not isinstance(max_rse, numbers.Real) or not 0 < max_rse <= 10:
        raise InputError(
            f"--max-rse must be a fraction above 0 and up to 10, such as 0.5 for 50%, not {max_rse}."
        )
    grid, outputs = None if times is None else read_times(times, chosen.time_unit), listed(output)
    events = inputs.read(data, scored=False)
    asked = {"draws": draws, "times": grid if grid is None else grid.tolist(), "output": outputs}
    origin = inputs.origin(data, events, {**asked, "max_rse": float(max_rse)})
    if out is not None:
        _CONTENTS.destination(out, force, origin)
    findings = analyse(
        chosen,
        events,
        inputs.machine,
        outputs=outputs,
        times=grid,
        draws=draws,
        most_rse=float(max_rse),
        seed=inputs.seed,
    )
    warnings = [
        *findings.warnings,
        *events.warnings,
        *inputs.warnings,
        *validity_warnings(chosen, events, inputs.machine),
        *extrapolation_warnings(chosen, events),
    ]
    result = Sensitivity(chosen, warnings, origin, _CONTENTS, findings, len(events.schedule.subjects))
    return saved(result, out, force)
