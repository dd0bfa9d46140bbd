"""One patient, from the chart to the advice."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kinfold import jit
from kinfold.analyses.dosing import chart_guards
from kinfold.analyses.dosing import guards as checks
from kinfold.analyses.dosing.averaging import weights_by
from kinfold.analyses.dosing.case import Case
from kinfold.analyses.dosing.decisions import judged, lowest_sufficient, most_probable
from kinfold.analyses.dosing.members import Member, members_of, mixture_of
from kinfold.analyses.dosing.next_dose import Outlook
from kinfold.analyses.dosing.records import Advice, Covariate, Guard
from kinfold.analyses.dosing.regimens import candidates, present_regimen
from kinfold.analyses.dosing.request import Request
from kinfold.analyses.dosing.surprises import level_guards
from kinfold.data.ward import Chart
from kinfold.estimate.individual.mixture import support_of

# The reader's warnings that the guards and the covariates' ages repeat.
_REPEATED = re.compile("is outside the model's range|and is filled with the subject's")


def advise(charts: Sequence[Chart], request: Request, machine: jit.Machine) -> tuple[Advice, Case]:
    """`charts` are the patient's rows as each of `request.every` reads them."""
    members = members_of(charts, request, machine)
    first, chart = members[0], charts[0]
    given, route, into = first.given, first.route, request.model.states[first.route.state].name
    present = present_regimen(given, request)
    amounts, intervals, warnings = candidates(chart, route, request)
    grid = np.repeat(amounts, len(intervals)), np.tile(intervals, len(amounts))

    weights = weights_by([support_of(each.patients, 0, each.cloud) for each in members], request.weighting)
    mixture = mixture_of(members, weights, *grid)
    regimens = judged(mixture.exposures, request.targets, *grid, 24 * request.hour)
    best = most_probable(regimens, present.interval if present else None)
    unbounded = all(math.isinf(target.high) for target in request.targets.values())
    lowest = lowest_sufficient(regimens, request.min_probability) if unbounded else None

    outlook = Outlook(
        replace(request, model=first.request.model), chart, first.timeline, route, mixture.coming
    )
    case = Case(outlook, given, present, amounts, mixture.lasting)
    current = case.current(regimens, mixture.judged)
    guards = [
        *_member_guards(members, weights.tolist(), best.interval / request.hour),
        *checks.change_guards(request, best, present, chart.now, into),
        *checks.candidate_guards(request, best, lowest, regimens, into),
        *chart_guards.dose_guards(request, chart, given, present, best),
        *chart_guards.running_guards(request, chart, given, current),
    ]
    shortfall, plan = checks.shortfall(request, best, regimens), None
    if not shortfall and not any(guard.objects for guard in guards):
        plan = case.plan(best)
        guards += checks.rate_guards(request, plan, given, route) if plan else [checks.HOLD]
    excess = [] if plan else list(checks.excess_guards(current))
    sample, error = case.sample(
        best, plan, urgent=bool(excess) or any(each.kind == "level" and each.objects for each in guards)
    )
    guards += [*excess, *checks.error_guards(error)]
    reasons = [*(guard.message for guard in guards if guard.objects), *shortfall]
    read = dict.fromkeys(
        each
        for member in members
        for each in member.reach.of_concern(member.chart.warnings)
        if not _REPEATED.search(each)
    )
    outside = dict.fromkeys(each.outside for member in members for each in member.reach.subjects.values())
    names = [each.model.name for each in request.every]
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
        warnings=[*warnings, *read],
        extrapolated=request.extrapolate and any(guard.kind == "range" for guard in guards),
        outside="; ".join(outside) or None,
        at=chart.now,
        clock=chart.text(chart.now),
        into=into,
        infusion=route.length,
        covariates=_covariates(members),
        levels=int(first.patients.counts[0]),
        effective_size=float(min(each.cloud.effective_size for each in members)),
        weights=dict(zip(names, weights.tolist(), strict=True)) if request.others else None,
    )
    return advice, case


def _member_guards(members: Sequence[Member], weights: Sequence[float], hours: float) -> list[Guard]:
    """Those that each model has of its own. `hours` is the interval of the most probable regimen."""

    def named(member: Member, guards: Iterable[Guard]) -> Iterator[Guard]:
        name = member.request.model.name
        for guard in guards:
            own = replace(
                guard, message=f"Model {name}: {guard.message}", details={**guard.details, "model": name}
            )
            yield own if len(members) > 1 and guard.kind != "level_in_infusion" else guard

    levels = [level_guards(member) for member in members]
    # A level that only some models cannot produce is what takes their weight away.
    doubted = sum(w for w, own in zip(weights, levels, strict=True) if any(g.objects for g in own)) >= 0.5
    found: list[Guard] = []
    for member, weight, own in zip(members, weights, levels, strict=True):
        request = member.request
        found += [
            *member.route_guards,
            *named(member, (replace(guard, objects=guard.objects and doubted) for guard in own)),
            *named(member, checks.range_guards(request, member.chart.events, member.reach)),
            *named(member, checks.draw_guards(member.cloud)),
            *chart_guards.covariate_guards(request, member.chart, hours * request.hour),
            *named(member, checks.model_guards(request) if weight else ()),
        ]
    return list({guard.message: guard for guard in found}.values())


def _covariates(members: Sequence[Member]) -> dict[str, Covariate]:
    found: dict[str, Covariate] = {}
    for member in members:
        now, factor = member.chart.now, members[0].request.hour / member.request.hour
        for name, each in member.chart.covariates.items():
            ages = (now - each.stated) * factor, (now - each.since) * factor
            covariate = Covariate(each.value, each.unit, *ages)
            if written := member.chart.events.table_unit(name):
                value = float(f"{float(each.value) / written[1]:.12g}")
                covariate = replace(covariate, table_value=value, table_unit=written[0])
            found.setdefault(name, covariate)
    return found
