import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from kinfold import catalog, jit
from kinfold.errors import InputError
from kinfold.model import parse_model
from tests.estimate.studies import ORAL, fit, oral_study


def values(model):
    return {p.name: p.value for p in model.parameters} | {e.name: e.sd for e in model.effects}


@pytest.fixture(scope="module")
def near():
    return fit(ORAL, oral_study())


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_the_truth_is_recovered(method):
    found = fit(ORAL, oral_study(300), method=method)
    assert found.converged
    assert not found.warnings
    for name, truth in values(parse_model(ORAL)).items():
        assert values(found.model)[name] == pytest.approx(truth, abs=3.5 * found.standard_errors[name]), name


@pytest.mark.parametrize("seed", range(8))
def test_starts_that_are_several_times_off_reach_the_same_optimum(near, seed):
    rng, model = np.random.default_rng(seed), parse_model(ORAL)
    start = {name: value * 4 ** rng.uniform(-1, 1) for name, value in values(model).items()}
    found = fit(model.with_values(start), oral_study(), covariance=None)
    assert found.converged
    assert found.ofv == pytest.approx(near.ofv, abs=1e-3)


@pytest.mark.parametrize("name", ["eta_cl", "add"])
def test_a_start_next_to_a_bound_leaves_it(near, name):
    assert fit(parse_model(ORAL).with_values({name: 1e-5}), oral_study()).ofv == pytest.approx(
        near.ofv, abs=1e-3
    )


def test_a_start_with_absorption_and_elimination_exchanged_is_put_right(near):
    found = fit(parse_model(ORAL).with_values({"ka": 0.1, "v": 2.5}), oral_study())
    assert found.ofv == pytest.approx(near.ofv, abs=1e-3)
    assert any("flip-flop" in warning for warning in found.warnings)


def test_threads_and_lane_width_change_no_digit(near):
    other = fit(ORAL, oral_study(), jit.Machine(threads=1, width=2))
    assert (other.ofv, other.standard_errors) == (near.ofv, near.standard_errors)


def test_the_fitted_model_has_the_fits_objective(near):
    assert fit(near.model.to_text(), oral_study(), optimise=False).ofv == pytest.approx(near.ofv, abs=1e-6)


def test_fixing_or_changing_a_value_compiles_nothing(near):
    compilations = jit.compiled.cache_info().misses
    found = fit(near.model.with_values({"power": 0.75}).with_fixed(["power", "eta_v"]), oral_study())
    assert jit.compiled.cache_info().misses == compilations
    assert values(found.model)["power"] == 0.75
    assert not {"power", "eta_v"} & set(found.standard_errors)
    assert found.aic == pytest.approx(found.ofv + 2 * 8)


def test_an_effect_that_is_switched_off_stays_zero():
    found = fit(parse_model(ORAL).with_values({"eta_ka": 0}), oral_study())
    removed = fit(ORAL.replace("random eta_ka ~ normal(sd=0.4)", "eta_ka = 0"), oral_study())
    assert found.ofv == pytest.approx(removed.ofv, abs=1e-4)
    assert not found.effects[:, 0].any()


REGRESSION = "param a = 0\nparam b = 0\nparam s = 1 > 0\nobserve y = a + b * t ~ normal(sd=s)"


@pytest.fixture
def line():
    rng = np.random.default_rng(6)
    time = rng.uniform(0, 1000, 60)
    return {"ID": np.arange(60), "TIME": time, "DV": 5000 - 0.003 * time + rng.normal(0, 0.5 + time / 500)}


def test_without_random_effects_it_is_least_squares_with_whites_errors(line):
    design = np.column_stack([np.ones(60), line["TIME"]])
    bread = np.linalg.inv(design.T @ design)
    coefficients = bread @ design.T @ line["DV"]
    squares = (line["DV"] - design @ coefficients) ** 2
    for kind, variance in {
        "hessian": bread * squares.mean(),
        "sandwich": bread @ (design.T * squares) @ design @ bread,
    }.items():
        found = fit(REGRESSION, line, covariance=kind)
        assert found.ofv == pytest.approx(60 * (np.log(squares.mean()) + 1), abs=1e-4)
        np.testing.assert_allclose(
            [found.standard_errors[name] for name in "ab"], variance.diagonal() ** 0.5, rtol=2e-3
        )


def test_priors_count_only_when_asked_for_and_never_in_the_objective():
    text = "param m = 1 > 0 ~ lognormal(median=1, cv=0.2)\nobserve y = m ~ normal(sd=1)"
    table = {"ID": [1, 2], "TIME": 0, "DV": [3, 5]}
    mode = optimize.minimize_scalar(
        lambda m: (3 - m) ** 2 + (5 - m) ** 2 + np.log(m) ** 2 / np.log(1.04) + 2 * np.log(m), bounds=(0.5, 4)
    ).x
    found = fit(text, table, use_priors=True)
    estimate = values(found.model)["m"]
    assert estimate == pytest.approx(mode, abs=1e-3)
    assert found.ofv == pytest.approx((3 - estimate) ** 2 + (5 - estimate) ** 2)
    assert values(fit(text, table).model)["m"] == pytest.approx(4, abs=3e-3)


def test_a_parameter_on_its_bound_is_reported():
    found = fit(ORAL.replace("3 in 0 .. 50", "1 in 0 .. 2"), oral_study())
    assert found.converged
    assert values(found.model)["cl"] == pytest.approx(2, abs=1e-4)
    assert any("On a bound" in warning and "cl" in warning for warning in found.warnings)
    assert "cl" not in found.standard_errors
    assert "v" in found.standard_errors


