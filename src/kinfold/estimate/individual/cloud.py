"""One subject's posterior, as weighted draws."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kinfold.arrays import Floats, Indices

# With this many effective quasi-random draws, means and probabilities are good to about 0.005.
ENOUGH = 6000


@dataclass(frozen=True, eq=False)
class Cloud:
    # (draws, entries of the layout), and weights that add up to 1. An occasion that the subject lacks is 0.
    effects: Floats
    weights: Floats
    # `prior` for a subject without levels; `sampler` where importance sampling had too few effective draws.
    method: Literal["prior", "importance", "sampler"]
    effective_size: float
    # The logarithm of the density of the subject's DV under the model, with its effects integrated out.
    log_evidence: float
    # (modes, entries), the highest first, and each one's deviance and share of the weight.
    modes: Floats
    mode_deviances: Floats
    mode_shares: Floats

    def mean(self, values: Floats) -> Floats:
        """`values` have the draws on their first axis, here and below."""
        return np.tensordot(self.weights, values, 1).astype(float)

    def sd(self, values: Floats) -> Floats:
        return np.sqrt(self.mean((values - self.mean(values)) ** 2))

    def quantiles(self, values: Floats, probabilities: ArrayLike) -> Floats:
        return np.asarray(
            np.quantile(values, np.asarray(probabilities), 0, weights=self.weights, method="inverted_cdf")
        )

    def thinned(self, count: int, key: Floats) -> Floats:
        """That many equally weighted rows of `effects`, evenly spread over the quantiles of `key`.

        Whatever moves with the key, as exposures do with one another, loses little by it.
        """
        order = np.argsort(key, kind="stable")
        return self.effects[order[systematic(self.weights[order], count)]]


def systematic(weights: Floats, count: int) -> Indices:
    """Positions, each as often as its weight asks."""
    cumulative = weights.cumsum()
    return np.asarray(
        np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1]), np.int32
    )


def normalised(log_weights: Floats) -> tuple[Floats, float, float]:
    """The weights, the logarithm of their mean before, and their effective number."""
    top = log_weights.max()
    weights = np.exp(log_weights - top)
    total = weights.sum()
    return weights / total, float(top + np.log(total / len(weights))), float(total**2 / (weights @ weights))
