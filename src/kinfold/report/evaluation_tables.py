"""An evaluation's tables, rounded for a reader. The terminal and the report show the same ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kinfold.analyses.evaluation.accuracy import Ends, Errors
from kinfold.analyses.evaluation.appraisal import Appraisal
from kinfold.analyses.evaluation.comparison import Comparison
from kinfold.analyses.evaluation.performance import CRITERIA, Accuracy, Performance
from kinfold.report.wording import with_unit
from kinfold.text import percent

_SIGNS = "ME above 0 is over-prediction; MPE and MDPE BELOW 0 are over-prediction."
_MEASURES = (
    "ME is the mean of prediction - level. Of 100 (level - prediction) / level, MPE is the mean, RMSE the "
    "root mean square, MDPE the median and MDAPE the median size; low levels dominate the first two. "
    f"{_SIGNS}"
)
_VERDICTS = {True: "yes", False: "no", None: "too few"}


class Captioned(NamedTuple):
    title: str
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def summary_tables(comparison: Comparison, models: Mapping[str, Appraisal]) -> list[Captioned]:
    unit = comparison.cohort.unit
    population = [(name, own.population) for name, own in models.items() if own.population]
    caption = f"In brackets are 95% intervals from resampling patients. {_MEASURES}"
    found = [
        _ranking(comparison, models),
        _error_table("Population predictions", caption, population, unit),
        _error_table(
            "Forecasts of the next level",
            f"From the patient's earlier levels, of which there is at least one. {_SIGNS}",
            list(performances(comparison, models).items()),
            unit,
        ),
        _npde(models),
        _subgroups(models),
    ]
    return [each for each in found if each.rows]


def further_tables(comparison: Comparison, models: Mapping[str, Appraisal]) -> list[Captioned]:
    unit, made = comparison.cohort.unit, performances(comparison, models)
    individual = [(name, own.individual) for name, own in models.items() if own.individual]
    horizons = [
        (f"{name}, n + {ahead}", e) for name, own in made.items() for ahead, e in own.horizons.items()
    ]
    ranges = {name: own.outside_range for name, own in models.items() if own.outside_range}
    columns = list(dict.fromkeys(column for own in ranges.values() for column in own.by))
    weights = {name: method.weights for name, method in comparison.methods.items() if method.weights}
    found = [
        _error_table(
            "Individual predictions",
            f"These are fitted to the levels that they are scored on, so they rank nothing. {_SIGNS}",
            individual,
            unit,
        ),
        _error_table(
            "Forecasts by horizon",
            f"From the levels up to visit n. At n + 0 the level is fitted, not forecast. {_SIGNS}",
            [pair for pair in horizons if pair[1].count],
            unit,
        ),
        Captioned(
            "Weights",
            "Each model's mean weight once a patient has a level; under selection, how often it is chosen.",
            ("model", *weights),
            [
                (name, *(f"{own[name]:.0%}" for own in weights.values()))
                for name in comparison.scores
                if weights
            ],
        ),
        Captioned(
            "Patients outside each model's ranges",
            "A blank means that the model states no range. What it neither has a covariate for nor was "
            "fitted with is not checked.",
            ("model", "any", *columns, "patients scored"),
            [
                (
                    name,
                    str(own.patients),
                    *(str(own.by.get(c, "")) for c in columns),
                    str(models[name].patients),
                )
                for name, own in ranges.items()
                if columns
            ],
        ),
    ]
    return [each for each in found if each.rows]


def performances(comparison: Comparison, models: Mapping[str, Appraisal]) -> dict[str, Performance]:
    own = {name: each.forecast for name, each in models.items() if each.forecast}
    return own | {f"({name})": method.forecast for name, method in comparison.methods.items()}


def _ranking(comparison: Comparison, models: Mapping[str, Appraisal]) -> Captioned:
    made, rows = performances(comparison, models), []
    methods = {f"({name})": method.standing for name, method in comparison.methods.items()}
    for place, (name, own) in enumerate((comparison.scores | methods).items()):
        beside = "tied" if own.tied else "better" if own.difference > 0 else "worse"
        against = (_ranged(own.difference, own.difference_interval, 3), beside) if place else ("", "first")
        first, later = made[name].by_levels.get("0"), made[name]
        errors = (_number(each, 0) for each in (first.mdpe if first else math.nan, later.mdpe, later.mdape))
        rows.append((name, _number(own.score, 3), *against, *errors, _VERDICTS[later.adequate]))
    caption = (
        "The score is the mean log density of each level under its forecast from the earlier ones, on the "
        "levels that all models forecast; higher is better. A model is tied if the 95% interval of its "
        f"difference from the first holds 0. MDPE is the median error (BELOW 0 is over-prediction) "
        f"and MDAPE its median size. Adequate: {CRITERIA}"
    )
    headings = (
        "model",
        "score",
        "difference",
        "standing",
        "first MDPE %",
        "next MDPE %",
        "MDAPE %",
        "adequate",
    )
    return Captioned("Ranking", caption, headings, rows)


def _error_table(title: str, caption: str, sets: Sequence[tuple[str, Errors]], unit: str | None) -> Captioned:
    size = max((own.absolute_rmse for _, own in sets if own.absolute_rmse > 0), default=1.0)
    places = min(max(2 - math.floor(math.log10(size)), 0) + (size >= 10), 8)

    def cells(own: Errors) -> Iterator[tuple[str, str]]:
        yield "n", f"{own.count:,}"
        yield with_unit("ME", unit), _ranged(own.me, own.intervals["me"], places)
        yield from (("MPE %", _number(own.mpe, 0)), ("RMSE %", _number(own.rmse, 0)))
        yield "MDPE %", _ranged(own.mdpe, own.intervals["mdpe"], 0)
        yield "MDAPE %", _number(own.mdape, 0)
        if not isinstance(own, Accuracy):
            yield "R2", _number(own.r_squared, 2)
            return
        yield "in 90%", percent(own.coverage.share, 2)
        if own.decisions:
            yield "right side", percent(own.decisions.share, 2)

    rows = [{"model": name, **dict(cells(own))} for name, own in sets if own.count]
    return Captioned(title, caption, list(rows[0]) if rows else (), [list(row.values()) for row in rows])


def _npde(models: Mapping[str, Appraisal]) -> Captioned:
    rows = []
    for name, own in models.items():
        if (tests := own.npde) and own.vpc:
            p_values = (
                tests.p_value,
                *(tests.classical[k] for k in ("wilcoxon", "variance", "normality", "overall")),
            )
            shown = map(_p_value, p_values)
            inside = f"{own.vpc['inside']} of {own.vpc['points']}"
            rows.append((name, _number(tests.mean, 2), _number(tests.variance, 2), *shown, inside))
    caption = (
        "A mean above 0 is under-prediction, and a variance above 1 means that the model varies too little. "
        "p is calibrated on the simulations; the four classical p values reject a true model too often. "
        "NPDE and VPC mislead where doses were adapted to the levels, which forecasts do not."
    )
    headings = (
        "model",
        "mean",
        "variance",
        "p",
        "Wilcoxon",
        "chi-square",
        "Shapiro",
        "global",
        "VPC in band",
    )
    return Captioned("NPDE", caption, headings, rows)


def _subgroups(models: Mapping[str, Appraisal]) -> Captioned:
    rows = []
    for name, own in models.items():
        for column, groups in (own.subgroups or {}).items():
            for label, group in groups.items():
                typical, later, npde = group.population, group.forecast, group.npde
                cells = [name, f"{column} {label}", str(typical.patients)]
                cells.append(_ranged(typical.mdpe, typical.intervals["mdpe"], 0))
                cells += [_number(npde.mean, 2), _p_value(npde.wilcoxon)] if npde else ["", ""]
                if later:
                    cells += [_number(later.mdpe, 0), _number(later.mdape, 0), _VERDICTS[later.adequate]]
                rows.append((*cells, "", "", "")[:9])
    headings = (
        *("model", "group", "patients", "PRED MDPE %", "NPDE", "Wilcoxon"),
        *("next MDPE %", "MDAPE %", "adequate"),
    )
    caption = "MDPE below 0 is over-prediction, and so is a mean NPDE below 0. Small groups fail by chance."
    return Captioned("Subgroups", caption, headings, rows)


def _number(value: float, places: int) -> str:
    if math.isnan(value):
        return ""
    return f"{value:z.{places}f}" if abs(value) < 1e7 else f"{value:.1e}"


def _ranged(value: float, ends: Ends, places: int) -> str:
    lower, upper = (_number(end, places) for end in ends)
    return _number(value, places) + f" [{lower}, {upper}]" * bool(lower)


def _p_value(p: float) -> str:
    return "<0.001" if p < 0.0005 else _number(p, 3)
