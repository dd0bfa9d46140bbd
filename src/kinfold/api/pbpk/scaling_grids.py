"""The small tables that the summary and the report of `scale` share."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kinfold.analyses.pbpk.population import age_text
from kinfold.analyses.pbpk.scaling.cohorts import METRICS
from kinfold.api.reach import reach_grid
from kinfold.api.summary import Grid
from kinfold.data.table import counted
from kinfold.report.wording import figures, with_unit
from kinfold.simulation.parameters import UNCERTAINTY_SOURCES
from kinfold.text import percent

if TYPE_CHECKING:
    from kinfold.api.pbpk.scaling_result import Scaling

_RULES = {"allometry": "allometry", "model": "the model's own", "adult": "as in adults", "option": "--size"}


def facts(result: "Scaling") -> Grid:
    regimen, keys, time = result._found.trial.regimen, result._adults.keys, result.model.time_unit or "h"
    start, end = regimen.window
    window = f"{start:g} to {end:g} {time}" + "; auc and peak of the whole course" * bool(
        result._found.trial.horizon
    )
    who = (
        f"ID {keys[0]}"
        if len(keys) == 1
        else f"the {len(keys)} of {counted(result._table_subjects, 'subject')} who had it"
    )
    real = result.observed
    known = {
        "adult regimen": result.regimen["description"] + " (the median dose)" * regimen.is_median,
        "adults": who
        + f"; allometry starts from {result._child.adult_weight:.4g} kg" * bool(result._child.size),
        "exposure": f"{result.output}, {window}",
        "subjects per age": f"{result._found.adults.cohort.count:,}",
        "children's covariates": ", ".join(f"{name}={source}" for name, source in result.covariates.items()),
        "maturation": ", ".join(f"{name}={text}" for name, text in result.maturation.items()),
        "organs and blood flows": "by age, weight and sex"
        * ("reference_weight" in result.model.nodes_by_name),
        "uncertainty": UNCERTAINTY_SOURCES[result.uncertainty] if result.uncertainty else "none in the model",
        "dose's interval": "from that and the number of virtual subjects; it takes the scaling as exact"
        * bool(result.uncertainty),
        "observed": real
        and f"{real['inside_90']:.0%} of {counted(real['observations'], 'sample')} inside the 90% interval",
    }
    return Grid((), [(label, text) for label, text in known.items() if text])


def doses(result: "Scaling") -> Grid:
    unit, known = result.units["dose"], bool(result.uncertainty)
    header = [
        "age",
        "kg",
        with_unit("matching dose", unit),
        *["95% interval"] * known,
        with_unit("per kg", unit),
        "of the adult's",
    ]
    rows = [
        [
            age_text(each.age),
            figures(each.weight),
            figures(each.dose["amount"]),
            *[_range(each.dose["interval"], "lower", "upper")] * known,
            figures(each.dose["per_kg"]),
            percent(each.dose["factor"], 2),
        ]
        for each in result.ages
    ]
    return Grid(header, rows)


def extrapolation(result: "Scaling") -> Grid:
    found = {age_text(each.age): each.extrapolation for each in result.ages if each.extrapolation}
    return reach_grid("age", found, len(found))


def exposures(result: "Scaling", *, matched: bool) -> Grid:
    shown = [name for name in METRICS if name != "auc" or result._found.trial.horizon or result.match == name]
    known = bool(result.uncertainty) and not matched
    groups: list[tuple[str, Mapping[str, Any]]] = [
        (age_text(x.age), x.matched if matched else x.exposure) for x in result.ages
    ]
    rows = [
        [
            label,
            *(
                f"{figures(own[x]['p50'])} ({_range(own[x], 'p5', 'p95')})" * math.isfinite(own[x]["p50"])
                for x in shown
            ),
            *([_range(own[result.match]["interval"], "lower", "upper")] if known else []),
        ]
        for label, own in (*groups, ("adult", result.adult["exposure"]))
    ]
    header = [
        "matching dose" if matched else "adult's dose",
        *(with_unit(x, result.units[x]) for x in shown),
    ]
    return Grid([*header, *[f"95% interval of median {result.match}"] * known], rows)


def decisions(result: "Scaling") -> Grid:
    rows = [
        (
            x["name"],
            x["kind"],
            _RULES[x["rule"]],
            "" if math.isnan(x["exponent"]) else f"{x['exponent']:.2g}",
        )
        for x in result.quantities
    ]
    return Grid(("quantity", "kind", "scaled by", "power of weight"), rows)


def _range(values: Mapping[str, float] | None, low: str, high: str) -> str:
    return f"{figures(values[low])} to {figures(values[high])}" if values else ""
