"""One patient's advice in words, the same for a terminal and a page."""

import math
from collections.abc import Iterator, Mapping, Sequence

from kinfold.analyses.dosing.records import MEASURES, Advice, Covariate, Regimen
from kinfold.analyses.dosing.request import Request, number, percent
from kinfold.record import Interval

NOTICE = "kinfold is not a certified medical device. A qualified clinician must check every dose."


def models(request: Request) -> str:
    names = ", ".join(each.model.name for each in request.every)
    return f"{names} ({weighting(request.weighting)})" if request.others else names


def weighting(scheme: str) -> str:
    return "the best for each patient" if scheme == "select" else f"averaged by {scheme} weights"


def weights(by_model: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} {percent(own) if 0 < own < 1 else f'{own:.0%}'}" for name, own in by_model.items()
    )


def verdict(request: Request, advice: Advice) -> str:
    if advice.best is None:
        return "Not dosed: the rows cannot be used."
    if not advice.recommended:
        excess = any(guard.kind == "excess" for guard in advice.guards)
        return "No recommendation." + " The present regimen is probably too high." * excess
    return (
        f"Recommended{' by extrapolation' * advice.extrapolated}: "
        f"{request.regimen(advice.best, advice.into)} "
        f"{_route(request, advice.into, advice.infusion)}; probability {percent(advice.best.probability)}."
    )


def facts(request: Request, advice: Advice, brief: bool = False) -> Iterator[tuple[str, str]]:
    """Labels and sentences. `brief` puts the reason and the warnings first."""
    if brief:
        yield from (("Reason", sentence) for sentence in objections(advice))
        yield from (("Warning", sentence) for sentence in cautions(advice))
    if advice.at is None:
        return
    unit = request.unit_of("trough") or ""
    if plan := advice.next_dose:
        text = f"{request.amount(plan.amount, advice.into)} at {_moment(request, plan.time, plan.clock)}"
        text += f", in {request.span(plan.wait)}" if plan.wait else ", now"
        text += f"; held for {request.span(plan.held)} while the level falls" * (plan.held > 0)
        yield "Next dose", text + "; this one dose is larger, as the level is low" * plan.loading
        needed = plan.time_to_steady_state
        reach = (
            f"{request.span(needed)} after that dose" if needed else "only after hundreds of doses, if at all"
        )
        yield "Steady state", f"troughs are within 10% of it {reach}"
    if sample := advice.next_sample:
        yield "Next sample", f"{_moment(request, sample.time, sample.clock)}, {sample.when}"
    levels = f"{advice.levels or 'no'} level{'s' * (advice.levels != 1)}"
    now = f"{_moment(request, advice.at, advice.clock)}, with {levels}"
    if current := advice.current:
        yield "Now", f"{now}; {request.output} is {spread(current.concentration)} {unit}"
        text = request.amount(current.amount, current.into)
        text += f" every {request.span(current.interval)}" if current.interval else ""
        text += f" {_route(request, current.into, current.infusion)} ({current.basis})"
        if current.probability is not None and current.below is not None and current.above is not None:
            within, below, above = map(percent, (current.probability, current.below, current.above))
            text += f": {within} within, {below} below, {above} above"
        yield "So far", text
    else:
        yield "Now", f"{now} and no dose yet"
    if advice.weights:
        yield "Weights", weights(advice.weights)
    if advice.covariates:
        yield "Covariates", ", ".join(_covariate(request, *each) for each in advice.covariates.items())


def objections(advice: Advice) -> list[str]:
    """The sentences of `reason`, a guard's apart from another's."""
    messages = [guard.message for guard in advice.guards if guard.objects]
    rest = (advice.reason or "").removeprefix(" ".join(messages)).strip()
    return [*messages, *filter(None, [rest])]


def cautions(advice: Advice) -> list[str]:
    return [*(guard.message for guard in advice.guards if not guard.objects), *advice.warnings]


def leading(advice: Advice, count: int) -> list[Regimen]:
    """Where more drug is always more probable, the highest doses are not the ones to show."""
    if lowest := advice.lowest:
        enough = (each for each in advice.regimens if each.daily >= lowest.daily)
        first = advice.best if advice.recommended else lowest
        return sorted(enough, key=lambda r: (r is not first, r.daily, -r.probability))[:count]
    return sorted(
        advice.regimens, key=lambda r: (r is not advice.best, -round(r.probability, 9), r.daily, r.amount)
    )[:count]


def regimen_table(
    request: Request, advice: Advice, regimens: Sequence[Regimen]
) -> tuple[list[str], list[list[str]]]:
    first = (
        ("Candidates" if advice.lowest else "Most probable")
        if advice.recommended
        else "Candidates, none recommended"
    )
    rows = [
        [
            request.regimen(each, advice.into),
            *map(percent, (each.probability, each.below, each.above)),
            *(spread(each.exposure[name]) for name in MEASURES),
        ]
        for each in regimens
    ]
    return [first, "within", "below", "above", *(f"{name} (95%)" for name in MEASURES)], rows


def spread(interval: Interval) -> str:
    if not math.isfinite(interval.median):
        return "no steady state"
    upper = number(interval.upper) if math.isfinite(interval.upper) else "unbounded"
    return f"{number(interval.median)} ({number(interval.lower)} to {upper})"


def _route(request: Request, into: str | None, infusion: float | None) -> str:
    if infusion:
        return f"into {into} over {request.span(infusion)}"
    sudden = infusion == 0 and any(state.observed for state in request.model.states if state.name == into)
    return f"into {into}{' as a bolus' * sudden}"


def _moment(request: Request, time: float, clock: str | None) -> str:
    return clock or f"time {number(time, 6)} {request.model.time_unit or 'h'}"


def _covariate(request: Request, name: str, own: Covariate) -> str:
    text = f"{own.value if isinstance(own.value, str) else number(own.value, 4)} {own.unit or ''}".rstrip()
    if own.table_value is not None:
        text = f"{number(own.table_value, 4)} {own.table_unit} = {text}"
    if own.assumed:
        return f"{name} {text} (assumed)"
    ageless = name.upper() in ("AGE", "SEX")
    return f"{name} {text}" + ("" if ageless else f" ({_age(request, own.age, own.unchanged)})")


def _age(request: Request, age: float, unchanged: float) -> str:
    if age:
        return f"{request.span(age)} old"
    return f"the same for {request.span(unchanged)}" if unchanged else "new"
