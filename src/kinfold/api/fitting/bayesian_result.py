"""The result of a Bayesian fit: a fit at the posterior medians, with its draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from kinfold.api.destination import Writer
from kinfold.api.fitting.result import (
    METHOD_NAMES,
    Estimate,
    Fit,
    Individual,
    ParameterEstimate,
    Variability,
)
from kinfold.api.folders import INFERENCE_DATA
from kinfold.api.summary import Grid
from kinfold.diagnostics import PosteriorDiagnostics
from kinfold.diagnostics.inference_data import inference_data
from kinfold.estimate.bayes.convergence import Convergence
from kinfold.estimate.bayes.summary import Marginal, modes
from kinfold.record import Record
from kinfold.text import percent

_COLUMNS = ("median", "SD", "95% interval", "R-hat", "ESS")


@dataclass(frozen=True, eq=False)
class Sampled(Record):
    """What a quantity has beside its median and SD. All is None for one that is fixed."""

    mean: float | None
    # The central 95% of the draws.
    lower: float | None
    upper: float | None
    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None
    prior: str | None
    prior_is_default: bool | None


@dataclass(frozen=True, eq=False)
class SampledParameter(Sampled, ParameterEstimate):
    pass


@dataclass(frozen=True, eq=False)
class SampledVariability(Sampled, Variability):
    pass


@dataclass(frozen=True, eq=False)
class SampledCorrelation(Sampled, Estimate):
    pass


@dataclass(frozen=True, eq=False)
class SampledIndividual(Individual):
    """`map` holds posterior medians. The measures of convergence are the worst among its effects."""

    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None


@dataclass(frozen=True, eq=False)
class Mode(Record):
    estimates: dict[str, float]
    # Of the posterior's mass, roughly; and of the draws.
    share: float
    share_of_draws: float
    # How many searches ended here, and which chains started here.
    searches: int
    chains: list[int]


_Entry = TypeVar("_Entry", bound=Sampled)


@dataclass(frozen=True, eq=False, repr=False)
class BayesianFit(Fit):
    """`value` and `sd` are posterior medians, and `se` posterior SDs. `ofv` is that at the medians."""

    _KEYS = (*Fit._KEYS, "ofv_method", "diagnostics", "modes", "vpc")

    _convergence: Convergence

    @cached_property
    def parameters(self) -> Mapping[str, SampledParameter]:
        return self._extended(super().parameters, SampledParameter)

    @cached_property
    def random(self) -> Mapping[str, SampledVariability]:
        return self._extended(super().random, SampledVariability)

    @cached_property
    def correlations(self) -> Mapping[str, SampledCorrelation]:
        return self._extended(super().correlations, SampledCorrelation)

    @cached_property
    def subjects(self) -> Mapping[str, SampledIndividual]:
        rhat, *sizes = self._convergence.subjects
        worst = [np.fmax.reduce(rhat, 1, initial=np.nan), *np.fmin.reduce(sizes, 2, initial=np.nan)]
        return {
            key: SampledIndividual(*entry.values(), *(None if np.isnan(x) else float(x) for x in measures))
            for (key, entry), *measures in zip(super().subjects.items(), *worst, strict=True)
        }

    @property
    def ofv_method(self) -> str:
        return self._estimation.method

    @cached_property
    def diagnostics(self) -> PosteriorDiagnostics:
        """Has `max_rhat`, `min_ess` and `divergences`, beside the frames of any fit and `posterior`."""
        return PosteriorDiagnostics(
            self._estimation, self._events, self._origin.seed, self._dose_normalised, self._convergence
        )

    @cached_property
    def modes(self) -> list[Mode]:
        posterior = self._convergence.posterior
        return [
            Mode(
                dict(zip(posterior.names, peak.values.tolist(), strict=True)),
                float(peak.share),
                visited,
                int(peak.searches),
                list(map(int, peak.chains)),
            )
            for peak, visited in modes(posterior)
        ]

    @cached_property
    def posterior(self) -> Any:
        """An `arviz.InferenceData` with `posterior`, `sample_stats`, `prior` and `observed_data`."""
        return inference_data(self.diagnostics)

    def _extended(self, entries: Mapping[str, Record], kind: type[_Entry]) -> dict[str, _Entry]:
        marginals, absent = self.diagnostics.marginals, dict.fromkeys(Marginal._fields)
        return {
            name: kind(**entry, **(marginals[name]._asdict() if name in marginals else absent))
            for name, entry in entries.items()
        }

    def _writers(self) -> Mapping[str, Writer]:
        # Random numbers hardly compress, and trying takes longer than all the other files.
        return {
            **super()._writers(),
            INFERENCE_DATA: lambda path: self.posterior.to_netcdf(path, compress=False),
        }

    def _facts(self) -> list[tuple[str, str]]:
        found = self.diagnostics
        facts = [
            ("draws", f"{found.chains} x {found.draws:,}, with {found.divergences:,} divergent"),
            ("highest R-hat", f"{found.max_rhat:.3f}"),
            ("least bulk ESS", f"{int(found.min_ess):,}"),
        ]
        if np.isfinite(self.ofv):
            facts.append(("OFV", f"{self.ofv:.3f} ({METHOD_NAMES[self.ofv_method]}, at the medians)"))
        return facts + self._coverage()

    def _grids(self) -> list[Grid]:
        parameters = [(name, p.value, *_cells(p), p.unit) for name, p in self.parameters.items()]
        effects = [(name, e.sd, *_cells(e), percent(e.shrinkage)) for name, e in self.random.items()]
        return [
            Grid(("parameter", *_COLUMNS, "unit"), parameters),
            Grid(("SD of", *_COLUMNS, "shrinkage"), effects),
            Grid(
                ("correlation", *_COLUMNS),
                [(name, c.value, *_cells(c)) for name, c in self.correlations.items()],
            ),
            Grid(("on", "prior", "from"), self.diagnostics.priors),
        ]


def _cells(entry: Mapping[str, Any]) -> tuple[str | None, ...]:
    if entry["rhat"] is None:
        return "fixed", None, None, None
    interval = f"{entry['lower']:.4g} to {entry['upper']:.4g}"
    return f"{entry['se']:.3g}", interval, f"{entry['rhat']:.3f}", str(int(entry["ess_bulk"]))
