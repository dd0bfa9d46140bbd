"""`ivivc`: correlate dissolution with absorption, and predict levels from dissolution alone."""

import math
from collections.abc import Iterator
from typing import cast

from kinfold.analyses.absorption.ivivc.correlation import Correlation, correlate
from kinfold.analyses.absorption.ivivc.curves import curve_of
from kinfold.analyses.absorption.ivivc.kinetics import Kinetics, blank_model
from kinfold.analyses.absorption.ivivc.relation import relation_of
from kinfold.analyses.absorption.ivivc.remarks import remarks
from kinfold.analyses.absorption.ivivc.validation import Limits, Validation
from kinfold.api.absorption.ivivc_inputs import Evidence, is_model, open_tables, read_evidence
from kinfold.api.absorption.ivivc_result import CONTENTS, Ivivc
from kinfold.api.absorption.labels import label_among
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed
from kinfold.api.models import ModelLike, Settings
from kinfold.api.results import PathName, saved
from kinfold.data.options import Pairs
from kinfold.errors import InputError

# Beyond this factor between the clocks, an unstated unit is the likelier cause.
_LIKE_CLOCKS = 8


def ivivc(
    plasma: DataLike,
    dissolution: DataLike,
    *,
    reference: "ModelLike | DataLike",
    external: Names = None,
    dose: float | None = None,
    reference_dose: float | None = None,
    dissolution_time: str | None = None,
    dissolution_where: Names = None,
    reference_where: Names = None,
    time_scaling: bool = True,
    mean_limit: float = Limits.mean,
    each_limit: float = Limits.each,
    external_limit: float = Limits.external,
    inadequate_limit: float = Limits.inadequate,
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
) -> Ivivc:
    """Build a level A correlation, and judge how well it predicts Cmax and AUC.

    `reference` is a model, or levels after an intravenous or immediate-release dose. The `external`
    formulations are predicted but not built on. One with a dissolution curve and no levels is predicted
    at `dose`, which also serves where a table states none. `dissolution_time` is the unit of that table's
    TIME, and the limits are in percent. The other keywords are those of `fit`.

    A correlation that fails raises nothing: look at `passed`.
    """
    limits = Limits(mean_limit, each_limit, external_limit, inadequate_limit)
    for option, amount in (("--dose", dose), ("--reference-dose", reference_dose)):
        if amount is not None and not (isinstance(amount, int | float) and 0 < amount < math.inf):
            raise InputError(f"{option} must be a number above 0, not {amount}.")
    modelled = is_model(reference)
    if (reference_where or reference_dose) if modelled else (add or set):
        raise InputError(
            "--add and --set are for a reference that is a model, and --reference-where and --reference-dose "
            "for one that is a table."
        )
    inputs = gather(
        cast(ModelLike, reference) if modelled else blank_model("h"), add, set, options, seed, threads,
        columns=columns, levels=levels, units=units, where=where, missing=missing, encoding=encoding,
        delimiter=delimiter, sheet=sheet, names=names, model_units=model_units,
    )  # fmt: skip
    responses = None if modelled else cast(DataLike, reference)
    tables = open_tables(
        plasma, dissolution, responses, inputs.reading, dissolution_where, reference_where, dissolution_time
    )
    chosen = {
        "external": listed(external), "dose": dose, "reference_dose": reference_dose,
        "dissolution_time": dissolution_time, "dissolution_where": listed(dissolution_where),
        "reference_where": listed(reference_where), "time_scaling": bool(time_scaling), "limits": limits,
    }  # fmt: skip
    origin = inputs.origin(None, None, chosen, **tables.sources)
    if out is not None:
        CONTENTS.destination(out, force, origin)

    evidence = read_evidence(tables, inputs, dose, reference_dose)
    left_out = _external(listed(external), evidence)
    curves = {name: curve_of(vessels) for name, vessels in evidence.dissolution.forms.items()}
    kinetics = Kinetics(evidence.model, inputs.machine)
    found = correlate(kinetics, curves, evidence.profiles, left_out, dose, time_scaling=bool(time_scaling))
    inside = found.validation("internal", limits)
    outside = found.validation("external", limits) if left_out else None
    clocks = () if evidence.dissolution.timed else _clocks(found, scaled=bool(time_scaling))
    warnings = [*_verdicts(found, inside, outside), *clocks, *remarks(found), *evidence.warnings]
    result = Ivivc(
        model=evidence.model,
        warnings=list(dict.fromkeys(warnings)),
        units=evidence.units,
        limits=limits,
        internal=inside,
        external=outside,
        conversions=list(dict.fromkeys(evidence.conversions)),
        _found=found,
        _origin=origin,
        _contents=CONTENTS,
    )
    return saved(result, out, force)


def _external(given: list[str], evidence: Evidence) -> list[str]:
    forms, found = list(evidence.profiles), []
    for text in given:
        for part in [text] if label_among(text, forms) else str(text).split(","):
            if (name := label_among(part, forms)) is None:
                raise InputError(
                    f"--external {part}: no such FORM has levels. Those that do are {', '.join(forms)}. "
                    "One without levels is predicted anyway."
                )
            found.append(name)
    if all(name in found for name in forms):
        raise InputError("--external leaves no formulation to build the correlation on.")
    return found


def _verdicts(found: Correlation, inside: Validation, outside: Validation | None) -> Iterator[str]:
    if not inside.passed and outside and outside.passed:
        yield "The external errors meet their limit, but the internal ones do not, and passing needs both."
    if (new := found.having("new")) and not (inside.passed and (outside is None or outside.passed)):
        yield f"The correlation did not pass, so do not rely on its prediction for {', '.join(new)}."


def _clocks(found: Correlation, *, scaled: bool) -> Iterator[str]:
    """For a dissolution table that states no unit of time."""
    pairs = [(found.curves[name], found.absorbed[name]) for name in found.having("internal")]
    scale = (found.relation if scaled else relation_of(pairs, time_scaling=True)).time_scale
    if not 1 / _LIKE_CLOCKS < scale < _LIKE_CLOCKS:
        cause = (
            f"The dissolution's TIME states no unit, and runs {scale:.3g} times as far as the plasma's. "
            "If it is in other units, say which, as in --dissolution-time min."
        )
        if not scaled:
            raise InputError(cause)
        yield f"{cause} The time scale includes that factor, so the predictions would stay the same."
