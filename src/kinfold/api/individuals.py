"""`individual`: each patient's own parameters, with the population's values held fixed."""

import math
from typing import get_args

from kinfold.analyses.dosing.deshrinking import FEWEST_SIMULATIONS, RIDGES, SIMULATIONS
from kinfold.analyses.dosing.individual_estimates import Estimates, Request, estimate_individuals
from kinfold.analyses.dosing.individual_warnings import individual_warnings
from kinfold.api.caveats import require_known
from kinfold.api.fitting import Progress
from kinfold.api.individual_result import Individuals
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.results import Contents, PathName
from kinfold.data import Events, read_events
from kinfold.data.options import Pairs
from kinfold.errors import InputError
from kinfold.estimate.individual import Patients
from kinfold.simulation import extrapolation_warnings, validity_warnings

__all__ = ["Individuals", "individual"]

MOST_SIMULATIONS = 50_000

_CONTENTS = Contents("individual", ("estimates",))


def individual(
    model: ModelLike,
    data: DataLike,
    *,
    estimates: Estimates = "deshrunk",
    simulations: int | None = None,
    search_lambda: bool = False,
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
    progress: Progress | None = None,
) -> Individuals:
    """Estimate each patient's random effects and parameters: the mode, the posterior, and de-shrunk.

    `estimates` stops at "map" or "posterior". De-shrinking takes `simulations` patients (5,000) with each
    patient's design, and with `search_lambda` tries five ridge estimates in place of the mode. The other
    keywords are those of `fit`.

    A patient who cannot be solved raises nothing: look at `converged`, and at that patient's `reason`.
    """
    if estimates not in get_args(Estimates):
        raise InputError(f"--estimates is one of {', '.join(get_args(Estimates))}, not {estimates}.")
    if estimates != "deshrunk" and (search_lambda or simulations is not None):
        raise InputError(
            f"--simulations and --search-lambda are for de-shrinking. Drop them, or --estimates {estimates}."
        )
    count = SIMULATIONS if simulations is None else simulations
    count = whole("--simulations", count, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    chosen = inputs.with_settings(inputs.model)
    require_known(chosen)
    if not any(effect.sd for effect in chosen.effects):
        raise InputError(
            f"Model {chosen.name} has no random effect that varies, so levels cannot tell one patient from "
            "another. Add a `random` line, or use `simulate`."
        )
    events, lacking = _read(inputs, data)
    deshrinking = {"simulations": count, "search_lambda": bool(search_lambda)}
    origin = inputs.origin(
        data, events, {"estimates": estimates, **(deshrinking if estimates == "deshrunk" else {})}
    )
    if out is not None:
        _CONTENTS.destination(out, force, origin)
    findings = estimate_individuals(
        Patients(chosen, events, inputs.machine),
        Request(estimates, count, RIDGES if search_lambda else RIDGES[:1], inputs.seed),
        lambda done: progress(done, math.nan) if progress else None,
    )
    warnings = [
        *individual_warnings(findings),
        *lacking,
        *events.warnings,
        *validity_warnings(chosen, events, inputs.machine),
        *extrapolation_warnings(chosen, events),
        *inputs.warnings,
    ]
    result = Individuals(chosen, warnings, origin, _CONTENTS, findings)
    if out is not None:
        result.save(out, force=force)
    return result


def _read(inputs: Inputs, data: DataLike) -> tuple[Events, list[str]]:
    events = read_events(data, inputs.model.needs, inputs.reading, scored=True, may_lack_levels=True)
    lacking = f"{events.name} has no level, so every estimate is the population's."
    return events, [] if len(events.schedule.observations.step) else [lacking]
