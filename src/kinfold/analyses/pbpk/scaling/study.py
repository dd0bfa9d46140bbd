"""One cohort's exposures and its matching dose, each with the interval from the parameters' uncertainty."""

import math
from collections.abc import Mapping

import numpy as np

from kinfold.analyses.pbpk.scaling.cohorts import METRICS, PERCENTILES, Cohort, Trial
from kinfold.analyses.pbpk.scaling.matching import interpolated_factors, matching_factor
from kinfold.arrays import Floats
from kinfold.diagnostics.extrapolation import DRAWS, Ratios, ratios_of
from kinfold.engine.structure import structure_of
from kinfold.errors import AnalysisError

_INTERVAL = (2.5, 97.5)
# Around the matching dose, where each draw's own is looked for if the model is not linear.
_NEARBY = np.array([0.6, 0.8, 1, 1.15])

Metrics = Mapping[str, Floats]


class Study:
    """Uncertainty is that of the typical subjects, the adult first, and reaches the medians as a ratio."""

    def __init__(self, trial: Trial, typical: Cohort, guesses: Floats, match: str) -> None:
        self._trial, self._typical, self._guesses, self._match = trial, typical, guesses, match
        self.warnings: list[str] = []
        # By place: each virtual subject's exposure, at the matching dose or in proportion to that.
        self._sampled: dict[int, Floats] = {}
        small, large = (self._attempt(typical, factor) for factor in (guesses / 10, 1.0))
        self._is_proportional = (
            structure_of(trial.model.equations).linear
            and np.isfinite(large["peak"]).all()
            and all(
                np.allclose(small[x] * 10 / guesses, large[x], rtol=1e-6, atol=0, equal_nan=True)
                for x in METRICS
            )
        )
        self._centre = large if self._is_proportional else self._each(0)
        self._drawn = self._centre if not trial.model.uncertainty else self._attempt(typical, 1.0, DRAWS)
        if trial.model.uncertainty and np.isnan(self._drawn["peak"]).all():
            self._drawn = self._each(DRAWS)

    def on_adults_regimen(
        self, cohort: Cohort, place: int, *, required: bool = False
    ) -> tuple[Metrics, Mapping[str, float], Metrics]:
        spread = self._kept(place, self._trial.exposures(cohort) if required else self._attempt(cohort, 1.0))
        typical = {x: float(self._centre[x][0, place]) for x in METRICS}
        intervals = {x: spread[x][1] * self._ratios(self._drawn[x][:, place], typical[x]) for x in METRICS}
        return spread, typical, intervals

    def matched(self, cohort: Cohort, spread: Metrics, goal: float, place: int) -> tuple[float, Metrics]:
        match = self._match
        if self._is_proportional:
            factor = goal / float(spread[match][1]) if spread[match][1] > 0 else math.nan
            return factor, {x: factor * spread[x] for x in METRICS}
        factor = matching_factor(
            lambda x: float(np.median(self._trial.exposures(cohort, x, only=match)[match])),
            goal,
            self._guesses[place],
        )
        return factor, self._kept(place, self._attempt(cohort, factor))

    def factor_intervals(self, factors: Floats) -> list[Floats]:
        """In each draw the adult's exposure moves too, so that much or all of the uncertainty cancels.

        What never cancels is the error of medians from a limited number of virtual subjects.
        """
        if not self._trial.model.uncertainty:
            return [np.full(2, np.nan) for _ in factors[1:]]
        match = self._match
        rows = np.vstack([self._centre[match], self._drawn[match]])
        with np.errstate(all="ignore"):
            goals = rows[:, :1] * self._sampling_errors()
            own = goals / rows
        if not self._is_proportional:
            tried = np.nan_to_num(factors, nan=1e-3)
            nearby = [
                np.vstack(
                    [self._attempt(self._typical, tried * x, draws, match)[match] for draws in (0, DRAWS)]
                )
                for x in _NEARBY
            ]
            own = interpolated_factors(_NEARBY, np.array(nearby), goals)
        return [factors[k] * self._ratios(own[1:, k], own[0, k]) for k in range(1, len(factors))]

    def typical_area(self, place: int) -> Ratios | None:
        area = "auc" if self._trial.horizon is not None else "auc24"
        drawn, centre = self._drawn[area][:, place], float(self._centre[area][0, place])
        return ratios_of(drawn, centre) if self._trial.model.uncertainty else None

    def _kept(self, place: int, metrics: Metrics) -> Metrics:
        self._sampled[place] = metrics[self._match][0]
        return {name: np.percentile(metrics[name][0], PERCENTILES) for name in METRICS}

    def _sampling_errors(self) -> Floats:
        """Of the adults' median over each cohort's: 1, and then a bootstrap of paired subjects."""
        cohorts, generator = np.array(list(self._sampled.values())), np.random.default_rng(self._trial.seed)
        resampled = (generator.choice(cohorts, cohorts.shape[1], axis=1) for _ in range(DRAWS))
        medians = np.array([np.median(each, axis=1) for each in resampled])
        ratios = medians[:, :1] / medians
        return np.vstack([np.ones(len(cohorts)), ratios / np.median(ratios, axis=0)])

    def _ratios(self, drawn: Floats, centre: float) -> Floats:
        if not (self._trial.model.uncertainty and centre > 0 and np.isfinite(drawn).all()):
            return np.full(2, np.nan)
        return np.asarray(np.percentile(drawn / centre, _INTERVAL))

    def _each(self, draws: int) -> Metrics:
        """One typical subject at a time, so that one who fails does not take the others along."""
        alone = (
            Cohort({name: x[k : k + 1] for name, x in self._typical.covariates.items()}, 1, True)
            for k in range(self._typical.count)
        )
        parts = [self._attempt(each, 1.0, draws) for each in alone]
        return {x: np.hstack([part[x] for part in parts]) for x in METRICS}

    def _attempt(
        self, cohort: Cohort, factor: Floats | float, draws: int = 0, only: str | None = None
    ) -> Metrics:
        try:
            if np.isfinite(factor).all():
                return self._trial.exposures(cohort, factor, draws, only)
        except AnalysisError as error:
            self.warnings.append(
                f"Some virtual subjects could not be simulated, so values are missing. {error}"
            )
        return dict.fromkeys(METRICS, np.full((draws or 1, cohort.count), np.nan))
