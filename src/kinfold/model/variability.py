"""The variance matrix of the random effects, and its blocks."""

from collections.abc import Sequence

import numpy as np

from kinfold.arrays import Floats
from kinfold.errors import InputError
from kinfold.model.declarations import Correlation, Effect


def linked_blocks(effects: Sequence[Effect], links: Sequence[Correlation]) -> tuple[tuple[int, ...], ...]:
    block_of = {effect.name: {position} for position, effect in enumerate(effects)}
    for link in links:
        if block_of[link.first] is not block_of[link.second]:
            merged = block_of[link.first] | block_of[link.second]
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
    if first.per != second.per:
        raise InputError(
            f"{first.name} is drawn per {first.per or 'subject'} and {second.name} per "
            f"{second.per or 'subject'}, so they cannot be correlated."
        )
    if first.sd == 0 or second.sd == 0:
        raise InputError("A random effect with an SD of 0 has no correlations. Remove this one.")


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
