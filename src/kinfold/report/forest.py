"""The forest plot of covariate effects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kinfold.diagnostics import Diagnostics
from kinfold.report.canvas import BLUE, GREY, SIZES, Canvas, Scale, spanning
from kinfold.report.page import Gallery
from kinfold.report.wording import figures, plain, shortened

_MOST_DEFINITIONS = 12
_NEGLIGIBLE = (0.8, 1.25)


def forest_galleries(canvas: Canvas, diagnostics: Diagnostics) -> Iterator[Gallery]:
    table = diagnostics.covariate_effects
    if table.empty:
        return
    units = {
        need.name: f" {need.unit}" if need.unit else "" for need in diagnostics.estimation.model.covariates
    }
    numbers = table[["ratio", "lower", "upper"]].to_numpy(float)
    # One scale for all panels. An interval that says nothing runs off it.
    ends = np.clip(numbers, numbers[:, 0].min() / 10, numbers[:, 0].max() * 10)
    across = spanning("Ratio to the reference", ends, _NEGLIGIBLE, log=True)
    groups = list(table.groupby("definition", sort=False))
    panels = []
    for definition, rows in groups[:_MOST_DEFINITIONS]:
        ratio, lower, upper = rows[["ratio", "lower", "upper"]].to_numpy(float).T
        heights = -np.arange(len(rows), dtype=float)
        names = {
            height: shortened(f"{row['covariate']} {plain(row['value'])}{units[row['covariate']]}", 20)
            for height, row in zip(heights.tolist(), rows.to_dict("records"), strict=True)
        }
        up = Scale("", heights[-1] - 0.7, 0.7, names=names)
        canvas.begin(across, up, (SIZES["wide"][0], 0.6 + 0.25 * len(rows)))
        canvas.band(_NEGLIGIBLE, [up.low] * 2, [up.high] * 2, GREY, 0.15)
        canvas.line([1, 1], [up.low, up.high], GREY, 0.8)
        canvas.bars([np.maximum(lower, 1e-99), np.minimum(upper, 1e99)], heights, BLUE, 1.5)
        canvas.points(ratio, heights, marker="s", alpha=1)
        values = [
            figures(x) + ("" if np.isnan(low) else f" ({figures(low)} to {figures(high)})")
            for x, low, high in zip(ratio, lower, upper, strict=True)
        ]
        note = "; ".join(f"{name}: {value}" for name, value in zip(names.values(), values, strict=True))
        panels.append(replace(canvas.finish(str(definition)), note=note))
    references = dict(zip(table["covariate"], table["reference"], strict=True))
    reference = ", ".join(f"{name} {plain(value)}{units[name]}" for name, value in references.items())
    caption = (
        "Typical values with one covariate moved to its 5th or 95th percentile, or to another level. "
        f"The reference is {reference}. Bars are 95% intervals; an effect without one is fixed or has no "
        "standard error. The shading spans 0.8 to 1.25."
    )
    if len(groups) > _MOST_DEFINITIONS:
        caption += f" These are the first {_MOST_DEFINITIONS} of {len(groups)} definitions."
    yield Gallery("Covariate effects in the model", caption, tuple(panels), size="wide")
