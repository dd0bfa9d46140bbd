import itertools
import json

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import kinfold
from kinfold import jit
from kinfold.estimate.saem.search import Settings
from kinfold.model import parse_model
from tests.estimate.saem.exact import assert_exact, long_table, values_of
from tests.estimate.studies import ORAL, fit, oral_study

# `v` has an effect that no transformation makes additive, and `power` and `prop` have none of their own.
BOLUS = """
covariate WT
param cl = 1 > 0
param v = 60 in 0 .. 200
param power = 0
param prop = 0.5 > 0
random eta_cl ~ normal(sd=0.3)
random eta_v ~ normal(sd=0.3)
correlation eta_cl, eta_v = 0.1
state x
c = x / (v + 10 * exp(eta_v))
flow x -> out : cl * (WT / 70)^power * exp(eta_cl) * c
observe y = c ~ normal(sd=0.1 + prop * c)
"""
NAMES = ("cl", "v", "power", "prop", "eta_cl", "eta_v", "eta_cl,eta_v")
LIMIT = 0.4


class Sparse:
    """Two levels a subject, some censored, with the likelihood by Gauss-Hermite quadrature."""

    truth = np.array([3, 20, 0.75, 0.2, 0.5, 0.8, 0.3])

    def __init__(self, count=80):
        rng = np.random.default_rng(3)
        self.weight, self.times = rng.uniform(20, 120, (count, 1)), rng.uniform([0.5, 8], [2, 20], (count, 2))
        c = self.concentrations(self.truth, *rng.normal(size=(2, count, 1)))
        self.levels = np.maximum(c + (0.1 + 0.2 * c) * rng.normal(size=c.shape), LIMIT)
        table = long_table(self.times, self.levels, WT=self.weight)
        self.table = table.assign(CENS=1 * (table.DV == LIMIT))
        nodes, weights = np.polynomial.hermite_e.hermegauss(32)
        self.nodes = [axis.reshape(-1, 1, 1) for axis in np.meshgrid(nodes, nodes)]
        self.log_weights = np.log(np.outer(weights, weights).reshape(-1, 1) / (2 * np.pi))

    def concentrations(self, values, first, second):
        cl, v, power, _, sd_cl, sd_v, rho = values
        volume = v + 10 * np.exp(sd_v * (rho * first + np.sqrt(1 - rho**2) * second))
        return (
            100
            / volume
            * np.exp(-cl * (self.weight / 70) ** power * np.exp(sd_cl * first) / volume * self.times)
        )

    def log_terms(self, values):
        c = self.concentrations(values, *self.nodes)
        sd, low = 0.1 + values[3] * c, self.levels == LIMIT
        z = (self.levels - c) / sd
        rows = -(z**2) / 2 - np.log(sd)
        rows[:, low] = norm.logcdf(z[:, low])
        return rows.sum(2) + self.log_weights

    def shares(self, values):
        return -2 * logsumexp(self.log_terms(values), 0)


@pytest.fixture(scope="module")
def sparse():
    study = Sparse()
    return study, fit(BOLUS, study.table, method="saem", sampling=Settings(chains=16))


def test_the_likelihood_is_that_of_quadrature(sparse):
    study, found = sparse
    exact, error = study.shares(values_of(found)), found.history.ofv_error
    assert 0 < error < 0.06
    assert found.ofv == pytest.approx(exact.sum(), abs=3 * error)
    np.testing.assert_allclose(found.shares, exact, atol=0.03)
    laplace = fit(found.model, study.table, method="laplace", optimise=False)
    assert abs(laplace.ofv - exact.sum()) > 10 * error


def test_estimates_and_standard_errors_are_those_of_quadrature(sparse):
    study, found = sparse
    assert_exact(found, study.shares, within=0.15, spread=0.05)


def test_conditional_moments_are_those_of_quadrature(sparse):
    study, found = sparse
    weights = np.exp(study.log_terms(values_of(found)) + study.shares(values_of(found)) / 2)
    eta_cl = values_of(found)[4] * study.nodes[0][:, 0]
    means = (weights * eta_cl).sum(0)
    np.testing.assert_allclose(found.history.means[:, 0], means, atol=0.01)
    variances = (weights * (eta_cl - means) ** 2).sum(0)
    assert np.sqrt(np.mean((found.effect_covariances[:, 0, 0] / variances - 1) ** 2)) < 0.025


def test_the_monte_carlo_error_is_the_spread_over_seeds(sparse):
    study, found = sparse
    exact = study.shares(values_of(found))
    runs = [
        fit(found.model, study.table, method="saem", optimise=False, sampling=Settings(seed, 2, 20, 40))
        for seed in range(6)
    ]
    assert all(run.converged is None and run.model == found.model for run in runs)
    actual = np.mean([((run.shares - exact) ** 2).sum() for run in runs])
    assert np.sqrt(actual) == pytest.approx(np.mean([run.history.ofv_error for run in runs]), rel=0.3)


