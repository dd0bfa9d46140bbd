"""Structural identifiability: the directions in which parameters can move and change no ideal observation."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kinfold.analyses.pbpk.sensitivity.coordinates import Coordinates
from kinfold.analyses.pbpk.sensitivity.ideal import Ideal
from kinfold.arrays import Flags, Floats, Indices
from kinfold.errors import AnalysisError

# Singular values that count as 0, relative to the largest. Exact derivatives leave a true 0 near 1e-16,
# while the whole-body model of mavoglurant goes down to 1e-9 and is not singular. An ODE solver keeps
# linear symmetries exactly, but others only to its tolerance.
_NULL_IF_LINEAR, _NULL_OTHERWISE = 1e-11, 1e-8
_POINTS = 12
# In the coordinates. Wide moves pull apart rates that are nearly equal, which improves the conditioning.
_NARROW, _WIDE = 0.15, 1.5
_SAME_EXPONENT = 1e-3


@dataclass(frozen=True)
class Combination:
    """Parameters of which only `determined` functions are identifiable; `formulas` names them if it can."""

    parameters: list[str]
    determined: int
    formulas: list[str]


@dataclass(frozen=True)
class Rank:
    rank: int
    points: int
    threshold: float
    # Relative to the largest, at the best conditioned point.
    singular_values: Floats
    # Per coordinate.
    influential: Flags
    identifiable: Flags
    # With the others fixed, these are all identifiable.
    independent: Flags
    combinations: list[Combination]


def scattered(ideal: Ideal, count: int, spread: float, generator: np.random.Generator) -> Floats:
    """Points around the model's values and inside their bounds, at which no two values coincide."""
    coordinates = ideal.problem.coordinates
    x = generator.uniform(-spread, spread, (count, len(coordinates.names))) * ideal.strides
    for _ in range(60):
        if (inside := coordinates.inside(coordinates.at(x))).all():
            break
        x = np.where(inside, x, -0.7 * x)
    return x


def structural_rank(ideal: Ideal, prior_draws: Floats, generator: np.random.Generator) -> Rank:
    """The rank is the highest that two points reach: chance can only lower it, and one may be noisy."""
    coordinates = ideal.problem.coordinates
    threshold = _NULL_IF_LINEAR if ideal.problem.linear else _NULL_OTHERWISE
    points = coordinates.at(
        np.vstack([scattered(ideal, _POINTS // 2, s, generator) for s in (_NARROW, _WIDE)])
    )
    drawn, with_prior = prior_draws[: _POINTS // 3], coordinates.positions[np.isfinite(coordinates.prior_sd)]
    points[: len(drawn), with_prior] = drawn[:, with_prior]
    factors = ideal.sensitivities(points)
    if len(factors) < 2:
        raise AnalysisError(
            "The model cannot be solved near its parameters' values. Give them bounds, such as > 0."
        )
    count = len(coordinates.names)
    factors = [np.pad(factor, ((0, count - len(factor)), (0, 0))) for factor in factors]
    _, sizes, directions = np.linalg.svd(factors)
    scale = np.maximum(sizes[:, :1], 1e-3)
    sizes = sizes / scale
    influential = np.asarray((np.linalg.norm(factors, axis=1) / scale > threshold).any(0))
    ranks = (sizes > threshold).sum(1)
    rank = int(np.sort(ranks)[-2])
    best = np.argsort(-sizes[:, max(rank - 1, 0)], kind="stable")[: min(3, np.count_nonzero(ranks >= rank))]
    # A null vector's error is the gap's inverse: what is left over, divided by the least that is kept.
    blur = max(sizes[best, rank].max(), 1e-15) / sizes[best, rank - 1].min() if 0 < rank < count else 0
    nulls = directions[best, rank:] * influential
    projectors = nulls.mT @ nulls
    tolerance = float(np.clip(100 * blur, 1e-7, 1e-2))
    confounded = np.asarray((np.linalg.norm(nulls, axis=1) > tolerance).any(0))
    independent, combinations = influential & ~confounded, []
    for group in _groups(abs(projectors).max(0) > tolerance, confounded):
        group = group[np.argsort(coordinates.in_bioavailability[group], kind="stable")]
        own = projectors[:, group][:, :, group]
        pivots, exponents = _echelon(np.eye(len(group)) - own[0], round(len(group) - own[0].trace()))
        independent[group[pivots]] = True
        constant = np.ptp(own, axis=0).max() < _SAME_EXPONENT
        formulas = [_formula(coordinates, group, row) for row in exponents] if constant else []
        names = [coordinates.names[k] for k in sorted(group)]
        combinations.append(Combination(names, len(pivots), formulas if all(formulas) else []))
    return Rank(
        rank,
        len(factors),
        threshold,
        sizes[best[0]],
        influential,
        influential & ~confounded,
        independent,
        combinations,
    )


def _groups(linked: Flags, members: Flags) -> list[Indices]:
    from scipy.sparse.csgraph import connected_components

    positions = np.flatnonzero(members).astype(np.int32)
    count, labels = connected_components(linked[np.ix_(members, members)].astype(float), directed=False)
    return [positions[labels == label] for label in range(count)]


def _echelon(projector: Floats, rank: int) -> tuple[list[int], Floats]:
    """The basis of its range that solves for the earliest parameters, each in terms of the last ones."""
    pivots: list[int] = []
    left = projector.copy()
    for _ in range(rank):
        pivots.append(pivot := int((left.diagonal() >= 1e-3 * left.diagonal().max()).argmax()))
        left -= np.outer(left[pivot], left[pivot]) / left[pivot, pivot]
    return pivots, np.asarray(np.linalg.solve(projector[np.ix_(pivots, pivots)], projector[pivots]), float)


def _formula(coordinates: Coordinates, group: Indices, exponents: Floats) -> str:
    """A product of powers, such as `cl / f`; empty if the parameters do not form one."""
    above: list[str] = []
    below: list[str] = []
    for position, exponent in zip(group, exponents, strict=True):
        power, name = Fraction(float(exponent)).limit_denominator(20), coordinates.names[position]
        if abs(power - exponent) > _SAME_EXPONENT:
            return ""
        if power:
            if not (coordinates.relative[position] or coordinates.exponentiated[position]):
                return ""
            base = f"exp({name})" if coordinates.exponentiated[position] else name
            (above if power > 0 else below).append(
                base if abs(power) == 1 else f"{base}^{abs(float(power)):.4g}"
            )
    return " / ".join([" * ".join(above), *below])
