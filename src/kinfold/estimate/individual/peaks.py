"""Every subject's posterior modes. The highest is the MAP estimate."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.estimate.individual.patients import Patients
from kinfold.estimate.modes import Modes
from kinfold.estimate.starts import other_starts

# Two searches that end within this squared distance, in posterior SDs, have found one mode.
_SAME = 0.05


@dataclass(frozen=True)
class Peaks:
    """The fields of `best` have a row per subject. Where its `status` is not 0, no search succeeded."""

    best: Modes
    # The searches that ended anywhere else, and whose subject each is.
    others: Modes
    owners: Indices

    def of(self, subject: int) -> list[tuple[Floats, Floats, float]]:
        """The distinct modes, the highest first: each one's point, its variance and its deviance."""
        jobs: list[int] = np.flatnonzero(self.owners == subject).tolist()
        found: list[tuple[Floats, Floats, float]] = []
        for modes, job in [(self.best, subject), *((self.others, j) for j in jobs)]:
            point = modes.point[job]
            if all((point - at) @ np.linalg.solve(variance, point - at) > _SAME for at, variance, _ in found):
                found.append((point, modes.expected_inverse[job], float(modes.deviance[job])))
        return sorted(found, key=lambda mode: mode[2])


def find_peaks(patients: Patients) -> Peaks:
    """From 0, and for a subject with few levels, a lag or a distant mode, from starts all around it."""
    engine = patients.engine
    best = patients.search(engine.everyone, np.zeros(len(patients.root)))
    subjects, starts = other_starts(engine, best)
    return improved(
        Peaks(best, best.chosen(subjects[:0]), subjects[:0]), subjects, patients.search(subjects, starts)
    )


def improved(peaks: Peaks, subjects: Indices, found: Modes) -> Peaks:
    """With the modes that more searches found for these subjects."""
    count = len(peaks.best.deviance)
    every = Modes.joined([peaks.best, peaks.others, found])
    owners = np.concatenate([np.arange(count, dtype=np.int32), peaks.owners, subjects])
    deviances = np.where(every.status == 0, every.deviance, np.inf)
    # Rounded, so that among searches that reach one mode the first stands.
    order = np.lexsort((deviances.round(4), owners)).astype(np.int32)
    best = order[np.searchsorted(owners[order], np.arange(count))]
    apart = abs(every.point[order] - every.point[best[owners[order]]]).max(1, initial=0) > 1e-2
    others = order[apart & np.isfinite(deviances[order])]
    return Peaks(every.chosen(best), every.chosen(others), owners[others])
