"""`simulate`: predictions, virtual observations and exposures for the regimens in an event table."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kinfold.api.caveats import require_known
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Names, gather, listed, whole
from kinfold.api.models import ModelLike, Settings
from kinfold.api.reach import reach_grid
from kinfold.api.results import Contents, PathName, Result, saved
from kinfold.api.simulation.outside import EXPOSURE_COST, drawn_outside, typical_intervals
from kinfold.api.simulation.tables import FLAG, RESERVED, Key, exposure_table, row_table
from kinfold.api.summary import Grid, Summary
from kinfold.api.times import Times, read_times, read_window
from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.data.options import Pairs
from kinfold.diagnostics.extrapolation import Beyond, reach_of
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.simulation import (
    MOST_REPLICATES,
    Exposure,
    Replicates,
    require_room,
    sampling_rows,
    simulate_exposure,
    simulate_replicates,
    simulate_typical,
    validity_warnings,
)
from kinfold.simulation.parameters import UNCERTAINTY_SOURCES, uncertainty_kind

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 12
_DRAWN = (
    "For the subjects outside the model's ranges, each replicate has parameters of its own, drawn from their "
    "uncertainty. PRED is at the estimates."
)
_HELD = "The simulated values are at the estimates, and their spread leaves out the parameters' uncertainty."
_ASK = " The columns that end in LOWER and UPPER show it, as 90% intervals of the typical values."
_CONTENTS = Contents("simulate", ("simulation",))
_WITH_EXPOSURE = Contents("simulate", ("simulation", "exposure"))


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    _KEYS = (
        "subjects",
        "replicates",
        "uncertainty",
        "rows",
        "columns",
        "conversions",
        "exposures",
        "extrapolation",
    )

    # Every input row and added time, for one replicate after another.
    table: "pd.DataFrame"
    # A row per window, quantity, replicate and subject; None if none was asked for.
    exposure: "pd.DataFrame | None"
    subjects: int
    replicates: int
    # What each replicate's parameters were drawn from: "posterior", "bootstrap", "sir", "normal", or None.
    uncertainty: str | None
    conversions: list[str]
    # By ID, the subjects who are outside the model's ranges.
    extrapolation: dict[str, Beyond]

    @property
    def rows(self) -> int:
        return len(self.table)

    @property
    def columns(self) -> list[str]:
        return list(self.table.columns)

    @cached_property
    def exposures(self) -> list[dict[Any, Any]]:
        """The rows of `exposure`."""
        return [] if self.exposure is None else self.exposure.to_dict("records")

    def _table(self, name: str) -> "pd.DataFrame":
        return self.exposure if name == "exposure" and self.exposure is not None else self.table

    def _summary(self) -> Summary:
        facts = [("subjects", self.subjects), ("replicates", self.replicates), ("rows", self.rows)]
        source = [("uncertainty", UNCERTAINTY_SOURCES[self.uncertainty])] if self.uncertainty else []
        grids = [Grid((), [*facts, *source]), reach_grid("ID", self.extrapolation)]
        for table in (self.table, self.exposure):
            if table is not None:
                table = table.drop(columns=FLAG, errors="ignore")
                shown = list(table.head(_SHOWN_ROWS).itertuples(index=False))
                more = [["..."] * table.shape[1]] * (len(table) > _SHOWN_ROWS)
                grids.append(Grid(list(table.columns), [*shown, *more]))
        return Summary(f"{self.name}: simulated", grids, self.warnings)


def simulate(
    model: ModelLike,
    data: DataLike = None,
    *,
    typical: bool = False,
    replicates: int = 1,
    uncertainty: bool | None = None,
    times: Times | None = None,
    output: Names = None,
    exposure: Names = None,
    exposure_of: Names = None,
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
) -> Simulation:
    """Simulate every row of a table. The result's `table` has PRED, and REP, IPRED and DV unless `typical`.

    `uncertainty` draws each replicate's parameters from a fit's uncertainty, which for a Bayesian fit or
    its folder is the posterior. By default that is done only for subjects outside the model's ranges.
    `times` adds rows: text such as "0..48h:30min", or numbers in the model's
    unit. `output` adds a column for any name in the model.
    `exposure` takes windows such as "0..24h", over which the AUC, peak and trough of each endpoint, or of
    the names in `exposure_of`, are found. The other keywords are those of `fit`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    chosen, machine = inputs.with_settings(inputs.model), inputs.machine
    require_known(chosen, "typical" if typical else "everything", [*listed(output), *listed(exposure_of)])
    replicates = whole("--replicates", replicates, 1, MOST_REPLICATES)
    varies = bool(uncertainty) or not typical
    if replicates > 1 and not varies:
        raise InputError("With --typical all replicates would be the same. Drop it, or add --uncertainty.")
    windows = [read_window(text, chosen.time_unit) for text in listed(exposure)]
    if exposure_of and not windows:
        raise InputError("--exposure-of needs a window, as in --exposure 0..24h.")
    grid = None if times is None else read_times(times, chosen.time_unit)
    events = inputs.read(data, scored=False)
    warnings = [
        *inputs.warnings,
        *validity_warnings(chosen, events, machine),
    ]
    events = events if grid is None else events.with_times(grid)
    outputs = _outputs(chosen, events, listed(output), warnings)
    exposed = listed(exposure_of) or [endpoint.name for endpoint in chosen.endpoints]
    draws: dict[str, Any] = {
        "replicates": replicates,
        "uncertainty": None if uncertainty is None else bool(uncertainty),
    }
    asked = {"times": grid if grid is None else grid.tolist(), "output": outputs, "exposure": windows}
    origin = inputs.origin(data, events, {"typical": bool(typical), **draws, **asked, "exposure_of": exposed})
    contents = _WITH_EXPOSURE if windows else _CONTENTS
    if out is not None and contents.destination(out, force, origin).suffix and windows:
        raise InputError(f"{out}: with --exposure there are two tables, so --out must name a folder.")
    require_room(replicates, events, events.frame.shape[1] + len(outputs) + (1 if typical else len(RESERVED)))

    reach = reach_of(chosen, events, machine, seed)
    outside, run = reach.support.subjects, (chosen, events, machine)
    # Where one replicate had drawn parameters, all its subjects would be off by the same unknown factor.
    carries = uncertainty is None and bool(reach.subjects and chosen.uncertainty)
    is_drawn = carries and replicates > 1
    if reach.subjects and chosen.uncertainty and not uncertainty:
        warnings.append(_DRAWN if is_drawn else _HELD + _ASK * carries)

    sets = replicates if uncertainty else 1
    rows = simulate_typical(
        *run, replicates=sets, seed=seed, uncertainty=bool(uncertainty), outputs=outputs if typical else ()
    )
    own = {"PRED": rows.predictions}
    if carries:
        own |= typical_intervals(
            lambda count: {
                "PRED": simulate_typical(*run, replicates=count, seed=seed, uncertainty=True).predictions
            },
            outside[reach.support.subject],
            len(events.frame),
            warnings,
        )
    if not typical:

        def sampled(drawn: bool) -> Replicates:
            return simulate_replicates(
                *run, replicates=replicates, seed=seed, outputs=outputs, uncertainty=drawn
            )

        rows = individual = (
            drawn_outside(sampled, lambda _: outside[reach.support.subject])
            if is_drawn
            else sampled(bool(uncertainty))
        )
        own |= {"IPRED": individual.predictions, "DV": individual.observations}
    table, remarks = row_table(events, own, rows.outputs, replicates if varies else None, reach.support)

    def exposed_over(key: Key, drawn: bool, count: int = replicates, plain: bool = typical) -> Exposure:
        return simulate_exposure(*run, *key, replicates=count, seed=seed, uncertainty=drawn, typical=plain)

    def typical_exposures(key: Key, count: int) -> dict[str, Floats]:
        found = exposed_over(key, True, count, True)
        return {"TYPICAL_AUC": found.auc, "TYPICAL_PEAK": found.peak, "TYPICAL_TROUGH": found.trough}

    exposures, intervals = {}, {}
    for key in ((name, window) for window in windows for name in exposed):
        exposures[key] = (
            drawn_outside(functools.partial(exposed_over, key), lambda found: outside[found.subject])
            if is_drawn
            else exposed_over(key, bool(uncertainty))
        )
        if carries:
            entries, draw = outside[exposures[key].subject], functools.partial(typical_exposures, key)
            intervals[key] = typical_intervals(draw, entries, EXPOSURE_COST * len(entries), warnings)
    remarks += [warning for found in exposures.values() for warning in found.warnings]
    if (outputs or windows) and any(factor != 1 for factor in events.dv_factors):
        remarks.append(
            "Predictions are in the unit of the table's DV, but outputs and exposures in the model's."
        )
    result = Simulation(
        model=chosen,
        warnings=list(dict.fromkeys([*reach.warnings(events), *warnings, *rows.warnings, *remarks])),
        table=table,
        exposure=exposure_table(chosen, events, exposures, varies, intervals, reach.support)
        if windows
        else None,
        subjects=len(events.schedule.subjects),
        replicates=replicates,
        uncertainty=uncertainty_kind(chosen) if uncertainty or is_drawn else None,
        extrapolation=reach.subjects,
        conversions=[*chosen.conversions, *events.conversions],
        _origin=origin,
        _contents=contents,
    )
    return saved(result, out, force)


def _outputs(model: Model, events: Events, asked: list[str], warnings: list[str]) -> list[str]:
    """Where a row does not say which endpoint it is for, it gets them all."""
    endpoints = [endpoint.name for endpoint in model.endpoints]
    if len(endpoints) > 1 and (sampling_rows(events) & (events.endpoint < 0)).any():
        asked = listed([*asked, *endpoints])
        warnings.append(
            f"Rows without a DVID have no PRED. Each endpoint has a column: {', '.join(endpoints)}."
        )
    for name in asked:
        if name in RESERVED:
            raise InputError(f"{name} is a column of every simulation. Give the model's {name} another name.")
    return asked
