"""Moments are held to about four standard errors of the Monte Carlo estimate."""

import numpy as np
import pytest
from scipy import stats

from kinfold import jit
from kinfold.errors import AnalysisError, InputError
from kinfold.model import Uncertainty
from kinfold.simulation import replicates, simulate_replicates, simulate_typical
from tests.simulation.models import BOLUS, RATE, dosed, prepared

MACHINE = jit.Machine()


def simulate(model, events, count=4000, seed=1, machine=MACHINE, **options):
    return simulate_replicates(model, events, machine, replicates=count, seed=seed, **options)


def test_typical_predictions_follow_the_closed_form_through_repeated_doses():
    rows = [{"ID": 1, "TIME": 0, "AMT": 100, "II": 12, "ADDL": 1}, {"ID": 1, "TIME": 15}]
    found = simulate_typical(*prepared(BOLUS, rows), MACHINE).predictions
    np.testing.assert_allclose(found, [[10, 10 * (np.exp(-RATE * 15) + np.exp(-RATE * 3))]], rtol=1e-12)


def test_random_effects_have_the_models_covariance_and_give_the_predictions():
    found = simulate(*prepared(BOLUS + "correlation eta_cl, eta_v = 0.6", dosed()), outputs=["cl", "v"])
    cl, v = found.outputs["cl"][:, 0], found.outputs["v"][:, 0]
    np.testing.assert_allclose(np.cov(np.log([cl, v])), [[0.09, 0.036], [0.036, 0.04]], rtol=0.12)
    assert stats.kstest(np.log(cl / 2) / 0.3, "norm").pvalue > 0.001
    np.testing.assert_allclose(found.predictions[:, 2], 100 / v * np.exp(-cl / v * 4), rtol=1e-12)


@pytest.mark.parametrize(
    ("noise", "standardised", "shape"),
    [
        ("normal(sd=sd * conc)", lambda y, f: (y - f) / (0.1 * f), stats.norm()),
        ("lognormal(sd=sd)", lambda y, f: np.log(y / f) / 0.1, stats.norm()),
        ("student(df=3, scale=sd)", lambda y, f: (y - f) / 0.1, stats.t(3)),
    ],
)
def test_noise_has_its_distribution_and_is_independent_between_rows_and_subjects(noise, standardised, shape):
    found = simulate(*prepared(BOLUS.replace("normal(sd=sd)", noise), dosed([1, 2])))
    assert np.isnan(found.observations[:, [0, 3]]).all()
    scores = standardised(found.observations, found.predictions)[:, [1, 2, 4, 5]]
    assert stats.kstest(scores.ravel(), shape.cdf).pvalue > 0.001
    assert abs(stats.spearmanr(scores).statistic - np.eye(4)).max() < 0.065


def test_each_occasion_has_a_draw_of_its_own():
    text = BOLUS.replace("exp(eta_cl)", "exp(eta_cl + kappa)") + "random kappa ~ normal(sd=0.4) per OCC"
    rows = [row | {"OCC": occasion} for row, occasion in zip(dosed(), (1, 1, 2), strict=True)]
    cl = np.log(simulate(*prepared(text, rows), outputs=["cl"]).outputs["cl"])
    np.testing.assert_array_equal(cl[:, 0], cl[:, 1])
    np.testing.assert_allclose(np.cov(cl[:, 1:].T), [[0.25, 0.09], [0.09, 0.25]], atol=0.025)


def test_draws_depend_on_seed_id_and_replicate_alone(monkeypatch):
    model, events = prepared(BOLUS, dosed(["A", "B", "C"]))
    whole = simulate(model, events, 40).observations
    np.testing.assert_array_equal(simulate(model, events, 7).observations, whole[:7])
    np.testing.assert_array_equal(simulate(*prepared(BOLUS, dosed(["C"])), 40).observations, whole[:, 6:])
    assert not np.isin(simulate(model, events, 40, seed=2).observations, whole).any()
    widened = events.with_times([0.5, 2])
    sampled = simulate(model, widened, 40).observations[:, widened.is_observation]
    np.testing.assert_allclose(sampled, whole[:, events.is_observation], rtol=1e-12)
    monkeypatch.setattr(replicates, "BATCH_VALUES", 70)
    np.testing.assert_array_equal(simulate(model, events, 40, machine=jit.Machine(3)).observations, whole)


