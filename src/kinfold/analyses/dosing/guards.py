"""What stands in the way of a recommendation, or should be read beside it, other than the levels."""

import math
from collections.abc import Iterator, Sequence

from kinfold.analyses.dosing.records import MOST_ERROR, Current, Guard, NextDose, Regimen
from kinfold.analyses.dosing.regimens import Given, Present
from kinfold.analyses.dosing.request import Request, number, percent
from kinfold.data import Events
from kinfold.diagnostics.extrapolation import Reach
from kinfold.engine.structure import structure_of
from kinfold.estimate.individual import Cloud
from kinfold.estimate.individual.cloud import ENOUGH
from kinfold.model.formulations import varies_between_patients
from kinfold.simulation.timeline import Route
from kinfold.simulation.validity import limit_warning

_NOTABLE_CHANGE = 1.5

HOLD = Guard(
    "hold",
    True,
    "The level is not expected to fall to the new trough within 60 intervals. Hold the dose and measure "
    "again.",
)


def range_guards(request: Request, events: Events, reach: Reach) -> Iterator[Guard]:
    """Of every row so far: the posterior rests on the earlier ones too."""
    objects = not request.extrapolate
    way_out = "To dose all the same, give --extrapolate." if objects else "--extrapolate was given."
    for limit in reach.support.broken:
        value = limit.values[limit.outside][-1]
        details = {"name": limit.name, "value": value if isinstance(value, str) else float(value)}
        if limit.kind != "combination" and not isinstance(limit.held[0], str):
            details |= {"low": limit.held[0], "high": limit.held[1]}
        message = limit_warning(limit, events)
        if limit.kind in ("stated", "defined"):
            unit, factor = events.table_unit(limit.name) or (limit.unit, 1)
            ends = (f"{float(end) / factor:.{6 if factor == 1 else 4}g}" for end in limit.held)
            message = (
                f"{limit.name} {'is' if value == limit.values[-1] else 'was'} {number(value / factor, 4)}, "
                f"outside the model's range of {' to '.join(ends)}{f' {unit}' if unit else ''}."
            )
        yield Guard("range", objects, f"{message} {way_out}", details)
    yield from (Guard("unchecked", False, sentence) for sentence in reach.support.unchecked)
    for beyond in reach.subjects.values() if request.carries_uncertainty else ():
        message = "The probabilities and intervals include the uncertainty of the model's parameters."
        if own := beyond.typical_auc:
            message += (
                f" Alone, and before any level, it puts the typical AUC at {own.lower:.2f} to "
                f"{own.upper:.2f} times its estimate (90%)."
            )
        yield Guard("uncertainty", False, message, own or {})
    yield from (Guard("uncertainty", False, sentence) for sentence in reach.remarks)


def draw_guards(cloud: Cloud) -> Iterator[Guard]:
    if cloud.effective_size < ENOUGH:
        message = (
            f"The posterior has {cloud.effective_size:,.0f} effective draws, and probabilities need "
            f"{ENOUGH:,}. Check the levels, or leave the oldest out with --where."
        )
        yield Guard("draws", True, message, {"effective_size": float(cloud.effective_size)})


def error_guards(error: float) -> Iterator[Guard]:
    if error > MOST_ERROR:
        message = (
            f"The model's residual error is {error:.0%} at the coming levels. Above {MOST_ERROR:.0%}, a "
            "level says little about the patient."
        )
        yield Guard("residual_error", False, message, {"error": error})


def model_guards(request: Request) -> Iterator[Guard]:
    equations = request.model.equations
    if not varies_between_patients(request.model):
        message = (
            "The model has no variability between patients, so the levels are not used and it is never in "
            "doubt."
        )
        yield Guard("no_variability", False, message)
    if structure_of(equations).reads_clock:
        yield Guard(
            "time", False, "The model changes with time, and the steady state is for the model as it is now."
        )
    if any(level is not None and level == equations.dose_level for level in equations.effect_levels):
        message = (
            "Effects that vary from dose to dose are drawn once for all coming doses. Where the drug "
            "accumulates, that widens the intervals."
        )
        yield Guard("occasions", False, message)


