"""What `release` makes of its tables: the periods, who shares an input, and whose disposition they have."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kinfold.analyses.absorption.disposition import needs_of, require_input
from kinfold.analyses.absorption.dose_units import for_doses_in
from kinfold.analyses.absorption.estimation import Group
from kinfold.analyses.absorption.reference import is_absorbed, reference_needs, with_reference
from kinfold.analyses.absorption.remarks import named
from kinfold.api.absorption.labels import label_of
from kinfold.api.folders import FORMULATIONS
from kinfold.api.inputs import DataLike, Inputs, Names
from kinfold.data import DataOptions, Events, data_options, read_events
from kinfold.data.companions import header_of, open_table
from kinfold.data.drawn import drawn
from kinfold.data.reading import read_fields
from kinfold.errors import InputError
from kinfold.model import Model
from kinfold.model.faults import suggestion
from kinfold.text import folded
from kinfold.units import known_unit

_PERIOD = " (period "


def in_dose_unit(inputs: Inputs, data: DataLike) -> Inputs:
    require_input(inputs.model)
    # Without the model's covariates, since one more may be needed.
    needs = replace(needs_of(inputs.model), covariates=())
    amounts = read_fields(data, needs, inputs.reading.without({"WT", *_covariates(inputs.model)})).roles
    unit = amounts["AMT"].unit if "AMT" in amounts else None
    # What is no unit is left to the reader, whose message names the file, the column and the encoding.
    model, warnings = for_doses_in(inputs.model, known_unit(unit))
    return replace(inputs, model=model, warnings=(*inputs.warnings, *warnings))


def read_levels(data: DataLike, inputs: Inputs, model: Model) -> Events:
    """Not as for a fit, which would refuse the 0 that most tables have before the dose."""
    reading = inputs.reading.without(_covariates(inputs.model) - _covariates(model))
    return read_events(data, needs_of(model), reading, scored=False)


def read_reference(reference: DataLike, where: Names, inputs: Inputs, model: Model) -> Events:
    reading = inputs.reading.without(_covariates(inputs.model))
    # Whatever CMT says, every dose of the reference gives the one response.
    reading = replace(reading, where=None, columns={**reading.columns, "CMT": ""})
    if _is_one_subject(reference, reading):
        reading = data_options(reading, columns="ID==reference")
    return read_events(reference, reference_needs(model), data_options(reading, where=where), scored=False)


def _is_one_subject(reference: DataLike, reading: DataOptions) -> bool:
    """Where the levels' times repeat, a column under an unknown name may tell subjects apart."""
    assert reference is not None
    with suppress(InputError):
        table = open_table(reference, reading, "DV")
        subject, time, level = (header_of(table, reading, role) for role in ("ID", "TIME", "DV"))
        if time and level and not subject:
            times = table.columns[time].texts.codes[table.columns[level].floats > 0]
            return len(set(times)) == len(times)
    return False


def _covariates(model: Model) -> set[str]:
    return {each.name.upper() for each in model.covariates}


def by_periods(events: Events) -> Events:
    """Each period of a crossover as a subject of its own, keyed as in `7 (period 2)`."""
    table = events.schedule
    starts = np.append(np.flatnonzero(table.reset), len(table.time)).astype(np.int32)
    if len(starts) == len(table.starts):
        return events
    owners = table.subject_of(starts[:-1])
    # A sample before an EVID 4 at the same time, or a lone EVID 3, is no period.
    lasting = table.time[starts[1:] - 1] > table.time[starts[:-1]]
    counts = np.bincount(owners, lasting)
    kept = lasting | ((counts[owners] == 0) & np.isin(starts[:-1], table.starts))
    numbers = lasting.cumsum() - (counts.cumsum() - counts)[owners]
    keys = tuple(
        table.subjects[owner] + f"{_PERIOD}{number:g})" * bool(counts[owner] > 1)
        for owner, number in zip(owners, numbers, strict=True)
    )
    split = replace(events, schedule=replace(table, subjects=keys, starts=starts))
    return drawn(split, np.flatnonzero(kept).astype(np.int32))


def has_periods(events: Events) -> bool:
    return any(_PERIOD in key for key in events.schedule.subjects)


def _header(events: Events, name: str) -> str | None:
    return name if name in events.frame else _headers(events).get(name.upper())


def _headers(events: Events) -> dict[str, str]:
    return {str(header).partition("[")[0].strip().upper(): str(header) for header in events.frame}


