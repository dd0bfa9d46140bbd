"""The result of a fit. The estimates are at hand; diagnostics are computed on first use."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from kinfold.api.records import plain
from kinfold.api.results import Result
from kinfold.api.summary import Grid, Summary
from kinfold.arrays import Floats
from kinfold.data import Events
from kinfold.data.table import counted
from kinfold.estimate import Estimation
from kinfold.record import Record
from kinfold.text import percent

if TYPE_CHECKING:
    import pandas as pd

    from kinfold.diagnostics import Diagnostics

METHOD_NAMES = {"focei": "FOCEI", "laplace": "Laplace", "saem": "SAEM", "bayes": "Bayesian"}


@dataclass(frozen=True, eq=False)
class Estimate(Record):
    value: float
    # None for what is fixed, on a bound or not identifiable, and for a fit without standard errors.
    se: float | None


@dataclass(frozen=True, eq=False)
class ParameterEstimate(Estimate):
    unit: str | None
    fixed: bool


@dataclass(frozen=True, eq=False)
class Variability(Record):
    sd: float
    se: float | None
    # A fraction, on the scale of the SD.
    shrinkage: float | None
    fixed: bool


@dataclass(frozen=True, eq=False)
class Counts(Record):
    subjects: int
    # Rows with a dose, and rows that were scored; the latter include the censored ones.
    doses: int
    observations: int
    censored: int


@dataclass(frozen=True, eq=False)
class Individual(Record):
    """A subject's share of the objective, and the mode and SD of each of its random effects.

    An effect that is drawn per occasion has a list, in the order in which the occasions appear.
    """

    ofv: float
    map: dict[str, float | list[float]]
    sd: dict[str, float | list[float]]


@dataclass(frozen=True, eq=False)
class ConditionalIndividual(Individual):
    """For SAEM. `mean` and `sd` are those of the effects given the subject's levels."""

    mean: dict[str, float | list[float]]


@dataclass(frozen=True, eq=False)
class SaemRun(Record):
    chains: int
    # With the burn-in, over all the runs that led to the estimates.
    iterations: int
    # The Monte Carlo standard error of `ofv`.
    ofv_error: float
    # What the likelihood's gradient says that `ofv` could still fall by. None if nothing was estimated.
    remaining_fall: float | None


