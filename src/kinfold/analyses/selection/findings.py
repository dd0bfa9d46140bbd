"""Everything that is said of a finished search besides its steps, and the warnings that follow from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.analyses.selection.allometry import Allometry, weight_treatments
from kinfold.analyses.selection.design import (
    STRONG_CORRELATION,
    Correlated,
    Precision,
    attainable_precision,
    correlations,
)
from kinfold.analyses.selection.inclusion import Stability
from kinfold.analyses.selection.rivals import Comparison, compare_forms
from kinfold.analyses.selection.stepwise import Selection
from kinfold.analyses.selection.typical import Typical
from kinfold.model.scales import scale_of
from kinfold.parallel import Workers

# An exponent must be this many standard errors from 0 to pass 7.88 four times in five.
_DETECTABLE = 3.65
# From 0.8 to 1.25.
_WIDE_FOLD = 1.25**2
_MOST_DOUBTFUL_CODES = 10
# As a share of the highest value.
_APART = 0.1


@dataclass(frozen=True)
class Findings:
    selection: Selection
    typical: Typical
    comparisons: list[Comparison]
    allometry: list[Allometry]
    prior_sd: float
    precision: list[Precision]
    correlated: list[Correlated]
    stability: Stability | None
    warnings: list[str]


def findings_of(
    selection: Selection,
    typical: Typical,
    prior_sd: float,
    stability: Stability | None,
    workers: Workers,
    machine: jit.Machine,
) -> Findings:
    """The plan must have been prepared with `other_forms`."""
    comparisons = compare_forms(selection, typical, workers)
    allometry, failures = weight_treatments(selection, typical, prior_sd, machine)
    precision, correlated = (
        attainable_precision(typical, selection.estimation.model),
        correlations(typical.case),
    )
    warnings = [
        *_of_the_search(selection, stability),
        *_of_the_design(selection, typical, precision, correlated),
        *_of_the_forms(comparisons),
        *failures,
        *_of_the_reading(typical),
    ]
    return Findings(
        selection, typical, comparisons, allometry, prior_sd, precision, correlated, stability, warnings
    )


def _of_the_search(selection: Selection, stability: Stability | None) -> Iterator[str]:
    for step in selection.undecided:
        outcome = "stays in untested" if step.direction == "backward" else "is neither included nor rejected"
        yield f"{step.relation} {outcome}: its fit failed. {step.reason}"
    if set(selection.relations) - set(selection.case.plan.kept):
        yield (
            "The relations were selected on these data, so their standard errors and intervals are "
            "optimistic, and weak effects are overstated."
            + ("" if stability else " --bootstrap 200 shows how stable the selection is.")
        )
    if stability and stability.failed:
        yield f"The search failed in {stability.failed:,} of {stability.replicates:,} bootstrap replicates."


def _of_the_design(
    selection: Selection, typical: Typical, precision: list[Precision], correlated: list[Correlated]
) -> Iterator[str]:
    plan, pairs = selection.case.plan, {each.pair for each in selection.relations}
    weak = [
        f"{row.parameter} (standard error about {row.se:.2g})"
        for row in precision
        if row.covariate == plan.weight
        and abs(plan.exponents.get(row.parameter, math.inf)) < _DETECTABLE * row.se
        and (row.parameter, row.covariate)
        not in {each.pair for each in plan.kept if each.form == "allometric"}
        and not typical.already_reads(row.parameter, row.covariate)
    ]
    if weak:
        yield (
            f"These subjects are too few or too alike to find the exponent of {plan.weight} reliably for "
            f"{', '.join(weak)}. Consider fixed allometry, with --keep NAME:{plan.weight}:allometric."
        )
    used = {covariate for _, covariate in pairs}
    for pair in correlated:
        if abs(pair.correlation) >= STRONG_CORRELATION and used & {pair.first, pair.second}:
            yield (
                f"{pair.first} and {pair.second} are strongly correlated ({pair.correlation:.2f}), so one "
                "may have been selected in place of the other."
            )


def _of_the_forms(comparisons: list[Comparison]) -> Iterator[str]:
    wide = []
    for found in (each.divergence for each in comparisons):
        folds = np.where(found.outside, np.nan_to_num(found.fold, nan=math.inf, posinf=1e99), 1)
        if (fold := folds.max()) > _WIDE_FOLD:
            size = f"{fold:.2g}-fold" if fold < 99 else "over 99-fold" if fold < math.inf else "even in sign"
            wide.append(f"{found.quantity} {size} at {found.covariate} {found.at[folds.argmax()]:g}")
        for rival in found.forms:
            if math.isnan(rival.ofv):
                yield f"The fit to compare {found.covariate} on {found.parameter} ({rival.form}) failed."
    if wide:
        yield f"Outside the data, forms that the data cannot tell apart disagree: {'; '.join(wide)}."


def _of_the_reading(typical: Typical) -> Iterator[str]:
    case, plan = typical.case, typical.case.plan
    for name, column in plan.columns.items():
        held = case.held[name]
        is_guessed = not (
            column.unit or plan.options.own_forms(name) or isinstance((column.levels or [0])[0], str)
        )
        if len(held) < 2:
            yield f"{name} has one value for every subject with observations, so it was not tried."
        elif not (column.levels or case.subject_values[name].any()):
            yield (
                f"{name} is 0 at every observation, so it can act only at the other rows. To try the dose, "
                "add a column that holds it on every row."
            )
        elif len(held) > _MOST_DOUBTFUL_CODES and held[0] == 0 and held[1] > _APART * held[-1]:
            yield (
                f"{name} is sometimes 0, far below its other values, and is read as that number. If it means "
                f"unknown, give --level {name}:0=. to read it as missing."
            )
        elif is_guessed and column.levels and len(held) > 2 and not column.is_declared:
            yield f"{name} is read as {len(held)} categories. For a quantity, give --forms {name}:linear."
        elif is_guessed and not column.levels and len(held) <= _MOST_DOUBTFUL_CODES and not (held % 1).any():
            yield f"{name} is read as a quantity. If its numbers are codes, give --forms {name}:categorical."
    pairs = dict.fromkeys(each.pair for each in (*plan.kept, *plan.candidates))
    if again := [
        f"{covariate} on {name}" for name, covariate in pairs if typical.already_reads(name, covariate)
    ]:
        yield f"The model has {', '.join(again)} already. That stays, and only a further factor is tried."
    for name in plan.options.parameters:
        if scale_of(plan.base, name) == "fraction":
            yield f"{name} lies between 0 and 1, so its relations multiply its odds."
