"""The paper's two statistical models on the real study, against a separate sampler's values.

Those came from short chains, and the tolerances are the ones stated with them.
"""

import numpy as np
import pytest

from examples.mavoglurant import run

MEDIANS = {
    # Model 1, model 2, and the relative tolerance.
    "clint": (1685, 1600, 0.06),
    "k_lum": (7.03, 7.47, 0.12),
    "kb_muscle": (2.30, 1.98, 0.12),
    "kb_adipose": (10.8, 9.77, 0.12),
    "kb_brain": (4.7, 4.2, 0.2),
    "k_spl": (21.4, 20.2, 0.2),
    "kb_liver": (9.3, 10.3, 0.2),
}
SIGMAS = {1: 0.279, 2: 0.207}
BETWEEN_SUBJECT_CVS = {
    1: {"eta_clint": (0.44, 0.06)},
    2: {"eta_clint": (0.47, 0.06), "eta_k_lum": (0.45, 0.1), "eta_kb_muscle": (0.75, 0.1)},
}


@pytest.fixture(scope="module")
def reduced():
    return run.as_in_the_paper(run.search(draws=1).groups, draws=1).model


@pytest.mark.parametrize("number", [1, 2])
def test_the_posterior_is_the_expected_one(reduced, number, monkeypatch):
    # The search for other peaks costs more than the draws. The tests below make it, with one effect.
    monkeypatch.setattr("kinfold.estimate.bayes.peaks._BATCH", 0)
    fit = run.sample(reduced, run.VARIABILITY[number], chains=2, warmup=150, draws=150)
    for name, expected in MEDIANS.items():
        assert fit.parameters[name].value == pytest.approx(expected[number - 1], rel=expected[2]), name
    assert fit.parameters["sigma"].value == pytest.approx(SIGMAS[number], abs=0.015)
    for name, (cv, tolerance) in BETWEEN_SUBJECT_CVS[number].items():
        assert np.expm1(fit.random[name].sd ** 2) ** 0.5 == pytest.approx(cv, abs=tolerance), name
    assert 0.87 <= fit.vpc.inside_90["conc"] <= 0.95

    draws = fit.posterior.posterior
    ratios = draws.kb_brain * np.exp(draws.eta_kb_brain) / (draws.kb_muscle * np.exp(draws.eta_kb_muscle))
    assert ratios.max() < (12 / 17) * (40 / 1.041) / (2 / 1.036)


def test_with_the_order_no_search_finds_a_better_mode(reduced):
    fit = run.sample(reduced, [run.CLEARANCE_VARIES, run.BRAIN_ORDER], chains=1, warmup=50, draws=10)
    assert fit.modes[0].estimates["kb_brain"] == pytest.approx(4.7, rel=0.2)
    assert fit.modes[0].share > 0.99


def test_without_the_order_brain_and_muscle_trade_roles_and_the_fit_says_so(reduced):
    fit = run.sample(reduced, run.CLEARANCE_VARIES, chains=1, warmup=50, draws=10)
    best, physiological = (mode.estimates for mode in fit.modes[:2])
    assert [best[name] for name in ("kb_brain", "kb_muscle", "sigma")] == pytest.approx(
        [45, 0.45, 0.267], rel=0.1
    )
    assert physiological["kb_brain"] == pytest.approx(4.7, rel=0.2)
    assert any("lead to a minor mode" in warning for warning in fit.warnings)
