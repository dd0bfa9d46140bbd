"""Each residual distribution, once: its density, its censored mass, its information and its draws.

All are a location and a scale applied to a standard shape; `lognormal` does so for the logarithm.
Deviances are -2 log likelihood, less log(2 pi) for each measured row, as NONMEM counts them.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kinfold import jit
from kinfold.arrays import Floats
from kinfold.model.equations import Distribution


class Shape(Protocol):
    """A symmetric distribution. `degrees` is used by Student's alone."""

    def deviance(self, z: jit.Value, degrees: jit.Value) -> jit.Value: ...

    def log_cdf(self, z: jit.Value, degrees: jit.Value) -> jit.Value: ...

    def information(self, degrees: jit.Value) -> tuple[jit.Number, jit.Number]:
        """Fisher's, for the location in units of the scale, and for the logarithm of the scale."""

    def quantile(self, probability: Floats, degrees: Floats) -> Floats: ...

    def sd(self, degrees: Floats) -> Floats | float:
        """NaN where there is none."""


class _Normal:
    def deviance(self, z: jit.Value, degrees: jit.Value) -> jit.Value:
        return z * z

    def log_cdf(self, z: jit.Value, degrees: jit.Value) -> jit.Value:
        return jit.log_normal_cdf(z)

    def information(self, degrees: jit.Value) -> tuple[jit.Number, jit.Number]:
        return 1.0, 2.0

    def quantile(self, probability: Floats, degrees: Floats) -> Floats:
        from scipy.special import ndtri

        return ndtri(probability)

    def sd(self, degrees: Floats) -> Floats | float:
        return 1.0


class _Student:
    def deviance(self, z: jit.Value, degrees: jit.Value) -> jit.Value:
        scaling = jit.log(degrees) + 2 * _log_beta_half(degrees / 2) - math.log(2 * math.pi)
        return (degrees + 1) * jit.log(1 + z * z / degrees) + scaling

    def log_cdf(self, z: jit.Value, degrees: jit.Value) -> jit.Value:
        # The two tails hold I_x(df/2, 1/2), and the middle I_(1-x)(1/2, df/2), with x = df / (df + z^2).
        # Each continued fraction converges quickly on its own side.
        half, x = degrees / 2, degrees / (degrees + z * z)
        far = x < (half + 1) / (half + 2.5)
        a, b = jit.where(far, half, 0.5), jit.where(far, 0.5, half)
        fraction = _beta_fraction(jit.where(far, x, 1 - x), a, b) / a
        log_factor = half * jit.log(x) - 0.5 * jit.log(degrees + z * z) - _log_beta_half(half)
        log_tail = log_factor + jit.log(0.5 * abs(z) * fraction)
        middle = jit.log(0.5 + 0.5 * z * jit.exp(log_factor) * fraction)
        return jit.where(far, jit.where(z < 0, log_tail, jit.log(1 - jit.exp(log_tail))), middle)

    def information(self, degrees: jit.Value) -> tuple[jit.Number, jit.Number]:
        return (degrees + 1) / (degrees + 3), 2 * degrees / (degrees + 3)

    def quantile(self, probability: Floats, degrees: Floats) -> Floats:
        from scipy.special import stdtrit

        return stdtrit(degrees, probability)

    def sd(self, degrees: Floats) -> Floats | float:
        return np.asarray(np.sqrt(degrees / np.where(degrees > 2, degrees - 2, np.nan)))


def _log_beta_half(a: jit.Value) -> jit.Value:
    return jit.log_gamma(a) - jit.log_gamma(a + 0.5) + 0.5 * math.log(math.pi)


def _beta_fraction(x: jit.Value, a: jit.Value, b: jit.Value, depth: int = 60) -> jit.Value:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), from the bottom up."""
    tail = jit.Cell(1)
    for level in jit.count(depth):
        m = jit.real(depth - level)
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1))
        tail.value = 1 + odd / (1 + even / tail.value)
    return 1 / tail.value


@dataclass(frozen=True)
class Noise:
    shape: Shape
    logarithmic: bool = False

    def location(self, values: Floats) -> Floats:
        """Observations or predictions on the scale where the noise is added."""
        return np.log(values) if self.logarithmic else values

    def draw(self, prediction: Floats, scale: Floats, degrees: Floats, uniform: Floats) -> Floats:
        noise = scale * self.shape.quantile(uniform, degrees)
        return prediction * np.exp(noise) if self.logarithmic else prediction + noise

    def censored_deviance(self, lower: jit.Value, upper: jit.Value, degrees: jit.Value) -> jit.Value:
        """For an interval between two standard scores, of which one may be infinite."""
        # Mirrored into the lower tail, where the distribution function keeps its digits.
        mirrored = lower + upper > 0
        near, far = jit.where(mirrored, -lower, upper), jit.where(mirrored, -upper, lower)
        log_mass = jit.Cell(self.shape.log_cdf(near, degrees))
        with jit.when(jit.finite(far)):
            beyond = self.shape.log_cdf(far, degrees)
            log_mass.value += jit.log(1 - jit.exp(beyond - log_mass.value))
        return -2 * log_mass.value


NOISES: dict[Distribution, Noise] = {
    "normal": Noise(_Normal()),
    "lognormal": Noise(_Normal(), logarithmic=True),
    "student": Noise(_Student()),
}
