"""The visual predictive check, drawn."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kinfold.arrays import Floats
from kinfold.diagnostics import Diagnostics, PredictiveCheck
from kinfold.diagnostics.vpc import PERCENTILES
from kinfold.report.canvas import AMBER, BLUE, GREY, INK, RED, Canvas, Scale, spanning
from kinfold.report.endpoints import EndpointView, value_scale
from kinfold.report.page import Gallery, Panel
from kinfold.report.wording import figures

if TYPE_CHECKING:
    import pandas as pd

_LEGEND = (
    ("median", "observed median"),
    ("outer", "observed 5th and 95th"),
    ("median-band", "simulated median"),
    ("outer-band", "simulated 5th and 95th"),
    ("outside", "outside its band"),
)
_CORRECTIONS = {
    "none": "",
    "ratio": "Doses differ, so each value is multiplied by its bin's median PRED over its own PRED.",
    "difference": "Doses differ, so each value is shifted by its bin's median PRED less its own PRED.",
}


def predictive_galleries(canvas: Canvas, diagnostics: Diagnostics, view: EndpointView) -> Iterator[Gallery]:
    checks = [check for check in diagnostics.checks if check.endpoint == view.position]
    if not checks:
        reason = f"The simulation failed. {diagnostics.simulation_failure}"
        reason = reason if diagnostics.simulation_failure else "No sample has a PRED to correct by."
        yield Gallery("Visual predictive check", f"There is no check. {reason}")
    for check in checks:
        title = "Visual predictive check" if check.correction == "none" else "Prediction-corrected VPC"
        title += ", by time after dose" if check.axis == "tad" else ""
        panels = tuple(_panels(canvas, diagnostics, view, check))
        yield Gallery(title, _caption(diagnostics, check), panels, _LEGEND + view.censoring_legend, "wide")


def _caption(diagnostics: Diagnostics, check: PredictiveCheck) -> str:
    table = check.table[check.table["statistic"].isin(list(PERCENTILES))]
    sizes = table["samples"]
    sentences = [
        f"Each band holds 95% of {diagnostics.replicates:,} simulations of this study, so about 1 point in 20 "
        f"falls outside by chance; here {np.count_nonzero(_outside(table))} of {len(table)} do. Points stand at "
        f"their bin's median time, and a bin has {sizes.min():,} to {sizes.max():,} samples.",
        _CORRECTIONS[check.correction],
    ]
    if check.left_out:
        cause = "with no dose before them or " if check.axis == "tad" else ""
        sentences.append(f"Samples {cause}with a PRED of 0 are left out ({check.left_out:,}).")
    if table["observed"].isna().any():
        sentences.append(
            "Where censoring hides an observed percentile, a bar shows its range, or it is left out."
        )
    return " ".join(filter(None, sentences))


def _outside(table: "pd.DataFrame") -> "pd.Series[bool]":
    return (table["observed_most"] < table["simulated_lower"]) | (
        table["observed_least"] > table["simulated_upper"]
    )


def _panels(
    canvas: Canvas, diagnostics: Diagnostics, view: EndpointView, check: PredictiveCheck
) -> Iterator[Panel]:
    samples = diagnostics.samples.iloc[check.samples]
    time, censoring = (samples[name].to_numpy(float) for name in (check.axis.upper(), "CENS"))
    parts = {name: part for name, part in check.table.groupby("statistic", sort=False)}
    percentiles = check.table[check.table["statistic"].isin(list(PERCENTILES))]
    bands = percentiles[["simulated_lower", "simulated_upper"]].to_numpy(float).ravel()
    label = view.label("" if check.correction == "none" else "Corrected")
    linear_time = spanning(view.time_label(check.axis == "tad"), time)
    # Most bins in the first tenth of the axis, as after an intravenous dose, could not be told apart.
    crowded = time.min() > 0 and percentiles["middle"].median() < 0.1 * time.max()
    early = spanning(linear_time.label, time, log=True) if crowded else linear_time
    scales = [(early, False), (linear_time, True)] if len(view.logs) > 1 else [(linear_time, False)]
    if crowded and len(scales) == 1:
        scales.append((early, False))
    for across, log in scales:
        up = value_scale(label, _without_strays(check.values, bands), bands, log=log)
        canvas.begin(across, up, "wide")
        canvas.observed(time, check.values, censoring, GREY, alpha=0.45 if len(time) < 600 else 0.2)
        for name in PERCENTILES:
            _statistic(canvas, parts[name], RED if name == "p50" else BLUE, "-" if name == "p50" else "--")
        hidden = np.count_nonzero((check.values < up.low) | (check.values > up.high))
        title = "Log scale" if log else "Log time" if across.log else "Linear scale"
        yield canvas.finish(f"{title} ({hidden:,} of the samples out of view)" if hidden else title)
    for name in ("below", "above"):
        if name in parts:
            canvas.begin(early, Scale(f"Fraction {name}", -0.04, 1.04), "strip")
            _statistic(canvas, parts[name], AMBER, "-")
            limit = f"{figures(parts[name]['limit'].iloc[0])} {view.unit or ''}".strip()
            yield canvas.finish(f"Fraction of samples {name} {limit}, observed and simulated")


def _without_strays(values: Floats, bands: Floats) -> Floats:
    """A correction by a PRED near 0 throws single samples so far that the bands would be a flat line."""
    return values[abs(values - np.median(bands)) <= 3 * np.ptp(bands)]


def _statistic(canvas: Canvas, part: "pd.DataFrame", colour: str, dashes: str) -> None:
    column = {name: part[name].to_numpy(float) for name in part.select_dtypes("number")}
    middle, observed = column["middle"], column["observed"]
    # The outermost bins reach to their last samples, so that a lone bin has a band too.
    across = np.concatenate([column["first"][:1], middle, column["last"][-1:]])
    lower, upper = (np.pad(column[name], 1, "edge") for name in ("simulated_lower", "simulated_upper"))
    canvas.band(across, lower, upper, colour, 0.28)
    if not np.ptp(across):
        canvas.bars(across[:1], [lower[:1], upper[:1]], colour, 24, alpha=0.28, solid_capstyle="butt")
    canvas.line(middle, observed, INK, 1.1, linestyle=dashes, marker="o", markersize=2.8)
    ranged = np.isnan(observed) & np.isfinite(column["observed_least"] + column["observed_most"])
    canvas.bars(middle[ranged], [column["observed_least"][ranged], column["observed_most"][ranged]], INK, 2)
    outside = _outside(part).to_numpy()
    height = np.clip(column["simulated"], column["observed_least"], column["observed_most"])
    canvas.points(
        middle[outside], height[outside], RED, markerfacecolor="none", markeredgewidth=1, markersize=7
    )
