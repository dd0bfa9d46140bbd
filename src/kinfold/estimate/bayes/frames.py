"""Coordinates in which the posterior is close to a standard normal, from Laplace's approximation."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.bayes.density import Frame, Target
from kinfold.estimate.bayes.orders import bends
from kinfold.estimate.bayes.subjects import SubjectFrames
from kinfold.estimate.objective import Evaluation


def frame_at(target: Target, peak: Evaluation) -> Frame:
    population, n, free = peak.population, len(target.engine.layout), len(target.space.free)
    inverse, expected = population.frame_inverse, peak.modes.information
    curvature = inverse.T @ expected[:, :n, :n] @ inverse
    coupling = inverse.T @ expected[:, :n, n:] * population.slopes
    effects = peak.points @ population.frame.T
    pull = (curvature @ effects[:, :, None])[:, :, 0] + coupling @ peak.x[:free]

    individual, common = (target.gaps.chosen(individual=flag) for flag in (True, False))
    widths, directions = bends(individual.by_effect, np.linalg.inv(curvature).astype(float))
    subjects = SubjectFrames(
        curvature - inverse.T @ inverse, pull, coupling, individual.offsets, widths, directions
    )
    covariance = covariance_at(peak)
    slopes = np.pad(common.by_parameter, ((0, 0), (0, len(peak.x) - free)))
    widths, directions = bends(slopes, covariance)
    walls = np.column_stack([common.offsets.min(0), widths, slopes, directions])
    return Frame(peak.x, np.linalg.cholesky(covariance).astype(float), walls, subjects, peak.modes.fell_back)


def covariance_at(peak: Evaluation) -> Floats:
    """Of x. The information is that of a deviance."""
    return np.asarray(2 * np.linalg.inv(peak.information))