def test_a_variance_that_vanishes_is_reported():
    text = "param m = 1\nparam s = 1 > 0\nrandom u ~ normal(sd=1)\nobserve y = m + u ~ normal(sd=s)"
    found = fit(text, {"ID": np.repeat(range(9), 2), "TIME": 0, "DV": [1, 3] * 9})
    assert found.converged
    assert any("On a bound" in warning and "SD of u" in warning for warning in found.warnings)


def test_parameters_that_appear_only_as_a_product_are_reported(near):
    found = fit(ORAL.replace("ka * exp", "ka * twin * exp") + "param twin = 1 > 0", oral_study())
    assert found.ofv == pytest.approx(near.ofv, abs=1e-3)
    assert any("combination of ka, twin" in warning for warning in found.warnings)
    assert set(found.standard_errors) == set(near.standard_errors) - {"ka"}
    assert found.standard_errors["cl"] == pytest.approx(near.standard_errors["cl"], rel=0.01)


def test_two_variances_that_one_sample_each_cannot_part_are_reported(line):
    text = "param m = 5000\nparam s = 1 > 0\nrandom u ~ normal(sd=1)\nobserve y = m + u ~ normal(sd=s)"
    found = fit(text, line, covariance=None)
    assert any("combination of s, the SD of u" in warning for warning in found.warnings)


def test_a_parameter_without_influence_is_reported():
    found = fit(ORAL, oral_study().assign(WT=70))
    assert any("nothing about power" in warning for warning in found.warnings)
    assert values(found.model)["power"] == pytest.approx(0.7)


def test_a_fit_that_runs_into_failures_does_not_claim_convergence():
    text = "param m = 1\nobserve y = m + log(2 - m) / 1e9 ~ normal(sd=1)"
    found = fit(text, {"ID": [1, 2], "TIME": 0, "DV": [3, 5]})
    assert found.converged is False
    assert "did not converge" in found.warnings[0]
    assert not found.standard_errors


def test_too_many_random_effects_are_refused():
    text = "state x\nrandom k ~ normal(sd=1) per dose\nx' = -exp(k) * x\nobserve y = x ~ normal(sd=1)"
    table = {"ID": 1, "TIME": [0, 500], "AMT": [1, 0], "II": [1, 0], "ADDL": [400, 0], "DV": [None, 1]}
    with pytest.raises(InputError, match="401 random effects"):
        fit(text, table)


def test_a_squared_parameter_that_starts_at_zero_is_moved(near):
    found = fit(parse_model(ORAL).with_values({"prop": 0}), oral_study())
    assert found.ofv == pytest.approx(near.ofv, abs=1e-3)


def test_a_long_narrow_valley_is_followed_to_its_end(line):
    shifted = fit(REGRESSION, line | {"TIME": line["TIME"] + 1e7}, covariance=None)
    assert shifted.ofv == pytest.approx(fit(REGRESSION, line, covariance=None).ofv, abs=0.01)


def test_two_rates_in_series_that_end_up_equal_are_still_identified():
    transit = "state late\nflow depot -> late : kt * depot\nflow late -> x : ka * late"
    text = ORAL.replace("flow depot -> x : ka * exp(eta_ka) * depot", transit) + "param kt = 3 > 0"
    model = parse_model(text).with_values({"eta_ka": 0})
    # Absorption is delayed more sharply than two steps can be, so they do best when equal.
    table = oral_study(eta_ka=0)
    found = fit(model, table.assign(DV=table.DV.mask(table.TIME == 0.4, table.DV / 8)))
    assert values(found.model)["kt"] == pytest.approx(values(found.model)["ka"], rel=0.01)
    assert found.converged
    assert not any("identifiable" in warning or "flip-flop" in warning for warning in found.warnings)


def test_a_fit_with_heavy_tails_and_several_modes_evaluates_to_its_own_objective():
    text = (
        catalog.model_path("theophylline")
        .read_text()
        .replace("normal(sd=sd_add)", "student(df=2, scale=sd_add)")
    )
    table = pd.read_csv(catalog.data_path("theo_sd"))
    found = fit(text, table, covariance=None)
    assert fit(found.model, table, optimise=False).ofv == pytest.approx(found.ofv, abs=1e-4)


def test_sparse_subjects_get_their_best_mode():
    text = ORAL.replace("sd=0.3", "sd=1").replace("sd=0.2", "sd=1").replace("correlation", "# ")
    model = parse_model(text).with_values({"eta_ka": 0})
    rng = np.random.default_rng(8)
    time, observed = rng.uniform(6, 48, (150, 1)), rng.lognormal(-1, 1, (150, 1))
    table = [
        {"ID": i, "WT": 70} | row
        for i in range(150)
        for row in ({"TIME": 0, "AMT": 100}, {"TIME": time[i, 0], "DV": observed[i, 0]})
    ]

    def deviance(eta_cl, eta_v):
        v, k = 30 * np.exp(eta_v), 0.1 * np.exp(eta_cl - eta_v)
        f = 100 / v * 1.3 / (1.3 - k) * (np.exp(-k * time) - np.exp(-1.3 * time))
        variance = 0.01 + (0.15 * f) ** 2
        return np.log(variance) + (observed - f) ** 2 / variance + eta_cl**2 + eta_v**2

    modes = fit(model, table, optimise=False).effects
    on_grid = deviance(*(axis.ravel() for axis in np.meshgrid(*[np.linspace(-5, 5, 120)] * 2))).min(1)
    assert (deviance(modes[:, [1]], modes[:, [2]])[:, 0] < on_grid + 1e-6).all()
