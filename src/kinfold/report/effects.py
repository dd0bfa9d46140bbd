"""The estimated random effects: their distribution, and their relations to each other and to covariates."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kinfold.arrays import Floats
from kinfold.diagnostics import Diagnostics
from kinfold.report.canvas import RED, Canvas, Scale, centred, spanning
from kinfold.report.page import Gallery, Panel
from kinfold.report.quantiles import quantile_panel
from kinfold.report.trends import correlation, draw_trend
from kinfold.report.wording import decimals, plain, shortened, with_unit

if TYPE_CHECKING:
    import pandas as pd

_MOST_PAIRS = 16
_MOST_COVARIATE_PANELS = 32
_MOST_GROUPS = 8
# A column of numbers with no more values than this is taken for codes.
_MOST_CODES = 4


@dataclass(frozen=True, eq=False)
class _Variable:
    """One value for each subject that has samples. With `groups`, a value is a position among them."""

    name: str
    label: str
    values: Floats
    groups: tuple[str, ...] = ()


def effect_galleries(canvas: Canvas, diagnostics: Diagnostics) -> Iterator[Gallery]:
    estimation = diagnostics.estimation
    layout, informed = estimation.engine.layout, np.unique(diagnostics.samples["subject"])
    panels, effects = [], []
    for position, effect in enumerate(estimation.model.effects):
        if effect.name in estimation.shrinkage:
            modes = estimation.effects[informed][layout.present[informed] & (layout.effect == position)]
            shrinkage = f"shrinkage {decimals(100 * estimation.shrinkage[effect.name], 0)}%"
            title = f"{effect.name}{f' per {effect.per}' if effect.per else ''}: {shrinkage}"
            panels.append(quantile_panel(canvas, modes, effect.name, title, "small", effect.sd))
            if effect.per is None:
                effects.append(_Variable(effect.name, f"{effect.name} ({shrinkage})", modes))
    if not panels:
        return
    yield Gallery(
        "Distributions",
        "The line is the fitted distribution. Shrinkage flattens the points against it; above about 30% the "
        "plots in this section can both hide relations and suggest false ones.",
        tuple(panels),
        size="small",
    )
    caption = "A clear correlation that the model lacks is a reason to add one."
    pairs = list(itertools.combinations(effects, 2))
    yield from _relations(canvas, "Against each other", caption, pairs, _MOST_PAIRS)
    caption = (
        "Each subject's first value in every column that varies, whether the model uses it or not. A trend "
        "suggests an effect that the model lacks. Boxes show the median and quartiles; r is the correlation, "
        "and R² the share of the variance that lies between groups."
    )
    covariates = list(_covariates(diagnostics, diagnostics.covariates.iloc[informed]))
    pairs = list(itertools.product(covariates, effects))
    yield from _relations(canvas, "Against covariates", caption, pairs, _MOST_COVARIATE_PANELS)


def _covariates(diagnostics: Diagnostics, table: "pd.DataFrame") -> Iterator[_Variable]:
    import pandas as pd

    declared = {need.name: need for need in diagnostics.estimation.model.covariates}
    for name in table.columns:
        need, column = declared.get(name), table[name]
        label, distinct = with_unit(name, need.unit if need else None), column.nunique()
        numeric = pd.api.types.is_numeric_dtype(column)
        coded = not numeric or distinct <= _MOST_CODES or bool(need and need.levels)
        if coded and 1 < distinct <= _MOST_GROUPS:
            codes, levels = pd.factorize(column, sort=True)
            yield _Variable(name, label, np.where(codes < 0, np.nan, codes), tuple(map(plain, levels)))
        elif numeric and distinct > 1:
            yield _Variable(name, label, column.to_numpy(float))


def _relations(
    canvas: Canvas, title: str, caption: str, pairs: list[tuple[_Variable, _Variable]], most: int
) -> Iterator[Gallery]:
    strengths = np.array([_strength(*pair) for pair in pairs])
    shown = np.argsort(-abs(strengths), kind="stable")[:most]
    if len(pairs) > most:
        caption += f" These are the {most} strongest of {len(pairs):,} relations."
    if pairs:
        panels = tuple(_panel(canvas, x, y, strengths[k]) for k, (x, y) in enumerate(pairs) if k in shown)
        yield Gallery(title, caption, panels, (("trend", "smooth"),), "small")


def _strength(x: _Variable, y: _Variable) -> float:
    """The correlation; for groups, that between the values and their groups' means."""
    if not x.groups:
        return correlation(x.values, y.values)
    means = np.full(len(y.values), np.nan)
    for group in range(len(x.groups)):
        means[x.values == group] = y.values[x.values == group].mean()
    return correlation(means, y.values)


def _panel(canvas: Canvas, x: _Variable, y: _Variable, strength: float) -> Panel:
    up = centred(y.name, y.values, 0)
    if x.groups:
        names = {float(k): shortened(name, 24 // len(x.groups)) for k, name in enumerate(x.groups)}
        canvas.begin(Scale(x.label, -0.6, len(names) - 0.4, names=names), up, "small")
        canvas.points(x.values + np.random.default_rng(0).uniform(-0.2, 0.2, len(x.values)), y.values)
        _boxes(canvas, x, y)
        measure = f"R² = {decimals(strength**2, 2)}"
    else:
        canvas.begin(spanning(x.label, x.values), up, "small")
        canvas.points(x.values, y.values)
        draw_trend(canvas, x.values, y.values)
        measure = f"r = {decimals(strength, 2)}"
    canvas.levels(0)
    return canvas.finish(f"{y.label}: {measure}" if np.isfinite(strength) else y.label)


def _boxes(canvas: Canvas, x: _Variable, y: _Variable) -> None:
    outlines: list[Any] = []
    for group in range(len(x.groups)):
        low, median, high = np.quantile(y.values[x.values == group], [0.25, 0.5, 0.75])
        sides = group + 0.3 * np.array([-1, -1, 1, 1, -1, -1, 1, np.nan])
        outlines.append([sides, [median, high, high, low, low, median, median, np.nan]])
    across, up = np.concatenate(outlines, axis=1)
    canvas.line(across, up, RED, 1.1)