def test_each_row_is_simulated_for_its_own_endpoint():
    text = BOLUS + "observe amount = central ~ normal(sd=5)"
    rows = [row | {"DVID": code} for row, code in zip(dosed(times=(1, 1)), (None, 2, 1), strict=True)]
    found = simulate(*prepared(text, rows), outputs=["v"])
    assert np.isnan(found.predictions[:, 0]).all()
    np.testing.assert_allclose(found.predictions[:, 1], found.predictions[:, 2] * found.outputs["v"][:, 2])
    np.testing.assert_allclose((found.observations - found.predictions)[:, 1:].std(0), [5, 0.1], rtol=0.05)


def uncertain(names, covariance, correlation=0.5):
    model, events = prepared(BOLUS + f"correlation eta_cl, eta_v = {correlation}", dosed(range(2)))
    return model.with_estimates({}, {}, {}, Uncertainty(names, np.array(covariance))), events


def test_uncertainty_draws_one_parameter_set_for_each_replicate():
    covariance = [[0.04, -0.1], [-0.1, 1]]
    model, events = uncertain(("cl_pop", "v_pop"), covariance)
    drawn = simulate(model, events, uncertainty=True, outputs=["cl_pop", "v_pop"]).outputs
    np.testing.assert_array_equal(drawn["cl_pop"][:, 0], drawn["cl_pop"][:, -1])
    np.testing.assert_allclose(np.cov([values[:, 0] for values in drawn.values()]), covariance, rtol=0.15)
    few = simulate_typical(model, events, MACHINE, replicates=3, seed=1, uncertainty=True, outputs=["cl"])
    np.testing.assert_array_equal(few.outputs["cl"], drawn["cl_pop"][:3])


def test_uncertainty_in_an_sd_widens_the_random_effects():
    model, events = uncertain(("eta_cl",), [[0.01]])
    drawn = simulate(model, events, 20_000, uncertainty=True, outputs=["eta_cl"]).outputs["eta_cl"]
    assert drawn.var() == pytest.approx(0.09 + 0.01, rel=0.04)


def test_impossible_parameter_sets_are_drawn_again_with_a_warning():
    model, events = uncertain(("cl_pop", "eta_v", "eta_cl,eta_v"), np.diag([4, 0.04, 0.25]), 0.9)
    found = simulate(model, events, 500, uncertainty=True, outputs=["cl_pop"])
    assert found.outputs["cl_pop"].min() > 0
    assert np.isfinite(found.predictions).all()
    assert "drawn again" in found.warnings[0]


def test_uncertainty_needs_a_fitted_model():
    with pytest.raises(InputError, match="no uncertainty"):
        simulate(*prepared(BOLUS, dosed()), uncertainty=True)


def test_a_failing_subject_is_named_with_its_replicate():
    with pytest.raises(AnalysisError, match=r"ID A-07\), replicate \d+: the lag is negative"):
        simulate(*prepared(BOLUS + "dose central : lag=0.5 + eta_cl", dosed(["A-07"])))


def test_a_lognormal_error_refuses_a_negative_prediction():
    text = BOLUS.replace("/ v ~ normal", "/ v - 20 ~ lognormal")
    with pytest.raises(AnalysisError, match=r"row 3.*observation is undefined"):
        simulate(*prepared(text, [row | {"DV": 1} for row in dosed()]))


def test_too_large_an_output_is_refused_at_once():
    with pytest.raises(InputError, match="limit of 200,000,000 values"):
        simulate(*prepared(BOLUS, dosed(range(100))), 1_000_000)
