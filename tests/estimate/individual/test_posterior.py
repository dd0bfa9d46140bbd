import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kinfold import jit
from kinfold.data import read_events
from kinfold.estimate.individual import Patients, find_peaks, importance, posterior_of
from kinfold.model import parse_model


def cloud_of(text, rows, subject=0, seed=1):
    model = parse_model(text)
    patients = Patients(model, read_events(pd.DataFrame(rows), model.needs, scored=True), jit.Machine())
    return posterior_of(patients, find_peaks(patients), subject, seed)


@pytest.fixture(params=["importance", "sampler"])
def method(request, monkeypatch):
    if request.param == "sampler":
        monkeypatch.setattr(importance, "ENOUGH", np.inf)
    return request.param


BOLUS = """
random eta_cl ~ normal(sd=0.5)
random eta_v ~ normal(sd=0.4)
correlation eta_cl, eta_v = 0.3
v = 50 * exp(eta_v)
state x
flow x -> out : 4 * exp(eta_cl) / v * x
observe y = x / v ~ normal(sd=0.1 * y)
"""


def by_quadrature(likelihood):
    grid = np.stack(np.meshgrid(*[np.linspace(-3.5, 3.5, 1400)] * 2), -1).reshape(-1, 2)
    cl, v = ([4, 50] * np.exp(grid)).T
    weights = stats.multivariate_normal([0, 0], [[0.25, 0.06], [0.06, 0.16]]).pdf(grid)
    weights *= likelihood(lambda time: np.maximum(1000 / v * np.exp(-cl / v * time), 1e-100))
    return grid, weights / weights.sum(), np.log(weights.sum() * (7 / 1399) ** 2)


CASES = {
    "a curved ridge": ({"DV": 7.0}, lambda f: stats.norm.pdf(7, f(12), 0.1 * f(12))),
    "a level far out": ({"DV": 30.0}, lambda f: stats.norm.pdf(30, f(12), 0.1 * f(12))),
    "below the limit": ({"DV": 3.0, "CENS": 1}, lambda f: stats.norm.cdf(3, f(12), 0.1 * f(12))),
}


@pytest.mark.parametrize("case", CASES)
def test_means_probabilities_and_evidence_match_quadrature(case, method):
    sample, likelihood = CASES[case]
    grid, weights, log_evidence = by_quadrature(likelihood)
    cloud = cloud_of(BOLUS, [{"ID": 1, "TIME": 0, "AMT": 1000}, {"ID": 1, "TIME": 12, **sample}])
    # The promise for importance sampling; the sampler's draws are random, with a standard error near 0.003.
    tolerance = 0.005 if method == "importance" else 0.012
    assert cloud.method == method
    np.testing.assert_allclose(cloud.mean(cloud.effects), weights @ grid, atol=tolerance)
    for limit in cloud.quantiles(cloud.effects @ [1, -0.37], [0.1, 0.5, 0.8]):
        share = cloud.mean(cloud.effects @ [1, -0.37] < limit)
        assert share == pytest.approx(weights @ (grid @ [1, -0.37] < limit), abs=tolerance)
    assert cloud.log_evidence == pytest.approx(log_evidence, abs=5 * tolerance)


def test_both_modes_are_found_with_their_shares(method):
    text = "param a = 0.3 fixed\nrandom eta ~ normal(sd=1)\nobserve y = (eta - a)^2 ~ normal(sd=0.05)"
    cloud = cloud_of(text, {"ID": [1], "TIME": [0], "DV": [1.0]})
    shares = stats.norm.pdf([-0.7, 1.3]) / stats.norm.pdf([-0.7, 1.3]).sum()
    np.testing.assert_allclose(cloud.modes[:, 0], [-0.7, 1.3], atol=0.002)
    np.testing.assert_allclose(cloud.mode_shares, shares, atol=0.015)


def test_many_occasions_give_the_normal_posterior_and_its_evidence():
    text = """
    param s = 0.5 fixed
    random eta ~ normal(sd=1)
    random kappa ~ normal(sd=0.4) per OCC
    observe y = exp(eta + kappa) ~ lognormal(sd=s)
    """
    logs = np.random.default_rng(4).normal(0.5, 0.6, 25)
    cloud = cloud_of(text, {"ID": 1, "TIME": range(25), "OCC": range(25), "DV": np.exp(logs)})
    marginal = stats.multivariate_normal(np.zeros(25), 1 + 0.41 * np.eye(25))
    gain = np.linalg.solve(marginal.cov, logs)
    np.testing.assert_allclose(cloud.mean(cloud.effects), [gain.sum(), *(0.16 * gain)], atol=0.005)
    assert cloud.log_evidence == pytest.approx(marginal.logpdf(logs) - logs.sum(), abs=0.02)


def test_a_patient_without_levels_keeps_the_prior_whoever_else_is_in_the_table():
    ward = {"ID": [1, 2, 2], "TIME": [0, 0, 12], "AMT": [1000, 1000, 0], "DV": [None, None, 7.0]}
    empty = cloud_of(BOLUS, ward)
    assert (empty.method, empty.log_evidence) == ("prior", 0)
    np.testing.assert_allclose(empty.sd(empty.effects), [0.5, 0.4], atol=0.002)
    alone = cloud_of(BOLUS, pd.DataFrame(ward)[1:])
    np.testing.assert_array_equal(cloud_of(BOLUS, ward, subject=1).weights, alone.weights)


def test_thinning_keeps_the_distribution_of_its_key():
    cloud = cloud_of(BOLUS, {"ID": 1, "TIME": [0, 12], "AMT": [1000, 0], "DV": [None, 7.0]})
    kept = cloud.thinned(500, cloud.effects[:, 0])[:, 0]
    for limit in (-0.5, 0, 0.3):
        assert (kept < limit).mean() == pytest.approx(cloud.mean(cloud.effects[:, 0] < limit), abs=0.002)
