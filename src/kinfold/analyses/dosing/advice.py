"""One patient, from the chart to the advice."""

import math
import re

import numpy as np

from kinfold import jit
from kinfold.analyses.dosing import guards as checks
from kinfold.analyses.dosing.case import Case
from kinfold.analyses.dosing.decisions import judged, lowest_sufficient, most_probable
from kinfold.analyses.dosing.draws import with_new_occasions
from kinfold.analyses.dosing.exposures import posterior_exposures
from kinfold.analyses.dosing.next_dose import Outlook
from kinfold.analyses.dosing.records import Advice, Covariate
from kinfold.analyses.dosing.regimens import candidates, chosen_route, doses_given, present_regimen
from kinfold.analyses.dosing.request import Request
from kinfold.analyses.dosing.surprises import level_guards
from kinfold.data.ward import Chart
from kinfold.estimate.individual import Patients, find_peaks, posterior_of
from kinfold.simulation.steady import SteadyStates
from kinfold.simulation.timeline import Timeline

# The reader's warnings that the guards and the covariates' ages repeat.
_REPEATED = re.compile("is outside the model's range|and is filled with the subject's")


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
    exposures, draws, lasting = posterior_exposures(states, request, patients, cloud, *grid)
    regimens = judged(exposures, request.targets, *grid, day)
    best = most_probable(regimens, present.interval if present else None)
    unbounded = all(math.isinf(target.high) for target in request.targets.values())
    lowest = lowest_sufficient(regimens, request.min_probability) if unbounded else None

    effects, into = (
        with_new_occasions(timeline, patients, 0, lasting, request.seed),
        model.states[route.state].name,
    )
    case = Case(Outlook(request, chart, timeline, route, effects), given, present, amounts, lasting)
    current = case.current(regimens, draws)
    guards += [
        *level_guards(case.outlook, patients, cloud, given),
        *checks.range_guards(request, patients),
        *checks.draw_guards(cloud),
        *checks.change_guards(request, best, present, chart.now, into),
    ]
    shortfall, plan = checks.shortfall(request, best, regimens), None
    if not shortfall and not any(guard.objects for guard in guards):
        plan = case.plan(best)
        guards += checks.rate_guards(request, plan, given, route) if plan else [checks.HOLD]
    excess = [] if plan else list(checks.excess_guards(current))
    sample, error = case.sample(
        best, plan, urgent=bool(excess) or any(each.kind == "level" for each in guards)
    )
    covariates = {
        name: Covariate(each.value, each.unit, chart.now - each.stated, chart.now - each.since)
        for name, each in chart.covariates.items()
    }
    guards += [
        *excess,
        *checks.candidate_guards(request, best, lowest, regimens, into),
        *checks.age_guards(request, chart, covariates, present, best.interval),
        *checks.model_guards(request, error),
    ]
    reasons = [*(guard.message for guard in guards if guard.objects), *shortfall]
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
        warnings=[*warnings, *(each for each in chart.warnings if not _REPEATED.search(each))],
        extrapolated=request.extrapolate and any(guard.kind == "range" for guard in guards),
        at=chart.now,
        clock=chart.text(chart.now),
        into=into,
        infusion=route.length,
        covariates=covariates,
        levels=int(patients.counts[0]),
        effective_size=float(cloud.effective_size),
    )
    return advice, case
