"""One patient's estimates, as Python and JSON show them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kinfold.analyses.dosing.averaging import Average
from kinfold.analyses.dosing.individual_estimates import Findings
from kinfold.analyses.dosing.individual_warnings import NOTABLE_SHARE
from kinfold.analyses.dosing.shrinkage import on_sd_scale
from kinfold.arrays import Floats
from kinfold.record import Interval, Record

_Entry = TypeVar("_Entry")
# An effect that is drawn per occasion has a list, in the order in which the occasions appear.
ByEffect = dict[str, _Entry | list[_Entry]]


@dataclass(frozen=True, eq=False)
class IndividualParameter(Record):
    map: float
    # Of the posterior.
    median: float | None
    lower: float | None
    upper: float | None
    # Only for a parameter that depends on one random effect, which is the subject's own.
    deshrunk: float | None
    deshrunk_interval: Interval | None
    unit: str | None


@dataclass(frozen=True, eq=False)
class Mode(Record):
    effects: ByEffect[float]
    share: float


@dataclass(frozen=True, eq=False)
class Deshrinking(Record):
    # The paper's lambda.
    ridge: ByEffect[float | None]
    extrapolated: ByEffect[bool]
    simulated: int
    failed: int


@dataclass(frozen=True, eq=False)
class Prediction(Record):
    """At a sample's row, averaged over the models, and in the first one's units."""

    time: float
    endpoint: str
    # The weighted mean of `models`, which holds each one's prediction at its own MAP.
    map: float
    models: Mapping[str, float]
    # Of the mixture of the posteriors.
    interval: Interval | None


@dataclass(frozen=True, eq=False)
class Patient(Record):
    """What was not asked for is None, and so is everything for a patient with a `reason`."""

    levels: int
    reason: str | None = None
    ofv: float | None = None
    map: ByEffect[float] | None = None
    mean: ByEffect[float] | None = None
    sd: ByEffect[float] | None = None
    interval: ByEffect[Interval] | None = None
    deshrunk: ByEffect[float] | None = None
    deshrunk_interval: ByEffect[Interval] | None = None
    # On the SD scale, linearised at the MAP. None for an effect that is switched off.
    shrinkage: ByEffect[float | None] | None = None
    # By `sd_scale` or `variance_scale`, then by `at_map`, `at_zero` or `posterior`.
    shrinkages: Mapping[str, Mapping[str, ByEffect[float | None]]] | None = None
    parameters: Mapping[str, IndividualParameter] | None = None
    # Empty unless there are several.
    modes: Sequence[Mode] | None = None
    method: str | None = None
    effective_size: float | None = None
    deshrinking: Deshrinking | None = None
    # What is outside the ranges of any of the models.
    outside: str | None = None
    # Only where models are averaged. Everything above is then the first model's.
    weights: Mapping[str, float] | None = None
    predictions: Sequence[Prediction] | None = None


def with_average(patient: Patient, average: Average, first: Findings, names: Sequence[str]) -> Patient:
    times, endpoints = first.patients.engine.schedule.time[average.steps], first.patients.model.endpoints
    predictions = [
        Prediction(
            float(times[k]),
            endpoints[average.endpoints[k]].name,
            float(average.weights @ values),
            dict(zip(names, values.tolist(), strict=True)),
            None if average.intervals is None else Interval(*average.intervals[k].tolist()),
        )
        for k, values in enumerate(average.at_modes.T)
    ]
    return replace(
        patient, weights=dict(zip(names, average.weights.tolist(), strict=True)), predictions=predictions
    )


def patient_records(findings: Findings) -> Mapping[str, Patient]:
    patients, layout = findings.patients, findings.patients.engine.layout
    subjects = patients.engine.schedule.subjects
    entries = {each.name: np.flatnonzero(layout.effect == k) for k, each in enumerate(patients.model.effects)}
    occasions = {name: layout.present[:, own].sum(1).tolist() for name, own in entries.items()}
    places = [(each.name, entries[each.name].tolist(), each.per) for each in patients.model.effects]
    objectives, counts = findings.objectives.tolist(), patients.counts.tolist()
    at_modes = findings.parameters(patients.engine.everyone, findings.modes).tolist()

    def named(subject: int, values: Sequence[_Entry]) -> ByEffect[_Entry]:
        return {
            name: [values[k] for k in own[: occasions[name][subject]]] if per else values[own[0]]
            for name, own, per in places
        }

    def all_named(rows: Sequence[Sequence[_Entry]]) -> list[ByEffect[_Entry]]:
        return [named(subject, row) for subject, row in enumerate(rows)]

    modes = all_named(findings.modes.tolist())
    shrinkages = {
        "sd_scale": {kind: all_named(_listed(on_sd_scale(x))) for kind, x in findings.shrinkages.items()},
        "variance_scale": {kind: all_named(_listed(x)) for kind, x in findings.shrinkages.items()},
    }

    def record(subject: int) -> Patient:
        if subject in findings.reasons:
            return Patient(counts[subject], findings.reasons[subject])
        scales = {
            scale: {kind: rows[subject] for kind, rows in kinds.items()}
            for scale, kinds in shrinkages.items()
        }
        return Patient(
            counts[subject],
            ofv=objectives[subject],
            map=modes[subject],
            shrinkage=scales["sd_scale"]["at_map"],
            shrinkages=scales,
            parameters=_parameters(findings, subject, at_modes[subject]),
            **_beyond_the_mode(findings, subject, partial(named, subject)),
        )

    return {key: record(subject) for subject, key in enumerate(subjects)}


def _beyond_the_mode(findings: Findings, subject: int, named: Callable[[Any], Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if posterior := findings.posteriors.get(subject):
        shares = enumerate(zip(posterior.modes.tolist(), posterior.mode_shares.tolist(), strict=True))
        modes = [Mode(named(mode), share) for k, (mode, share) in shares if not k or share >= NOTABLE_SHARE]
        found |= {
            "mean": named(posterior.mean.tolist()),
            "sd": named(posterior.sd.tolist()),
            "interval": named([Interval(*each) for each in posterior.interval.T.tolist()]),
            "modes": modes if len(modes) > 1 else [],
            "method": posterior.method,
            "effective_size": float(posterior.effective_size),
        }
    if deshrunk := findings.deshrunk.get(subject):
        how = named(_listed(deshrunk.ridges)), named(deshrunk.extrapolated.tolist())
        found |= {
            "deshrunk": named(deshrunk.value.tolist()),
            "deshrunk_interval": named([Interval(*each) for each in deshrunk.interval.T.tolist()]),
            "deshrinking": Deshrinking(*how, deshrunk.simulated, deshrunk.failed),
        }
    return found


def _parameters(findings: Findings, subject: int, at_mode: list[float]) -> dict[str, IndividualParameter]:
    posterior, deshrunk = findings.posteriors.get(subject), findings.deshrunk.get(subject)
    quantiles = _listed(posterior.parameters.T) if posterior else [[None] * 3] * len(at_mode)
    corrected: list[tuple[float | None, Interval | None]] = [(None, None)] * len(at_mode)
    if deshrunk:
        values = findings.parameters.deshrunk(subject, np.vstack([deshrunk.value, deshrunk.interval]))
        for k in np.flatnonzero(np.isfinite(values).all(0)).tolist():
            value, median, *ends = values[:, k].tolist()
            corrected[k] = value, Interval(median, *sorted(ends))
    units, found = findings.patients.model.units_by_name, {}
    for k, definition in enumerate(findings.parameters.definitions):
        (median, lower, upper), unit = quantiles[k], units.get(definition.name)
        found[definition.name] = IndividualParameter(at_mode[k], median, lower, upper, *corrected[k], unit)
    return found


def _listed(values: Floats) -> Any:
    """Nested lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()
