"""The three inputs of `ivivc`, read under one set of options and matched by formulation."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kinfold.analyses.absorption.disposition import disposition_of, needs_of
from kinfold.analyses.absorption.ivivc.kinetics import blank_model, driven
from kinfold.analyses.absorption.ivivc.means import mean_response
from kinfold.analyses.absorption.reference import is_absorbed, with_reference
from kinfold.api.absorption.labels import label_among
from kinfold.api.caveats import require_known
from kinfold.api.inputs import DataLike, Inputs, Names
from kinfold.api.provenance import Source, files_of
from kinfold.api.results import Result
from kinfold.data import DataOptions, EndpointNeed, Needs, StateNeed, data_options, read_events
from kinfold.data.cells import Texts
from kinfold.data.companions import header_of, open_table, require_columns
from kinfold.data.dissolution import Dissolution, read_dissolution, stacked
from kinfold.data.profiles import Profile, Study, frame_of, read_study, stated_units
from kinfold.data.table import Table
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.simulation import extrapolation_warnings
from kinfold.units import conversion, parse_unit

_MODELS = (".kin", ".ctl", ".mod", ".r")
_ONLY_FORM = "A"


@dataclass(frozen=True, eq=False)
class Tables:
    """Each with its options. Without a table, the reference is the model."""

    plasma: tuple[Table, DataOptions]
    dissolution: tuple[Table, DataOptions]
    reference: tuple[Table, DataOptions] | None
    sources: Mapping[str, Source]


@dataclass(frozen=True, eq=False)
class Evidence:
    # With an input.
    model: Model
    # Of the times, the doses and the levels.
    units: Mapping[str, str | None]
    dissolution: Dissolution
    # Under the dissolution table's names.
    profiles: Mapping[str, Sequence[Profile]]
    warnings: Sequence[str]
    conversions: Sequence[str]


def is_model(reference: object) -> bool:
    if not isinstance(reference, str | os.PathLike):
        return reference is None or isinstance(reference, Model | Result)
    path = Path(reference)
    return path.suffix.lower() in _MODELS or os.path.isdir(path) or not (path.suffix or os.path.exists(path))


def open_tables(
    plasma: DataLike,
    dissolution: DataLike,
    reference: DataLike,
    reading: DataOptions,
    dissolution_where: Names,
    reference_where: Names,
    dissolution_time: str | None,
) -> Tables:
    """--where, --names and --sheet are the plasma's. Only the plasma's own file shares them."""
    apart = replace(reading, where=None, names=(), sheet=None)
    together = _same(plasma, dissolution)
    in_vitro = replace(apart, names=reading.names, where=reading.where) if together else apart
    units = {name: unit for name, unit in reading.units.items() if name.upper() == "DISSOLVED"}
    in_vitro = data_options(
        replace(in_vitro, units=units),
        where=dissolution_where,
        units={"TIME": dissolution_time} if dissolution_time else None,
    )
    wanted = {"plasma": (plasma, reading, "DV"), "dissolution": (dissolution, in_vitro, "DISSOLVED")}
    if reference is not None:
        own = replace(reading, where=None) if _same(plasma, reference) else apart
        wanted["reference"] = (reference, data_options(own, where=reference_where), "DV")
    opened, sources = {}, {}
    for role, (source, options, key) in wanted.items():
        if source is None:
            raise InputError(f"The {role} must be a file or a pandas frame, not None.")
        table = open_table(source, options, key)
        if not isinstance(source, str | os.PathLike):
            table = replace(table, name=f"the {role} frame")
        if role == "dissolution":
            table = stacked(table, options)
        opened[role], sources[role] = (table, options), Source(table.name, table.digest, files_of(source))
    require_columns([table for table, _ in opened.values()], reading)
    if all(_is_one_curve(*opened[role]) for role in ("plasma", "dissolution")):
        for role in ("plasma", "dissolution"):
            table, options = opened[role]
            named = {**table.columns, "FORM": Texts.of([_ONLY_FORM] * len(table))}
            opened[role] = replace(table, columns=named), options
    return Tables(opened["plasma"], opened["dissolution"], opened.get("reference"), sources)


def _is_one_curve(table: Table, options: DataOptions) -> bool:
    """Where times repeat, a column under an unknown name may tell formulations apart."""
    time = header_of(table, options, "TIME")
    distinct = len(table.columns[time].texts.labels) if time else 0
    return distinct == len(table) and not header_of(table, options, "FORM")


def _same(first: DataLike, second: DataLike) -> bool:
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return os.path.abspath(first) == os.path.abspath(second)
    return first is second


def read_evidence(
    tables: Tables, inputs: Inputs, dose: float | None, reference_dose: float | None
) -> Evidence:
    table, options = tables.plasma
    time, amount, level = stated_units(table, options)
    warnings, conversions = list(inputs.warnings), []
    if tables.reference:
        _require_time(table, time)
        model = blank_model(time or "h", amount, level)
        needs = Needs(model.time_unit, (StateNeed("dose", amount),), (EndpointNeed("conc", level),))
    else:
        model = driven(inputs.with_settings(inputs.model))
        disposition_of(model)
        require_known(model)
        needs, conversions = replace(needs_of(model), occasions=()), list(model.conversions)
    study = read_study(table, needs, options)
    if not all(study.forms):
        table.fail("has no column FORM. If another names the formulation, give --column FORM=COLUMN.")
    dissolution = read_dissolution(*tables.dissolution, needs.time_unit, time)
    profiles = _matched(study.profiles(dose, "--dose"), dissolution, table)
    option = "--where" if tables.dissolution[1].where == options.where else "--dissolution-where"
    warnings += [*study.events.warnings, *_carry_over(profiles)]
    warnings += [each.replace("--where", option) for each in dissolution.table.warnings]
    conversions += [*study.events.conversions, *dissolution.table.conversions]
    if dissolution.timed and not time and needs.time_unit:
        conversions.append(f"The plasma's TIME states no unit, and is read in {needs.time_unit}.")
    if tables.reference:
        responses = read_study(tables.reference[0], needs, tables.reference[1])
        model, more = _with_response(model, responses, reference_dose or dose, inputs)
        warnings += [
            each.replace("--where", "--reference-where") for each in responses.events.warnings
        ] + more
        conversions += responses.events.conversions
    else:
        warnings += extrapolation_warnings(model, study.events)
        if not inputs.model.inputs:
            state = model.states[model.needs.default_state].name
            conversions.append(f"What is absorbed enters {state}, without its doses' lag or bioavailability.")
    units = {"time": needs.time_unit, "dose": needs.dose_unit, "level": needs.endpoints[0].unit}
    return Evidence(model, units, dissolution, profiles, warnings, conversions)


def _require_time(table: Table, unit: str | None) -> None:
    try:
        conversion(str(parse_unit(unit or "h")), "h")
    except InputError as error:
        table.fail(f"TIME is said to be in {unit}. {error} Give its unit, as in --unit TIME=h.")


def _with_response(
    model: Model, responses: Study, dose: float | None, inputs: Inputs
) -> tuple[Model, list[str]]:
    events = responses.events
    if len(forms := list(dict.fromkeys(responses.forms))) > 1:
        raise InputError(
            f"{events.name}: the reference is one formulation, and this table has {', '.join(forms[:10])}. "
            f"Choose one, as in --reference-where 'FORM == \"{forms[0]}\"'."
        )
    infusion = responses.infusion
    if infusion is not None:
        profiles = list(responses.profiles(dose, "--reference-dose"))
        if not profiles:
            raise InputError(f"{events.name} has no levels.")
        mean = mean_response(profiles) if len(profiles) > 1 else None
        if mean or not events.dose_rows:
            frame = frame_of([mean] if mean else profiles).sort_values(["ID", "TIME"], kind="stable")
            frame["DUR"] = infusion * (frame.AMT > 0)
            needs = Needs(model.time_unit, (StateNeed("dose"),), model.endpoints)
            events = read_events(frame, needs, scored=False)
    # The warnings are about bands, of which there are none here.
    fitted, _ = with_reference(model, events, range(len(events.schedule.subjects)), inputs.machine)
    note = "The reference is itself absorbed, so absorption here is release, relative to the reference."
    unlike = (
        "The reference's subjects were not dosed and sampled alike, so its response is a typical subject's. "
        "Where they vary much, that falls faster than their mean, and the correlation suffers."
    )
    return fitted, [note] * is_absorbed(fitted) + [unlike] * (len(events.schedule.subjects) > 1)


def _matched(profiles: Iterable[Profile], dissolution: Dissolution, table: Table) -> dict[str, list[Profile]]:
    matched: dict[str, list[Profile]] = {}
    for profile in profiles:
        if (name := label_among(profile.form, dissolution.forms)) is None:
            table.fail(
                f"FORM {profile.form} has levels but no curve in {dissolution.table.name}."
                f"{suggestion(profile.form, dissolution.forms)} Give its name there with --level "
                f"FORM:{profile.form}=NAME, or leave it out with --where 'FORM != \"{profile.form}\"'. If it "
                f"is the reference, also give this table as --reference, with --reference-where "
                f"'FORM == \"{profile.form}\"'."
            )
        matched.setdefault(name, []).append(profile)
    return matched or table.fail("has no levels.")


def _carry_over(profiles: Mapping[str, Sequence[Profile]]) -> Iterable[str]:
    for name, own in profiles.items():
        if any(
            (each.levels[(each.times <= 0) & (each.censoring == 0)] > 0.05 * each.levels.max()).any()
            for each in own
        ):
            yield f"A level before the dose of {name} is above 5% of its peak. Nothing is subtracted for it."
