"""The ideal experiment: the table's doses and covariates, observed densely and without noise."""

from collections.abc import Sequence

import numpy as np

from kinfold.analyses.pbpk.sensitivity.design import Design, densely, excerpt
from kinfold.analyses.pbpk.sensitivity.solver import Curves, Problem, Solver
from kinfold.arrays import Floats

_TOLERANCE = 1e-10
_MOST_SAMPLES = 24
# Changes are relative down to this share of a curve's peak, so that zeros and far tails do not rule.
_FLOOR = 1e-4
# A search can stray to where slopes are undefined, or would overflow when squared.
_STEEPEST = 1e50


class Ideal:
    """It observes the prediction and the noise's scale for each endpoint that the table measures."""

    def __init__(self, problem: Problem, design: Design, subjects: Sequence[int]) -> None:
        self.problem = problem
        dense = excerpt(design, subjects, densely, _MOST_SAMPLES)
        self._solver = Solver(problem, dense, _TOLERANCE)
        measured = [
            e for e, row in zip(problem.equations.endpoints, design.sampled, strict=True) if row.any()
        ]
        self._rows = problem.rows(
            [node for endpoint in measured for node in endpoint[1:] if isinstance(node, int)]
        )
        self._steps = np.flatnonzero(dense.added | dense.sampled.any(0))
        [own] = self._solver.batches(problem.coordinates.origin[None])
        self._target = self._observed(own.values)[0]
        self._defined = np.isfinite(self._target)
        slopes = np.nan_to_num(self._departures(own)[1][0], posinf=0, neginf=0)
        # Per coordinate: the largest relative sensitivity, and a move that changes the curves moderately.
        self.peaks: Floats = abs(slopes).max(0, initial=0)
        self.strides: Floats = 1 / np.maximum(np.sqrt((slopes**2).sum(0) / max(len(slopes), 1)), 1)

    def sensitivities(self, points: Floats) -> list[Floats]:
        """For each point that can be solved, a triangular factor of its relative sensitivities."""
        found = []
        for curves in self._solver.batches(points):
            for values, slopes in zip(*map(self._observed, curves), strict=True):
                rows = slopes * _weights(values)[..., None]
                if len(rows := rows[np.isfinite(values) & np.isfinite(rows).all(-1)]):
                    found.append(np.asarray(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r")))
        return found

    def misfits(self, points: Floats) -> Floats:
        """The root mean square of each point's relative departure from the curves at the model's values."""
        batches = self._solver.batches(points, slopes=False)
        return np.concatenate([np.empty(0), *(_size(self._departures(each)[0]) for each in batches)])

    def linearised(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The misfits, the departures, and the departures' slopes."""
        parts = [self._departures(each) for each in self._solver.batches(points)]
        departures, slopes = (np.concatenate(each) for each in zip(*parts, strict=True))
        return _size(departures), departures, np.where(abs(slopes) < _STEEPEST, slopes, 0)

    def _observed(self, array: Floats) -> Floats:
        return array[:, self._rows][:, :, self._steps]

    def _departures(self, curves: Curves) -> tuple[Floats, Floats]:
        """Nearly differences of logarithms, which are far closer to linear in the coordinates."""
        values, slopes = (self._observed(each)[:, self._defined] for each in curves)
        floor = np.broadcast_to(_floors(self._target), self._target.shape)[self._defined]
        with np.errstate(all="ignore"):
            departures = np.arcsinh(values / floor) - np.arcsinh(self._target[self._defined] / floor)
            return departures, slopes / np.hypot(values, floor)[..., None]


def _floors(values: Floats) -> Floats:
    peaks = np.where(np.isfinite(values), abs(values), 0).max(-1, keepdims=True)
    return np.where(peaks > 0, _FLOOR * peaks, 1)


def _weights(values: Floats) -> Floats:
    return np.asarray(1 / np.hypot(np.where(np.isfinite(values), values, 0), _floors(values)))


def _size(departures: Floats) -> Floats:
    sizes = np.sqrt((departures**2).mean(1))
    return np.where(np.isnan(sizes), np.inf, sizes)
