"""A subject's posterior by adaptive importance sampling on quasi-random points.

The proposal is a mixture of normals: the prior, which bounds the weights, a narrow and a wide one at each
mode, and then one more with the moments of the draws so far for as long as they are too few. All draws
are weighted by the whole mixture (Cornuet and others 2012, Scand J Stat 39:798).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kinfold.arrays import Floats
from kinfold.engine import Status
from kinfold.errors import AnalysisError
from kinfold.estimate.individual.cloud import ENOUGH, Cloud, normalised
from kinfold.estimate.individual.patients import Patients, standard_points
from kinfold.estimate.individual.peaks import Peaks, improved
from kinfold.estimate.individual.tempering import tempered

_BLOCK, _MOST_DRAWS, _MOST_MODES = 2048, 65536, 6
# A mode with a deviance this far above the best holds nothing.
_NEGLIGIBLE = 25.0


def posterior_of(patients: Patients, peaks: Peaks, subject: int, seed: int) -> Cloud:
    """It depends on the subject's own rows and the seed, and not on who else is in the table."""
    if status := peaks.best.status[subject]:
        raise AnalysisError(
            f"{patients.events.locate(int(peaks.best.step[subject]))}: {Status(status).reason}."
        )
    live = patients.varying[subject]

    def widened(points: Floats) -> Floats:
        full = np.zeros((len(points), len(live)))
        full[:, live] = points
        return full

    def deviances(points: Floats) -> Floats:
        return patients.deviances(np.full(len(points), subject, np.int32), widened(points))

    if not patients.counts[subject] or not live.any():
        points = standard_points(4 * _BLOCK, int(live.sum()), seed)
        origin, weights = np.zeros((1, len(live))), np.full(len(points), 1 / len(points))
        deviance = peaks.best.deviance[subject : subject + 1]
        evidence = float(-(deviance[0] + patients.constants[subject]) / 2)
        effects = widened(points) @ patients.root.T
        return Cloud(effects, weights, "prior", len(points), evidence, origin, deviance, np.ones(1))

    def modes() -> list[tuple[Floats, Floats, float]]:
        found = peaks.of(subject)[:_MOST_MODES]
        return [(u[live], v[np.ix_(live, live)], d) for u, v, d in found if d < found[0][2] + _NEGLIGIBLE]

    mixture = _Mixture(deviances, int(live.sum()), seed)
    mixture.start(modes())
    # A draw above the highest known mode lies on the slope of another.
    if mixture.objective.min() < peaks.best.deviance[subject] - 1e-3:
        own = np.array([subject], np.int32)
        peaks = improved(
            peaks, own, patients.search(own, widened(mixture.points[[mixture.objective.argmin()]]))
        )
        mixture.add_mode(*modes()[0][:2], 2 * _BLOCK)
    weights, log_evidence, size = mixture.weights()
    while size < ENOUGH and 2 * len(weights) <= _MOST_DRAWS:
        mixture.adapt(weights)
        weights, log_evidence, size = mixture.weights()
    points, sampled = mixture.points, size < ENOUGH
    if sampled:
        try:
            points, log_evidence, size = tempered(deviances, int(live.sum()), seed)
        except AnalysisError as error:
            raise AnalysisError(f"ID {patients.engine.schedule.subjects[subject]}: {error}.") from None
        weights = np.full(len(points), 1 / len(points))

    centres, variances, depths = (np.array(column) for column in zip(*modes(), strict=True))
    return Cloud(
        effects=widened(points) @ patients.root.T,
        weights=weights,
        method="sampler" if sampled else "importance",
        effective_size=size,
        log_evidence=float(log_evidence - patients.constants[subject] / 2),
        modes=widened(centres) @ patients.root.T,
        mode_deviances=depths,
        mode_shares=_shares(points, weights, centres, variances),
    )


@dataclass
class _Mixture:
    deviances: Callable[[Floats], Floats]
    dimensions: int
    seed: int
    # Each is a centre, the Cholesky factor of a variance, and a number of draws.
    components: list[tuple[Floats, Floats, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.points, self.objective = np.empty((0, self.dimensions)), np.empty(0)

    def start(self, modes: list[tuple[Floats, Floats, float]]) -> None:
        for rank, (centre, variance, _) in enumerate(modes):
            self.add_mode(centre, variance, _BLOCK if rank else 4 * _BLOCK)
        self._add(np.zeros(self.dimensions), np.eye(self.dimensions), _BLOCK)

    def add_mode(self, centre: Floats, variance: Floats, count: int) -> None:
        """Directions that the levels say nothing about are not widened: among many, that is costly."""
        own, axes = np.linalg.eigh(variance)
        self._add(centre, axes * (own * (1.4 - 0.4 * own)) @ axes.T, count)
        self._add(centre, axes * (own / (0.2 + 0.8 * own)) @ axes.T, _BLOCK)

    def adapt(self, weights: Floats) -> None:
        """A little of the first component keeps the variance whole where a few draws hold all the weight."""
        centre, first = weights @ self.points, self.components[0][1]
        offsets, doubt = self.points - centre, min(self.dimensions * float(weights @ weights), 1)
        variance = 1.2 * (offsets.T * weights) @ offsets + doubt * first @ first.T
        self._add(centre, variance, 1 << (len(weights).bit_length() - 1))

    def weights(self) -> tuple[Floats, float, float]:
        logs = [
            np.log(count / len(self.points) / factor.diagonal().prod())
            - _squares(self.points, centre, factor) / 2
            for centre, factor, count in self.components
        ]
        top = np.max(logs, 0)
        return normalised(-self.objective / 2 - top - np.log(np.exp(logs - top).sum(0)))

    def _add(self, centre: Floats, variance: Floats, count: int) -> None:
        factor = np.linalg.cholesky(variance).astype(float)
        # Each component has its own scrambling, so that their errors are independent.
        points = centre + standard_points(count, self.dimensions, self.seed, len(self.components)) @ factor.T
        self.components.append((centre, factor, count))
        self.points = np.vstack([self.points, points])
        self.objective = np.append(
            self.objective, self.deviances(points) + np.einsum("ja,ja->j", points, points)
        )


def _squares(points: Floats, centre: Floats, factor: Floats) -> Floats:
    inverse = np.linalg.inv(factor)
    scores = inverse @ points.T - (inverse @ centre)[:, None]
    return np.asarray(np.einsum("aj,aj->j", scores, scores))


def _shares(points: Floats, weights: Floats, centres: Floats, variances: Floats) -> Floats:
    """Of the weight that lies nearest to each mode."""
    if len(centres) == 1:
        return np.ones(1)
    factors = np.linalg.cholesky(variances)
    distances = [_squares(points, centre, factor) for centre, factor in zip(centres, factors, strict=True)]
    return np.bincount(np.argmin(distances, 0), weights, len(centres)).astype(float)
