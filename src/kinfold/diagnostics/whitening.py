"""Decorrelation of many small vectors at once."""

import numpy as np

from kinfold.arrays import Floats

# The share of an entry's SD that the entries before it must leave unexplained.
_SINGULAR = 1e-11


def cholesky_factors(spread: Floats) -> tuple[Floats, Floats]:
    """L and its inverse, where L L' = B B' for each B in `spread`, of shape (subjects, n, n or more).

    The inverse is NaN where B B' is singular or not finite. B B' itself is never formed, and the rows
    are scaled first, since a subject's concentrations can span more digits than its square would keep.
    """
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.einsum("sij,sij->si", spread, spread))[..., None]
        usable = (np.isfinite(sizes) & (sizes > 0)).all(axis=(1, 2))
        sizes[~usable] = 1
        factor = np.asarray(np.linalg.qr((spread / sizes).mT, mode="r")).mT
    diagonal = factor.diagonal(axis1=1, axis2=2)
    usable &= (abs(diagonal) > _SINGULAR).all(axis=1)
    factor = factor * np.sign(diagonal)[:, None, :]
    factor[~usable] = np.eye(factor.shape[1])
    inverse = np.tril(np.linalg.inv(factor)) / sizes.mT
    inverse[~usable] = np.nan
    return factor * sizes, inverse


def symmetrically_whitened(spread: Floats, residuals: Floats) -> Floats:
    """(B B')^(-1/2) r with the symmetric root, for residuals of shape (subjects, n).

    It is inv(L) r, turned by the rotation in L's polar decomposition. The usual route by eigenvalues
    would lose the small ones, which belong to the late samples under a proportional error.
    """
    factor, inverse = cholesky_factors(spread)
    left, _, right = np.linalg.svd(factor)
    return np.asarray(np.matvec(left @ right, np.matvec(inverse, residuals)))
