"""The ways in which states may be shared out among lumps: how many there are, and each of them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

# Positions of states, in order.
Lump = tuple[int, ...]
Partition = tuple[Lump, ...]


def partition_of(lumps: Iterable[Iterable[int]]) -> Partition:
    """In the one order that makes equal partitions equal tuples."""
    return tuple(sorted(filter(None, (tuple(sorted(lump)) for lump in lumps))))


@dataclass(frozen=True)
class Allowed:
    """Each state is in one `settled` lump, or in one of the `groups`, within which states may merge."""

    settled: Partition
    groups: Partition

    @property
    def smallest(self) -> int:
        return len(self.settled) + len(self.groups)

    @property
    def largest(self) -> int:
        return len(self.settled) + sum(map(len, self.groups))

    @cached_property
    def merging(self) -> Partition:
        """The sets of states that can share a lump."""
        return partition_of(lump for lump in self.settled + self.groups if len(lump) > 1)

    def count(self, size: int) -> int:
        """Products of Stirling numbers of the second kind, summed over the ways to divide the size."""
        ways = {len(self.settled): 1}
        for group in self.groups:
            stirling = [1]
            for _ in group:
                stirling = [
                    k * same + fewer
                    for k, (same, fewer) in enumerate(zip([*stirling, 0], [0, *stirling], strict=True))
                ]
            earlier, ways = ways, {}
            for (before, many), (added, more) in itertools.product(earlier.items(), enumerate(stirling)):
                ways[before + added] = ways.get(before + added, 0) + many * more
        return ways.get(size, 0)

    def partitions(self, size: int) -> Iterator[Partition]:
        for lumps in _divided(self.groups, size - len(self.settled)):
            yield tuple(sorted(self.settled + lumps))


def _divided(groups: Partition, size: int) -> Iterator[Partition]:
    if not groups:
        yield from [()] * (size == 0)
        return
    first, rest = groups[0], groups[1:]
    for own in range(max(1, size - sum(map(len, rest))), min(len(first), size - len(rest)) + 1):
        for head, tail in itertools.product(_split(first, own), _divided(rest, size - own)):
            yield head + tail


def _split(states: Lump, size: int) -> Iterator[Partition]:
    if size in (1, len(states)):
        yield (states,) if size == 1 else tuple((state,) for state in states)
        return
    *others, last = states
    for lumps in _split(tuple(others), size - 1):
        yield (*lumps, (last,))
    for lumps in _split(tuple(others), size):
        for place, lump in enumerate(lumps):
            yield (*lumps[:place], (*lump, last), *lumps[place + 1 :])