@dataclass(frozen=True, eq=False)
class Coverage(Record):
    # By endpoint, the share of observations inside the central 90% of their own simulations.
    inside_90: dict[str, float]
    replicates: int
    dose_normalised: bool


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """`model` holds the estimates and their uncertainty. A Fit can be given wherever a model can."""

    _KEYS: ClassVar[tuple[str, ...]] = (
        *("method", "converged", "ofv", "aic", "bic", "condition_number", "covariance", "counts"),
        *("parameters", "random", "correlations", "conversions", "subjects"),
    )

    method: str
    # None if nothing was estimated.
    converged: bool | None
    ofv: float
    aic: float
    bic: float
    condition_number: float | None
    # How the standard errors were obtained.
    covariance: str | None
    _estimation: Estimation
    _events: Events
    _dose_normalised: bool

    @cached_property
    def parameters(self) -> Mapping[str, ParameterEstimate]:
        errors = self._estimation.standard_errors
        return {
            p.name: ParameterEstimate(p.value, errors.get(p.name), p.unit, p.fixed)
            for p in self.model.parameters
        }

    @cached_property
    def random(self) -> Mapping[str, Variability]:
        errors, shrinkage = self._estimation.standard_errors, self._estimation.shrinkage
        return {
            e.name: Variability(e.sd, errors.get(e.name), shrinkage.get(e.name), e.fixed)
            for e in self.model.effects
        }

    @cached_property
    def correlations(self) -> Mapping[str, Estimate]:
        """By "a,b", for every pair within a block, in the order of the model's `random` lines."""
        effects, correlation = self.model.effects, self.model.effect_correlation()
        found = {}
        for i, j in self.model.linked_pairs:
            name = f"{effects[i].name},{effects[j].name}"
            found[name] = Estimate(float(correlation[i, j]), self._estimation.standard_errors.get(name))
        return found

    @cached_property
    def counts(self) -> Counts:
        schedule = self._events.schedule
        censoring = schedule.observations.censoring
        return Counts(
            len(schedule.subjects), self._events.dose_rows, len(censoring), int((censoring != 0).sum())
        )

    @property
    def conversions(self) -> list[str]:
        return [*self.model.conversions, *self._events.conversions]

    @cached_property
    def subjects(self) -> Mapping[str, Individual]:
        estimation = self._estimation
        variances = estimation.effect_covariances.diagonal(axis1=1, axis2=2)
        with np.errstate(invalid="ignore"):
            modes, sds = self._by_effect(estimation.effects), self._by_effect(np.sqrt(variances))
        individuals = map(Individual, estimation.shares.tolist(), modes, sds)
        if estimation.history:
            means = self._by_effect(estimation.history.means)
            individuals = map(ConditionalIndividual, estimation.shares.tolist(), modes, sds, means)
        return dict(zip(self._events.schedule.subjects, individuals, strict=True))

    @property
    def saem(self) -> SaemRun | None:
        """None for another method."""
        if (run := self._estimation.history) is None:
            return None
        return SaemRun(
            run.chains, run.iterations, run.ofv_error, None if self.converged is None else run.remaining
        )

    @cached_property
    def diagnostics(self) -> "Diagnostics":
        """Has the pandas frames `parameters`, `rows`, `individuals` and `vpc`."""
        from kinfold.diagnostics import diagnose

        return diagnose(
            self._estimation, self._events, self._origin.seed, dose_normalised=self._dose_normalised
        )

    @cached_property
    def vpc(self) -> Coverage:
        diagnostics = self.diagnostics
        if diagnostics.simulation_failure:
            self._add_remarks()
        return Coverage(diagnostics.coverage, diagnostics.replicates, self._dose_normalised)

    @property
    def table(self) -> "pd.DataFrame":
        """Every input row with its predictions and residuals."""
        return self._table("rows")

    def to_dict(self) -> dict[str, Any]:
        """The VPC takes a thousand simulations, so it is included only if it was asked about."""
        return self._stored() if self._dose_normalised else self._document()

    def _stored(self) -> dict[str, Any]:
        check = plain(self.vpc)
        return self._document() | {"vpc": check}

    def _document(self) -> dict[str, Any]:
        return super().to_dict() | ({"saem": plain(self.saem)} if self.saem else {})

    def _by_effect(self, values: Floats) -> list[dict[str, float | list[float]]]:
        layout = self._estimation.engine.layout
        found: list[dict[str, float | list[float]]] = [{} for _ in values]
        for position, effect in enumerate(self.model.effects):
            own = layout.effect == position
            for entry, row, count in zip(
                found, values[:, own].tolist(), layout.present[:, own].sum(1), strict=True
            ):
                entry[effect.name] = row[:count] if effect.per else row[0]
        return found

    def _table(self, name: str) -> "pd.DataFrame":
        table: pd.DataFrame = getattr(self.diagnostics, name)
        self._add_remarks()
        return table

    def _add_remarks(self) -> None:
        """What a table lacks, and why, is known only once it is made; `warnings` then says so too."""
        self.warnings.extend(warning for warning in self.diagnostics.warnings if warning not in self.warnings)

    def _report(self) -> str:
        from kinfold.report import fit_report

        return fit_report(self.diagnostics, warnings=self.warnings, provenance=self.provenance)

    def _summary(self) -> Summary:
        outcome = {True: "converged", False: "DID NOT CONVERGE", None: "evaluated without estimation"}
        counts = ", ".join(f"{count:,} {what}" for what, count in self.counts.items() if count)
        facts = [("data", f"{self._events.name}: {counts}")]
        title = f"{self.name}, {METHOD_NAMES[self.method]}: {outcome[self.converged]}"
        return Summary(title, [Grid((), [*facts, *self._facts()]), *self._grids()], self.warnings)

    def _facts(self) -> list[tuple[str, str]]:
        measures = ("OFV", self.ofv), ("AIC", self.aic), ("BIC", self.bic)
        facts = [(name, f"{value:.3f}") for name, value in measures]
        if run := self.saem:
            facts.insert(1, ("Monte Carlo error", f"{run.ofv_error:.2g}"))
            facts.append(("iterations", f"{run.iterations:,}, with {counted(run.chains, 'chain')}"))
        facts += [("condition number", f"{self.condition_number:.4g}")] if self.condition_number else []
        return facts + (self._coverage() if self._dose_normalised else [])

    def _coverage(self) -> list[tuple[str, str]]:
        shares = ", ".join(f"{share:.1%} of {name}" for name, share in self.vpc.inside_90.items())
        return [("VPC", f"{shares} inside the 90% interval")] if shares else []

    def _grids(self) -> list[Grid]:
        return [
            Grid(
                ("parameter", "estimate", "SE", "RSE", "unit"),
                [
                    (name, p.value, *_precision(p.value, p.se, p.fixed), p.unit)
                    for name, p in self.parameters.items()
                ],
            ),
            Grid(
                ("random effect", "SD", "SE", "RSE", "shrinkage"),
                [
                    (name, e.sd, *_precision(e.sd, e.se, e.fixed), percent(e.shrinkage))
                    for name, e in self.random.items()
                ],
            ),
            Grid(
                ("correlation", "estimate", "SE"),
                [(name, c.value, c.se) for name, c in self.correlations.items()],
            ),
        ]


def _precision(value: float, se: float | None, fixed: bool) -> tuple[str | None, str | None]:
    if se is None:
        return "fixed" if fixed else None, None
    return f"{se:.3g}", percent(se / abs(value) if value else None)
