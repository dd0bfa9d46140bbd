"""From weighted exposures to probabilities and a choice. Nothing here knows of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.dosing.records import MEASURES, QUANTILES, Interval, Measure, Regimen, Shares, Target
from kinfold.arrays import Floats, Indices

Targets = Mapping[Measure, Target]


@dataclass(frozen=True, eq=False)
class Exposures:
    """Regimen r has `values[:, row[r]] * scale[r]`, so that those which differ by a factor share a row."""

    # (MEASURES, rows, draws); infinite where there is no steady state.
    values: Floats
    row: Indices
    scale: Floats
    # Per draw, adding up to 1.
    weights: Floats

    def of(self, regimen: int) -> Floats:
        return np.asarray(self.values[:, self.row[regimen]] * self.scale[regimen])


def judged(
    exposures: Exposures, targets: Targets, amounts: Floats, intervals: Floats, day: float
) -> list[Regimen]:
    spreads = _quantiles(exposures)[:, exposures.row] * exposures.scale[:, None]
    columns = (
        amounts,
        intervals,
        amounts * day / intervals,
        _shares(exposures, targets),
        spreads.swapaxes(0, 1),
    )
    return [
        Regimen(
            amount,
            interval,
            daily,
            shares[0][0],
            shares[0][1],
            shares[0][2],
            targets={name: Shares(*own) for name, own in zip(targets, shares[1:], strict=True)},
            exposure={name: Interval(*own) for name, own in zip(MEASURES, spread, strict=True)},
        )
        for amount, interval, daily, shares, spread in zip(*(each.tolist() for each in columns), strict=True)
    ]


def most_probable(regimens: Sequence[Regimen], interval: float | None) -> Regimen:
    """Ties go to the lower daily dose, then to the present `interval`, then to the smaller amount."""
    return min(
        regimens, key=lambda r: (-round(r.probability, 9), _daily(r), r.interval != interval, r.amount)
    )


def lowest_sufficient(regimens: Sequence[Regimen], least: float) -> Regimen | None:
    enough = (regimen for regimen in regimens if regimen.probability >= least)
    return min(enough, key=lambda r: (_daily(r), -r.probability, r.amount), default=None)


def _daily(regimen: Regimen) -> float:
    return float(f"{regimen.daily:.12g}")


def _shares(exposures: Exposures, targets: Targets) -> Floats:
    """(regimens, all targets and then each, within and below and above)"""
    found = np.empty((len(exposures.row), len(targets) + 1, 3))
    ends = np.array([[t.low, min(t.high, np.finfo(float).max)] for t in targets.values()]).T[..., None, None]
    chosen = exposures.values[[MEASURES.index(name) for name in targets]]
    for row in range(chosen.shape[1]):
        own = np.flatnonzero(exposures.row == row)
        values = chosen[:, row, None] * exposures.scale[own, None]
        below, above = values < ends[0], values > ends[1]
        found[own, 1:, 1], found[own, 1:, 2] = (below @ exposures.weights).T, (above @ exposures.weights).T
        if len(targets) == 1:
            found[own, 0] = found[own, 1]
        else:
            over = above.any(0)
            found[own, 0, 1], found[own, 0, 2] = (
                (below.any(0) & ~over) @ exposures.weights,
                over @ exposures.weights,
            )
    found[..., 0] = 1 - found[..., 1] - found[..., 2]
    return found.clip(0, 1)


def _quantiles(exposures: Exposures) -> Floats:
    """(MEASURES, rows, QUANTILES)"""
    values, weights = exposures.values, exposures.weights
    if (weights == weights[0]).all():
        return np.asarray(np.sort(values)[..., (np.array(QUANTILES) * len(weights)).astype(int)])
    return np.moveaxis(np.quantile(values, QUANTILES, -1, weights=weights, method="inverted_cdf"), 0, -1)
