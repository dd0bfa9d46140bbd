"""What `release` returns."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from kinfold.analyses.absorption.disposition import amount_unit
from kinfold.analyses.absorption.estimate import Estimate
from kinfold.analyses.absorption.findings import Measures, SubjectInput
from kinfold.analyses.absorption.formulation import formulation_of
from kinfold.analyses.absorption.pooling import Pooled
from kinfold.analyses.absorption.proportionality import Proportionality
from kinfold.analyses.absorption.remarks import named
from kinfold.api.absorption.labels import label_among
from kinfold.api.destination import Writer
from kinfold.api.folders import FITTED, FORMULATIONS
from kinfold.api.results import Contents, Result
from kinfold.api.summary import Grid, Summary
from kinfold.errors import InputError, one_of
from kinfold.model import Model, parse_model
from kinfold.record import Interval
from kinfold.report.wording import figures, with_unit
from kinfold.text import printable

if TYPE_CHECKING:
    import pandas as pd

_MEASURES = ("bioavailability", "burst", "t50", "t90")
_MOST_IN_SUMMARY = 30


def release_contents(formulations: int) -> Contents:
    return Contents(
        "release", ("inputs", "subjects", "levels"), formulations == 1, FORMULATIONS[:formulations]
    )


@dataclass(frozen=True, eq=False)
class SharedInput(Measures):
    """The shape that a group shares, at the geometric mean of its subjects' extents."""

    subjects: list[str]
    # The file in the folder.
    formulation: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Release(Result):
    """Times, rates and amounts are in `units`. Without a posterior, each band is the mode three times."""

    _KEYS: ClassVar = (
        "converged", "units", "subjects", "groups", "dose_proportionality", "unusable", "conversions",
    )  # fmt: skip

    subjects: Mapping[str, SubjectInput]
    # By the value of the column `by`.
    groups: Mapping[str, SharedInput]
    dose_proportionality: Proportionality | None
    # The subjects without an estimate, each with the reason.
    unusable: Mapping[str, str]
    conversions: list[str]
    _estimates: Mapping[str, Estimate]
    # The formulations by group; the column of the groups; and the reason where there is no formulation.
    _curves: Mapping[str, Pooled]
    _by: str | None
    _unlike: str | None

    @property
    def converged(self) -> bool | None:
        """None for the mode alone."""
        found = [each.diagnostics.converged for each in self._estimates.values() if each.diagnostics]
        return all(found) if found else None

    @property
    def units(self) -> dict[str, str | None]:
        rate = self.model.units_by_name[self.model.inputs[0]]
        return {"time": self.model.time_unit, "rate": rate, "amount": amount_unit(self.model)[0]}

    def formulation(self, group: str | float | None = None) -> Model:
        """The model with the estimated release in place of its input, for `simulate` and `dose`.

        It is that of one group; without groups, that of all subjects.
        """
        if self._unlike:
            raise InputError(self._unlike)
        choices = ", ".join(self.groups) or "none"
        if group is None and len(self._curves) > 1:
            raise InputError(f"Each {self._by} has its own formulation. Name one of: {choices}.")
        key = next(iter(self._curves)) if group is None else label_among(group, self._curves)
        if key is None:
            raise InputError(f"There is no group {group}. The groups are: {choices}.")
        curve = self._curves[key]
        model = formulation_of(self.model, curve.times, curve.fractions, curve.spread, curve.parameters)
        if len(self._curves) == 1:
            return model
        # Every command shows its model's name, so that one group's is not taken for all.
        name = re.sub(r"\W+", "_", f"{model.name}_only_{self._by}_{key}", flags=re.ASCII)
        text = re.sub(r"^[ \t]*model[ \t]+[^\s='].*\n", "", model.to_text(), count=1, flags=re.MULTILINE)
        return parse_model(f"model {'_' * name[0].isdigit()}{name}\n{text}")

    def _writers(self) -> Mapping[str, Writer]:
        def write(group: str | None, path: Path) -> None:
            subjects = self.groups[group].subjects if group else list(self.subjects)
            origin = f"# Estimated from {named(subjects)}" + (f", the group {group}." if group else ".")
            text = f"{printable(origin)}\n{self.formulation(group).to_text()}"
            path.write_text(text, encoding="utf-8", errors="backslashreplace")

        own = {
            file: partial(write, name or None) for file, name in zip(FORMULATIONS, self._curves, strict=False)
        }
        return {**super()._writers(), **own, FITTED: partial(write, None)}

    def table(self, name: str = "inputs") -> "pd.DataFrame":
        """`inputs` has the curves, `subjects` the measures, and `levels` the fit."""
        import pandas as pd

        columns = {"inputs": _curve_columns, "subjects": _measure_columns, "levels": _level_columns}
        one_of("table", name, columns)
        frames = (pd.DataFrame({"ID": key, **columns[name](each)}) for key, each in self.subjects.items())
        return pd.concat(frames, ignore_index=True)

    def _table(self, name: str) -> "pd.DataFrame":
        return self.table(name)

    def _summary(self) -> Summary:
        grids = list(self._grids(_MOST_IN_SUMMARY))
        outcome = {True: "converged", False: "DID NOT CONVERGE", None: "the mode alone"}[self.converged]
        return Summary(f"{self.name}: input {self.model.inputs[0]}, {outcome}", grids, self.warnings)

    def _report(self) -> str:
        from kinfold.report.release import release_report

        tables = list(self._grids(len(self.subjects)))
        return release_report(
            self.model, list(self._estimates.values()), self.subjects, self.dose_proportionality, tables,
            converged=self.converged, warnings=self.warnings, provenance=self.provenance,
        )  # fmt: skip

    def _grids(self, most: int) -> Iterator[Grid]:
        time, amount = self.units["time"], self.units["amount"]
        header = (
            "bioavailability",
            "burst",
            *(with_unit(each, time) for each in ("within", "T50", "T90", "until")),
        )
        if self.groups:
            rows = [(name, len(each.subjects), *_cells(each)) for name, each in self.groups.items()]
            yield Grid(("group", "subjects", *header), rows)
        shown = [(key, figures(each.dose), *_cells(each)) for key, each in self.subjects.items()]
        rest = [(f"{len(shown) - most:,} more", *[""] * (len(header) + 1))] * (len(shown) > most)
        yield Grid(("ID", with_unit("dose", amount), *header), [*shown[:most], *rest])
        if self.dose_proportionality:
            doses = self.dose_proportionality.doses[:most]
            yield Grid(
                (with_unit("dose", amount), "subjects", "bioavailability"),
                [(figures(each.dose), each.subjects, _text(each.bioavailability)) for each in doses],
            )


