"""Small cases that were worked out apart from kinfold, to 0.001 or the last digit shown."""

import numpy as np
import pytest
from pytest import approx

import kinfold
from kinfold import jit
from kinfold.analyses.evaluation.accuracy import prediction_errors
from kinfold.catalog import model_path
from kinfold.data import read_events
from kinfold.diagnostics.npde import decorrelated, decorrelated_scores
from kinfold.diagnostics.npde_tests import classical_tests
from kinfold.estimate.individual import Patients, find_peaks, posterior_of
from kinfold.estimate.individual.mixture import Support, model_weights, support_of
from tests.catalog.test_published import MAN, patient

NAMES = [f"infliximab_{name}" for name in ("passot_2016", "aubourg_2015", "fasanmade_2011", "xu_2012")]
# The weights, the averaged trough of day 154, and the weights' tolerance.
SCHEMES = {
    "ll": ([0.290, 0.132, 0.314, 0.265], 2.207, 0.002),
    "aic": ([0.506, 0.230, 0.202, 0.063], 2.273, 0.002),
    "marginal": ([0.260, 0.225, 0.263, 0.252], 2.207, 0.01),
}


def test_prediction_errors():
    own = prediction_errors(np.array([2.0, 4, 5, 8, 10]), np.array([3, 3.5, 6, 7, 13]), np.arange(5), 1)
    assert (own.me, *own.t_intervals["me"], own.t_p_value) == approx((0.7, -1.2435, 2.6435, 0.3739), abs=1e-4)
    assert (own.mpe, *own.t_intervals["mpe"]) == approx((-15, -48.933, 18.933), abs=1e-3)
    assert (own.rmse, *own.t_intervals["rmse"]) == approx((28.679, 0, 45.237), abs=1e-3)
    assert (own.absolute_rmse, own.r_squared, own.mdpe, own.mdape) == approx(
        (1.5652, 0.8641, -20, 20), abs=1e-4
    )


def test_intervals_cover_although_a_patients_levels_are_alike():
    random, patient, covered = np.random.default_rng(0), np.arange(15).repeat(6), []
    for _ in range(400):
        own = prediction_errors(
            np.full(90, 10.0), 10 + random.normal(size=15)[patient] + random.normal(0, 0.3, 90), patient, 1
        )
        covered.append(
            [
                low < 0 < high
                for low, high in (own.intervals["me"], own.intervals["mdpe"], own.t_intervals["me"])
            ]
        )
    mean, median, naive = np.mean(covered, 0)
    assert (mean, median) == approx((0.95, 0.95), abs=0.035)
    assert naive < 0.7


def test_relative_errors_leave_out_levels_of_0_or_less():
    own = prediction_errors(np.array([0, -1, 4.0]), np.array([1, 1, 5.0]), np.arange(3), 1)
    assert (own.count, own.relative_count, own.mpe) == (3, 1, -25)


def test_pwres_and_npde():
    simulated = np.array([[[4, 6, 5, 8, 10, 3, 7, 9], [3, 4, 6, 7, 8, 2, 9, 6]]] * 2, float)
    observed = np.array([[7.5, 4], [11, 12]])
    assert decorrelated(observed, simulated)[0][0] == approx([0.4082, -1.5518], abs=1e-4)
    assert decorrelated_scores(observed, simulated).ravel() == approx(
        [0.3186, -1.5341, 1.5341, 1.1503], abs=1e-4
    )


def test_classical_tests():
    own = classical_tests(np.array([-1.2, -0.4, 0.1, 0.3, 0.55, 0.8, 1.1, 1.6, 2.1, 2.9]))
    assert [*own.values()][:4] == approx([0.0840, 0.3189, 0.9996, 0.2520], abs=1e-4)


def test_classical_tests_are_those_of_the_r_package(shared):
    import pandas as pd

    own = classical_tests(pd.read_csv(shared / "reference/npde_theophylline/expected.csv").NPDE.to_numpy())
    assert min(own.t_test, own.variance) > 1 / 3
    assert (3 * own.normality, own.overall) == approx((0.00819, 0.00819), abs=1e-5)


def test_weights():
    each = [Support(-np.array(ofv), np.array(ofv), np.array(k)) for ofv, k in ((10, 4), (12, 2), (15, 2))]
    assert model_weights(each, "ll") == approx([0.6897, 0.2537, 0.0566], abs=1e-4)
    assert model_weights(each, "aic") == approx([0.2312, 0.6285, 0.1402], abs=1e-4)
    assert model_weights(each, "aic", select=True).tolist() == [0, 1, 0]


def man():
    table = patient([0, 14, 42, 98, 98], 350, 2 / 24, 154, **MAN).assign(DISEASE="CD")
    table.loc[3, ["AMT", "DUR"]] = 0
    return table.assign(DV=[None, None, None, 3.0, None, 2.0])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_averaged_trough(scheme):
    settings = {f"{NAMES[2]}:kappa_cl": 0}
    result = kinfold.evaluate(man(), NAMES, set=settings, weights=scheme, model_units=True, simulations=100)
    found = result.tables["forecasts"].query("TIME == 154 and horizon == 1").set_index("model").forecast
    assert found[[*NAMES, "averaging"]].tolist() == approx(
        [2.368, 2.218, 2.157, 2.085, SCHEMES[scheme][1]], abs=0.01
    )


def test_weights_from_clouds():
    each, modes = [], []
    for name in NAMES:
        model = kinfold.read_model(model_path(name))
        model = model.with_values({"kappa_cl": 0}) if name == NAMES[2] else model
        patients = Patients(model, read_events(man()[:4], model.needs, scored=True), jit.Machine())
        cloud = posterior_of(patients, find_peaks(patients), 0, 1)
        each.append(support_of(patients, 0, cloud))
        modes += [cloud.modes[0, 0], cloud.mode_deviances[0]]
    assert modes == approx([0.1230, 0.1669, -0.0355, 1.7428, -0.1061, 0.0036, 0.0525, 0.3469], abs=0.002)
    for scheme, (weights, _, tolerance) in SCHEMES.items():
        assert model_weights(each, scheme) == approx(weights, abs=tolerance)
