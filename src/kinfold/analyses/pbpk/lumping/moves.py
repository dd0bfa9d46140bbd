"""Which partitions are worth scoring, judged by how alike the full model's time courses are."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.pbpk.lumping.partitions import Allowed, Lump, Partition, partition_of
from kinfold.analyses.pbpk.lumping.scenario import Courses
from kinfold.arrays import Floats

# The lumps that a state may move to, and the pairs of lumps that may merge, in one round.
_NEAREST = 4


@dataclass(frozen=True)
class Likeness:
    """States as points with masses. Merging costs what it adds to their spread, as in Ward's clustering."""

    allowed: Allowed
    # The points' inner products.
    products: Floats
    masses: Floats
    # How late each state's course is.
    delays: Floats

    def merged(self, size: int) -> Partition:
        """Greedy merging from the full model. Nothing is solved."""
        lone = ((state,) for group in self.allowed.groups for state in group)
        lumps = partition_of([*self.allowed.settled, *lone])
        while len(lumps) > size:
            first, second = self._merges(lumps)[0]
            lumps = _replaced(lumps, [first, second], [first + second])
        return lumps

    def moves(self, lumps: Partition) -> Iterator[Partition]:
        """One state goes to another lump."""
        for group in self.allowed.groups:
            inside = [lump for lump in lumps if lump[0] in group]
            costs = self._costs([*inside, *((state,) for state in group)])[len(inside) :, : len(inside)]
            for state, order in zip(group, costs.argsort(kind="stable"), strict=True):
                source = next(lump for lump in inside if state in lump)
                targets = [inside[place] for place in order if inside[place] != source]
                for target in targets[:_NEAREST] if len(source) > 1 else ():
                    yield _replaced(lumps, [source, target], [_without(source, [state]), (*target, state)])

    def exchanges(self, lumps: Partition) -> Iterator[Partition]:
        """Two lumps merge, and one splits: a state leaves it, or its faster states do."""
        for first, second in self._merges(lumps)[:_NEAREST]:
            fewer = _replaced(lumps, [first, second], [first + second])
            for lump in fewer:
                if len(lump) > 1 and lump not in self.allowed.settled:
                    ordered = tuple(sorted(lump, key=lambda state: self.delays[state]))
                    for part in [*zip(lump), *(ordered[:count] for count in range(2, len(lump) - 1))]:
                        yield _replaced(fewer, [lump], [part, _without(lump, part)])

    def _merges(self, lumps: Partition) -> list[tuple[Lump, Lump]]:
        """The pairs that may merge, the cheapest first."""
        merges = []
        for group in self.allowed.groups:
            inside = [lump for lump in lumps if lump[0] in group]
            costs, pairs = self._costs(inside), itertools.combinations(range(len(inside)), 2)
            merges += [(costs[a, b], inside[a], inside[b]) for a, b in pairs]
        return [(first, second) for _, first, second in sorted(merges)]

    def _costs(self, lumps: Sequence[Lump]) -> Floats:
        held = np.zeros((len(lumps), len(self.masses)))
        for row, lump in enumerate(lumps):
            held[row, lump] = self.masses[list(lump)]
        mass = held.sum(1, keepdims=True)
        centres = (held / mass) @ self.products @ (held / mass).T
        distances = centres.diagonal() + centres.diagonal()[:, None] - 2 * centres
        return np.asarray(distances / (1 / mass + 1 / mass.T))


def likenesses(allowed: Allowed, courses: Courses, weights: Floats) -> Iterator[Likeness]:
    """No one measure suits both inverses and both criteria, so the search starts from several."""
    profiles = (courses.states[courses.judged] / weights).T
    sizes = np.abs(profiles) + 1e-300
    shapes = np.log(sizes + 1e-6 * sizes.max(1, keepdims=True))
    delays = sizes @ courses.time[courses.judged] / sizes.sum(1)
    for points, power in ((profiles, 1), (profiles, 2), (shapes, 1), (shapes, 0)):
        yield Likeness(allowed, points @ points.T, weights**power, delays)


def _without(lump: Lump, states: Sequence[int]) -> Lump:
    return tuple(state for state in lump if state not in states)


def _replaced(lumps: Partition, old: Sequence[Lump], new: Sequence[Lump]) -> Partition:
    return partition_of([*(lump for lump in lumps if lump not in old), *new])
