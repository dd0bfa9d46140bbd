"""What the reduced model's file says about its own origin, and what the user is warned of."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kinfold.analyses.pbpk.lumping.constraints import is_concentration
from kinfold.analyses.pbpk.lumping.keeping import Kept
from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.lumping.rates import Rate
from kinfold.analyses.pbpk.lumping.roles import Role
from kinfold.analyses.pbpk.lumping.scenario import Pairs, Scenario, has_priors
from kinfold.analyses.pbpk.lumping.scoring import Score
from kinfold.analyses.pbpk.lumping.shares import Shares
from kinfold.arrays import Flags, Floats
from kinfold.data.table import counted
from kinfold.model import Model, Seen
from kinfold.text import percent, printable

_SAME_VALUE = 0.01
_LARGE_ERROR = 0.5


def basis(model: Model, scenario: Scenario, pairs: Pairs) -> str:
    used, everyone = len(np.unique(pairs.subjects)), len(scenario.subjects)
    subjects = counted(used, "subject") if used == everyone else f"{used:,} of {everyone:,} subjects"
    if pairs.draws == 1:
        values = "the priors' medians" if has_priors(model) else "the model's own values, as it has no priors"
        return f"{subjects} at {values}"
    crossed = "" if len(pairs) == pairs.draws * used else f", in {len(pairs):,} pairs of one of each"
    return f"{subjects} and {pairs.draws:,} draws from the priors{crossed}"


def preamble(model: Model, scenario: Scenario, pairs: Pairs, size: int, inverse: str) -> Iterator[str]:
    schedule = scenario.events.schedule
    yield (
        f"{printable(model.name)}, lumped by kinfold from {len(model.states)} states to {size} with the "
        f"{inverse} inverse. It holds only for doses, times, covariates and priors like those it was "
        "checked on."
    )
    doses = [
        f"{_span(schedule.doses.amount[schedule.doses.state == position], state.unit)} into {state.name}"
        for position, state in enumerate(model.states)
        if position in schedule.doses.state
    ]
    yield (
        f"Checked on {basis(model, scenario, pairs)}; doses of {' and '.join(doses) or 'nothing'}; "
        f"times {_span(schedule.time[scenario.judged], model.time_unit)}."
    )
    facts = [
        f"{each.name} = {value if isinstance(value, str) else _span([value], each.unit)}"
        for each, value in zip(model.covariates, scenario.described_reference(model).values(), strict=True)
    ]
    if facts:
        yield printable(f"The reference subject has {', '.join(facts)}.")


def checked_ranges(model: Model, scenario: Scenario) -> dict[str, Seen]:
    """The covariates' values in the scenario, but no wider than those that the full model was fitted to."""
    seen = dict(model.seen)
    for covariate in model.covariates:
        new = scenario.events.seen[covariate.name]
        old = seen.pop(next((name for name in seen if name.upper() == covariate.name.upper()), ""), new)
        if isinstance(new[0], str) or isinstance(old[0], str):
            seen[covariate.name] = tuple(str(level) for level in new if level in old) or old
        else:
            low, high = max(float(old[0]), float(new[0])), min(float(old[1]), float(new[1]))
            seen[covariate.name] = (low, high) if low <= high else old
    return seen


def error_warnings(score: Score, at_values: Score, tolerance: float) -> Iterator[str]:
    if score.error > tolerance:
        yield f"The mean error of {percent(score.error)} is above the tolerance of {percent(tolerance)}."
    elif at_values.error > max(tolerance, 2 * score.error):
        yield (
            f"At the model's own values, the mean error is {percent(at_values.error)}. To choose lumps that "
            "suit those values, move the priors to them or remove the priors."
        )
    elif score.max_error > _LARGE_ERROR:
        yield f"The mean error is small, but at some time and draw the error is {percent(score.max_error)}."


def lump_warnings(
    shares: Shares, names: Mapping[Lump, str], roles: Sequence[Role], reached: Flags
) -> Iterator[str]:
    for role in roles:
        name = names[role.lump]
        if idle := [shares.model.states[state].name for state in role.lump if not reached[state]]:
            yield f"No dose in the table reaches {', '.join(idle)}, so {name} is unchecked for doses that do."
        if not shares.equal and not shares.follow_capacities(role.lump):
            cause = (
                "are not at one concentration"
                if all(shares.capacities[state] for state in role.lump)
                else "do not all have a capacity, such as v in q * state / v"
            )
            yield (
                f"The members of {name} {cause}. Their shares come from their AUCs in the reference subject, "
                "and do not fully follow other parameter values, covariates or routes."
            )
        if is_concentration(shares.model.states[role.lump[0]].unit):
            yield f"{name} is a sum of concentrations, which is an amount only if they share one volume."
        if len(role.pooled) > 1:
            yield (
                f"{', '.join(role.pooled)} stay free, but act together in the flow into {name}. "
                "Fix all but one of them before a fit."
            )


def rate_warnings(model: Model, rates: Sequence[Rate]) -> Iterator[str]:
    with_prior = {parameter.name for parameter in model.parameters if parameter.prior}
    for rate in rates:
        if rate.is_poorly_lognormal:
            yield (
                f"The prior of {rate.name} is a poor summary: the delta method gives a median of "
                f"{rate.median:.3g} and a CV of {rate.cv:.0%}, but draws give {rate.sampled_median:.3g} "
                f"and {rate.sampled_cv:.0%}."
            )
        without = [name for name in rate.replaces if name not in with_prior]
        if 0 < len(without) < len(rate.replaces):
            yield f"{rate.name} has no prior, since there is none on {', '.join(without)}."
        if rate.shared:
            yield (
                f"The lump shares {', '.join(rate.shared)} with the rest of the model. That stays in its "
                f"efflux beside {rate.name}, whose prior covers only {', '.join(rate.replaces)}."
            )


def loss_warnings(model: Model, kept: Kept, rates: Sequence[Rate], medians: Floats) -> Iterator[str]:
    for line in kept.lost_orders:
        yield f"'{line.text}' is left out, as it orders merged states."
    for name in kept.idle_effects:
        yield f"The random effect {name} acted only within a lump, and now does nothing. Remove it."
    if model.uncertainty:
        yield "The fit's uncertainty is not carried over. Fit the reduced model to get its own."
    held = set(kept.fixed).difference(*(rate.replaces for rate in rates))
    moved = [
        parameter.name
        for parameter, median in zip(model.parameters, medians, strict=True)
        if parameter.name in held and abs(parameter.value - median) > _SAME_VALUE * abs(median)
    ]
    if moved:
        yield f"Fixed at the model's value, which is not the prior's median: {', '.join(moved)}."


def _span(values: ArrayLike, unit: str | None) -> str:
    low, high = np.min(values), np.max(values)
    return (f"{low:g}" if low == high else f"{low:g} to {high:g}") + (f" {unit}" if unit else "")
