import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kinfold import jit
from kinfold.analyses.dosing.deshrinking import RIDGES, deshrinker_for
from kinfold.analyses.dosing.deshrinking_curve import fit_curve, held_out_error
from kinfold.analyses.dosing.deshrinking_design import same_designs, simulate_design
from kinfold.data import read_events
from kinfold.estimate.individual import Patients, find_peaks, modes_given
from kinfold.model import parse_model

NORMAL = "param s = 1\nrandom eta ~ normal(sd=1)\nobserve y = eta ~ normal(sd=s)"
LAGGED = """
covariate WT
random eta_cl ~ normal(sd=0.5)
random eta_lag ~ normal(sd=0.6)
state depot
state central
dose depot : lag=exp(eta_lag)
flow depot -> central : 2 * depot
flow central -> out : 4 * exp(eta_cl) / WT * central
observe y = central / WT + 0.1 ~ lognormal(sd=0.2)
"""


def patients_of(text, rows):
    model = parse_model(text)
    return Patients(model, read_events(pd.DataFrame(rows), model.needs, scored=True), jit.Machine())


def lagged(levels, **changes):
    design = {"TIME": [0, 1.2, 8], "AMT": [500, 0, 0], "WT": 50} | changes
    return pd.concat(pd.DataFrame({"ID": k, "DV": [None, *own], **design}) for k, own in enumerate(levels))


@pytest.mark.parametrize("ridge", RIDGES)
def test_a_normal_mean_is_halved_whatever_the_ridge(ridge):
    deshrinker = deshrinker_for(patients_of(NORMAL, {"ID": [1], "TIME": [0], "DV": [1]}), 0, 5000, [ridge], 1)
    levels = np.linspace(-2.5, 2.5, 11)
    found = deshrinker(levels[:, None])
    np.testing.assert_allclose(found.estimates[:, 0], levels / (1 + ridge), atol=1e-6)
    # Random draws would leave the regression a standard error of about 0.03.
    np.testing.assert_allclose(found.values[:, 0], levels / 2, atol=0.02)
    assert np.polyfit(found.estimates[:, 0], found.values[:, 0], 1)[0] == pytest.approx((1 + ridge) / 2, 0.01)
    ends = stats.norm.ppf([[0.5], [0.025], [0.975]], levels / 2, 0.5**0.5)
    np.testing.assert_allclose(found.intervals[:, :, 0], ends, atol=0.1)
    regression = deshrinker.regressions[0]
    assert held_out_error(regression.estimates, regression.truths) == pytest.approx(0.5, rel=0.01)


def test_the_search_keeps_the_map_where_nothing_is_gained_and_leaves_it_where_something_is():
    rows = {"ID": 1, "TIME": [0, 1], "DV": [1.0, 2.0]}
    assert deshrinker_for(patients_of(NORMAL, rows), 0, 5000, RIDGES, 1).regressions[0].ridge == 1
    # With two effects a heavy ridge mixes the levels in the wrong proportion.
    text = """
    param s = 0.3
    random a ~ normal(sd=1)
    random b ~ normal(sd=1)
    observe y = a + b * t ~ normal(sd=s)
    """
    assert deshrinker_for(patients_of(text, rows), 0, 5000, [100, 1], 1).regressions[0].ridge == 1


def test_other_levels_give_the_modes_of_patients_who_had_them():
    levels = np.random.default_rng(2).lognormal([0.5, 1.5], [1.2, 0.4], (200, 2))
    patients = patients_of(LAGGED, lagged(levels))
    expected = find_peaks(patients).best.point @ patients.root.T
    np.testing.assert_allclose(modes_given(patients, 117, levels), expected, atol=0.01)


def test_a_design_is_shared_only_by_those_who_differ_in_measured_values_alone():
    changes = [
        {},
        {},
        {"WT": [50, 50, 51]},
        {"AMT": [501, 0, 0]},
        {"TIME": [0, 1.2, 9]},
        *[{"CENS": [0, 1, 0]}] * 2,
    ]
    table = pd.concat(lagged([[k + 1, 5]], **change).assign(ID=k) for k, change in enumerate(changes))
    patients = patients_of(LAGGED, table)
    assert same_designs(patients, patients.engine.everyone) == [[0, 1], [2], [3], [4], [5], [6]]


def test_simulated_patients_are_censored_where_the_real_one_is_and_nowhere_else():
    rows = {"ID": 1, "TIME": [0, 1], "DV": [-0.5, 1.0], "CENS": [1, 0]}
    effects, levels, failed = simulate_design(patients_of(NORMAL, rows), 0, 5000, 1)
    assert (levels.shape, failed) == ((5000, 1), 0)
    assert levels.min() >= -0.5
    grid = np.linspace(-6, 6, 1001)
    weights = stats.norm.pdf(grid) * stats.norm.cdf(-0.5 - grid) * stats.norm.sf(-0.5 - grid)
    assert effects.mean() == pytest.approx(np.average(grid, weights=weights), abs=0.01)


def test_the_curve_is_loess():
    generator = np.random.default_rng(3)
    x = generator.normal(size=1000)
    y = np.sin(2 * x) + generator.normal(size=1000)
    curve = fit_curve(x, y)
    for knot, value in zip(curve.knots, curve.values, strict=True):
        distances = abs(x - knot) / np.sort(abs(x - knot))[299]
        weights = np.maximum(1 - distances**3, 0) ** 3
        assert value == pytest.approx(np.polyfit(x - knot, y, 2, w=weights**0.5)[-1], abs=0.002)
    assert curve(np.array([-99, 99])).tolist() == curve.values[[0, -1]].tolist()
