"""From unconstrained coordinates to bounded parameters and variance matrices.

The arithmetic runs on NumPy's arrays, complex ones too, and on a kernel's values: `maths` is either module.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from kinfold.model import Model


class Bounds(NamedTuple):
    """A parameter is x with no bound, `origin + reach exp(x)` with one, `origin + reach expit(x)` with two.

    Each field is a number, or an array with one per parameter. The first two are 1 or 0.
    """

    bounded: Any
    between: Any
    origin: Any
    reach: Any

    def value(self, x: Any, maths: ModuleType) -> tuple[Any, Any]:
        """The parameter, and its slope in x."""
        grown = maths.exp(x * self.bounded)
        damping = 1 / (1 + grown * self.between)
        moved = self.reach * grown * damping
        return self.origin + moved * self.bounded + x * (1 - self.bounded), moved * damping


def bounds_of(lower: float, upper: float) -> Bounds:
    if math.isfinite(upper - lower):
        return Bounds(1.0, 1.0, lower, upper - lower)
    if math.isfinite(upper):
        return Bounds(1.0, 0.0, upper, -1.0)
    return Bounds(1.0, 0.0, lower, 1.0) if math.isfinite(lower) else Bounds(0.0, 0.0, 0.0, 1.0)


class Pair(NamedTuple):
    """Two effects of one block, the earlier first. `fixed` is their correlation or covariance, if it is."""

    earlier: int
    later: int
    fixed: float | None
    is_covariance: bool


class Unpacked(NamedTuple):
    sds: list[Any]
    # The correlations' Cholesky factor. Entries that are absent are 0.
    factor: dict[tuple[int, int], Any]
    # Per free SD and then per free pair: the slope of that SD or correlation in its own coordinate.
    slopes: list[Any]


@dataclass(frozen=True)
class Variances:
    """There is a coordinate for each free SD, then one for each free pair."""

    # Per effect: its SD, if that is fixed.
    fixed_sds: tuple[float | None, ...]
    # Per free SD.
    bounds: tuple[Bounds, ...]
    pairs: tuple[Pair, ...]

    @property
    def free_sds(self) -> list[int]:
        return [effect for effect, fixed in enumerate(self.fixed_sds) if fixed is None]

    @property
    def free_pairs(self) -> list[tuple[int, int]]:
        return [(pair.earlier, pair.later) for pair in self.pairs if pair.fixed is None]

    def unpack(self, x: Sequence[Any], maths: ModuleType) -> Unpacked:
        """A free entry of the factor is a share, tanh(x), of what its row has left."""
        coordinates, slopes, sds = iter(x), [], list[Any](self.fixed_sds)
        for effect, bounds in zip(self.free_sds, self.bounds, strict=True):
            sds[effect], slope = bounds.value(next(coordinates), maths)
            slopes.append(slope)
        factor: dict[tuple[int, int], Any] = {(k, k): 1.0 for k in range(len(sds))}
        for j, i, fixed, is_covariance in self.pairs:
            left = factor[i, i]
            if fixed is None:
                grown = maths.exp(next(coordinates))
                share, rest = 1 - 2 / (1 + grown * grown), 2 / (grown + 1 / grown)
                slopes.append(rest * rest * left * factor[j, j])
            else:
                wanted = fixed / (sds[i] * sds[j]) if is_covariance and fixed else fixed
                share = (wanted - row_product(factor, i, j, j)) / (factor[j, j] * left)
                rest = maths.sqrt(1 - share * share)
            factor[i, j], factor[i, i] = share * left, left * rest
        return Unpacked(sds, factor, slopes)


def row_product(factor: dict[tuple[int, int], Any], i: int, j: int, columns: int) -> Any:
    return sum(factor[i, k] * factor[j, k] for k in range(columns) if (i, k) in factor and (j, k) in factor)


def variances_of(model: Model, within_priors: bool) -> Variances:
    names = [effect.name for effect in model.effects]
    fixed = {frozenset((line.first, line.second)): line for line in model.correlations if line.fixed}
    pairs = []
    for j, i in sorted(model.linked_pairs, key=lambda pair: pair[::-1]):
        line = fixed.get(frozenset((names[j], names[i])))
        pairs.append(Pair(j, i, line.value if line else None, bool(line and line.is_covariance)))
    ranges = [
        e.prior.support if e.prior and within_priors else (0, math.inf) for e in model.effects if not e.fixed
    ]
    bounds = tuple(bounds_of(max(float(low), 0.0), high) for low, high in ranges)
    return Variances(tuple(e.sd if e.fixed else None for e in model.effects), bounds, tuple(pairs))