def test_threads_change_nothing_and_the_seed_little(sparse):
    study, found = sparse
    one, two, other = (
        fit(BOLUS, study.table, jit.Machine(threads), method="saem", sampling=Settings(seed, 4, 60, 60))
        for threads, seed in ((1, 1), (2, 1), (2, 2))
    )
    assert (one.ofv, one.model, one.standard_errors) == (two.ofv, two.model, two.standard_errors)
    assert other.ofv != one.ofv
    assert other.ofv == pytest.approx(found.ofv, abs=0.3)


def test_progress_goes_on_through_the_likelihood_and_each_column_of_the_hessian(sparse):
    def steps(covariance):
        seen = []
        options = {"method": "saem", "sampling": Settings(1, 4, 60, 60), "covariance": covariance}
        fit(BOLUS, sparse[0].table, **options, progress=lambda step, objective: seen.append(step))
        assert (np.diff(seen) > 0).all()
        return seen[-1]

    assert 120 < steps(None) <= steps("sandwich") - len(NAMES)


def test_a_run_that_is_too_short_has_not_converged(sparse):
    far = parse_model(BOLUS).with_values({"cl": 0.001, "prop": 30})
    found = fit(far, sparse[0].table, method="saem", sampling=Settings(1, 2, 10, 10))
    assert (found.converged, found.standard_errors) == (False, {})
    assert "did not converge" in found.warnings[0]
    assert fit(far, sparse[0].table, method="saem", covariance=None).ofv == pytest.approx(
        sparse[1].ofv, abs=0.3
    )


def test_a_run_that_ends_near_the_maximum_is_led_there_by_scoring_steps(sparse):
    study, best = sparse
    start = best.model.with_values({"cl": values_of(best)[0] + best.standard_errors["cl"]})
    found = fit(start, study.table, method="saem", sampling=Settings(1, 16, 0, 1))
    assert found.history.iterations in (2, 3)
    assert_exact(found, study.shares, within=0.4, spread=0.1)


def test_the_gradient_that_remains_does_not_bend_the_standard_errors(sparse, monkeypatch):
    study, best = sparse
    monkeypatch.setattr("kinfold.estimate.saem.judgement.CONVERGED", 100)
    monkeypatch.setattr("kinfold.estimate.saem.search.pressed", lambda at: np.zeros(len(NAMES), bool))
    start = best.model.with_values({"eta_cl": 1.2 * values_of(best)[4]})
    found = fit(start, study.table, method="saem", sampling=Settings(1, 16, 0, 1))
    assert found.history.remaining > 0.3
    assert_exact(found, study.shares, within=1.1, spread=0.05)


def test_what_the_data_cannot_separate_has_no_standard_error(sparse):
    found = fit(BOLUS, sparse[0].table.assign(WT=35), method="saem")
    assert any("only a combination of cl, power" in warning for warning in found.warnings)
    assert set(found.standard_errors) == set(NAMES) - {"cl", "power"}


