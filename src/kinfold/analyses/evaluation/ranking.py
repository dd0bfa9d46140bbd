"""Models side by side on the levels that all of them forecast, and what to conclude."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.evaluation.accuracy import Ends, mean_over
from kinfold.analyses.evaluation.appraisal import Trial
from kinfold.analyses.evaluation.cohort import Cohort
from kinfold.analyses.evaluation.forecasts import Forecasts
from kinfold.analyses.evaluation.performance import FEWEST_PATIENTS, Performance
from kinfold.data.table import counted
from kinfold.record import Record

# With fewer, even patients who all agree could do so by chance more than once in 20.
_FEWEST_TO_TELL = 6
# The draws behind a score are no more accurate, and a level 0.1% more probable decides nothing.
_LEAST_DIFFERENCE = 1e-3
_VERDICTS = {True: ", and is adequate", False: ", and is not adequate", None: ""}


@dataclass(frozen=True, eq=False)
class Standing(Record):
    """The mean log score, and its paired difference from the first model's, with 95% intervals."""

    score: float
    interval: Ends
    difference: float
    difference_interval: Ends
    # It cannot be told from the first.
    tied: bool
    patients: int
    levels: int


@dataclass(frozen=True, eq=False)
class Method(Record):
    """A way to forecast that is none of the given models."""

    description: str
    standing: Standing
    forecast: Performance
    # By model, its mean weight after a level.
    weights: dict[str, float] | None = None


def standing(cohort: Cohort, own: Forecasts, first: Forecasts) -> Standing:
    """Both have made the same forecasts."""
    step = own.horizon == 1
    patient = cohort.patient[cohort.at(own.row[step])]
    score, *ends = mean_over(own.score[step], patient, cohort.seed)
    difference, lower, upper = mean_over((own.score - first.score)[step], patient, cohort.seed)
    count = len(np.unique(patient))
    tied = count < _FEWEST_TO_TELL or abs(difference) < _LEAST_DIFFERENCE or lower <= 0 <= upper
    return Standing(score, (ends[0], ends[1]), difference, (lower, upper), tied, count, len(patient))


def standings(cohort: Cohort, common: Mapping[str, Forecasts]) -> dict[str, Standing]:
    """Best first."""
    order = sorted(common, key=lambda name: (-np.nansum(common[name].score).round(6), name))
    return {name: standing(cohort, common[name], common[order[0]]) for name in order}


def conclusion(
    trials: Mapping[str, Trial], scores: Mapping[str, Standing], methods: Mapping[str, Method], given: int
) -> Iterator[str]:
    """`given` counts the models, evaluable or not."""
    if not scores:
        yield "No model could be ranked, so none can be advised. The warnings say why."
        return
    records = {name: found for name in scores if (found := trials[name].appraisal.forecast)}
    first, *others = scores
    basis = f"{counted(scores[first].levels, 'level')} of {counted(scores[first].patients, 'patient')}"
    adequate = [name for name in scores if records[name].adequate]
    chosen = adequate[0] if adequate else first
    record, faults = records[chosen], "; ".join(records[first].shortcomings)
    if chosen != first:
        why = f"is not adequate: {faults}" if faults else "has too few patients to be judged"
        yield f"Use {chosen}, the best of the adequate models. {first} scores higher on {basis}, but {why}."
    elif adequate:
        yield f"Use {first}: it is adequate{', and it forecasts best' if others else ''} on {basis}."
    elif faults:
        best = f"The best on {basis} is {first}, but" if others else f"On {basis}, {first} falls short:"
        yield f"No model is shown to be adequate for these patients. {best} {faults}."
    else:
        yield (
            f"There are too few levels to say whether a model is adequate: that takes {FEWEST_PATIENTS} "
            f"patients with two or more measured.{f' On {basis}, {first} forecasts best.' if others else ''}"
        )
    if adequate:
        decided = record.decisions and record.decisions.count
        right = record.decisions.share if record.decisions else 0
        yield (
            f"Given a patient's earlier levels, half of its forecasts are within {record.mdape:.0f}% of the "
            f"next level, and its 90% intervals hold {record.coverage.share:.0%} of them."
            + (f" {right:.0%} rightly say whether it is below, in or above the target." if decided else "")
        )
    if tied := [name for name in others if scores[name].tied]:
        yield f"These levels cannot tell {', '.join(tied)} from {first}."
    elif others:
        yield f"Every other ranked model forecasts clearly worse than {first}."
    if familiar := [name for name in scores if trials[name].familiar]:
        yield f"This is no fair test of {', '.join(familiar)}, whose values were fitted to these patients."
    for name, method in methods.items():
        own, fit = method.standing, _VERDICTS[method.forecast.adequate]
        # It was asked for, or it is news.
        if (
            name == "reestimated"
            or (not own.tied and own.difference > 0)
            or (method.forecast.adequate and not adequate)
        ):
            how = "better" if own.difference > 0 else "worse"
            verb = "cannot be told from" if own.tied else f"forecasts clearly {how} than"
            yield f"{method.description} {verb} {first}{fit}."
    if adequate:
        yield from _cautions(chosen, trials[chosen])
    elif faults and "reestimated" not in methods:
        yield f"Check the units and times. If they are right, try --reestimate {first}."
    if unranked := given - len(scores):
        yield f"{unranked} of the {given} models could not be ranked."


def _cautions(name: str, trial: Trial) -> Iterator[str]:
    own, found = trial.appraisal, []
    if trial.outside.patients:
        found.append(f"its ranges leave out {counted(trial.outside.patients, 'patient')}")
    for column, groups in (own.subgroups or {}).items():
        if poor := [label for label, each in groups.items() if each.forecast and each.forecast.shortcomings]:
            found.append(
                f"it falls short where {column} is {' or '.join(poor)}, as small groups can by chance"
            )
    if own.npde and own.npde.p_value < 0.05:
        found.append(f"the levels differ from its simulations (NPDE, p = {own.npde.p_value:.3f})")
    if trial.checks.model.caveats:
        found.append("`dose` refuses it until its doubtful parts are settled")
    if found:
        yield f"Take care with {name}: {'; '.join(found)}."
