"""One patient, from the chart to the advice."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.analyses.dosing import guards as checks
from kinfold.analyses.dosing.course import CURVE_DRAWS, Course, course_of
from kinfold.analyses.dosing.decisions import judged, lowest_sufficient, most_probable
from kinfold.analyses.dosing.draws import interval_of, with_new_occasions
from kinfold.analyses.dosing.exposures import exposures_of, representatives
from kinfold.analyses.dosing.next_dose import Outlook, earliest_start, next_dose
from kinfold.analyses.dosing.next_sample import next_sample, sampled_doses
from kinfold.analyses.dosing.records import (
    MEASURES,
    Advice,
    Covariate,
    Current,
    Guard,
    NextDose,
    NextSample,
    Regimen,
)
from kinfold.analyses.dosing.regimens import (
    Given,
    Present,
    candidates,
    chosen_route,
    doses_given,
    present_regimen,
)
from kinfold.analyses.dosing.request import Request
from kinfold.analyses.dosing.surprises import level_guards
from kinfold.arrays import Floats
from kinfold.data.ward import Chart
from kinfold.estimate.individual import Patients, find_peaks, posterior_of
from kinfold.simulation.steady import SteadyStates
from kinfold.simulation.timeline import Route, Timeline

_SHOWN_DOSES = 4, 14
_REPEATED = re.compile("is outside the model's range|and is filled with the subject's")


@dataclass(frozen=True, eq=False)
class Case:
    """What it takes to carry a patient forward under any regimen."""

    outlook: Outlook
    given: Given
    present: Present | None
    amounts: Floats
    # The outlook's draws without the occasions to come.
    lasting: Floats

    def steady(self, regimen: Regimen, effects: Floats) -> Floats:
        """(MEASURES, draws)"""
        outlook = self.outlook
        states = SteadyStates(outlook.timeline, outlook.request.node, outlook.route)
        return exposures_of(states, np.array([regimen.amount]), np.array([regimen.interval]), effects).of(0)

    def earliest(self, regimen: Regimen) -> float:
        return earliest_start(self.outlook, self.given, self.present, regimen.interval)

    def plan(self, regimen: Regimen) -> NextDose | None:
        steady = self.steady(regimen, self.outlook.effects)
        return next_dose(self.outlook, regimen, steady, self.amounts, self.earliest(regimen))

    def course(self, regimen: Regimen, plan: NextDose | None) -> Course:
        """Without a plan, no further dose is given."""
        outlook, future = self.outlook, None
        end = outlook.timeline.now + 2 * regimen.interval
        if plan:
            future = outlook.doses(
                plan.time, plan.amount, regimen, int(np.clip(len(plan.path) + 1, *_SHOWN_DOSES))
            )
            end = float(future.times[-1]) + regimen.interval
        request = outlook.request
        return course_of(outlook.timeline, outlook.effects, request.output, future, end, request.seed)


def advise(chart: Chart, request: Request, machine: jit.Machine) -> tuple[Advice, Case]:
    model, day = request.model, 24 * request.hour
    timeline = Timeline(model, chart.events, 0, machine, chart.now)
    given = doses_given(timeline, day)
    present, (route, guards) = present_regimen(given, request), chosen_route(given, request)
    amounts, intervals, warnings = candidates(chart, route, request)
    grid = np.repeat(amounts, len(intervals)), np.tile(intervals, len(amounts))

    patients = Patients(model, chart.events, machine)
    cloud = posterior_of(patients, find_peaks(patients), 0, request.seed)
    states = SteadyStates(timeline, request.node, route)
    past = representatives(states, request, patients, cloud, *grid)
    effects = with_new_occasions(timeline, patients, 0, past, request.seed)
    regimens = judged(exposures_of(states, *grid, effects), request.targets, *grid, day)
    best, into = (
        most_probable(regimens, present.interval if present else None),
        model.states[route.state].name,
    )
    unbounded = all(math.isinf(target.high) for target in request.targets.values())
    lowest = lowest_sufficient(regimens, request.min_probability) if unbounded else None

    stride = len(past) // CURVE_DRAWS
    lasting = past[stride // 2 :: stride]
    outlook = Outlook(
        request, chart, timeline, route, with_new_occasions(timeline, patients, 0, lasting, request.seed)
    )
    case = Case(outlook, given, present, amounts, lasting)
    current = _current(case, present, regimens, effects) if present else None
    covariates = {
        name: Covariate(each.value, each.unit, chart.now - each.stated, chart.now - each.since)
        for name, each in chart.covariates.items()
    }
    probable = best.probability >= request.min_probability and best.probability > 0
    guards += [*level_guards(outlook, patients, cloud, given), *checks.range_guards(request, patients)]
    guards += [
        *checks.draw_guards(cloud),
        *(checks.change_guards(request, best, present, into) if probable else ()),
    ]
    plan = None
    if probable and not any(guard.objects for guard in guards) and not (plan := case.plan(best)):
        message = (
            "The level is not expected to fall to the new trough within 60 intervals. Hold the dose and "
            "measure again."
        )
        guards.append(Guard("hold", True, message))
    sample, error = _sample(case, best, plan, current)
    guards += [
        *checks.candidate_guards(request, best, lowest, regimens, into),
        *checks.age_guards(request, chart, covariates, present, best.interval),
        *checks.model_guards(request, error),
    ]
    reasons = [guard.message for guard in guards if guard.objects]
    reasons += [] if probable else [checks.shortfall(request, best, regimens)]
    advice = Advice(
        recommended=not reasons,
        reason=" ".join(reasons) or None,
        best=best,
        lowest=lowest,
        next_dose=plan,
        next_sample=sample,
        current=current,
        regimens=regimens,
        guards=sorted(guards, key=lambda guard: not guard.objects),
        # The guards and the covariates' ages say the same as these.
        warnings=[*warnings, *(each for each in chart.warnings if not _REPEATED.search(each))],
        extrapolated=request.extrapolate and any(guard.kind == "range" for guard in guards),
        at=chart.now,
        clock=chart.text(chart.now),
        into=into,
        infusion=_length(route),
        covariates=covariates,
        levels=int(patients.counts[0]),
        effective_size=float(cloud.effective_size),
    )
    return advice, case


def _length(route: Route) -> float | None:
    return None if route.code else route.infusion


def _current(case: Case, present: Present, regimens: list[Regimen], effects: Floats) -> Current:
    outlook, request, pair = case.outlook, case.outlook.request, (present.amount, present.interval)
    same = [
        each for each in regimens if (each.amount, each.interval) == pair and present.route == outlook.route
    ]
    if present.interval and not same:
        amount, interval = np.array([present.amount]), np.array([present.interval])
        exposures = exposures_of(
            SteadyStates(outlook.timeline, request.node, present.route), amount, interval, effects
        )
        same = judged(exposures, request.targets, amount, interval, 24 * request.hour)
    now = outlook.timeline.values([request.node], effects, np.array([outlook.timeline.now]))
    figures: dict[str, Any] = dict(same[0]) if same else {"amount": present.amount}
    return Current(
        **figures,
        into=request.model.states[present.route.state].name,
        infusion=_length(present.route),
        basis=present.basis,
        last_dose=present.last,
        last_dose_clock=outlook.chart.text(present.last),
        concentration=interval_of(now.ravel()),
    )


def _sample(
    case: Case, best: Regimen, plan: NextDose | None, current: Current | None
) -> tuple[NextSample | None, float]:
    """Under the plan; without one, as if the present regimen went on, or else the most probable one began."""
    outlook, request = case.outlook, case.outlook.request
    regimen, whose = best, "of the new regimen" if plan else "from now, were the most probable regimen given"
    if not plan and current and current.interval and case.present:
        outlook, whose = (
            replace(outlook, route=case.present.route),
            "from now, if the present regimen goes on",
        )
        regimen = replace(best, amount=current.amount, interval=current.interval)
    start, first = (plan.time, plan.amount) if plan else (case.earliest(regimen), regimen.amount)
    future = outlook.doses(start, first, regimen, sampled_doses(regimen.interval, request.hour))
    exposures = case.steady(best, case.lasting)[[MEASURES.index(name) for name in request.targets]]
    return next_sample(outlook, future, regimen.interval, exposures, whose)