def _values(events: Events, header: str, *, of_doses: bool) -> list[list[str]]:
    """Per subject: the different cells of a column. Those that differ only in case are spelt as at first."""
    table, column, found, spelt = events.schedule, events.frame[header], [], dict[str, str]()
    for subject in range(len(table.subjects)):
        steps = np.arange(*table.starts[subject : subject + 2])
        rows = table.row[steps[table.dose[steps] >= 0] if of_doses else steps]
        labels = filter(None, map(label_of, column.iloc[rows[rows >= 0]].dropna().unique()))
        found.append(list(dict.fromkeys(spelt.setdefault(folded(label), label) for label in labels)))
    return found


def forms_of(events: Events) -> list[str | None]:
    """Per subject: the FORM of its doses, if the table says."""
    if (header := _header(events, "FORM")) is None:
        return [None] * len(events.schedule.subjects)
    table, found = events.schedule, _values(events, header, of_doses=True)
    for subject, forms in enumerate(found):
        doses = table.dose[table.starts[subject] : table.starts[subject + 1]]
        # Doses into different places may well be of different forms.
        if len(forms) > 1 and len(set(table.doses.state[doses[doses >= 0]])) == 1:
            raise InputError(
                f"{events.name}, ID {table.subjects[subject]}: the doses are of {header} "
                f"{' and '.join(forms)}, but would all be given one release. Start each period of a "
                "crossover with EVID 4, or keep one with --where."
            )
    return [" and ".join(forms) or None for forms in found]


def members_of(events: Events, by: str | None) -> dict[str, list[int]]:
    """The subjects of each input."""
    keys = events.schedule.subjects
    if by is None:
        return {key: [position] for position, key in enumerate(keys)}
    if (header := _header(events, by)) is None:
        hint = suggestion(by.upper(), _headers(events))
        raise InputError(f"{events.name} has no column {by} for --by.{hint}")
    members = dict[str, list[int]]()
    for subject, cells in enumerate(_values(events, header, of_doses=header == events.headers.get("AMT"))):
        if len(cells) != 1:
            raise InputError(
                f"{events.name}, ID {keys[subject]}: --by needs one value of {header} for each subject and "
                f"period, and this one has {len(cells) or 'none'}. Correct the column, or choose another."
            )
        members.setdefault(cells[0], []).append(subject)
    if len(members) > len(FORMULATIONS):
        raise InputError(f"--by {by} makes {len(members):,} groups, and the limit is {len(FORMULATIONS)}.")
    return members


def with_references(
    model: Model, groups: Mapping[str, Group], data: DataLike, responses: Events, inputs: Inputs
) -> tuple[Model, dict[str, Group], Sequence[str]]:
    """A subject who is also in the reference has its own response; any other has that of all together."""
    keys = responses.schedule.subjects
    pooled, warnings = with_reference(model, responses, range(len(keys)), inputs.machine)
    replaced, paired = {}, dict[str, Model]()
    tables: dict[object, Events] = {}
    for name, group in groups.items():
        key, own = group.events.schedule.subjects[group.subjects[0]].partition(_PERIOD)[0], pooled
        if len(group.subjects) == 1 and len(keys) > 1 and key in keys:
            if key not in paired:
                # All had the same product, so one subject's noise must not make it an absorbed one.
                paired[key], more = with_reference(
                    model, responses, [keys.index(key)], inputs.machine, may_absorb=is_absorbed(pooled)
                )
                warnings += more
            own = paired[key]
        if (layout := own.states) not in tables:
            tables[layout] = by_periods(read_levels(data, inputs, own))
        replaced[name] = Group(own, tables[layout], group.subjects)
    if paired:
        warnings.append(
            f"Found in the reference too, and so given their own response: {named(list(paired))}."
        )
    if (
        any(each.model is pooled for each in replaced.values())
        and not pooled.effects
        and (len(keys) > 1 or keys != group.events.schedule.subjects)
    ):
        warnings.append(
            "The reference has too few subjects to show how they differ, so the bands assume that everyone "
            "has its disposition."
        )
    if is_absorbed(pooled):
        warnings.append(
            "The reference is itself absorbed, so the input is the release that precedes such absorption, "
            "and bioavailability is relative to the reference."
        )
    return pooled, replaced, [*(f"In the reference: {each}" for each in responses.warnings), *warnings]
