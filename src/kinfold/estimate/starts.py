"""Where else to look for a subject's mode, since a search finds only the nearest."""

import numpy as np

from kinfold.arrays import Flags, Floats, Indices
from kinfold.engine import Engine
from kinfold.engine.structure import leaves
from kinfold.estimate.modes import Modes

# In prior standard deviations. A mode this far out has been pushed there, and another may cost less.
_FAR_OUT = 1.8


def other_starts(engine: Engine, modes: Modes) -> tuple[Indices, Floats]:
    """Subjects, and a standardised start for each, given the modes that are reached from 0."""
    return starts_around(engine, observation_counts(engine), modes.point, modes.status > 0)


def starts_around(engine: Engine, counts: Indices, points: Floats, failed: Flags) -> tuple[Indices, Floats]:
    """The same for any jobs, from each one's number of levels and the point that it reached."""
    axes, own, timing = np.eye(len(engine.layout)), engine.layout.occasion < 0, timing_effects(engine)
    doubtful = (counts <= own.sum()) | (abs(points[:, own]) > _FAR_OUT).any(1) | failed
    jobs = np.arange(len(points), dtype=np.int32)
    groups = [
        (jobs, np.vstack([distance * axes[timing] for distance in (-2.5, -1, 1, 2.5)])),
        (jobs[doubtful & (counts > 0)], np.vstack([way * axes[own & ~timing] for way in (-2, 2)])),
    ]
    return (
        np.concatenate([np.tile(owners, len(starts)) for owners, starts in groups]),
        np.vstack([np.repeat(starts, len(owners), 0) for owners, starts in groups]),
    )


def timing_effects(engine: Engine) -> Flags:
    """Per entry of the layout: whether it can move a dose or a switch past the samples."""
    return np.isin(engine.layout.effect, timing_inputs(engine, "effect"))


def timing_inputs(engine: Engine, kind: str) -> list[int]:
    """The positions of the effects, or of the parameters, on which a dose's or a switch's time depends."""
    equations = engine.equations
    timing = [node for d in equations.dosing for node in (d.lag, d.duration, d.rate) if node is not None]
    return leaves(equations.nodes, [*timing, *engine.plans[0].structure.switches], kind)


def observation_counts(engine: Engine) -> Indices:
    return np.diff(np.searchsorted(engine.schedule.observations.step, engine.schedule.starts)).astype(
        np.int32
    )
