"""Relative sensitivities against time for a few subjects: at the model's values, and over the prior."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinfold.analyses.pbpk.sensitivity.design import Design, evenly, excerpt
from kinfold.analyses.pbpk.sensitivity.solver import Problem, Solver
from kinfold.arrays import Flags, Floats, Indices
from kinfold.errors import AnalysisError, InputError

# Wendling and others 2016.
INFLUENTIAL = 0.1
QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_VALUES = 100_000_000


@dataclass(frozen=True)
class Profile:
    """One subject. The arrays of sensitivities end in (outputs, times, coordinates)."""

    subject: str
    period: Indices
    time: Floats
    # (outputs, times): whether the table has a sample there.
    sampled: Flags
    own: Floats
    # With `QUANTILES` first; of the signed values, and of the absolute ones.
    quantiles: Floats
    absolute_quantiles: Floats


def profiles(
    problem: Problem, design: Design, subjects: list[int], draws: Floats
) -> tuple[list[Profile], Floats]:
    """Also each solved draw's largest absolute value at the samples, as (draws, outputs, coordinates)."""
    points, outputs = np.vstack([problem.coordinates.origin, draws]), problem.rows(problem.outputs)
    largest = np.zeros((len(points), len(outputs), len(problem.coordinates.names)))
    solved, found = np.ones(len(points), bool), []
    for subject in subjects:
        own = excerpt(design, [subject], evenly)
        shown = np.flatnonzero(own.added | own.sampled.any(0))
        if largest.size * len(shown) > _MOST_VALUES:
            raise InputError(
                f"Draws, times, outputs and parameters together make more than {_MOST_VALUES:,} "
                "sensitivities for one subject. Ask for fewer --draws or outputs."
            )
        relative, done = np.empty((*largest.shape[:2], len(shown), largest.shape[2]), np.float32), 0
        for values, slopes in Solver(problem, own).batches(points):
            part = problem.relative(values[:, outputs], slopes[:, outputs])[:, :, shown]
            if not done:
                exact = part[0]
            relative[done : done + len(part)] = np.clip(part, -1e30, 1e30)
            solved[done : done + len(part)] &= ~np.isnan(values).all((1, 2))
            done += len(part)
        sampled = problem.of_outputs(own.sampled)[:, shown]
        for position, taken in enumerate(sampled):
            peaks = np.fmax.reduce(abs(relative[:, position, taken]), 1, initial=0)
            largest[:, position] = np.maximum(largest[:, position], peaks)
        period = own.schedule.reset.cumsum(dtype=np.int32)[shown]
        spread = (_quantiles(each) for each in (relative[1:], abs(relative[1:])))
        found.append(
            Profile(own.schedule.subjects[0], period, own.schedule.time[shown], sampled, exact, *spread)
        )
    if len(draws) and not solved[1:].any():
        raise AnalysisError(
            "The model cannot be solved at any draw from its priors. Narrow them, or add bounds."
        )
    return found, largest[1:][solved[1:]]


def _quantiles(values: NDArray[np.float32]) -> Floats:
    """Over the first axis, leaving out NaN; `nanquantile` would loop in Python over the rest."""
    if not len(values):
        return np.full((len(QUANTILES), *values.shape[1:]), np.nan)
    ordered = np.sort(values, axis=0)
    places = np.multiply.outer(QUANTILES, np.maximum(np.isfinite(ordered).sum(0) - 1, 0))
    below, above = (np.take_along_axis(ordered, way(places).astype(int), 0) for way in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (places % 1))
