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
from kinfold.estimate.individual import Patients
from kinfold.record import Interval, Record

_Entry = TypeVar("_Entry")
_Record = TypeVar("_Record", bound=Record)
# An effect that is drawn per occasion has a list, in the order in which the occasions appear.
ByEffect = dict[str, _Entry | list[_Entry]]


@dataclass(frozen=True, eq=False)
class IndividualParameter(Record):
    map: float
    # Of the posterior.
    median: float | None = None
    lower: float | None = None
    upper: float | None = None
    # Only for a parameter that depends on one random effect, which is the subject's own.
    deshrunk: float | None = None
    deshrunk_interval: Interval | None = None
    unit: str | None = None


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
    """Built a field at a time, since for a large ward this can take as long as finding the modes."""
    patients, naming = findings.patients, _Naming(findings.patients)
    on_sd = {kind: naming.each(on_sd_scale(values)) for kind, values in findings.shrinkages.items()}
    on_variance = {kind: naming.each(values) for kind, values in findings.shrinkages.items()}
    scales = {"sd_scale": _by_row(on_sd), "variance_scale": _by_row(on_variance)}
    at_modes = findings.parameters(patients.engine.everyone, findings.modes).T.tolist()
    units, counts = patients.model.units_by_name, patients.counts.tolist()
    parameters = {
        each.name: _filled(IndividualParameter(0, unit=units.get(each.name)), map=values)
        for each, values in zip(findings.parameters.definitions, at_modes, strict=True)
    }
    records = _filled(
        Patient(0),
        levels=counts,
        ofv=findings.objectives.tolist(),
        map=naming.each(findings.modes),
        shrinkage=on_sd["at_map"],
        shrinkages=_by_row(scales),
        parameters=_by_row(parameters) or [{} for _ in counts],
    )
    for subject in findings.posteriors:
        records[subject] = replace(
            records[subject],
            parameters=_with_intervals(findings, subject, records[subject].parameters or {}),
            **_beyond_the_mode(findings, subject, partial(naming.one, subject)),
        )
    for subject, reason in findings.reasons.items():
        records[subject] = Patient(counts[subject], reason)
    return dict(zip(patients.engine.schedule.subjects, records, strict=True))


class _Naming:
    """From entries of the layout to the names of the random effects."""

    def __init__(self, patients: Patients) -> None:
        layout, self._effects = patients.engine.layout, patients.model.effects
        self._entries = [np.flatnonzero(layout.effect == k).tolist() for k in range(len(self._effects))]
        self._occasions = [layout.present[:, own].sum(1).tolist() for own in self._entries]

    def one(self, subject: int, values: Sequence[_Entry]) -> ByEffect[_Entry]:
        return {
            effect.name: [values[k] for k in own[: counts[subject]]] if effect.per else values[own[0]]
            for effect, own, counts in zip(self._effects, self._entries, self._occasions, strict=True)
        }

    def each(self, values: Floats) -> list[Any]:
        """For (subjects, entries). NaN becomes None."""
        columns = {}
        for effect, own, counts in zip(self._effects, self._entries, self._occasions, strict=True):
            if effect.per:
                columns[effect.name] = [
                    row[:n] for row, n in zip(_listed(values[:, own]), counts, strict=True)
                ]
            else:
                columns[effect.name] = _listed(values[:, own[0]])
        return _by_row(columns)


def _filled(blank: _Record, **columns: Sequence[Any]) -> list[_Record]:
    """A copy of `blank` for each row. A frozen class's own constructor takes several times as long."""
    rows = _rows(vars(blank), columns)
    records = [object.__new__(type(blank)) for _ in rows]
    for record, row in zip(records, rows, strict=True):
        object.__setattr__(record, "__dict__", row)
    return records


def _by_row(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return _rows(dict.fromkeys(columns), columns)


def _rows(blank: dict[str, Any], columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    rows = [blank.copy() for _ in next(iter(columns.values()), ())]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return rows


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


def _with_intervals(
    findings: Findings, subject: int, at_mode: Mapping[str, IndividualParameter]
) -> dict[str, IndividualParameter]:
    quantiles, deshrunk = _listed(findings.posteriors[subject].parameters.T), findings.deshrunk.get(subject)
    corrected: list[tuple[float | None, Interval | None]] = [(None, None)] * len(at_mode)
    if deshrunk:
        values = findings.parameters.deshrunk(subject, np.vstack([deshrunk.value, deshrunk.interval]))
        for k in np.flatnonzero(np.isfinite(values).all(0)).tolist():
            value, median, *ends = values[:, k].tolist()
            corrected[k] = value, Interval(median, *sorted(ends))
    return {
        name: IndividualParameter(own.map, median, lower, upper, *corrected[k], own.unit)
        for k, (name, own) in enumerate(at_mode.items())
        for median, lower, upper in [quantiles[k]]
    }


def _listed(values: Floats) -> Any:
    """Nested lists, with None for NaN."""
    missing = np.isnan(values)
    return (np.where(missing, np.array(None), values) if missing.any() else values).tolist()
