"""A schedule as the rows of a data set: numbers only, in the model's units, with ADDL written out.

Columns are keyed by the names of `flat`; those with a role start with `@`. An occasion column is
`OCC#occasion`, or `dose#occasion`, and counts each subject's occasions from 1.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.data import PER_DOSE, Events
from kinfold.interop.export.flat import Flat
from kinfold.interop.export.shared import carried_forward, line_of
from kinfold.interop.refusals import Refusals
from kinfold.model import Model
from kinfold.model.printing import number_text


@dataclass(frozen=True)
class Dataset:
    columns: Mapping[str, Floats]
    # Per row, its step in the schedule.
    steps: Indices
    # Covariates and occasions as they were just before each row, which may not be the row's own.
    arriving: Mapping[str, Floats]
    warnings: list[str]

    def with_columns(self, columns: Mapping[str, Floats]) -> "Dataset":
        return replace(self, columns={**self.columns, **columns})

    @property
    def endpoints(self) -> Indices:
        """Per row, its position in the model's endpoints."""
        return self.columns.get("@DVID", np.ones(len(self.steps))).astype(np.int32) - 1

    def logged(self, model: Model) -> Flags:
        """The rows of lognormal endpoints."""
        return np.array([need.positive for need in model.endpoints])[self.endpoints]

    def csv(self, spelt: Mapping[str, str], missing: str) -> str:
        cells = [
            [missing if value != value else number_text(value) for value in column.tolist()]
            for column in self.columns.values()
        ]
        header = [spelt.get(key, key.removeprefix("@")) for key in self.columns]
        return "".join(",".join(row) + "\n" for row in [header, *zip(*cells, strict=True)])


def dataset_of(flat: Flat, events: Events, refusals: Refusals) -> Dataset:
    schedule, model = events.schedule, flat.model
    doses, observations, size = schedule.doses, schedule.observations, len(schedule.time)
    is_dose, is_row = schedule.dose >= 0, schedule.row >= 0
    is_reset = schedule.reset == 1
    is_reset[schedule.starts[:-1]] = False

    def spread(where: Flags | Indices, values: Floats | Indices | float, otherwise: float = 0) -> Floats:
        column = np.full(size, float(otherwise))
        column[where] = values
        return column

    def of_doses(values: Floats | Indices) -> Floats:
        return spread(is_dose, values[schedule.dose[is_dose]])

    is_sample = spread(is_row, events.is_observation.astype(float)) > 0
    identifiers, warnings = _identifiers(schedule.subjects)
    columns = {
        "@ID": identifiers.repeat(np.diff(schedule.starts)),
        "@TIME": schedule.time,
        "@EVID": np.select([is_reset & is_dose, is_reset, is_dose, is_sample], [4.0, 3.0, 1.0, 0.0], 2.0),
    }
    if model.states:
        columns |= {"@AMT": of_doses(doses.amount), "@CMT": of_doses(doses.state + 1)}
    optional = {
        "@RATE": of_doses(doses.rate),
        "@DUR": of_doses(doses.duration),
        "@SS": of_doses(doses.steady),
    }
    columns |= {key: column for key, column in optional.items() if column.any()}
    if "@SS" in columns:
        columns["@II"] = of_doses(doses.interval * (doses.steady > 0))
    columns["@DV"] = spread(observations.step, observations.value, np.nan)
    columns["@MDV"] = spread(observations.step, 0, 1)
    if len(model.endpoints) > 1:
        columns["@DVID"] = spread(is_row, np.maximum(events.endpoint, 0) + 1, 1)
    if observations.censoring.any():
        columns["@CENS"] = spread(observations.step, observations.censoring)
        limits = np.where(np.isfinite(observations.limit), observations.limit, np.nan)
        if not np.isnan(limits).all():
            columns["@LIMIT"] = spread(observations.step, limits, np.nan)

    own, arriving = _contexts(flat, events, schedule.own), _contexts(flat, events, schedule.held)
    _check_repeats(flat, events, own, arriving, refusals)
    _check_steady_states(flat, events, refusals)
    for key, values in own.items():
        columns[key] = values if key == f"{PER_DOSE}#occasion" else np.where(is_row, values, arriving[key])
    return Dataset(columns, np.arange(size, dtype=np.int32), arriving, warnings)


def _identifiers(subjects: tuple[str, ...]) -> tuple[Floats, list[str]]:
    if all(re.fullmatch(r"[1-9][0-9]{0,8}", subject) for subject in subjects):
        return np.array(subjects, float), []
    warning = "Not every ID is a whole number above 0, so the subjects are numbered from 1, in their order."
    return np.arange(1.0, len(subjects) + 1), [warning]


def _contexts(flat: Flat, events: Events, chosen: Indices) -> dict[str, Floats]:
    schedule, needs = events.schedule, flat.model.needs
    contexts = schedule.contexts
    elapsed = (schedule.time - contexts.anchor[chosen])[:, None]
    values = contexts.covariates[chosen] + contexts.slopes[chosen] * elapsed
    return {
        **{need.name: column for need, column in zip(needs.covariates, values.T, strict=True)},
        **{
            f"{level}#occasion": column + 1.0
            for level, column in zip(needs.occasions, contexts.occasions[chosen].T, strict=True)
        },
    }


def _check_repeats(
    flat: Flat, events: Events, own: Mapping[str, Floats], held: Mapping[str, Floats], refusals: Refusals
) -> None:
    """A repeat that is written out has only its own row, where some of its values came from the first's."""
    model, schedule = flat.model, events.schedule
    carried = carried_forward(model)
    repeats = np.flatnonzero(schedule.row < 0)
    dosed = schedule.doses.state[schedule.dose[repeats]]
    for (state, key), formula in flat.dosing.items():
        steps = repeats[dosed == list(flat.derivatives).index(state)]
        for column in flat.columns_behind(formula) & (own.keys() if key in ("lag", "duration") else carried):
            if len(changed := steps[own[column][steps] != held[column][steps]]):
                construct = f"a {key} whose {column.partition('#')[0]} changes within a series of ADDL doses"
                detail = f"{events.locate(int(changed[0]))}: give each of these doses its own row"
                refusals.add(line_of(model, "dose", state), construct, detail)


def _check_steady_states(flat: Flat, events: Events, refusals: Refusals) -> None:
    schedule = events.schedule
    steps = np.flatnonzero(schedule.dose >= 0)
    steps = steps[schedule.doses.steady[schedule.dose[steps]] > 0]
    if len(steps) and flat.clocks & flat.reach([*flat.derivatives.values(), *flat.dosing.values()]):
        detail = f"{events.locate(int(steps[0]))}: give the earlier doses with ADDL"
        refusals.add(0, "a steady state of equations that read t, last_dose or since_dose", detail)
