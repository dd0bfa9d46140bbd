"""Everything that is said of several models together."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kinfold.analyses.evaluation.appraisal import Trial
from kinfold.analyses.evaluation.cohort import Cohort
from kinfold.analyses.evaluation.forecasts import Forecasts, combined, shared
from kinfold.analyses.evaluation.performance import performance
from kinfold.analyses.evaluation.ranking import Method, Standing, standing, standings
from kinfold.estimate.individual.mixture import Scheme

_COMBINATIONS = {
    "averaging": "Averaging the ranked models for each patient",
    "selection": "Selecting one of the ranked models for each patient",
}


@dataclass(frozen=True, eq=False)
class Comparison:
    cohort: Cohort
    trials: Mapping[str, Trial]
    # Of the ranked models, best first.
    scores: dict[str, Standing] = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)
    # Of the methods.
    forecasts: dict[str, Forecasts] = field(default_factory=dict)

    def with_method(
        self, name: str, description: str, forecasts: Forecasts, weights: dict[str, float] | None = None
    ) -> "Comparison":
        ranked = [found for each in self.scores if (found := self.trials[each].forecasts)]
        own, first, *_ = shared([forecasts, *ranked])
        method = Method(
            description, standing(self.cohort, own, first), performance(self.cohort, forecasts), weights
        )
        added = self.methods | {name: method}, self.forecasts | {name: forecasts}
        return Comparison(self.cohort, self.trials, self.scores, *added)


def compare(cohort: Cohort, trials: Mapping[str, Trial], scheme: Scheme) -> Comparison:
    made = {n: t.forecasts for n, t in trials.items() if t.forecasts and (t.forecasts.horizon == 1).any()}
    common = shared(list(made.values())) if made else []
    if not common or not (common[0].horizon == 1).any():
        return Comparison(cohort, trials)
    found = Comparison(cohort, trials, standings(cohort, dict(zip(made, common, strict=True))))
    for name, description in _COMBINATIONS.items() if len(made) > 1 else ():
        mixed, weights = combined(common, scheme, select=name == "selection")
        informed = weights[:, mixed.horizon == 0]
        means = informed.mean(1) if informed.size else np.full(len(made), 1 / len(made))
        found = found.with_method(name, description, mixed, dict(zip(made, means.tolist(), strict=True)))
    return found
