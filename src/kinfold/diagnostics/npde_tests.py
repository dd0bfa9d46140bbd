"""Whether the NPDE are standard normal: the classical tests, and one that is calibrated on the simulations.

Decorrelated is not independent, so the classical tests reject a true model too often. The calibrated one
treats the data as one more replicate, and takes its rank among them all, which is exact.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.data.schedule import Observations
from kinfold.diagnostics.fitted import Fitted
from kinfold.diagnostics.npde import REPLICATES_PER_SAMPLE, decorrelated, decorrelated_scores
from kinfold.record import Record

_FEWEST = 3
_SETS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Classical(Record):
    """P values, not multiplied by 3. `overall` is 3 times the least of the first three, and at most 1."""

    wilcoxon: float
    variance: float
    normality: float
    overall: float
    t_test: float


@dataclass(frozen=True, eq=False)
class NpdeTests(Record):
    count: int
    mean: float
    variance: float
    # Calibrated: of the three together, and by `mean`, `variance` and `normality`.
    p_value: float
    calibrated: dict[str, float]
    classical: Classical


@dataclass(frozen=True, eq=False)
class Calibrated:
    """`NpdeTests` without the classical ones, whose library takes longer to load than most fits take."""

    npde: Floats
    p_value: float
    singles: dict[str, float]

    def with_classical(self) -> NpdeTests:
        mean, variance = float(self.npde.mean()), float(self.npde.var(ddof=1))
        return NpdeTests(
            len(self.npde), mean, variance, self.p_value, self.singles, classical_tests(self.npde)
        )


def classical_tests(npde: Floats) -> Classical:
    from scipy import stats

    degrees = len(npde) - 1
    chi_square = degrees * npde.var(ddof=1)
    # SciPy warns of ties and of large samples; the calibrated test is the answer to both.
    with warnings.catch_warnings(action="ignore"):
        three = (
            float(stats.wilcoxon(npde).pvalue),
            float(2 * min(stats.chi2.cdf(chi_square, degrees), stats.chi2.sf(chi_square, degrees))),
            float(stats.shapiro(npde).pvalue),
        )
        return Classical(*three, min(1, 3 * min(three)), float(stats.ttest_1samp(npde, 0).pvalue))


def calibrated_tests(fitted: Fitted, simulated: Floats, seed: int) -> dict[str, Calibrated]:
    """By endpoint, where it has at least 3 NPDE. `simulated` has the shape (samples, replicates)."""
    from scipy.special import ndtri

    observations, replicates = fitted.events.schedule.observations, simulated.shape[1]
    sets = np.column_stack([observations.value, simulated])
    if observations.censoring.any():
        _impute(sets, observations, np.random.default_rng(seed))
    npde, scores = np.full(len(sets), np.nan), ndtri((np.arange(replicates + 1) + 0.5) / (replicates + 1))
    for samples in fitted.batches(replicates, censored=True):
        if samples.shape[1] * REPLICATES_PER_SAMPLE <= replicates:
            located = fitted.location(sets[samples], samples)
            npde[samples] = decorrelated_scores(located[..., 0], located[..., 1:])
            order = decorrelated(located[..., 0], located)[1].argsort()
            np.put_along_axis(located, order, scores, -1)
            sets[samples] = located
    return {
        endpoint.name: _tests(npde[own], sets, own)
        for position, endpoint in enumerate(fitted.model.endpoints)
        if (own := (observations.endpoint == position) & np.isfinite(npde)).sum() >= _FEWEST
    }


def _impute(sets: Floats, observations: Observations, generator: np.random.Generator) -> None:
    """In the data and in each replicate alike, a value beyond the strictest limit is drawn anew.

    It is drawn from the sample's own simulated values beyond that limit, or is the limit if there are none.
    """
    sides = zip(observations.endpoint.tolist(), observations.censoring.tolist(), strict=True)
    for endpoint, side in sorted({pair for pair in sides if pair[1]}):
        own = observations.endpoint == endpoint
        limit = np.max(side * observations.value[own & (observations.censoring == side)])
        for sample in np.flatnonzero(own):
            row = sets[sample]
            beyond = side * row < limit
            beyond[0] |= observations.censoring[sample] == side
            if len(pool := row[1:][beyond[1:]]):
                row[beyond] = generator.choice(pool, beyond.sum())


def _tests(npde: Floats, sets: Floats, own: Flags) -> Calibrated:
    """`sets` has the normal scores of the data, and then of each replicate, in its columns."""
    from scipy.special import ndtri

    count, parts = len(npde), []
    expected = ndtri((np.arange(count) + 0.625) / (count + 0.25))
    for start in range(0, sets.shape[1], _SETS_AT_ONCE):
        ordered = np.ascontiguousarray(sets[own, start : start + _SETS_AT_ONCE].T)
        ordered.sort()
        variance = np.maximum(ordered.var(axis=1), 1e-12)
        # Shapiro and Francia's statistic: the squared correlation in the quantile plot.
        straightness = (ordered @ expected) ** 2 / (count * variance * (expected @ expected))
        parts.append([ordered.mean(axis=1), np.log(variance), np.log(np.maximum(1 - straightness, 1e-12))])
    statistics = np.hstack(parts)
    sizes = (statistics - statistics.mean(1, keepdims=True)) / statistics.std(1, keepdims=True)
    sizes[:2] = abs(sizes[:2])
    *singles, joint = (float(np.mean(size >= size[0])) for size in (*sizes, sizes.max(axis=0)))
    return Calibrated(npde, joint, dict(zip(("mean", "variance", "normality"), singles, strict=True)))
