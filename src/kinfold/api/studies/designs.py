"""The designs and targets of a study file. Numbers without a unit are in the units of its true model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kinfold.analyses.selection.study.designs import Design, Dose, written_design
from kinfold.analyses.selection.study.exposure import Target
from kinfold.api.studies.populations import reading_of, record_table
from kinfold.api.studies.sections import Section
from kinfold.api.times import read_time, read_times, read_window
from kinfold.data import read_events
from kinfold.data.reading import read_fields
from kinfold.data.subjects import first_rows
from kinfold.data.times import by_the_clock
from kinfold.model import Model

_MOST_DOSES = 10_000
_CENSORING = ("CENS", "LIMIT", "BLQ", "LLOQ")


def event_units(model: Model) -> dict[str, str]:
    several = len(model.endpoints) > 1
    units = {"TIME": model.time_unit, "AMT": model.needs.dose_unit}
    units |= {f"DV:{need.name}" if several else "DV": need.unit for need in model.endpoints}
    return {name: unit for name, unit in units.items() if unit}


def read_design(section: Section, model: Model, units: Mapping[str, str], warnings: list[str]) -> Design:
    """`units` are those of the covariates, by names in capitals."""
    section.allow("doses times lloq table reading")
    endpoints = [need.name for need in model.endpoints]
    if "table" in section:
        section.allow("table reading lloq")
        design = _from_table(section, model, units, warnings)
    else:
        section.allow("doses times lloq")
        own, samples = _by_endpoint(section, "times", endpoints), []
        for number, (holder, key) in own.items():
            texts = list(map(str, holder.items(key, str, float)))
            with holder.at(key):
                samples += [(time, number + 1) for time in read_times(texts, model.time_unit).tolist()]
        if not samples:
            section.fail("needs `times` at which to sample, or a `table` of events.")
        design = written_design(read_doses(section, model), samples, event_units(model))
    if "lloq" not in section:
        return design
    limits = np.full(len(endpoints), -np.inf)
    for number, (holder, key) in _by_endpoint(section, "lloq", endpoints).items():
        limits[number] = holder.number(key, 0)
    return replace(design, limits=limits)


def _by_endpoint(section: Section, key: str, endpoints: Sequence[str]) -> dict[int, tuple[Section, str]]:
    """Where each endpoint's value is: one serves all, or a table has them by name."""
    if not isinstance(section.content.get(key), dict):
        return dict.fromkeys(range(len(endpoints)), (section, key))
    own = section.section(key)
    own.allow(" ".join(endpoints))
    return {endpoints.index(name): (own, name) for name in own.content}


def read_doses(section: Section, model: Model) -> list[Dose]:
    doses: list[Dose] = []
    for number, content in enumerate(section.items("doses", dict), 1):
        own = section.section(f"doses[{number}]", content)
        own.allow("amount per time every count steady_state infusion into")
        start, every, infusion = (_time(own, key, model) for key in ("time", "every", "infusion"))
        count, steady = own.get("count", int, default=1), own.get("steady_state", bool, default=False)
        if not 1 <= count <= _MOST_DOSES - len(doses):
            own.fail(f"must be at least 1, and a subject has at most {_MOST_DOSES:,} doses.", "count")
        if (count > 1 or steady) != (every > 0):
            own.fail("`every`, a time above 0, goes with `count` or `steady_state = true`, and they need it.")
        into = own.choice("into", [each.name for each in model.needs.compartments], None)
        dose = Dose(start, own.number("amount", 0), own.get("per", str, default=None), into, infusion)
        doses += [
            replace(dose, time=start + k * every, interval=every * (steady and not k)) for k in range(count)
        ]
    return doses


def _time(section: Section, key: str, model: Model) -> float:
    text = str(section.get(key, str, float, default=0))
    with section.at(key):
        return float(read_time(text, model.time_unit))


def _from_table(section: Section, model: Model, units: Mapping[str, str], warnings: list[str]) -> Design:
    reading, path, needs = reading_of(section), section.path("table"), replace(model.needs, covariates=())
    with section.at("table"):
        fields = read_fields(path, needs, reading)
        events = read_events(path, needs, reading, scored=False)
    record_table(section, fields.table, warnings)
    roles, frame = fields.roles, events.frame
    dropped = [roles[role].header for role in _CENSORING if role in roles]
    if dropped and "lloq" not in section:
        warnings.append(
            f"{events.name}: {', '.join(dropped)} is not used. To censor simulated levels, give lloq."
        )
    dv = roles["DV"].header if "DV" in roles else "DV"
    columns = {str(header): frame[header].to_numpy() for header in frame if header not in dropped}
    stated = {name.upper() for name in reading.units} | ({"TIME"} if by_the_clock(fields) else set())
    usual = {}
    for name, unit in (event_units(model) | dict(units)).items():
        field = fields.optional(role := name.partition(":")[0])
        if name.upper() not in stated and (not field.unit if field else role == "DV"):
            usual[name] = unit
    gone = {*_CENSORING, *map(str.upper, dropped)}
    again = replace(reading, where=None, missing=(), names=(), units={**usual, **reading.units}).without(gone)
    starts = np.append(first_rows(roles["ID"]), len(frame)).astype(np.int32)
    return Design(columns | {dv: np.full(len(frame), np.nan)}, starts, again, roles["ID"].header, dv)


def read_target(section: Section, design: Section, model: Model, units: Mapping[str, str]) -> Target:
    """The doses are the design's unless the target has its own."""
    section.allow("covariates units doses window output")
    covariates, text = section.mapping("covariates", float, str), section.get("window", str)
    with section.at("window"):
        start, end = read_window(text, model.time_unit)
    doses = read_doses(section if "doses" in section else design, model)
    if "table" in design and "doses" not in section:
        section.fail("needs `doses` of its own, since a design is a table.")
    if not end > start or any(dose.interval and dose.time > start for dose in doses):
        section.fail("must end after it starts, and no steady-state dose may come after its start.", "window")
    for dose in doses:
        if dose.per and isinstance(covariates.get(dose.per, ""), str):
            section.fail(f"need a number for {dose.per}, since a dose is per {dose.per}.", "covariates")
    own = {name: units[name.upper()] for name in covariates if name.upper() in units}
    own |= section.mapping("units", str)
    rows = written_design(doses, [(start, 1), (end, 1)], event_units(model) | own)
    return Target(rows, covariates, section.get("output", str, default=None))
