"""The result of `individual`. Its records and its table are built on first use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kinfold.analyses.dosing.averaging import Average
from kinfold.analyses.dosing.individual_estimates import Findings
from kinfold.api.dosing.individual_records import Patient, patient_records, with_average
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.data.table import counted
from kinfold.report.advice import weighting, weights

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN, _MOST_REPORTED = 10, 200
_EFFECT_HEADINGS = ("random effect", "MAP", "mean", "SD", "95%", "de-shrunk", "its 95%", "shrinkage")
_PARAMETER_HEADINGS = ("parameter", "at the MAP", "median", "95%", "de-shrunk", "its 95%", "unit")
_PREDICTION_HEADINGS = ("averaged prediction", "at the MAPs", "median", "95%")
_NUMBERS = (
    *("map", "mean", "sd", "median", "lower", "upper"),
    *("deshrunk", "deshrunk_lower", "deshrunk_upper", "shrinkage"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Individuals(Result):
    _KEYS: ClassVar[tuple[str, ...]] = ("estimates", "converged", "ofv", "conversions", "subjects", "others")

    _findings: Findings
    # Of the models that are averaged with the first, and each patient's average by ID.
    _others: Sequence[Findings]
    _averages: Mapping[str, Average]
    _weighting: str
    _outside: Mapping[str, str]

    @property
    def estimates(self) -> str:
        return self._findings.request.estimates

    @property
    def converged(self) -> bool:
        """False if some patient has a `reason` in place of estimates, or no weights among several models."""
        unweighted = self._others and len(self._averages) < len(self._findings.solved)
        return not (self._findings.reasons or unweighted)

    @property
    def ofv(self) -> float:
        """The sum over the patients who have estimates."""
        return float(np.nansum(self._findings.objectives))

    @property
    def conversions(self) -> list[str]:
        return [*self.model.conversions, *self._findings.patients.events.conversions]

    @cached_property
    def subjects(self) -> Mapping[str, Patient]:
        names, averages = (
            [each.patients.model.name for each in (self._findings, *self._others)],
            self._averages,
        )
        found = {
            key: with_average(patient, averages[key], self._findings, names) if key in averages else patient
            for key, patient in patient_records(self._findings).items()
        }
        return found | {key: replace(found[key], outside=text) for key, text in self._outside.items()}

    @cached_property
    def others(self) -> Mapping[str, Mapping[str, Patient]]:
        """The `subjects` of each model that is averaged with the first."""
        return {each.patients.model.name: patient_records(each) for each in self._others}

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        """A row for each sample of each patient, where models are averaged."""
        import pandas as pd

        rows = [
            {
                "ID": key,
                **{name: each[name] for name in ("time", "endpoint", "map")},
                **(each.interval or {}),
                **{f"map_{name}": value for name, value in each.models.items()},
                **{f"weight_{name}": value for name, value in (patient.weights or {}).items()},
            }
            for key, patient in self.subjects.items()
            for each in patient.predictions or ()
        ]
        return self._flagged(pd.DataFrame(rows, columns=None if rows else ["ID", "time", "endpoint", "map"]))

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each patient and random effect, occasion by occasion, and individual parameter."""
        import pandas as pd

        rows = [{"ID": key, **row} for key, patient in self.subjects.items() for row in _rows(patient)]
        frame = pd.DataFrame(rows, columns=["ID", "name", "occasion", *_NUMBERS, "unit", "reason"])
        return self._flagged(frame.astype({"occasion": "Int64", **dict.fromkeys(_NUMBERS, float)}))

    def _flagged(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        return frame.assign(outside=frame["ID"].map(self._outside).fillna("")) if self._outside else frame

    def _table(self, name: str) -> "pd.DataFrame":
        return self.table if name == "estimates" else self.predictions

    def _report(self) -> str:
        from kinfold.report.patients import patients_report

        grids = {
            key: (_facts(patient), list(self._grids(key)))
            for key, patient in list(self.subjects.items())[:_MOST_REPORTED]
        }
        return patients_report(
            self._findings, grids, self.warnings, self.provenance, self._averaging, self._others
        )

    @property
    def _averaging(self) -> str:
        if not self._others:
            return ""
        names = ", ".join([self.name, *self.others])
        return f"Predictions are from {names} ({weighting(self._weighting)}). Parameters are never averaged."

    def _grids(self, key: str) -> Iterator[Grid]:
        every = {self.name: self.subjects, **self.others}
        for name, subjects in every.items():
            yield from _grids(subjects[key], f" of {name}" * bool(self._others))

    def _summary(self) -> Summary:
        grids = [Grid((), [(self._averaging,)])] if self._others else []
        for key, patient in list(self.subjects.items())[:_MOST_SHOWN]:
            grids += [Grid((), [(f"ID {key}", _facts(patient))]), *self._grids(key)]
        if (others := len(self.subjects) - _MOST_SHOWN) > 0:
            grids.append(Grid((), [(f"And {others:,} more: see --out or --json.",)]))
        count, failed = len(self.subjects), len(self._findings.reasons)
        title = f"{self.name}: individual estimates for {counted(count, 'patient')}"
        return Summary(title + f", of whom {failed:,} FAILED" * bool(failed), grids, self.warnings)


def _rows(patient: Patient) -> Iterator[dict[str, Any]]:
    if patient.reason:
        yield {"reason": patient.reason}
    for name, modes in (patient.map or {}).items():
        for occasion in range(len(modes)) if isinstance(modes, list) else [None]:
            own = {
                key: patient[key][name] if occasion is None else patient[key][name][occasion]
                for key in ("map", "mean", "sd", "interval", "deshrunk", "deshrunk_interval", "shrinkage")
                if patient[key]
            }
            ends = _deshrunk_ends(own.pop("deshrunk_interval", None))
            number = None if occasion is None else occasion + 1
            yield {"name": name, "occasion": number, **own.pop("interval", {}), **own, **ends}
    for name, parameter in (patient.parameters or {}).items():
        yield {"name": name, **parameter, **_deshrunk_ends(parameter.deshrunk_interval)}


def _deshrunk_ends(interval: Mapping[str, float] | None) -> dict[str, float]:
    return {f"deshrunk_{end}": interval[end] for end in ("lower", "upper")} if interval else {}


def _facts(patient: Patient) -> str:
    if patient.reason:
        return f"No estimate. {patient.reason}"
    weighed = [f"weights {weights(patient.weights)}"] if patient.weights else []
    weighed += [f"EXTRAPOLATION: {patient.outside}"] if patient.outside else []
    if not patient.levels:
        return "; ".join(["No level, so these are the population's values", *weighed]) + "."
    facts = [counted(patient.levels, "level"), f"OFV {patient.ofv:.3f}"]
    if patient.effective_size:
        facts.append(f"{patient.effective_size:,.0f} effective draws")
    if patient.modes:
        facts.append(f"modes with {', '.join(f'{mode.share:.0%}' for mode in patient.modes)}")
    return "; ".join([*facts, *weighed])


def _grids(patient: Patient, whose: str) -> Iterator[Grid]:
    effects, parameters = [], []
    for row in _rows(patient):
        if "name" not in row:
            return
        form = "{:z.3f}" if "occasion" in row else "{:.4g}"
        cells = {key: form.format(row[key]) for key in _NUMBERS if row.get(key) is not None}
        point, interval, corrected, its_interval = (
            " to ".join(cells[key] for key in keys if key in cells)
            for keys in (["map"], ["lower", "upper"], ["deshrunk"], ["deshrunk_lower", "deshrunk_upper"])
        )
        if "occasion" in row:
            name = row["name"] + (f" #{row['occasion']}" if row["occasion"] else "")
            moments = cells.get("mean"), cells.get("sd")
            shrinkage = "" if row["shrinkage"] is None else f"{row['shrinkage']:.0%}"
            effects.append((name, point, *moments, interval, corrected, its_interval, shrinkage))
        else:
            middle = point, cells.get("median"), interval
            parameters.append((row["name"], *middle, corrected, its_interval, row["unit"]))
    predictions = [
        (
            f"{each.endpoint} at {each.time:g}",
            f"{each.map:.4g}",
            own and f"{own.median:.4g}",
            own and f"{own.lower:.4g} to {own.upper:.4g}",
        )
        for each in (patient.predictions or [])[-_MOST_SHOWN:]
        for own in [each.interval]
    ]
    tables: list[tuple[Sequence[str], Sequence[Sequence[Any]]]] = [
        (_PREDICTION_HEADINGS, predictions),
        (_PARAMETER_HEADINGS, parameters),
        (_EFFECT_HEADINGS, effects),
    ]
    for (first, *rest), rows in tables:
        headings = [first + whose * (rows is not predictions), *rest]
        if filled := [k for k, column in enumerate(zip(*rows, strict=True)) if any(column)]:
            yield Grid([headings[k] for k in filled], [[each[k] or "" for k in filled] for each in rows])