def rich_shares(table, found):
    """Adaptive Gauss-Hermite quadrature for ORAL, around a fit's modes."""
    count = len(found.effects)
    times, levels, weight = (
        table[name].to_numpy().reshape(count, -1)[:, 1:] for name in ("TIME", "DV", "WT")
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    grid = np.array(list(itertools.product(range(7), repeat=3)))
    roots = np.linalg.cholesky(found.effect_covariances)
    eta = found.effects + np.einsum("jab,kb->kja", roots, nodes[grid])
    logs = (np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2)[grid].sum(1)[:, None]

    def shares(values):
        ka, cl, v, power, add, prop, *sds, rho = values
        ka, cl, v = np.moveaxis([ka, cl, v] * np.exp(eta), 2, 0)[..., None]
        k = cl * (weight / 70) ** power / v
        c = 100 / v * ka / (ka - k) * (np.exp(-k * times) - np.exp(-ka * times))
        variance = add**2 + (prop * c) ** 2
        omega = np.outer(sds, sds) * [[1, 0, 0], [0, 1, rho], [0, rho, 1]]
        deviances = ((levels - c) ** 2 / variance + np.log(variance)).sum(2)
        deviances += (eta @ np.linalg.inv(omega) * eta).sum(2) + np.linalg.slogdet(omega)[1]
        return -2 * (logsumexp(logs - deviances / 2, 0) + np.linalg.slogdet(roots)[1])

    return shares


@pytest.mark.parametrize("use_priors", [False, True])
def test_saem_and_focei_agree_on_rich_data(use_priors):
    model = parse_model(ORAL.replace("power = 0.7", "power = 0.7 ~ normal(mean=0.2, sd=0.1)"))
    model, table = model.with_values({"ka": 5, "cl": 0.5, "v": 100, "eta_v": 1}), oral_study(40)
    focei, saem = (fit(model, table, method=method, use_priors=use_priors) for method in ("focei", "saem"))
    assert saem.converged
    # Against quadrature, FOCEI's estimates are up to 0.35 standard errors off, and those errors up to 8%.
    assert saem.ofv == pytest.approx(focei.ofv, abs=1)
    assert (abs(values_of(saem) - values_of(focei)) < 0.5 * np.array([*focei.standard_errors.values()])).all()
    assert saem.shrinkage == pytest.approx(focei.shrinkage, abs=0.02)
    if use_priors:
        assert saem.standard_errors == pytest.approx(focei.standard_errors, rel=0.08 + 0.04)
    else:
        # Three SDs over seeds of the noisiest, which is `add`.
        assert_exact(saem, rich_shares(table, saem), within=0.12, spread=0.04)


def test_a_variance_that_is_absent_ends_on_its_bound():
    found = fit(ORAL, oral_study(seed=2, eta_ka=0), method="saem")
    assert found.converged
    assert found.model.effects[0].sd < 0.01
    assert found.warnings[0].startswith("On a bound, so without a standard error: the SD of eta_ka.")


def test_a_linear_mixed_model_with_occasions_and_fixed_values_has_its_closed_form():
    model = """
    param base = 1
    param slope = 0
    param curve = 0.1 fixed
    param sd = 1 > 0
    random eta_base ~ normal(sd=1)
    random eta_slope ~ normal(sd=1)
    random eta_off ~ normal(sd=0) fixed
    random kappa ~ normal(sd=1) per OCC
    correlation eta_base, eta_slope = 0.1
    observe y = base + eta_base + kappa + (slope + eta_slope) * t + (curve + eta_off) * t^2 ~ normal(sd=sd)
    """.replace("    ", "")
    times, rng = np.linspace(0, 3, 12), np.random.default_rng(2)
    occasions = np.arange(12) // 2

    def moments(values):
        base, slope, sd, sd_base, sd_slope, sd_kappa, rho = values
        loadings = np.column_stack([sd_base + 0 * times, sd_slope * times])
        between = loadings @ [[1, rho], [rho, 1]] @ loadings.T
        within = sd_kappa**2 * (occasions == occasions[:, None]) + sd**2 * np.eye(12)
        return base + slope * times + 0.1 * times**2, between + within

    levels = rng.multivariate_normal(*moments([5, -1, 0.5, 0.8, 0.4, 0.3, 0.5]), 50, method="cholesky")
    table = {"ID": np.arange(50).repeat(12), "TIME": np.tile(times, 50), "OCC": np.tile(occasions, 50)}
    found = fit(model, table | {"DV": levels.ravel()}, method="saem")

    def shares(values):
        return -2 * multivariate_normal(*moments(values)).logpdf(levels) - 12 * np.log(2 * np.pi)

    # Three SDs over seeds.
    assert_exact(found, shares, within=0.15, spread=0.04, chosen=[0, 1, 3, 4, 5, 7, 8])


def test_without_random_effects_the_exact_likelihood_is_used():
    model = parse_model(ORAL).with_values(dict.fromkeys(("eta_ka", "eta_cl", "eta_v"), 0))
    found = fit(model, oral_study(), method="saem")
    assert found.ofv == fit(model, oral_study()).ofv
    assert "nothing to sample" in found.warnings[0]


def test_the_folder_is_a_fit_like_any_other(tmp_path):
    table = oral_study(12)
    found = kinfold.fit(
        parse_model(ORAL), table, method="saem", chains=4, iterations=100, out=tmp_path / "run"
    )
    document = json.loads((tmp_path / "run/result.json").read_text())
    assert (document["method"], document["converged"]) == ("saem", True)
    assert document["saem"] == found.saem
    assert (found.saem.chains, document["provenance"]["options"]["iterations"]) == (4, 100)
    assert set(document["subjects"]["0"]) == {"ofv", "map", "sd", "mean"}
    assert "Monte Carlo error" in repr(found)
    assert "Each estimate by iteration" in (tmp_path / "run/report.html").read_text()
    again = kinfold.fit(tmp_path / "run", table, estimate=False)
    assert again.saem is None
    assert again.subjects["0"].map == pytest.approx(found.subjects["0"].map, abs=1e-4)
