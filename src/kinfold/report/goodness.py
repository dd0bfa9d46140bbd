"""Observations against predictions, and residuals against what they should not depend on."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from kinfold.arrays import Floats
from kinfold.diagnostics import Checks
from kinfold.diagnostics.parameters import HALF_WIDTH
from kinfold.diagnostics.vpc import tad_differs
from kinfold.report.canvas import GREY, Canvas, Scale, centred, spanning
from kinfold.report.endpoints import EndpointView
from kinfold.report.page import Gallery, Panel
from kinfold.report.quantiles import quantile_panel
from kinfold.report.trends import draw_trend
from kinfold.report.wording import decimals, with_unit

_TREND = ("trend", "smooth")


def predictions_gallery(canvas: Canvas, view: EndpointView) -> Gallery:
    observed, censoring = view["DV"], view["CENS"]
    panels = []
    for log in view.logs:
        up = view.value_scale(view.label("Observed"), observed, view["PRED"], view["IPRED"], log=log)
        for name, kind in (("PRED", "Population"), ("IPRED", "Individual")):
            canvas.begin(replace(up, label=with_unit(name, view.unit)), up)
            canvas.observed(view[name], observed, censoring)
            canvas.line([up.low, up.high], [up.low, up.high], GREY, 0.8)
            shown = (censoring == 0) & (view[name] >= up.low)
            draw_trend(canvas, view[name][shown], observed[shown], log_x=log, log_y=log)
            hidden = np.count_nonzero((observed < up.low) | (view[name] < up.low))
            title = f"{kind}, log scale" if log else kind
            panels.append(canvas.finish(f"{title} ({hidden:,} off the scale)" if hidden else title))
    caption = (
        "PRED is the prediction with the random effects at 0, and IPRED that with each subject's own. "
        "The points should scatter evenly about the line of identity."
    )
    legend = (("reference", "identity"), _TREND, *view.censoring_legend)
    return Gallery("Observations and predictions", caption, tuple(panels), legend, "pairs")


def residuals_gallery(canvas: Canvas, diagnostics: Checks, view: EndpointView) -> Gallery:
    against = list(_regressors(view))
    # A row of the page for each kind of residual.
    size = "medium" if len(against) == 2 else "small"
    panels = []
    first = "CWRES" if "CWRES" in view.samples else "PWRES"
    for name in (first, "NPDE", "IWRES"):
        residuals = view[name]
        known = residuals[np.isfinite(residuals)]
        if not len(known):
            continue
        up = centred(name, known, 3)
        for x, across in against[:-1] if name == "IWRES" else against:
            panels.append(_scatter(canvas, x, residuals, across, up, size))
        if name == "IWRES":
            scales = _predicted(view, "IPRED"), spanning("|IWRES|", abs(known), 0)
            panels.append(_scatter(canvas, view["IPRED"], abs(residuals), *scales, size, guides=False))
        spread = f", SD {known.std(ddof=1):.2f}" if len(known) > 1 else ""
        title = f"Mean {decimals(known.mean(), 2)}{spread}"
        panels.append(quantile_panel(canvas, known, name, title, size))
    caption = [
        "Under a right model "
        + ("CWRES and NPDE" if first == "CWRES" else "PWRES may be skewed, but NPDE")
        + " are close to standard normal: no trend, and 95% between the dashed lines. A trend in |IWRES| "
        "points to the error model."
    ]
    if np.isfinite(view["IWRES"]).sum() > 1:
        shrinkage = 1 - np.nanstd(view["IWRES"], ddof=1)
        caption.append(f"Residual shrinkage, 1 \N{MINUS SIGN} SD(IWRES), is {shrinkage:.0%}.")
    if censored := np.count_nonzero(view["CENS"]):
        caption.append(
            f"Censored samples ({censored:,}) have no residuals, so the others lean away from the limit even "
            "under a right model: judge that region by the predictive check."
        )
    if tests := diagnostics.calibrated_npde.get(view.name):
        caption.append(
            f"The NPDE have mean {decimals(tests.npde.mean(), 2)} (above 0 is under-prediction) and variance "
            f"{tests.npde.var(ddof=1):.2f} (above 1, the model varies too little). Calibrated on the "
            f"simulations, p = {tests.p_value:.3f}."
        )
    if diagnostics.simulation_failure:
        caption.append("NPDE are missing because the simulation failed.")
    elif np.isfinite(view["NPDE"]).sum() > 2 * diagnostics.replicates:
        reach = NormalDist().inv_cdf(1 - 0.5 / diagnostics.replicates)
        caption.append(f"From {diagnostics.replicates:,} simulations, NPDE cannot pass ±{reach:.1f}.")
    return Gallery("Residuals", " ".join(caption), tuple(panels), (_TREND,) if panels else (), size)


def _regressors(view: EndpointView) -> Iterator[tuple[Floats, Scale]]:
    yield view["TIME"], spanning(view.time_label(), view["TIME"])
    if tad_differs(view["TIME"], view["TAD"]):
        yield view["TAD"], spanning(view.time_label(after_dose=True), view["TAD"])
    yield view["PRED"], _predicted(view, "PRED")


def _predicted(view: EndpointView, name: str) -> Scale:
    """Logarithmic where that spreads the points out and loses none."""
    values = view[name][(view["CENS"] == 0) & np.isfinite(view[name])]
    log = len(view.logs) > 1 and len(values) > 0 and 0 < 30 * values.min() < values.max() < 1e7 * values.min()
    return spanning(with_unit(name, view.unit), values, log=bool(log))


def _scatter(
    canvas: Canvas, x: Floats, y: Floats, across: Scale, up: Scale, size: str, *, guides: bool = True
) -> Panel:
    canvas.begin(across, up, size)
    canvas.points(x, y)
    if guides:
        canvas.levels(0)
        canvas.levels(-HALF_WIDTH, HALF_WIDTH, linestyle="--")
    draw_trend(canvas, x, y, log_x=across.log)
    return canvas.finish()
