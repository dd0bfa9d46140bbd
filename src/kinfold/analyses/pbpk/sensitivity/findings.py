"""The whole analysis, and what it finds in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kinfold import jit
from kinfold.analyses.pbpk.sensitivity.coordinates import Coordinates, coordinates_of
from kinfold.analyses.pbpk.sensitivity.design import contrasting_subjects, design_of
from kinfold.analyses.pbpk.sensitivity.ideal import Ideal
from kinfold.analyses.pbpk.sensitivity.information import Survey, survey
from kinfold.analyses.pbpk.sensitivity.precision import Precision, precision_of
from kinfold.analyses.pbpk.sensitivity.profiles import Profile, profiles
from kinfold.analyses.pbpk.sensitivity.rank import Combination, Rank, structural_rank
from kinfold.analyses.pbpk.sensitivity.solver import Problem, Solver
from kinfold.analyses.pbpk.sensitivity.ties import Ties, find_ties
from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.data.table import counted
from kinfold.model import Model
from kinfold.simulation.priors import prior_parameters
from kinfold.simulation.solving import nodes_named

Verdict = Literal["identifiable", "not from these samples", "only in combination", "no influence"]

# A smallest singular value under this needs more digits than any assay has.
_ILL_CONDITIONED = 1e-6


@dataclass(frozen=True)
class Findings:
    coordinates: Coordinates
    outputs: tuple[str, ...]
    most_rse: float
    survey: Survey
    rank: Rank
    precision: Precision
    ties: Ties
    profiles: list[Profile]
    # (solved draws, outputs, coordinates): the largest absolute sensitivity at the subset's samples.
    largest_by_draw: Floats
    # Of the design and the draws; `warnings` has the verdicts too.
    remarks: tuple[str, ...]

    @property
    def verdicts(self) -> list[Verdict]:
        verdicts: list[Verdict] = [
            "no influence",
            "only in combination",
            "not from these samples",
            "identifiable",
        ]
        passed = np.sum([self.rank.influential, self.rank.identifiable, self.precision.identifiable], axis=0)
        return [verdicts[count] for count in passed]

    @property
    def fix(self) -> list[str]:
        return [self.coordinates.names[k] for k in self.precision.fix]

    @property
    def warnings(self) -> Iterator[str]:
        names, rank = self.coordinates.names, self.rank

        def judged(verdict: Verdict) -> str:
            return ", ".join(name for name, own in zip(names, self.verdicts, strict=True) if own == verdict)

        if idle := judged("no influence"):
            yield f"With these doses and covariates, no measurement responds to a small change in {idle}."
        yield from map(_of_combination, rank.combinations)
        if weak := judged("not from these samples"):
            yield (
                f"These samples leave an expected relative standard error above {self.most_rse:.0%} "
                f"for {weak}, although the model's structure is no obstacle."
            )
        if 0 < len(self.fix) < len(names):
            yield f"The other parameters are identifiable if you fix {', '.join(self.fix)}."
        yield from map(_of_tie, self.ties.alternatives)
        if self.ties.skipped:
            yield f"The search for second solutions left out {', '.join(self.ties.skipped)}."
        if rank.rank and (least := rank.singular_values[rank.rank - 1]) < _ILL_CONDITIONED:
            doubt = " So close to that threshold, the rank found may be too low." * bool(
                rank.combinations and least < 1000 * rank.threshold
            )
            yield (
                f"The model is ill-conditioned: even with dense samples, its weakest direction has "
                f"{least:.0e} of the influence of its strongest. Only under {rank.threshold:.0e} does that "
                f"count as none.{doubt}"
            )
        yield from self.remarks


def analyse(
    model: Model,
    table: Events,
    machine: jit.Machine,
    *,
    outputs: list[str],
    times: Floats | None,
    draws: int,
    most_rse: float,
    seed: int,
) -> Findings:
    """Sensitivities are of the endpoints and `outputs`; identifiability rests on the endpoints alone."""
    coordinates, equations = coordinates_of(model), model.equations
    nodes = {
        need.name: each.prediction for need, each in zip(model.endpoints, equations.endpoints, strict=True)
    }
    nodes |= nodes_named(model, outputs)
    problem = Problem(equations, coordinates, tuple(nodes.values()), machine)
    events, design, remarks = design_of(model, table, times)
    surveyed = survey(model, events, Solver(problem, design), contrasting_subjects(design))
    if surveyed.unusable:
        remarks.append(
            f"The standard errors leave out {counted(surveyed.unusable, 'sample')} with an undefined "
            "likelihood, such as a prediction of 0 under a proportional or log-normal error."
        )

    has_priors = np.isfinite(coordinates.prior_sd).any()
    drawn = prior_parameters(model, draws, seed)[: draws * has_priors]
    curves, largest = profiles(problem, design, surveyed.subjects, drawn)
    if failed := len(drawn) - len(largest):
        remarks.append(
            f"The model could not be solved at {failed:,} of the {draws:,} draws, which are left out."
        )

    generator, ideal = np.random.default_rng(seed), Ideal(problem, design, surveyed.subjects)
    rank = structural_rank(ideal, drawn, generator)
    ties = find_ties(ideal, Ideal(problem, design, surveyed.subjects[:1]), rank, generator)
    # The ideal experiment has no random effects, so it cannot judge a parameter that only scales them.
    scaling = surveyed.scales_effects & ~rank.influential
    rank = replace(
        rank,
        influential=rank.influential | scaling,
        identifiable=rank.identifiable | scaling,
        independent=rank.independent | scaling,
    )
    precision = precision_of(ideal, surveyed.information, rank, most_rse)
    return Findings(
        coordinates, tuple(nodes), most_rse, surveyed, rank, precision, ties, curves, largest, tuple(remarks)
    )


def _of_combination(combination: Combination) -> str:
    names = ", ".join(combination.parameters)
    known = ", ".join(combination.formulas) or counted(combination.determined, "combination") + " of them"
    return f"With these doses and covariates, no samples can separate {names}: they determine only {known}."


def _of_tie(alternative: Mapping[str, float]) -> str:
    values = ", ".join(f"{name} = {value:.6g}" for name, value in alternative.items())
    return (
        f"There is a second solution: {values} gives the same typical predictions. Samples cannot choose "
        "between the two; use bounds or priors that do."
    )
