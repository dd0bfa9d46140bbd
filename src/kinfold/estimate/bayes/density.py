"""The log posterior and its gradient, in the coordinates that the sampler moves in.

A point is the population's coordinates, whitened, and then each subject's standard scores.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinfold import jit
from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine, Outcome
from kinfold.estimate.bayes.orders import Gaps
from kinfold.estimate.bayes.population import Priors, population_kernel
from kinfold.estimate.bayes.subjects import SubjectFrames, subject_kernel
from kinfold.estimate.likelihood import observation_arguments
from kinfold.estimate.space import Space
from kinfold.jit.native import NativeFunction, Ports
from kinfold.model import Model


@dataclass(frozen=True)
class Target:
    """What is to be sampled. The model has all its priors."""

    model: Model
    engine: Engine
    space: Space
    priors: Priors
    gaps: Gaps


@dataclass(frozen=True)
class Frame:
    """A choice of coordinates. It changes how well the sampler moves, never what it samples."""

    # x = centre + spread @ whitened, before it is bent at the `walls`.
    centre: Floats
    spread: Floats
    walls: Floats
    subjects: SubjectFrames
    # Who needs the second solver from the start.
    fell_back: Flags


class Density:
    """Holds its own buffers, so each chain needs one.

    After a call, `ports.extras` has the population's natural values and then each subject's effects.
    """

    def __init__(self, target: Target, frame: Frame) -> None:
        engine, priors, self._fell_back = target.engine, target.priors, frame.fell_back
        size, n, free = priors.size, len(engine.layout), len(target.space.free)
        length, row_length = size + len(engine.everyone) * n, 2 + 2 * free + n * (n + 1) // 2
        self.ports = ports = Ports(np.zeros(length), np.zeros(length), np.zeros(2), np.zeros(length))
        # The last shared number stays 0, for effects that are independent.
        shared, pulls = np.zeros(priors.shared_size + 1), np.zeros(priors.shared_size + 2)
        unbent, slopes = np.zeros((2, size))
        rows, places = np.zeros((len(engine.everyone), row_length)), _places(target)
        gaps = target.gaps.chosen(individual=True)

        self._engine, self._settings = engine, (bool(engine.schedule.observations.censoring.any()),)
        self._arguments: dict[str, Any] = {
            **observation_arguments(engine),
            **{name: np.ascontiguousarray(array) for name, array in vars(frame.subjects).items()},
            **vars(ports),
            "parameters": target.model.parameter_values(),
            "free": target.space.free,
            "free_count": free,
            "population_size": size,
            "shared": shared,
            "places": places,
            "switched_on": np.array([target.model.effects[k].sd > 0 for k in engine.layout.effect], float),
            "gap_count": len(gaps.orders),
            "gap_by_parameter": np.ascontiguousarray(gaps.by_parameter),
            "gap_by_effect": np.ascontiguousarray(gaps.by_effect),
            "rows": rows,
            "row_length": row_length,
        }
        per_subject = np.bincount(engine.layout.effect, minlength=len(target.model.effects))
        population = jit.compiled(population_kernel, (priors,), engine.machine).bound(
            lanes=1,
            unbent=unbent,
            wall_count=len(frame.walls),
            walls=frame.walls,
            draws_of_effect=per_subject * float(len(engine.everyone)),
            pulls=pulls,
            shared=shared,
            unbent_slopes=slopes,
            **vars(ports),
        )
        targets = np.concatenate([np.arange(2 + 2 * free), 2 + places[np.tril_indices(n)]])
        self._before = [_product(engine, frame.spread, ports.point, unbent, frame.centre), population]
        self._after = [
            *_sums(engine, rows, targets, pulls),
            population,
            _product(engine, frame.spread.T, slopes, ports.gradient),
        ]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value is up to a constant, and NaN where the model cannot be solved."""
        self.ports.point[:] = point
        self.evaluate()
        return float(self.ports.outcome[0]), self.ports.gradient.copy()

    def evaluate(self) -> Outcome:
        for call in self._before:
            call()
        engine = self._engine
        outcome = engine.run(
            subject_kernel, self._settings, engine.everyone, self._arguments, self._fell_back
        )
        for call in self._after:
            call()
        return outcome

    def native(self) -> NativeFunction:
        """Python is then needed only where a subject takes the second solver, or more room."""

        def complete() -> None:
            self.ports.outcome[0] = np.nan
            self.evaluate()

        subjects = self._engine.first_try(subject_kernel, self._settings, self._arguments)
        calls = [] if self._fell_back.any() else [*self._before, subjects, *self._after]
        return NativeFunction(calls, self.ports, complete)


def _places(target: Target) -> Indices:
    """Where each entry of a subject's precision matrix is among the shared numbers."""
    priors, layout = target.priors, target.engine.layout
    places = np.full((len(target.model.effects),) * 2, priors.shared_size, np.int32)
    for place, (i, j) in enumerate(priors.places, 2 * len(priors.bounds)):
        places[i, j] = places[j, i] = place
    together = layout.occasion[:, None] == layout.occasion
    return np.where(together, places[np.ix_(layout.effect, layout.effect)], priors.shared_size).astype(
        np.int32
    )


def _sums(engine: Engine, rows: Floats, targets: Indices, sums: Floats) -> list[jit.Call]:
    """Adds up the subjects' rows in a fixed order, and then the columns that have the same target."""
    columns = np.zeros(rows.shape[1])
    merging = (np.arange(len(sums))[:, None] == targets).astype(float)
    return [_product(engine, rows.T, np.ones(len(rows)), columns), _product(engine, merging, columns, sums)]


def _product(
    engine: Engine, matrix: Floats, vector: Floats, result: Floats, offset: Floats | None = None
) -> jit.Call:
    """Keeps the matrix's own memory if that is contiguous by columns, so that it may be filled anew."""
    return jit.compiled(_product_kernel, (), engine.machine).bound(
        lanes=len(matrix),
        columns=matrix.shape[1],
        matrix=np.ascontiguousarray(matrix.T),
        vector=vector,
        offset=np.zeros(len(matrix)) if offset is None else offset,
        result=result,
    )


def _product_kernel() -> None:
    row = jit.lane()
    entry = jit.Cell(jit.Buffer("offset")[row])
    for column in jit.count(jit.size("columns")):
        weight = jit.Buffer("matrix")[column * jit.size("lanes") + row]
        entry.value += weight * jit.Buffer("vector")[column]
    jit.Buffer("result")[row] = entry.value
