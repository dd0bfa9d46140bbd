"""How one subject's random effects lie in a vector: its own first, then each level's, by occasion."""

from dataclasses import dataclass

import numpy as np

from kinfold import jit
from kinfold.arrays import Indices
from kinfold.data.schedule import Schedule
from kinfold.model.equations import Equations


@dataclass(frozen=True)
class EffectLayout:
    # Per entry of the vector: the model's random effect, and the occasion (-1 for the subject's own).
    effect: Indices
    occasion: Indices
    # (subjects, entries): whether the subject has that occasion. Other entries have no influence.
    present: np.ndarray[tuple[int, int], np.dtype[np.bool_]]
    # Per level: the most occasions that a subject has.
    occasions: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.effect)


def layout_of(equations: Equations, schedule: Schedule) -> EffectLayout:
    entries = [(effect, -1) for effect in _members(equations, None)]
    present = [np.ones(len(schedule.subjects), bool)] * len(entries)
    occasions = []
    for level, numbers in enumerate(schedule.contexts.occasions.T):
        last = np.maximum.reduceat(numbers[schedule.own], schedule.starts[:-1])
        occasions.append(int(last.max()) + 1)
        for occasion in range(occasions[-1]):
            entries += [(effect, occasion) for effect in _members(equations, level)]
            present += [last >= occasion] * len(_members(equations, level))
    effect, occasion_of = np.array(entries, np.int32).reshape(-1, 2).T
    has = np.array(present, bool).reshape(len(entries), len(schedule.subjects)).T
    return EffectLayout(effect, occasion_of, has, tuple(occasions))


def read_effect(
    equations: Equations, vector: jit.Array, effect: int, occasion: jit.Value | None
) -> jit.Value:
    """The entry of `vector` for one of the model's random effects."""
    level = equations.effect_levels[effect]
    members = _members(equations, level)
    if level is None or occasion is None:
        return vector[members.index(effect)]
    start: jit.Value | int = len(_members(equations, None)) + members.index(effect)
    for earlier in range(level):
        start += jit.size(f"occasions_{earlier}") * len(_members(equations, earlier))
    found = jit.Cell()
    for candidate in jit.count(jit.size(f"occasions_{level}")):
        with jit.when(occasion.equals(candidate)):
            found.value = vector[candidate * len(members) + start]
    return found.value


def _members(equations: Equations, level: int | None) -> list[int]:
    return [effect for effect, own in enumerate(equations.effect_levels) if own == level]
