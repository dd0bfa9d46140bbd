"""The best partition of a given size: among all of them if they can be counted, or else by local search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.lumping.moves import Likeness, likenesses
from kinfold.analyses.pbpk.lumping.partitions import Partition
from kinfold.analyses.pbpk.lumping.scenario import Courses
from kinfold.analyses.pbpk.lumping.scoring import NONLINEAR_COST, Criterion, Judge, Score
from kinfold.arrays import Floats

MOST_LINEAR, MOST_NONLINEAR = 20_000, 1_000
# All candidates are scored on a few pairs, the best of them on more, and the finalists on all.
_FEW, _MORE = 4, 32
_SHORTLIST, _FINALISTS = 64, 8
# Steps that a first screening of linear candidates may take if it is to use the larger number of pairs.
_SCREENING_STEPS = 4_000_000


@dataclass(frozen=True)
class Ranking:
    # The best first, each scored on every pair.
    finalists: tuple[Score, ...]
    allowed: int
    scored: int
    # The pairs on which every one of those was scored.
    screening: int

    @property
    def best(self) -> Score:
        return self.finalists[0]

    @property
    def exhaustive(self) -> bool:
        return self.scored == self.allowed

    @property
    def account(self) -> str:
        if self.allowed == 1:
            return "only one partition is allowed"
        if self.exhaustive:
            return f"all {self.allowed:,} allowed partitions were scored"
        allowed = f"{self.allowed:,}" if self.allowed < 10**9 else f"about 10^{len(str(self.allowed)) - 1}"
        return f"{self.scored:,} of {allowed} allowed partitions were scored, so the best is not proven"


@dataclass(frozen=True)
class Search:
    judge: Judge
    criterion: Criterion
    full: Courses
    at_medians: Courses
    # Each state's share at equilibrium, up to a factor.
    weights: Floats
    # Whether several sizes will be tried, so that it pays for them to share kernels.
    pads: bool = False

    def rank(self, size: int, most: int | None = None) -> Ranking:
        """`most` is the largest number of candidates that are all scored."""
        judge, count, pairs = self.judge, self.judge.allowed.count(size), len(self.full.pairs)
        if count <= (most if most is not None else MOST_LINEAR if judge.linear else MOST_NONLINEAR):
            steps = count * len(self.full.time) / pairs * (1 if judge.linear else NONLINEAR_COST)
            screening = min(int(np.clip(_SCREENING_STEPS / steps, _FEW, _MORE)), pairs)
            scores = self._sorted(list(judge.allowed.partitions(size)), self.full, screening)
            scored = count
            if screening < min(_MORE, pairs):
                scores = self._sorted([score.partition for score in scores[:_SHORTLIST]], self.full, _MORE)
        else:
            screening, (scores, scored) = min(_FEW, len(self.at_medians.pairs)), self._explored(size)
        finalists = self._sorted([score.partition for score in scores[:_FINALISTS]], self.full, pairs)
        return Ranking(tuple(finalists), count, scored, screening)

    def _explored(self, size: int) -> tuple[list[Score], int]:
        """The best that were found, and how many were tried. The long way is walked at the medians."""
        measures = list(likenesses(self.judge.allowed, self.at_medians, self.weights))
        met: dict[Partition, Score] = {}
        for likeness in measures:
            self._descend(likeness.merged(size), likeness, self.at_medians, _FEW, met)
        shortlist = [score.partition for score in sorted(met.values(), key=self._key)[:_SHORTLIST]]
        closer = {score.partition: score for score in self._sorted(shortlist, self.full, _MORE)}
        self._descend(next(iter(closer)), measures[0], self.full, _MORE, closer)
        return sorted(closer.values(), key=self._key), len(met | closer)

    def _sorted(self, partitions: Sequence[Partition], full: Courses, pairs: int) -> list[Score]:
        lumps = len(partitions[0]) - len(self.judge.lone) if partitions else 0
        spare = min(-lumps % 4, len(self.judge.movable) - lumps) if self.pads else 0
        return sorted(self.judge.scores(partitions, full, pairs, spare), key=self._key)

    def _key(self, score: Score) -> tuple[float, Partition]:
        # Rounded, so that ties between equivalent schemes do not turn on the last digits.
        return float(f"{score.by(self.criterion):.9e}"), score.partition

    def _descend(
        self, start: Partition, likeness: Likeness, full: Courses, pairs: int, met: dict[Partition, Score]
    ) -> None:
        """Takes the best move while there is one, and adds all that it scores to `met`."""

        def best_of(current: Partition, others: Iterable[Partition]) -> Partition:
            distinct = list(dict.fromkeys([current, *others]))
            fresh = [partition for partition in distinct if partition not in met]
            met.update((score.partition, score) for score in self._sorted(fresh, full, pairs))
            return min((met[partition] for partition in distinct), key=self._key).partition

        current, before = start, None
        while current != before:
            before, current = current, best_of(current, likeness.moves(current))
            if current == before:
                current = best_of(current, likeness.exchanges(current))
