"""Modes that sit on a kink, as where a subject's lag equals one of its sampling times.

H differs between the two sides, by several units of log det H, and rounding decides on which a search
stops. So the kink is taken as the limit of a rounded one: the sides are mixed in the proportion at which
their slopes cancel. The objective is then continuous while a mode enters, rides and leaves the kink.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.estimate.modes import Modes

# A subject that a Newton step would improve by more than this sits on a kink, where that step is wrong.
KINK = 1e-4
# In prior standard deviations: further than a search stops from a kink.
_ACROSS = 1e-5
# The rounded kink's curvature, as a multiple of the subject's own in that direction.
_SHARPNESS = 1e6


def round_off(modes: Modes, evaluate: Callable[[Indices, Floats], Modes]) -> None:
    """Changes FOCEI's modes in place. `evaluate` takes jobs and points, and does not search."""
    n = modes.point.shape[1]
    newton = -np.einsum("jab,jb->ja", modes.exact_inverse, modes.gradient[:, :n])
    promising = np.einsum("ja,ja->j", newton, modes.gradient[:, :n]) < -4 * KINK
    jobs = np.flatnonzero(promising & (modes.status == 0)).astype(np.int32)
    if not len(jobs):
        return
    way = newton[jobs] / np.linalg.norm(newton[jobs], axis=1, keepdims=True)
    beyond = evaluate(jobs, modes.point[jobs] + _ACROSS * way)
    rises = (beyond.gradient[:, :n] * way).sum(1) > 0
    joined = abs(beyond.deviance - modes.deviance[jobs]) < 0.01
    if len(real := np.flatnonzero(rises & joined & (beyond.status == 0)).astype(np.int32)):
        modes.adopt(jobs[real], _mixed(modes.chosen(jobs[real]), beyond.chosen(real)), slice(None))


def _inverted(matrices: Floats) -> Floats:
    """Unlike `inv`, this raises nothing where a start far off has left a matrix singular to rounding."""
    return np.asarray(np.linalg.pinv(matrices, 0.0, hermitian=True), float)


def _mixed(here: Modes, beyond: Modes) -> Modes:
    n, normal = here.point.shape[1], here.gradient - beyond.gradient

    def solved(inverse: Floats) -> tuple[Floats, Floats]:
        image = np.einsum("jab,jb->ja", inverse, normal[:, :n])
        return image, (image * normal[:, :n]).sum(1)

    image, length = solved(here.exact_inverse)
    share = np.clip(-(image * beyond.gradient[:, :n]).sum(1) / length, 0, 1)

    def mix(ours: Floats, theirs: Floats) -> Floats:
        return np.asarray(theirs + ((ours - theirs).T * share).T)

    inverse = _inverted(mix(_inverted(here.exact_inverse), _inverted(beyond.exact_inverse)))
    image, length = solved(inverse)
    # The slopes of `share` in every direction, within the rounding.
    turning = normal * (2 * _SHARPNESS / length)[:, None]
    jump = here.expected_log_determinant - beyond.expected_log_determinant
    held = image[:, :, None] * image[:, None, :] / (length * (1 + 1 / _SHARPNESS))[:, None, None]
    return replace(
        here,
        gradient=mix(here.gradient, beyond.gradient),
        information=mix(here.information, beyond.information),
        unexplained=mix(here.unexplained, beyond.unexplained),
        mixed=mix(here.mixed, beyond.mixed) + normal[:, :n, None] * turning[:, None, n:] / 2,
        expected_inverse=mix(here.expected_inverse, beyond.expected_inverse),
        expected_log_determinant=mix(here.expected_log_determinant, beyond.expected_log_determinant),
        log_determinant_slopes=mix(here.log_determinant_slopes, beyond.log_determinant_slopes)
        + jump[:, None] * turning,
        exact_inverse=inverse - held,
    )
