"""Predictions and their exact slopes in the coordinates, for the typical subject, in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kinfold import jit
from kinfold.analyses.pbpk.sensitivity.coordinates import Coordinates
from kinfold.analyses.pbpk.sensitivity.design import Design
from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine, Predictions, predict
from kinfold.engine.runner import TOLERANCE
from kinfold.engine.structure import structure_of
from kinfold.model.equations import Equations
from kinfold.simulation.solving import BATCH_VALUES

# Below this share of its peak, an ODE solver does not control a prediction's relative error.
_RESOLVED = 1e-9


@dataclass(frozen=True)
class Problem:
    equations: Equations
    coordinates: Coordinates
    # The quantities whose relative sensitivities are reported: the endpoints, then any others.
    outputs: tuple[int, ...]
    machine: jit.Machine

    @property
    def linear(self) -> bool:
        return structure_of(self.equations).linear

    @property
    def nodes(self) -> list[int]:
        """One list for every purpose, so that one kernel serves them all."""
        return list(dict.fromkeys([*self.equations.endpoint_nodes, *self.outputs]))

    def rows(self, nodes: Sequence[int]) -> list[int]:
        return [self.nodes.index(node) for node in nodes]

    def of_outputs(self, sampled: Flags) -> Flags:
        """From endpoints to outputs. One that is no endpoint is read wherever anything is sampled."""
        return np.vstack([sampled, np.tile(sampled.any(0), (len(self.outputs) - len(sampled), 1))])

    def relative(self, values: Floats, slopes: Floats) -> Floats:
        """Steps are the last axis of `values`. NaN where a value is 0, undefined or lost in solver error."""
        size = np.where(np.isfinite(values), abs(values), 0)
        floor = 1e-280 if self.linear else _RESOLVED * size.max(-1, keepdims=True)
        with np.errstate(all="ignore"):
            found = slopes / np.where(size > floor, values, np.nan)[..., None]
        return np.where(np.isfinite(found), found, np.nan)


class Curves(NamedTuple):
    """NaN for a point at which the model could not be solved."""

    # (points, nodes, steps)
    values: Floats
    # (points, nodes, steps, coordinates)
    slopes: Floats


class Solver:
    def __init__(self, problem: Problem, design: Design, tolerance: float = TOLERANCE) -> None:
        self.problem, self.design = problem, design
        self.engine = Engine(problem.equations, design.schedule, problem.machine, tolerance=tolerance)
        self._nodes = problem.nodes

    def per_batch(self, steps: int, directions: int) -> int:
        return max(1, 4 * BATCH_VALUES // (steps * len(self._nodes) * (directions + 1)))

    def with_effects(self, point: Floats, subjects: Indices) -> Predictions:
        """The slopes are in the random effects, then in the coordinates."""
        coordinates = self.problem.coordinates
        found = predict(
            self.engine, self._nodes, point, None, subjects, slopes=True, along=coordinates.positions
        )
        scales = np.append(np.ones(len(self.engine.layout)), coordinates.slopes(point))
        return replace(found, slopes=found.slopes * scales)

    def batches(self, points: Floats, *, slopes: bool = True) -> Iterator[Curves]:
        """Every subject at each point."""
        coordinates, everyone = self.problem.coordinates, self.engine.everyone
        along = coordinates.positions if slopes else coordinates.positions[:0]
        steps = len(self.design.added)
        size = self.per_batch(steps, len(along))
        for first in range(0, len(points), size):
            batch = points[first : first + size]
            subjects = np.tile(everyone, len(batch))
            found = predict(
                self.engine, self._nodes, batch.repeat(len(everyone), 0), None, subjects, along=along
            )
            shape = len(self._nodes), len(batch), steps
            values = found.values.reshape(shape).swapaxes(0, 1)
            values[found.outcome.status.reshape(len(batch), -1).any(1)] = np.nan
            scales = coordinates.slopes(batch)[:, None, None, : len(along)]
            with np.errstate(all="ignore"):
                scaled = found.slopes.reshape(*shape, len(along)).swapaxes(0, 1) * scales
            yield Curves(values, scaled)
