"""`check`: say how a model and a table were understood, without fitting or simulating."""

from collections.abc import Iterator
from dataclasses import dataclass

from kinfold.analyses.pbpk.circulation import balance_warnings
from kinfold.analyses.pbpk.values import values_at
from kinfold.api.absorption.release_inputs import in_dose_unit, read_levels
from kinfold.api.inputs import SEED, Additions, Codes, DataLike, Inputs, Names, gather
from kinfold.api.models import ModelLike, Settings
from kinfold.api.results import Contents, PathName, Result, saved
from kinfold.api.summary import Grid, Summary
from kinfold.data import Events
from kinfold.data.options import Pairs
from kinfold.engine.structure import closure, structure_of
from kinfold.model import Model
from kinfold.simulation import extrapolation_warnings, validity_warnings
from kinfold.units import bracketed

_CONTENTS = Contents("check", has_model=True)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    _KEYS = ("states", "solver", "endpoints", "conversions", "subjects", "doses", "observations", "columns")

    states: list[str]
    # The first choice. A subject that it cannot take, such as a stiff one, gets a sturdier solver.
    # None for a model with an unknown input, which cannot be solved.
    solver: str | None
    endpoints: list[str]
    conversions: list[str]
    # The rest is None without data. Doses are rows, without ADDL repeats; observations are the scored rows.
    subjects: int | None
    doses: int | None
    observations: int | None
    # The table's column for each role and covariate.
    columns: dict[str, str] | None

    def _summary(self) -> Summary:
        model = self.model
        facts = {
            "time": model.time_unit,
            **{
                label: ", ".join(need.name + bracketed(need.unit) for need in needs)
                for label, needs in (
                    ("states", model.states),
                    ("endpoints", model.endpoints),
                    ("covariates", model.covariates),
                )
            },
            "parameters": ", ".join(parameter.name for parameter in model.parameters),
            "random effects": ", ".join(effect.name for effect in model.effects),
            "solver": self.solver,
            "subjects": self.subjects,
            "doses": self.doses,
            "observations": self.observations,
            "columns read": ", ".join(
                role if role == header else f"{role}={header}"
                for role, header in (self.columns or {}).items()
            ),
        }
        grids = [
            Grid((), [(label, value) for label, value in facts.items() if value not in (None, "")]),
            Grid(("unit conversions",), [(sentence,) for sentence in self.conversions]),
        ]
        return Summary(f"{self.name}: understood", grids, self.warnings)


def check(
    model: ModelLike,
    data: DataLike = None,
    *,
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
) -> Check:
    """Read a model, and a table if one is given, and raise `InputError` for whatever is wrong with them.

    A table that holds measurements is held to the rules of a fit. The keywords are those of `fit`.
    """
    inputs = gather(
        model, add, set, options, seed, threads, columns=columns, levels=levels, units=units, where=where,
        missing=missing, encoding=encoding, delimiter=delimiter, sheet=sheet, names=names,
        model_units=model_units,
    )  # fmt: skip
    checked, warnings = inputs.with_settings(inputs.model), list(inputs.warnings)
    if data is None and (own := inputs.own_data) and not own.is_file():
        warnings.append(f"$DATA names {own}, and there is no such file, so only the model is checked.")
    elif data is None:
        data = inputs.own_data
    events = None if data is None else read_for_checking(inputs, data)
    if events:
        warnings += events.warnings
        warnings += () if checked.inputs else validity_warnings(checked, events, inputs.machine)
        warnings += extrapolation_warnings(checked, events)
    elif not checked.inputs:
        warnings += _constants_out_of_range(checked)
    warnings += balance_warnings(checked, events)
    result = Check(
        model=checked,
        warnings=warnings,
        states=[state.name for state in checked.states],
        solver=None if checked.inputs else structure_of(checked.equations).solvers[0],
        endpoints=[endpoint.name for endpoint in checked.endpoints],
        conversions=[*checked.conversions, *(events.conversions if events else ())],
        subjects=len(events.schedule.subjects) if events else None,
        doses=events.dose_rows if events else None,
        observations=len(events.schedule.observations.step) if events else None,
        columns=dict(events.headers) if events else None,
        _origin=inputs.origin(data, events, {}),
        _contents=_CONTENTS,
    )
    return saved(result, out, force)


def _constants_out_of_range(model: Model) -> Iterator[str]:
    """The definitions that need no table to be judged."""
    nodes = model.equations.nodes
    for name, (low, high) in model.ranges.items():
        node = model.nodes_by_name[name]
        if all(
            nodes[n].operands or nodes[n].operation in ("number", "parameter") for n in closure(nodes, [node])
        ):
            value = values_at(model, [node], {})[0]
            if not low <= value <= high:
                yield f"{name} is {value:g}, outside the model's range of {low:g} .. {high:g}."


def read_for_checking(inputs: Inputs, data: DataLike) -> Events:
    if len(inputs.model.inputs) == 1:
        inputs = in_dose_unit(inputs, data)
        return read_levels(data, inputs, inputs.model)
    return inputs.read(data, scored=None)
