"""Each subject's conditional mode, and the derivatives there that the population objective needs.

Random effects are standardised: eta = root @ u, with u standard normal. So no variance matrix is ever
inverted, and one that is nearly singular does no harm. The subject's deviance l includes u'u.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine, Outcome
from kinfold.engine.predictions import job_rows
from kinfold.estimate.likelihood import observation_arguments
from kinfold.estimate.mode_kernel import mode_kernel

# The numbers in a cache line.
_LINE = 8


@dataclass(frozen=True)
class Modes:
    """One entry per job. The directions are the n entries of u, then the m chosen parameters.

    In memory the jobs run fastest, so that `einsum` works across subjects, and not on tiny matrices.
    """

    point: Floats  # (n,)
    deviance: Floats
    gradient: Floats  # (n + m,) of l
    information: Floats  # (n + m, n + m): half of l's expected Hessian, whose first block is H
    unexplained: Floats  # (m, m): its last block, less what the effects can stand in for
    mixed: Floats  # (n, m): half of l's exact second derivatives
    expected_inverse: Floats  # (n, n): of H
    expected_log_determinant: Floats
    log_determinant_slopes: Floats  # (n + m,) of log det H
    # Of K, half of l's exact Hessian in u. Where K is not positive, they are H's inverse and not finite.
    exact_inverse: Floats
    exact_log_determinant: Floats
    trials: Floats
    status: Indices
    step: Indices
    fell_back: Flags

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, self.step, self.fell_back)

    @staticmethod
    def joined(parts: Sequence["Modes"]) -> "Modes":
        return Modes(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Modes)))

    def chosen(self, jobs: Indices) -> "Modes":
        return Modes(*(getattr(self, field.name)[jobs] for field in fields(self)))

    def adopt(self, jobs: Indices, other: "Modes", chosen: Indices | slice) -> None:
        for field in fields(self):
            getattr(self, field.name)[jobs] = getattr(other, field.name)[chosen]


@dataclass(frozen=True)
class Levels:
    """Observations to score in place of the table's, in the form of `observation_arguments`."""

    lower: Floats
    upper: Floats
    # Per job: what to add to an observation's number in the table to find it here.
    shifts: Indices


class ModeFinder:
    def __init__(self, engine: Engine, use_expected: bool) -> None:
        self.engine = engine
        self._settings = (bool(engine.schedule.observations.censoring.any()), use_expected)
        self._observations = observation_arguments(engine)
        # How far rounding, or the choice of steps, may move a deviance.
        self._noise = 1e-12 if engine.plans[0].structure.linear else 1e-5

    def __call__(
        self,
        subjects: Indices,
        parameters: Floats,
        root: Floats,
        start: Floats,
        *,
        directions: Indices,
        tolerance: float,
        fell_back: Flags | None = None,
        levels: Levels | None = None,
        second_order: bool = True,
        scale_informs: bool = True,
    ) -> Modes:
        """Search until l is expected to fall by less than `tolerance`. If that is infinite, do not move.

        Without `second_order`, K, `unexplained`, `mixed` and the slopes of log det H are left out. Without
        `scale_informs`, H lacks what the size of the residual error says about the random effects.
        """
        jobs, n, m = len(subjects), len(root), len(directions)
        stride = -(-jobs // _LINE) * _LINE
        outputs = _zeroed_outputs(n, m, stride)
        arguments = {
            **job_rows("parameters", parameters, jobs, self.engine.equations.parameter_count),
            **job_rows("start", start, jobs, n),
            **self._observations,
            **({"shifts": np.zeros(jobs, np.int32)} if levels is None else vars(levels)),
            **outputs,
            "second_order": int(second_order),
            "scale_informs": int(scale_informs),
            "root": np.ascontiguousarray(root),
            "directions": directions,
            "output_stride": stride,
            "direction_count": n + m,
            "search_limits": np.array([tolerance, self._noise]),
        }
        outcome = self.engine.run(mode_kernel, self._settings, subjects, arguments, fell_back)
        by_job: dict[str, Any] = {
            name: array.transpose(-1, *range(array.ndim - 1))[:jobs] for name, array in outputs.items()
        }
        return Modes(**by_job, **vars(outcome))


_OUTPUTS = [field.name for field in fields(Modes) if field.name not in ("status", "step", "fell_back")]


def _zeroed_outputs(n: int, m: int, stride: int) -> dict[str, Floats]:
    """Each row begins on a cache line, so that threads at neighbouring jobs share none."""
    shapes = [(n,), (), (n + m,), (n + m, n + m), (m, m), (n, m), (n, n), (), (n + m,), (n, n), (), ()]
    sizes = [math.prod(shape) * stride for shape in shapes]
    block = np.zeros(sum(sizes) + _LINE)
    starts = itertools.accumulate(sizes, initial=-(block.ctypes.data // block.itemsize) % _LINE)
    return {
        name: block[start:stop].reshape(*shape, stride)
        for name, shape, (start, stop) in zip(_OUTPUTS, shapes, itertools.pairwise(starts), strict=True)
    }
