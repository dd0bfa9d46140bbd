"""From a request to the partition that meets it."""

import math
from dataclasses import dataclass
from typing import Literal

from kinfold.analyses.pbpk.lumping.balance import Balance, balance_of
from kinfold.analyses.pbpk.lumping.constraints import Constraints, allowed_by, check_size
from kinfold.analyses.pbpk.lumping.scenario import Scenario, pairs_for, solve
from kinfold.analyses.pbpk.lumping.scoring import Criterion, Judge
from kinfold.analyses.pbpk.lumping.search import Ranking, Search
from kinfold.analyses.pbpk.lumping.shares import shares_of
from kinfold.analyses.pbpk.terms import Anatomy
from kinfold.errors import AnalysisError, InputError

# The default tolerance for choosing a size, and the error that is warned of where the user chose it.
_TO_CHOOSE, _TO_WARN = 0.01, 0.05


@dataclass(frozen=True)
class Request:
    constraints: Constraints
    states: int | None = None
    inverse: Literal["weighted", "moore-penrose"] = "weighted"
    criterion: Criterion = "amounts"
    lumped_rates: Literal["physiology", "allometry"] = "physiology"
    tolerance: float | None = None
    draws: int | None = None
    seed: int = 1

    @property
    def allowed_error(self) -> float:
        return self.tolerance or (_TO_CHOOSE if self.searches and not self.states else _TO_WARN)

    @property
    def searches(self) -> bool:
        """Whether there is more to do than to impose lumps."""
        return any((not self.constraints.merge, self.constraints.only_together, self.states, self.tolerance))


def prepare(anatomy: Anatomy, scenario: Scenario, request: Request) -> tuple[Search, Balance, list[str]]:
    """With the warnings."""
    model, constraints = anatomy.model, request.constraints
    pairs = pairs_for(model, scenario, request.draws, request.seed)
    at_medians = solve(model, scenario, pairs_for(model, scenario, 1, request.seed))
    for name, column in zip(scenario.outputs, at_medians.reciprocals.T, strict=True):
        if not column.any():
            raise InputError(
                f"{name} is 0 or undefined at every time of {scenario.events.name}, so no error can be "
                "measured. Give a dose that reaches it, and times after the dose."
            )
    balance = balance_of(model, scenario, at_medians)
    allowed, warnings = allowed_by(constraints, anatomy, scenario, balance, searching=request.searches)
    check_size(allowed, model, balance, request.states)
    medians = at_medians.pairs.parameters[:1]
    followers = frozenset(anatomy.followers().difference(*allowed.merging))
    shares = shares_of(anatomy, scenario, balance, medians, request.inverse == "moore-penrose", followers)
    full = solve(model, scenario, pairs) if pairs.draws > 1 else at_medians
    pads = request.states is None and allowed.smallest < allowed.largest
    weights = shares.at(scenario, medians)[0][:, 0]
    search = Search(Judge(shares, allowed, scenario), request.criterion, full, at_medians, weights, pads)
    return search, balance, warnings


def choose(search: Search, request: Request) -> tuple[list[Ranking], Ranking]:
    """Each size that was tried, and the chosen one. One size beyond it shows what another state gains."""
    allowed, tolerance = search.judge.allowed, request.allowed_error
    if request.states or (allowed.smallest == allowed.largest and not request.tolerance):
        ranking = search.rank(request.states or allowed.smallest)
        if math.isinf(ranking.best.error):
            raise AnalysisError("No allowed model of that size could be solved. Keep more states.")
        return [ranking], ranking
    tried: list[Ranking] = []
    for size in range(allowed.smallest, min(allowed.largest + 1, len(search.weights))):
        tried.append(search.rank(size))
        if len(tried) > 1 and tried[-2].best.error <= tolerance:
            break
    for ranking in tried:
        if ranking.best.error <= tolerance:
            return tried, ranking
    best = min((ranking.best for ranking in tried), key=lambda score: score.error)
    raise AnalysisError(
        f"No reduction is within the tolerance of {tolerance:g}. The least mean error is {best.error:.3g}, "
        f"with {len(best.partition)} states. Raise --tolerance, or give --states or other constraints."
    )
