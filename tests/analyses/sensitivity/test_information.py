"""Expected standard errors against closed forms and the textbook's dense matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import kinfold
from tests.analyses.sensitivity.designs import BOLUS, ORAL, RICH, analysed, failing, study
from tests.reference.cases import CASES

LEVEL = """
param mean = 5 > 0
param sigma = 0.8 > 0
random eta ~ normal(sd=0.6)
observe y = mean + eta ~ normal(sd=sigma)
"""


def repeats(subjects, samples):
    return pd.DataFrame(
        {"ID": np.arange(subjects).repeat(samples), "TIME": np.tile(np.arange(samples), subjects)}
    )


def test_one_way_analysis_of_variance():
    result, between = analysed(LEVEL, repeats(20, 3)), 0.6**2 + 0.8**2 / 3
    of_within = 2 * 0.8**4 / (20 * 2)
    assert result.parameters["mean"].se == pytest.approx(np.sqrt(between / 20))
    assert result.parameters["sigma"].se == pytest.approx(np.sqrt(of_within) / (2 * 0.8))
    assert result.variability["eta"]["se"] == pytest.approx(
        np.sqrt(2 * between**2 / 20 + of_within / 9) / 1.2
    )


def test_one_sample_each_cannot_separate_noise_from_variability():
    assert failing(analysed(LEVEL, repeats(200, 1))) == {"sigma"}


def test_a_parameter_that_scales_a_random_effect_is_judged_as_its_sd():
    text = LEVEL.replace("sd=0.6)", "sd=1) fixed\nparam omega = 0.6 > 0").replace("+ eta", "+ omega * eta")
    result, plain = analysed(text, repeats(20, 3)), analysed(LEVEL, repeats(20, 3))
    assert result.parameters["omega"].se == pytest.approx(plain.variability["eta"]["se"], rel=1e-3)
    assert not failing(result)
    assert failing(analysed(text.replace(" fixed", ""), repeats(20, 3))) == {"omega"}


def test_correlated_effects_and_a_combined_error_match_dense_matrices():
    text = """
    param cl = 3 ~ lognormal(median=3, cv=0.2)
    param v = 30 > 0
    param add = 0.1 > 0
    param prop = 0.15 > 0
    random a ~ normal(sd=0.3)
    random b ~ normal(sd=0.2)
    correlation a, b = 0.4
    state central
    flow central -> out : cl * exp(a) / (v * exp(b)) * central
    observe conc = central / (v * exp(b)) ~ normal(sd=sqrt(add^2 + (prop * conc)^2))
    """
    time = np.array(RICH)
    conc = 100 / 30 * np.exp(-0.1 * time)
    slopes = conc[:, None] * np.column_stack([-0.1 * time, 0.1 * time - 1])

    def variance(add, prop, a, b, rho):
        omega = np.array([[a * a, rho * a * b], [rho * a * b, b * b]])
        return slopes @ omega @ slopes.T + np.diag(add**2 + (prop * conc) ** 2)

    at = np.array([0.1, 0.15, 0.3, 0.2, 0.4])
    inverse = np.linalg.inv(variance(*at))
    changes = [inverse @ variance(*(at + 1e-20j * axis)).imag / 1e-20 for axis in np.eye(5)]
    of_means = 30 * slopes.T @ inverse @ slopes
    of_variances = 30 * np.einsum("kab,lba->kl", changes, changes) / 2

    result = analysed(text, study(subjects=30), draws=4)
    found = result.parameters
    assert [found["cl"].rse, found["v"].rse] == pytest.approx(np.sqrt(np.linalg.inv(of_means).diagonal()))
    errors = [found["add"].se, found["prop"].se, *(each["se"] for each in result.variability.values())]
    assert errors == pytest.approx(np.sqrt(np.linalg.inv(of_variances).diagonal()))
    prior = np.log1p(0.2**2)
    posterior = np.linalg.inv(of_means + np.diag([1 / prior, 0]))[0, 0]
    assert found["cl"].prior_shrinkage == pytest.approx(1 - np.sqrt(posterior / prior), rel=1e-3)


def test_student_errors_match_the_integrated_score():
    text = "param mean = 5\nparam s = 2 > 0\nparam df = 4 > 0\nobserve y = mean ~ student(df=df, scale=s)"
    at = np.array([5, 2, 4.0])

    def weighted(y):
        shifted = at + 1e-5 * np.array([np.eye(3), -np.eye(3)])
        score = np.subtract(*stats.t.logpdf(y, shifted[..., 2], shifted[..., 0], shifted[..., 1])) / 2e-5
        return np.outer(score, score) * stats.t.pdf(y, 4, 5, 2)

    information = 100 * integrate.quad_vec(weighted, -np.inf, np.inf, epsrel=1e-6)[0]
    errors = [each.se for each in analysed(text, repeats(1, 100)).parameters.values()]
    assert errors == pytest.approx(np.sqrt(np.linalg.inv(information).diagonal()), rel=1e-4)


def test_absorption_needs_early_samples():
    late = analysed(ORAL, study([8, 12, 18, 24], subjects=20))
    assert late.parameters["ka"].verdict == "not from these samples"
    assert late.fix == ["ka"]
    assert late.parameters["cl"].rse_if_fixed < 0.05
    assert not failing(analysed(ORAL, study([8, 12, 18, 24], subjects=20), times="0.5h"))


def test_one_sampling_time_cannot_give_two_parameters():
    assert failing(analysed(BOLUS, study([12], subjects=100))) == {"cl", "v"}


def test_censored_rows_and_rows_without_a_likelihood_are_left_out():
    table = study([0, *RICH], DV=1.0, CENS=0).assign(DV=lambda table: 1.0 - table.EVID)
    table.loc[table.TIME == 24, "CENS"] = 1
    result = analysed(ORAL, table)
    assert result.design["samples"] == 7
    assert result.parameters["cl"].se == pytest.approx(analysed(ORAL, study(RICH[:-1])).parameters["cl"].se)


def test_an_endpoint_that_is_never_measured_informs_nothing():
    text = BOLUS + "param slope = -2\nparam noise = 1 > 0\nobserve effect = slope * conc ~ normal(sd=noise)"
    assert failing(analysed(text, study(DVID=1))) == {"slope", "noise"}
    assert not failing(analysed(text, study()))


def test_expected_errors_are_close_to_those_of_a_nonmem_fit(shared):
    case = CASES["infusion_covariates"]
    found = kinfold.sensitivity(case.model_at_estimates(shared), case.table(shared)).parameters
    expected = {
        name: each["se"] for name, each in case.expected(shared)["parameters"].items() if name in found
    }
    assert len(expected) == 8
    # NONMEM's are from the observed information, which differs from the expected by sampling error.
    assert {name: found[name].se for name in expected} == pytest.approx(expected, rel=0.1)


def test_a_small_rate_without_a_bound_is_held_to_its_rse():
    text = (
        BOLUS + "param k = 0.002\nstate deep\nflow central -> deep : k * central\nflow deep -> central : deep"
    )
    result = analysed(text, study())
    assert result.parameters["k"].rse > 1
    assert not result.identifiable["k"]


def test_a_logit_is_judged_by_its_odds():
    design, dose = study(), "dose central : bioavailability="
    fixed = BOLUS.replace("v = 30 > 0", "v = 30 fixed")
    logit = analysed(f"{fixed}param x = 0.5\n{dose}expit(x)", design).parameters["x"]
    odds = analysed(f"{fixed}param x = {np.exp(0.5)} > 0\n{dose}x / (1 + x)", design).parameters["x"]
    assert (logit.against, logit.rse) == ("exp(x)", pytest.approx(odds.rse))
