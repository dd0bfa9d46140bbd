"""The whole reduction: search, write, and check what was written."""

from dataclasses import dataclass, replace

from kinfold.analyses.pbpk.lumping import remarks
from kinfold.analyses.pbpk.lumping.allometry import check_allometry, size_factor
from kinfold.analyses.pbpk.lumping.amounts import in_amounts
from kinfold.analyses.pbpk.lumping.balance import Balance
from kinfold.analyses.pbpk.lumping.checking import Reader, Written, check_reference, check_written, read_back
from kinfold.analyses.pbpk.lumping.choosing import Request, choose, prepare
from kinfold.analyses.pbpk.lumping.formulas import Formulas
from kinfold.analyses.pbpk.lumping.keeping import Kept, kept_of
from kinfold.analyses.pbpk.lumping.partitions import Lump
from kinfold.analyses.pbpk.lumping.rates import rate_of
from kinfold.analyses.pbpk.lumping.roles import names_for, role_of
from kinfold.analyses.pbpk.lumping.scenario import Pairs, Scenario, pairs_at_values, read_by, solve
from kinfold.analyses.pbpk.lumping.scoring import Score
from kinfold.analyses.pbpk.lumping.search import Ranking
from kinfold.analyses.pbpk.lumping.writing import text_of
from kinfold.analyses.pbpk.terms import Anatomy
from kinfold.errors import AnalysisError, InputError
from kinfold.model import Model
from kinfold.model.lines import Expression


@dataclass(frozen=True)
class Reduced:
    # With amounts in place of concentrations, and the user's names for its states.
    full: Model
    labels: list[str]
    scenario: Scenario
    request: Request
    pairs: Pairs
    balance: Balance
    # Each size that was tried, and the one that was chosen.
    sizes: list[Ranking]
    ranking: Ranking
    names: dict[Lump, str]
    written: Written
    # Of the written model: over the draws; at the medians; at its values; over its free parameters' draws.
    score: Score
    at_medians: Score
    at_values: Score
    as_fixed: Score
    # Parameters that were free, and are now constants or gone.
    fixed: list[str]
    removed: list[str]
    warnings: list[str]

    @property
    def basis(self) -> str:
        return remarks.basis(self.full, self.scenario, self.pairs)


def reduce_model(model: Model, scenario: Scenario, request: Request, read: Reader) -> Reduced:
    """`read` gives the scenario's table as another model reads it."""
    allometric = size_factor(model, scenario) if request.lumped_rates == "allometry" else None
    try:
        anatomy = Anatomy(model)
    except RecursionError:
        raise InputError(f"A line of model {model.name} is too long to lump. Split it in several.") from None
    labels, (model, warnings) = anatomy.states, in_amounts(anatomy, scenario)
    anatomy = anatomy if model is anatomy.model else Anatomy(model)
    renamed = request.constraints.renamed(dict(zip(labels, anatomy.states, strict=True)))
    request = replace(request, constraints=renamed)
    search, balance, split = prepare(anatomy, scenario, request)
    sizes, ranking = choose(search, request)
    judge, shares, pairs = search.judge, search.judge.shares, search.full.pairs
    partition, medians = ranking.best.partition, search.at_medians.pairs.parameters[0]

    observed = read_by(model, [endpoint.name for endpoint in model.endpoints])
    names = names_for(
        partition, anatomy, labels, request.constraints.imposed(model), observed, search.weights
    )
    merged = [lump for lump in partition if len(lump) > 1]
    roles = [role_of(lump, anatomy, shares, scenario.outputs, search.weights) for lump in merged]
    rates = [
        rate_of(anatomy.fresh(f"k_{names[role.lump]}"), role, shares, scenario, request.seed)
        for role in roles
        if role.has_rate
    ]
    preamble = list(remarks.preamble(model, scenario, pairs, len(partition), request.inverse))

    def write(size: Expression | None, keep_modules: bool = True) -> tuple[Written, Kept]:
        formulas = Formulas(anatomy, shares, names, rates, size)
        own = {name for role in roles for name in role.own}
        kept = kept_of(formulas, own, scenario.outputs, keep_modules=keep_modules)
        text = text_of(formulas, kept, preamble)
        try:
            reduced, events = read_back(text, remarks.checked_ranges(model, scenario), read)
        except AnalysisError:
            # A module may read a table of the user's, and tables are written out.
            if kept.modules:
                return write(size, keep_modules=False)
            raise
        return Written(reduced, events, tuple(names.values()), rates, shares), kept

    written, kept = write(None)
    check_written(written, ranking.best, search)
    if allometric:
        check_allometry(roles, names)
        checked, (written, kept) = written, write(allometric)
        check_reference(written, checked, partition, search)
    score = judge.compare(partition, written.solve(scenario, pairs), search.full)
    at_medians = judge.compare(partition, written.solve(scenario, search.at_medians.pairs), search.at_medians)
    as_fixed = judge.compare(partition, written.solve(scenario, pairs, drawn="free"), search.full)
    own = pairs_at_values(model, scenario, request.seed)
    at_values = judge.compare(partition, written.solve(scenario, own), solve(model, scenario, own))
    warnings += [
        *split,
        *remarks.error_warnings(score, at_values, request.allowed_error),
        *remarks.lump_warnings(shares, names, roles, balance.reached),
        *remarks.rate_warnings(model, rates),
        *remarks.loss_warnings(model, kept, rates, medians),
    ]
    return Reduced(
        model, labels, scenario, request, pairs, balance, sizes, ranking, names, written, score, at_medians,
        at_values, as_fixed, kept.fixed, kept.removed, warnings,
    )  # fmt: skip
