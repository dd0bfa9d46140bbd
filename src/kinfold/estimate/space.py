"""The estimated quantities as one unconstrained vector: parameters, standard deviations, correlations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinfold.arrays import Flags, Floats
from kinfold.engine.effects import EffectLayout
from kinfold.model import Model

# A function of x + i h holds its derivative, exact to rounding, in the imaginary part.
_COMPLEX_STEP = 1e-30


@dataclass(frozen=True)
class Population:
    """A point of the space, as the kernels take it."""

    x: Floats
    # All of the model's parameters, and the slopes in x of the m free ones.
    parameters: Floats
    slopes: Floats
    # Over a subject's n random effects: eta = root @ u. `frame` is `root` with 1 for an SD fixed at 0.
    root: Floats
    frame: Floats
    frame_inverse: Floats
    # (free SDs and correlations, n, n): the slopes in x of the variance of u, if `root` were held still.
    variance_slopes: Floats


@dataclass(frozen=True)
class Natural:
    """The same point as a user reads it."""

    parameters: Floats
    sds: Floats
    correlations: Floats
    # The free quantities, in the order of `Space.names`, and their Jacobian in x.
    free: Floats
    jacobian: Floats


class Space:
    def __init__(self, model: Model, layout: EffectLayout) -> None:
        self.free = np.array([k for k, p in enumerate(model.parameters) if not p.fixed], np.int32)
        self._values = model.parameter_values()
        lower = np.array([model.parameters[k].lower for k in self.free], float)
        upper = np.array([model.parameters[k].upper for k in self.free], float)
        # A parameter is `origin + reach * exp(x)` with one bound, or `origin + reach * expit(x)` with two.
        self._bounded, self._between = np.isfinite(lower) | np.isfinite(upper), np.isfinite(upper - lower)
        self._origin = np.where(np.isfinite(lower), lower, np.where(self._bounded, upper, 0))
        self._reach = np.where(self._between, upper - lower, np.where(np.isfinite(upper), -1, 1))

        effects = [effect.name for effect in model.effects]
        self._sds = np.array([effect.sd for effect in model.effects], float)
        self._free_sds = [k for k, effect in enumerate(model.effects) if not effect.fixed]
        lines = {frozenset((line.first, line.second)): line for line in model.correlations if line.fixed}
        self.pairs = sorted(model.linked_pairs, key=lambda pair: pair[::-1])
        self._fixed_pairs = {
            (j, i): line for j, i in self.pairs if (line := lines.get(frozenset((effects[j], effects[i]))))
        }
        self._free_pairs = [pair for pair in self.pairs if pair not in self._fixed_pairs]
        self.names = (
            *(model.parameters[k].name for k in self.free),
            *(effects[k] for k in self._free_sds),
            *(f"{effects[j]},{effects[i]}" for j, i in self._free_pairs),
        )
        self.labels = (
            *self.names[: len(self.free)],
            *(f"the SD of {effects[k]}" for k in self._free_sds),
            *(f"the correlation of {effects[j]} and {effects[i]}" for j, i in self._free_pairs),
        )
        self.unbounded = np.flatnonzero(~self._bounded)
        # Per coordinate: whether a bound lies at minus infinity, and whether another lies at infinity.
        self._has_bound = np.concatenate([self._bounded, np.ones(len(self.names) - len(self.free), bool)])
        self._has_two = np.concatenate(
            [self._between, np.zeros(len(self._free_sds), bool), np.ones(len(self._free_pairs), bool)]
        )
        self._expand = np.ix_(layout.effect, layout.effect)
        self._same_occasion = layout.occasion[:, None] == layout.occasion
        self._present = (self._sds > 0)[layout.effect, None]
        variance_count = len(self.names) - len(self.free)
        self._probes = 1j * _COMPLEX_STEP * np.eye(variance_count + 1, variance_count, -1)
        self.start = self._start(model)

    def _start(self, model: Model) -> Floats:
        x = self._values[self.free]
        # A start on its bound moves just inside.
        share = np.maximum((x - self._origin) / self._reach, 1e-300)
        odds = np.where(self._between, share / np.maximum(1 - share, 1e-15), share)
        coordinates = [*np.where(self._bounded, np.log(odds), x), *np.log(self._sds[self._free_sds])]
        if self._free_pairs:
            root = np.linalg.cholesky(model.effect_correlation())
            coordinates += [np.arctanh(root[i, j] / np.linalg.norm(root[i, j:])) for j, i in self._free_pairs]
        return np.array(coordinates, float)

    def leaves_bound(self, x: Floats, direction: Floats) -> Flags:
        """Per coordinate: whether the direction leads away from the nearer bound."""
        return np.asarray(self._has_bound & np.where(self._has_two, x * direction < 0, direction > 0))

    def near_bound(self, x: Floats, gradient: Floats) -> Flags:
        """For coordinates in which the objective is flat: whether a bound is the reason."""
        pressed = (x < self.start - 2) | (gradient > 0)
        return np.asarray(self._has_bound & np.where(self._has_two, abs(x) > 2.5, pressed))

    def parameters(self, x: Floats) -> tuple[Floats, Floats]:
        """All of the model's parameters, and the free ones' slopes in x."""
        x = x[: len(self.free)]
        grown = np.exp(x * self._bounded)
        damping = 1 / (1 + grown * self._between)
        moved = self._reach * grown * damping
        values = self._values.copy()
        values[self.free] = np.where(self._bounded, self._origin + moved, x)
        return values, moved * damping

    def _variance(self, x: Floats) -> tuple[Any, Any]:
        """SDs and the correlations' Cholesky factor: at x, then at a complex step in each coordinate.

        A free entry of the factor is a share, tanh(x), of what its row has left.
        """
        probes = x[len(self.free) :] + self._probes
        sds = np.tile(self._sds.astype(complex), (len(probes), 1))
        sds[:, self._free_sds] = np.exp(probes[:, : len(self._free_sds)])
        factor = np.tile(np.eye(len(self._sds), dtype=complex), (len(probes), 1, 1))
        shares = iter(np.tanh(probes[:, len(self._free_sds) :]).T)
        for j, i in self.pairs:
            left = factor[:, i, i]
            if line := self._fixed_pairs.get((j, i)):
                value = (
                    line.value / (sds[:, i] * sds[:, j]) if line.is_covariance and line.value else line.value
                )
                share = (value - (factor[:, i, :j] * factor[:, j, :j]).sum(1)) / (factor[:, j, j] * left)
                share = np.where(abs(share.real) < 1, share, np.nan)
            else:
                share = next(shares)
            factor[:, i, j], factor[:, i, i] = share * left, left * np.sqrt(1 - share * share)
        return sds, factor

    def population(self, x: Floats) -> Population | None:
        """None where fixed and free correlations together are impossible."""
        sds, factor = self._variance(x)
        frames = (sds + (self._sds == 0))[:, :, None] * factor
        frames = frames[:, self._expand[0], self._expand[1]] * self._same_occasion
        frame = frames[0].real
        if not np.all(frame.diagonal() > 0):
            return None
        inverse = np.linalg.inv(frame)
        half = inverse @ frames[1:].imag / _COMPLEX_STEP
        return Population(x, *self.parameters(x), frame * self._present, frame, inverse, half + half.mT)

    def natural(self, x: Floats) -> Natural:
        values, slopes = self.parameters(x)
        sds, factor = self._variance(x)
        correlations = factor @ factor.mT
        free = np.column_stack(
            [sds[:, self._free_sds], *(correlations[:, i, j] for j, i in self._free_pairs)]
        )
        jacobian = np.diag(np.concatenate([slopes, np.zeros(free.shape[1])]))
        jacobian[len(slopes) :, len(slopes) :] = free[1:].imag.T / _COMPLEX_STEP
        everything = np.concatenate([values[self.free], free[0].real])
        return Natural(values, sds[0].real, correlations[0].real, everything, jacobian)
