"""Gives each ETA its random effect. SAME blocks from which a column picks become effects per occasion."""

from collections.abc import Sequence

from kinfold.interop.algebra import apply, name, number
from kinfold.interop.nonmem.parameters import Parameters
from kinfold.interop.nonmem.plans import Guard
from kinfold.interop.nonmem.values import Block
from kinfold.interop.nonmem.work import Work, one_of
from kinfold.interop.writing import Roots
from kinfold.model.syntax import COMPARISONS
from kinfold.model.trees import Expression


def with_effects(work: Work, parameters: Parameters, blocks: Sequence[Block], roots: Roots) -> Roots:
    meanings: dict[str, Expression] = {}
    for block in (each for each in blocks if not each.same_as):
        family = [block, *(each for each in blocks if each.same_as == block.first)]
        users = [root for root in roots.values() if _in_use(work, family, [root])]
        used = _in_use(work, family, users)
        column = next(
            (c for c in work.tested(users) if len(used) > 1 and _picks(work, c, family, users)), None
        )
        if len(used) > 1 and column is None:
            meanings |= parameters.shared_effects(family)
            continue
        effects = parameters.effects(block, column)
        meanings |= {f"ETA({k})": x for each in family for k, x in zip(each.numbers, effects, strict=True)}
    return {key: work.program.substituted(root, meanings) for key, root in roots.items()}


def _in_use(work: Work, family: Sequence[Block], roots: Sequence[Expression]) -> list[int]:
    inputs = frozenset[str]().union(*map(work.program.inputs, roots))
    return [block.first for block in family if any(f"ETA({k})" in inputs for k in block.numbers)]


def _picks(work: Work, column: str, family: Sequence[Block], roots: Sequence[Expression]) -> bool:
    """Whether each value of the column has a block to itself, or none."""

    def chosen(value: float) -> list[int]:
        return _in_use(
            work, family, [work.program.substituted(root, {column: number(value)}) for root in roots]
        )

    seen, named = work.seen(column), work.tested(roots)[column]
    values = sorted({*named, *(seen or ())})
    choices = list(map(chosen, values))
    firsts = [first for each in choices for first in each]
    if column == "TIME" or max(map(len, choices)) > 1 or len(firsts) > len(set(firsts)):
        return False
    others = {x + step for x in work.tested(roots, COMPARISONS)[column] for step in (-0.5, 0, 0.5)}
    if not any(map(chosen, others - set(named))):
        return True
    # An ELSE or a range gives one block to many values. Only the data can show that just one occurs.
    if seen:
        cause = f"{column} has a new value, for which the control stream has no ETA of its own."
        work.plan.guards.append(Guard(apply("not", one_of(name(column), values)), cause))
    return bool(seen)
