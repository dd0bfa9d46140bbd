"""The quadratic model of the objective: its curvature, and its minimum within a trust region."""

import numpy as np

from kinfold.arrays import Floats
from kinfold.estimate.objective import Evaluation
from kinfold.estimate.space import Space

# On a log or logit scale. Unbounded parameters may go further, as along a straight, narrow valley.
_LARGEST_RADIUS = 2.5
_LEAST_BRAKE = 1e-5


class Region:
    def __init__(self, space: Space, at: Evaluation) -> None:
        self.space, self.at = space, at
        # What counts as a large change: 1 on a transformed scale, or else enough to matter to a subject.
        self.scales, unbounded = np.ones(len(at.x)), space.unbounded
        if len(unbounded):
            size = abs(at.x[unbounded])
            noticeable = np.sqrt(len(at.shares) / (abs(at.information[unbounded, unbounded]) + 1e-300))
            wanted = np.maximum(2 * noticeable, np.minimum(size / 2, 20 * noticeable))
            self.scales[unbounded] = np.minimum(wanted, 10 * size + 10)

    def step(self, curvature: Floats, radius: float) -> tuple[Floats, float]:
        """The best step, and the fall that the model predicts for it."""
        gradient, scales = self.at.gradient, self.scales.copy()
        scales[self.space.unbounded] *= max(radius / _LARGEST_RADIUS, 1)
        radius = min(radius, _LARGEST_RADIUS)
        # Towards a bound the objective flattens exponentially, so its curvature is at least its slope.
        # Without this a variance would use up the region at every step, and sink too deep to come back.
        least = (abs(gradient) + _LEAST_BRAKE) * self.space.leaves_bound(self.at.x, gradient)
        braked = curvature + np.diag(np.maximum(least - curvature.diagonal(), 0))
        values, vectors = np.linalg.eigh(braked * np.outer(scales, scales))
        # The floor keeps a parameter that has no influence from wandering on rounding errors.
        values, slopes = np.maximum(values, 1e-9 + 1e-15 * values[-1]), (gradient * scales) @ vectors
        damping, step = 0.0, slopes / values
        # Newton's method on 1/length, which is nearly linear in the damping (Moré and Sorensen 1983).
        for _ in range(30):
            length = np.sqrt(step @ step)
            if not length > 1.05 * radius:
                break
            direction = step / length
            damping += (length / radius - 1) / (direction @ (direction / (values + damping)))
            step = slopes / (values + damping)
        return -scales * (vectors @ step) * braked.any(0), float(step @ (slopes - values * step / 2))


def learn(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping."""
    image = curvature @ step
    assumed, found = step @ image, step @ change
    if not assumed > 0:
        return curvature
    if found < 0.2 * assumed:
        trust = 0.8 * assumed / (assumed - found)
        change, found = trust * change + (1 - trust) * image, 0.2 * assumed
    return np.asarray(curvature + np.outer(change, change / found) - np.outer(image, image / assumed))
