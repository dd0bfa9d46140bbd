"""De-shrinking (Baklouti and others 2022, Clin Pharmacokinet 61:749).

Patients are simulated with a real patient's design and estimated as that patient is. The regression of
their true random effects on their estimates then corrects the real patient's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kinfold.analyses.dosing.deshrinking_curve import Curve, fit_curve, held_out_error
from kinfold.analyses.dosing.deshrinking_design import simulate_design
from kinfold.arrays import Flags, Floats
from kinfold.errors import AnalysisError
from kinfold.estimate.individual import Patients, modes_given

SIMULATIONS, FEWEST_SIMULATIONS = 5000, 500
# The paper's lambda: how many times the prior counts in the estimate. The first gives the MAP.
RIDGES = (1.0, 0.1, 0.3, 3.0, 10.0)
# Another ridge replaces the first only if it lowers the mean squared error by more than this share.
_WORTHWHILE = 0.01
_SOLVED_LEVELS, _MOST_LEVELS = 400, 200
# In prior SDs: how far a search may stop from where another would.
_SLACK = 1e-3


@dataclass(frozen=True, eq=False)
class Regression:
    """For one random effect, with the simulated patients that it was fitted to."""

    ridge: float
    curve: Curve
    estimates: Floats
    truths: Floats


@dataclass(frozen=True, eq=False)
class Corrected:
    """Arrays end in (patients, entries of the layout). An effect that does not vary is 0."""

    # What the regression was read at: the MAP, or the estimate under another ridge.
    estimates: Floats
    values: Floats
    # The median and the 95% interval, on the first axis.
    intervals: Floats
    # Where the estimate lies beyond those of all simulated patients.
    extrapolated: Flags


@dataclass(frozen=True, eq=False)
class Deshrinker:
    """It serves every patient with the design of `subject`."""

    patients: Patients
    subject: int
    # By entry of the layout.
    regressions: Mapping[int, Regression]
    # The simulated patients that were used, and those who could not be simulated or estimated.
    simulated: int
    failed: int

    def __call__(self, levels: Floats) -> Corrected:
        """`levels` has a row of measured values for each patient."""
        ridges = {regression.ridge for regression in self.regressions.values()}
        modes = {ridge: modes_given(self.patients, self.subject, levels, ridge) for ridge in ridges}
        slack = _SLACK * self.patients.sds
        found = np.zeros((6, len(levels), len(slack)))
        for entry, regression in self.regressions.items():
            curve, x = regression.curve, modes[regression.ridge][:, entry]
            beyond = abs(x - x.clip(curve.knots[0], curve.knots[-1])) > slack[entry]
            found[:, :, entry] = x, curve(x), *curve.interval(x), beyond
        return Corrected(found[0], found[1], found[2:5], found[5] > 0)


def deshrinker_for(
    patients: Patients, subject: int, count: int, ridges: Sequence[float], seed: int
) -> Deshrinker:
    """Each effect takes its own best of `ridges`. The subject must have a level."""
    if patients.counts[subject] > _MOST_LEVELS:
        raise AnalysisError(f"de-shrinking takes at most {_MOST_LEVELS} levels")
    truths, levels, failed = simulate_design(patients, subject, count, seed)
    if len(truths) < FEWEST_SIMULATIONS:
        raise AnalysisError("too few simulated patients have levels that are censored where these are")
    modes = np.array([_estimates(patients, subject, levels, ridge) for ridge in ridges])
    solved = np.isfinite(modes).all((0, 2))
    if solved.sum() < max(len(solved) / 2, FEWEST_SIMULATIONS / 2):
        raise AnalysisError("most simulated patients could not be estimated")
    regressions = {}
    for entry in np.flatnonzero(patients.varying[subject]).tolist():
        estimates, truth, best = modes[:, solved, entry], truths[solved, entry], 0
        if len(ridges) > 1:
            errors = np.array([held_out_error(each, truth) for each in estimates])
            best = int(errors.argmin()) if errors.min() < (1 - _WORTHWHILE) * errors[0] else 0
        regressions[entry] = Regression(
            ridges[best], fit_curve(estimates[best], truth), estimates[best], truth
        )
    return Deshrinker(patients, subject, regressions, int(solved.sum()), failed + int((~solved).sum()))


def _estimates(patients: Patients, subject: int, levels: Floats, ridge: float) -> Floats:
    """An estimate from one measured level is a function of it, so few need solving; most near the ends."""
    if levels.shape[1] > 1:
        return modes_given(patients, subject, levels, ridge)
    if not levels.shape[1]:
        return modes_given(patients, subject, levels[:1], ridge).repeat(len(levels), 0)
    ranks = (1 - np.cos(np.linspace(0, np.pi, _SOLVED_LEVELS))) / 2 * (len(levels) - 1)
    grid = np.unique(np.sort(levels[:, 0])[ranks.round().astype(int)])
    modes = modes_given(patients, subject, grid[:, None], ridge)
    return np.transpose([np.interp(levels[:, 0], grid, column) for column in modes.T])