def _text(interval: Interval | None) -> str:
    if interval is None or interval.lower == interval.upper:
        return figures(interval.median if interval else None)
    return "{} ({} to {})".format(*map(figures, interval.values()))


def _cells(found: Measures) -> tuple[str, ...]:
    bioavailability, burst, t50, t90 = (_text(found[name]) for name in _MEASURES)
    return bioavailability, burst, figures(found.burst_time), t50, t90, figures(found.window)


def _ends(name: str, band: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"{name}_{end}": band[end] if band else None for end in ("median", "lower", "upper")}


def _curve_columns(found: SubjectInput) -> dict[str, Any]:
    return {"TIME": found.time, **_ends("rate", found.rate), **_ends("absorbed", found.absorbed)}


def _measure_columns(found: SubjectInput) -> dict[str, Any]:
    cells = {name: found[name] for name in ("group", "dose", "window", "burst_time")}
    for name in _MEASURES:
        cells |= _ends(name, found[name])
    cells |= {
        "map": found.method.map,
        "basis_size": found.method.basis_size,
        **(found.method.diagnostics or {}),
    }
    return {name: [cell] for name, cell in cells.items()}


def _level_columns(found: SubjectInput) -> dict[str, Any]:
    fit = found.fit
    own = {"TIME": fit.time, "DVID": fit.endpoint, "DV": fit.observed, "CENS": fit.censoring}
    return own | _ends("predicted", fit.predicted)
