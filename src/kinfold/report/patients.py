"""The report of individual estimates."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kinfold.analyses.dosing.course import course_so_far
from kinfold.analyses.dosing.deshrinking import Regression
from kinfold.analyses.dosing.deshrinking_design import measured_levels
from kinfold.analyses.dosing.individual_estimates import Findings
from kinfold.errors import KinfoldError
from kinfold.report.canvas import BLUE, GREY, INK, RED, Canvas, censoring_legend, open_canvas, spanning
from kinfold.report.course import LEGEND, course_panel
from kinfold.report.page import Gallery, Panel, Table, render

MOST_DRAWN = 8
_MOST_EFFECTS, _MOST_POINTS = 8, 1500
_REGRESSION_LEGEND = (
    ("trend", "regression"),
    ("outer-band", "95% prediction interval"),
    ("reference", "no correction"),
    ("sample", "this patient"),
)


def patients_report(
    findings: Findings,
    tables: Mapping[str, tuple[str, Sequence[Table]]],
    warnings: Sequence[str],
    provenance: Mapping[str, object],
    averaging: str,
    others: Sequence[Findings],
) -> str:
    """`tables` has a sentence and some tables for each patient to be shown, by ID.

    `averaging` says how the `others` count.
    """
    ids = findings.patients.engine.schedule.subjects
    with open_canvas() as canvas:
        galleries = {
            ids[subject]: [_course(canvas, findings, subject), *_deshrinking(canvas, findings, subject)]
            for subject in np.flatnonzero(findings.solved)[:MOST_DRAWN].tolist()
        }
    return render(
        "patients.html",
        model=findings.patients.model,
        averaging=averaging,
        others=[each.patients.model for each in others],
        count=len(ids),
        failed=len(findings.reasons),
        tables=tables,
        galleries=galleries,
        warnings=warnings,
        provenance=provenance,
    )


def _course(canvas: Canvas, findings: Findings, subject: int) -> Gallery:
    patients, title = findings.patients, "The patient over the population"
    try:
        cloud, seed = findings.cloud(subject), findings.request.seed
        courses = [
            course_so_far(patients, subject, cloud, end.name, seed) for end in patients.model.endpoints
        ]
    except KinfoldError as error:
        return Gallery(title, f"The curves could not be drawn. {error}")
    if len(courses[0].time) < 2:
        return Gallery(title, "The rows span no time, so there is no curve to draw.")
    model = patients.model
    limits = censoring_legend(np.concatenate([course.censoring for course in courses]))
    return Gallery(
        title,
        "From the last reset to the last row, without residual error. The population has the same doses and "
        "covariates.",
        tuple(
            course_panel(canvas, each, model.units_by_name.get(each.output), model.time_unit)
            for each in courses
        ),
        (*LEGEND, *limits),
        "wide",
    )


def _deshrinking(canvas: Canvas, findings: Findings, subject: int) -> Iterator[Gallery]:
    patients, deshrunk = findings.patients, findings.deshrunk.get(subject)
    if deshrunk and deshrunk.simulated:
        deshrinker, layout = findings.deshrinker(subject), patients.engine.layout
        estimates, panels = deshrinker(measured_levels(patients, subject)[None]).estimates[0], []
        for entry, regression in list(deshrinker.regressions.items())[:_MOST_EFFECTS]:
            name, occasion = patients.model.effects[layout.effect[entry]].name, layout.occasion[entry]
            title = name if occasion < 0 else f"{name} #{occasion + 1}"
            panels.append(_regression(canvas, regression, estimates[entry], title))
        caption = (
            f"The true effect against its estimate, in {deshrunk.simulated:,} simulated patients with this "
            "patient's design. The regression turns the patient's estimate into the de-shrunk one."
        )
        yield Gallery("De-shrinking", caption, tuple(panels), _REGRESSION_LEGEND, "small")


def _regression(canvas: Canvas, regression: Regression, estimate: float, title: str) -> Panel:
    curve, ridge = regression.curve, regression.ridge
    x, y = regression.estimates[:_MOST_POINTS], regression.truths[:_MOST_POINTS]
    across = spanning("MAP" if ridge == 1 else f"Estimate with lambda {ridge:g}", curve.knots, [estimate])
    canvas.begin(across, spanning("True effect", y, curve.quantiles), "small")
    canvas.points(x, y, GREY)
    canvas.band(curve.knots, curve.quantiles[1], curve.quantiles[2], BLUE, 0.2)
    canvas.line([across.low, across.high], [across.low, across.high], GREY, 0.8)
    canvas.line(curve.knots, curve.values, RED, 1.4)
    own = np.array([estimate])
    canvas.bars(own, curve.interval(own)[1:], INK)
    canvas.points(own, curve(own), INK, alpha=1, markersize=5)
    return canvas.finish(title)
