"""The variance matrix of the random effects, and its blocks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.model.declarations import BlockPrior, Correlation, Effect


def linked_blocks(
    effects: Sequence[Effect], links: Sequence[Correlation], priors: Sequence[BlockPrior] = ()
) -> tuple[tuple[int, ...], ...]:
    block_of = {effect.name: {position} for position, effect in enumerate(effects)}
    pairs = [(link.first, link.second) for link in links]
    for first, second in [*pairs, *(pair for prior in priors for pair in pairwise(prior.effects))]:
        if block_of[first] is not block_of[second]:
            merged = block_of[first] | block_of[second]
            block_of.update((effects[position].name, merged) for position in merged)
    return tuple(dict.fromkeys(tuple(sorted(block)) for block in block_of.values()))


def variance_matrix(effects: Sequence[Effect], links: Sequence[Correlation]) -> Floats:
    positions = {effect.name: position for position, effect in enumerate(effects)}
    matrix = np.diag(np.array([effect.sd**2 for effect in effects], dtype=float))
    for link in links:
        row, column = positions[link.first], positions[link.second]
        scale = 1.0 if link.is_covariance else effects[row].sd * effects[column].sd
        matrix[row, column] = matrix[column, row] = link.value * scale
    return matrix


def check_link(first: Effect, second: Effect) -> None:
    if first.name == second.name:
        raise InputError(f"{first.name} cannot be correlated with itself.")
    check_same_level(first, second)
    if first.sd == 0 or second.sd == 0:
        raise InputError("A random effect with an SD of 0 has no correlations. Remove this one.")


def check_same_level(first: Effect, second: Effect) -> None:
    if first.per != second.per:
        raise InputError(
            f"{first.name} is drawn per {first.per or 'subject'} and {second.name} per "
            f"{second.per or 'subject'}, so they cannot be correlated."
        )


def active_priors(priors: Sequence[BlockPrior], effects: Sequence[Effect]) -> tuple[BlockPrior, ...]:
    """The priors without the effects that an SD of 0 switches off."""
    off = {effect.name for effect in effects if effect.sd == 0}
    return tuple(filter(None, (prior.without(off) for prior in priors)))


def check_whole_block(prior: BlockPrior, links: Sequence[Correlation]) -> None:
    members = set(prior.effects)
    for link in links:
        if (link.first in members) != (link.second in members):
            inside, outside = (link.first, link.second)[:: 1 if link.first in members else -1]
            raise InputError(
                f"The {prior.kind} prior must cover a whole block, but leaves out {outside}, which is "
                f"correlated with {inside}. Add it to the prior."
            )


def check_positive_definite(effects: Sequence[Effect], links: Sequence[Correlation]) -> None:
    if not links:
        return
    matrix = variance_matrix(effects, links)
    for block in linked_blocks(effects, links):
        if len(block) == 1:
            continue
        try:
            np.linalg.cholesky(matrix[np.ix_(block, block)])
        except np.linalg.LinAlgError:
            names = ", ".join(effects[position].name for position in block)
            raise InputError(
                f"The variance matrix of {names} is not positive definite: no random effects can have "
                "these SDs and correlations together. Move the correlations or covariances nearer to 0."
            ) from None
