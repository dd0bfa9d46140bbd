"""Every subject's posterior modes. The highest is the MAP estimate."""

from dataclasses import dataclass

import numpy as np

from kinfold.arrays import Floats, Indices
from kinfold.estimate.individual.patients import Patients
from kinfold.estimate.modes import Modes
from kinfold.estimate.starts import other_starts, starts_around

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
    best = patients.search(patients.engine.everyone, np.zeros(len(patients.root)))
    subjects, starts = other_starts(patients.engine, best)
    # Most of those lead back to the same mode, which shows long before they would end.
    seen = patients.glance(subjects, starts)
    offsets = seen.point - best.point[subjects]
    distances = np.einsum("ja,jab,jb->j", offsets, seen.information, offsets)
    known = (distances < _SAME) & (seen.deviance >= best.deviance[subjects]) & (best.status[subjects] == 0)
    subjects, starts = subjects[~known], starts[~known]
    first = Peaks(best, best.chosen(subjects[:0]), subjects[:0])
    return improved(first, subjects, patients.search(subjects, starts)) if len(subjects) else first


def modes_given(patients: Patients, subject: int, values: Floats, ridge: float = 1.0) -> Floats:
    """(rows, entries): the effects at the highest mode, were a row of `values` the subject's measured DV.

    The starts are those of `find_peaks`, and the prior counts `ridge` times. NaN where every search fails.
    """
    search, rows = patients.search_given(subject, values, ridge), np.arange(len(values), dtype=np.int32)
    points, deviances = search(rows, np.zeros(len(patients.root)))
    counts = np.full(len(rows), patients.counts[subject])
    others, starts = starts_around(patients.engine, counts, points, np.isinf(deviances))
    batches = (slice(first, first + len(rows)) for first in range(0, len(others), len(rows)))
    found = [(points, deviances), *(search(others[batch], starts[batch]) for batch in batches)]
    points, deviances = map(np.concatenate, zip(*found, strict=True))
    _, best = _ranked(np.append(rows, others), deviances, len(rows))
    return np.where(np.isfinite(deviances[best])[:, None], points[best] @ patients.root.T, np.nan)


def improved(peaks: Peaks, subjects: Indices, found: Modes) -> Peaks:
    """With the modes that more searches found for these subjects."""
    count = len(peaks.best.deviance)
    every = Modes.joined([peaks.best, peaks.others, found])
    owners = np.concatenate([np.arange(count, dtype=np.int32), peaks.owners, subjects])
    deviances = np.where(every.status == 0, every.deviance, np.inf)
    order, best = _ranked(owners, deviances, count)
    apart = abs(every.point[order] - every.point[best[owners[order]]]).max(1, initial=0) > 1e-2
    others = order[apart & np.isfinite(deviances[order])]
    return Peaks(every.chosen(best), every.chosen(others), owners[others])


def _ranked(owners: Indices, deviances: Floats, count: int) -> tuple[Indices, Indices]:
    """The searches by owner and then by deviance, and each owner's lowest."""
    # Rounded, so that among searches that reach one mode the first stands.
    order = np.lexsort((deviances.round(4), owners)).astype(np.int32)
    return order, order[np.searchsorted(owners[order], np.arange(count))]
