"""Fits that begin far off, or on an objective with kinks and jumps."""

import numpy as np
import pytest

from benchmarks import robustness
from benchmarks.jobs import FITS, MODELS
from kinfold import jit
from kinfold.estimate import covariance, estimate, identifiability
from kinfold.estimate.fitting import engine_to_fit
from kinfold.estimate.modes import ModeFinder
from kinfold.estimate.objective import Objective
from kinfold.estimate.roles import logarithm_parameters, noise_parameters
from kinfold.estimate.space import Space
from kinfold.model import parse_model, read_model
from tests.estimate.studies import fit


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("oral, flip-flop", 2),
        ("two compartments, oral", 7),
        ("zero-order absorption", 3),
        ("saturable", 1),
        # These two first end with an SD at 0, close to the lower minimum.
        ("sparse, steady state", 112),
        ("sparse, steady state", 140),
        ("random lag", 4),
        ("random lag", 16),
    ],
)
def test_a_start_ten_times_off_leaves_its_false_minimum(kind, seed):
    excess, false_claims, _ = robustness.outcome(kind, seed, 10)
    assert excess < robustness.SAME
    assert not false_claims


def test_a_second_descent_stops_short_of_the_minimum_that_is_known():
    _, distant, events = robustness.study("saturable", 0, 10)
    steps = []
    found = estimate(distant, events, jit.Machine(), progress=lambda _, value: steps.append(value))
    (rise,) = np.flatnonzero(np.diff(steps) > 0)
    assert found.ofv == steps[rise] < steps[-1] - 1


def test_parameters_are_told_by_their_roles():
    equations = parse_model(
        "param log_a = 0\nparam k = 1\nparam s = 1\nparam both = 1\n"
        "observe y = both * exp(log_a - k * t) ~ normal(sd=s * both * y)"
    ).equations
    assert (logarithm_parameters(equations), noise_parameters(equations)) == ([0], [2])


def test_a_start_whose_predictions_vanish_is_replaced_before_the_search():
    text = "param k = 12 > 0\nparam s = 0.1 > 0\nobserve y = exp(-k * t) ~ normal(sd=s * y)"
    times = np.arange(1.0, 9)
    found = fit(text, {"ID": 1, "TIME": times, "DV": np.exp(-2 * times) * np.tile([0.9, 1.1], 4)})
    assert found.model.parameters[0].value == pytest.approx(2, abs=0.02)
    assert found.evaluations < 50


def test_the_gradient_is_right_where_modes_sit_on_kinks():
    model, _, events = robustness.study("random lag", 8, 1)
    engine = engine_to_fit(model, events, jit.Machine())
    objective = Objective(engine, Space(model, engine.layout), "focei")
    at = objective.explore(objective(objective.space.start))
    lags = 0.4 * np.exp(at.effects[:, -1:])
    assert (abs(lags - robustness.RICH) < 1e-6).any()
    slopes = [
        (objective(at.x + step, at, 1e-13).value - objective(at.x - step, at, 1e-13).value) / 2e-3
        for step in 1e-3 * np.eye(len(at.x))
    ]
    np.testing.assert_allclose(at.gradient, slopes, atol=0.05, rtol=0.01)


def test_modes_that_take_turns_do_not_end_the_search_on_a_slope():
    assert not robustness.outcome("Student errors", 16, 10).false_claims


@pytest.mark.usefixtures("shared")
def test_warfarin_gets_past_the_nearer_of_its_two_minima():
    # The lower one is what a likelihood profile from the nearer, 194.99, comes upon.
    assert fit(read_model(MODELS / "fit-warfarin.kin"), FITS["fit-warfarin"][1]()).ofv < 192.1


SQUARED = "param m = 1\nparam extra = 0.5\nobserve y = m ~ normal(sd=sqrt(1 + extra^2))"


@pytest.mark.parametrize(("spread", "on_bound"), [(0.5, True), (2, False)])
def test_a_squared_parameter_that_ends_at_zero_has_no_standard_error(spread, on_bound):
    found = fit(
        SQUARED, {"ID": range(30), "TIME": 0, "DV": spread * np.random.default_rng(1).normal(size=30)}
    )
    assert ("extra" not in found.standard_errors) == on_bound
    assert any("On a bound" in warning for warning in found.warnings) == on_bound
    assert "m" in found.standard_errors


@pytest.mark.parametrize("sd", ["sqrt(add^2 + (0.1 * y)^2)", "(add^2 + 0.01 * y^2)^0.5", "add^1.5 + 0.1 * y"])
@pytest.mark.parametrize("first", [0, 1e-150])
def test_an_error_that_collapses_on_zeros_is_named(sd, first):
    text = f"param m = 1 > 0\nparam add = 0.1 > 0\nobserve y = m * t ~ normal(sd={sd})"
    found = fit(text, {"ID": 1, "TIME": [first, 1, 2], "DV": [0, 1.05, 1.9]})
    assert found.converged is False
    assert "without limit towards the bound of add" in found.warnings[0]


def test_a_doubtful_fit_computes_its_hessian_once(monkeypatch):
    calls, hessian = [], covariance.hessian
    for module in (covariance, identifiability):
        monkeypatch.setattr(module, "hessian", lambda *given: calls.append(1) or hessian(*given))
    text = "param a = 1\nparam b = 2\nparam s = 1 > 0\nobserve y = a + b ~ normal(sd=s)"
    found = fit(text, {"ID": range(9), "TIME": 0, "DV": np.arange(9.0) ** 2})
    assert ("s" in found.standard_errors, len(calls)) == (True, 1)


def test_an_evaluation_searches_from_zero_once(monkeypatch):
    model, _, events = robustness.study("random lag", 8, 1)
    starts, find = [], ModeFinder.__call__

    def recorded(*arguments, start, **options):
        starts.append(start)
        return find(*arguments, start=start, **options)

    monkeypatch.setattr(ModeFinder, "__call__", recorded)
    estimate(model, events, jit.Machine(), optimise=False)
    assert sum(not start.any() for start in starts) == 1


def test_a_fit_beside_a_kink_evaluates_to_its_own_objective():
    """One subject has modes of equal deviance on both sides of a sampling time, 3.3 apart in log det H."""
    model, _, events = robustness.study("random lag", 108, 10)
    found = estimate(model, events, jit.Machine(), covariance=None)
    again = estimate(found.model, events, jit.Machine(), optimise=False)
    assert again.ofv == pytest.approx(found.ofv, abs=0.01)
    assert robustness.fall_nearby(found) < robustness.SAME