def change_guards(
    request: Request, best: Regimen, present: Present | None, now: float, into: str
) -> Iterator[Guard]:
    """After a single dose there is no daily dose, and only a rise in the amount is judged."""
    if present is None or best.probability < min(max(request.min_probability, 1e-9), 0.01):
        return
    ratio = best.amount / present.amount * ((present.interval or best.interval) / best.interval)
    # A dose that has been held past its interval, as at the end of an induction, has already come down.
    fall = min(present.interval / max(now - present.last, 1e-9), 1) / ratio if present.interval else 0
    change = max(ratio, fall) * (1 - 1e-9)
    if change > min(_NOTABLE_CHANGE, request.max_change):
        objects = change > request.max_change
        message = (
            f"The most probable regimen, {request.regimen(best, into)}, has {number(ratio)} times "
            f"{'the present daily dose' if present.interval else 'the amount of the only dose so far'}."
        )
        advice = (
            f" That is past the limit of a factor of {request.max_change:g}: check the inputs, then raise "
            "--max-change."
        )
        yield Guard("change", objects, message + advice * objects, {"ratio": ratio})


def rate_guards(request: Request, plan: NextDose, given: Given, route: Route) -> Iterator[Guard]:
    """An infusion's length that nobody chose for this amount."""
    rates = [
        amount / own.infusion for amount, own in zip(given.amounts, given.routes, strict=True) if own.infusion
    ]
    if request.infusion is None and route.infusion and rates:
        ratio = float(plan.amount / route.infusion / max(rates))
        if ratio > _NOTABLE_CHANGE:
            message = (
                f"The infusion takes {request.span(route.infusion)}, as the last did, which is "
                f"{number(ratio)} times as fast as any so far. Check the drug's highest rate, and give "
                "--infusion."
            )
            yield Guard("rate", False, message, {"ratio": ratio})


def excess_guards(current: Current | None) -> Iterator[Guard]:
    """That nothing is recommended must not be taken to mean that nothing need change."""
    if current and current.above and current.above > 0.5:
        message = (
            "The present regimen should not simply go on: it is above the target with a probability of "
            f"{percent(current.above)}."
        )
        yield Guard("excess", False, message, {"above": current.above})


def candidate_guards(
    request: Request, best: Regimen, lowest: Regimen | None, regimens: Sequence[Regimen], into: str
) -> Iterator[Guard]:
    dailies = [regimen.daily for regimen in regimens]
    if lowest is not None and best.daily > lowest.daily * (1 + 1e-9):
        message = (
            "No target has an upper end, so more drug is always more probable, however toxic. Give an upper "
            f"limit. The lowest dose that reaches --min-probability is {request.regimen(lowest, into)}, with "
            f"{percent(lowest.probability)}."
        )
        yield Guard("open_target", True, message)
    elif all(target.low <= 0 for target in request.targets.values()):
        enough = (r for r in regimens if r.probability >= request.min_probability)
        message = (
            "No target has a lower end, so less drug is always more probable, whether it works or not. "
            "Give a lower limit."
        )
        yield Guard("open_target", any(r.daily > best.daily * (1 + 1e-9) for r in enough), message)
    elif not math.isclose(min(dailies), max(dailies)) and 0 < best.probability < 0.99:
        for side, edge in (("highest", max(dailies)), ("lowest", min(dailies))):
            if math.isclose(best.daily, edge):
                message = (
                    f"The most probable regimen has the {side} daily dose among the candidates. One beyond "
                    "them may do better."
                )
                yield Guard("edge", False, message, {"side": side})


def shortfall(request: Request, best: Regimen, regimens: Sequence[Regimen]) -> list[str]:
    """Why no candidate is probable enough, if none is."""
    if best.probability >= max(request.min_probability, 1e-9):
        return []
    if all(regimen.below > 0.5 for regimen in regimens):
        cause = "All are probably too low: try larger amounts or shorter intervals."
    elif all(regimen.above > 0.5 for regimen in regimens):
        cause = "All are probably too high: try smaller amounts or longer intervals."
    else:
        cause = "Another level, other candidates or a wider target may help."
    # Rounded as in the table, unless it would then read as the probability that was asked for.
    rounds_up = round(best.probability, 2) >= request.min_probability
    reached = percent(math.floor(100 * best.probability) / 100 if rounds_up else best.probability)
    wanted = (
        f"a probability of {100 * request.min_probability:g}%" if request.min_probability else "any chance"
    )
    return [f"No candidate has {wanted} of meeting the target; the highest is {reached}. {cause}"]
