import numpy as np
import pytest
from scipy import stats

from kinfold import jit
from kinfold.errors import AnalysisError, InputError
from kinfold.estimate.objective import Objective
from kinfold.estimate.space import Space
from tests.estimate.studies import (
    OBSERVE,
    ORAL,
    VARIANTS,
    fit,
    oral_study,
)
from tests.support import engine_for


def objective_of(name, machine=None):
    text, change, method, solver = VARIANTS[name]
    table = oral_study(6)
    model, engine = engine_for(
        text, change(table) if change else table, machine, solver=solver, tolerance=1e-10
    )
    return Objective(engine, Space(model, engine.layout), method)


@pytest.mark.parametrize("name", VARIANTS)
def test_gradient_matches_differences(name):
    objective = objective_of(name)
    at = objective(objective.space.start, tolerance=1e-13)
    for slope, step in zip(at.gradient, 1e-4 * np.eye(len(at.x)), strict=True):
        up, down = (objective(at.x + move, at, 1e-13).value for move in (step, -step))
        assert slope == pytest.approx((up - down) / 2e-4, rel=1e-4, abs=1e-4)


def test_a_mode_from_another_start_comes_with_its_gradient():
    text = "param m = 0.1\nrandom u ~ normal(sd=2)\nobserve y = (m + u)^2 - (m + u)^3 / 5 ~ normal(sd=0.3)"
    model, engine = engine_for(text, {"ID": [1, 2], "TIME": 0, "DV": [5, 0.5]})
    objective = Objective(engine, Space(model, engine.layout), "focei")
    first = objective(objective.space.start)
    at = objective.explore(first)
    assert at.effects[0, 0] < 0 < first.effects[0, 0]
    steps = 1e-5 * np.eye(2)
    slopes = [(objective(at.x + step, at).value - objective(at.x - step, at).value) / 2e-5 for step in steps]
    np.testing.assert_allclose(at.gradient, slopes, rtol=1e-4)


def test_numpy_back_end_gives_the_same_objective():
    compiled, interpreted = objective_of("plain"), objective_of("plain", jit.Machine(backend="numpy"))
    one, other = compiled(compiled.space.start), interpreted(compiled.space.start)
    assert one.value == pytest.approx(other.value, rel=1e-10)
    np.testing.assert_allclose(one.gradient, other.gradient, rtol=1e-8)


@pytest.mark.parametrize("method", ["focei", "laplace"])
def test_a_linear_mixed_model_has_its_exact_likelihood(method):
    text = """
    param a = 1
    param s = 0.5 > 0
    random u ~ normal(sd=0.7)
    random w ~ normal(sd=0.2)
    random k ~ normal(sd=0.3) per OCC
    correlation u, w = -0.5
    observe y = a + u + w * t + k ~ normal(sd=s)
    """
    rng, times = np.random.default_rng(4), np.arange(4.0)
    values = rng.normal(1, 1, (5, 4))
    table = {
        "ID": np.repeat(range(5), 4),
        "TIME": np.tile(times, 5),
        "OCC": [1, 1, 2, 2] * 5,
        "DV": values.ravel(),
    }
    design = np.column_stack([np.ones(4), times])
    variance = design @ [[0.49, -0.07], [-0.07, 0.04]] @ design.T + 0.09 * np.kron(np.eye(2), np.ones((2, 2)))
    exact = -2 * stats.multivariate_normal(np.ones(4), variance + 0.25 * np.eye(4)).logpdf(values)
    found = fit(text, table, method=method, optimise=False)
    np.testing.assert_allclose(found.shares, exact - 4 * np.log(2 * np.pi), atol=1e-8)


NOISES = {
    "normal(sd=0.4)": stats.norm(2, 0.4),
    "lognormal(sd=0.4)": stats.lognorm(0.4, scale=2),
    "student(df=3.5, scale=0.4)": stats.t(3.5, 2, 0.4),
    "student(df=300, scale=0.4)": stats.t(300, 2, 0.4),
}


@pytest.mark.parametrize("noise", NOISES)
def test_densities_and_censored_masses_match_scipy(noise):
    law, none = NOISES[noise], np.nan
    rows = [
        (0, 1.7, none),
        (1, 0.01, none),
        (1, 2, none),
        (1, 3, none),
        (-1, 9, none),
        (1, 2.2, 1),
        (-1, 7, 8),
    ]
    table = [{"ID": k, "TIME": 0, "CENS": c, "DV": y, "LIMIT": limit} for k, (c, y, limit) in enumerate(rows)]
    found = fit(f"param m = 2\nobserve y = m ~ {noise}", table, optimise=False)
    jacobian = 2 * np.log(1.7) if noise.startswith("log") else 0
    masses = [*law.cdf([0.01, 2, 3]), law.sf(9), law.cdf(2.2) - law.cdf(1), law.sf(7) - law.sf(8)]
    measured = -2 * law.logpdf(1.7) - np.log(2 * np.pi) - jacobian
    np.testing.assert_allclose(found.shares, [measured, *(-2 * np.log(masses))], rtol=1e-9)
    assert found.aic == pytest.approx(found.ofv + jacobian + 2)
    assert found.method == "laplace"


@pytest.mark.parametrize("noise", ["normal(sd=prop * c)", "lognormal(sd=prop)"])
def test_a_sample_before_the_first_dose_must_be_censored(noise):
    text, table = ORAL.replace(OBSERVE, noise), oral_study(3).query("not DV <= 0").assign(CENS=0)
    early = {"ID": 0, "TIME": -1, "AMT": 0, "WT": table.WT[0], "DV": 0.05}
    with pytest.raises(InputError, match=r"\(ID 0\).*MDV"):
        fit(text, [early | {"CENS": 0}, *table.to_dict("records")])
    found = fit(text, [early | {"CENS": 1}, *table.to_dict("records")], optimise=False)
    assert found.ofv == pytest.approx(fit(text, table, method="laplace", optimise=False).ofv, abs=1e-7)


def test_a_subject_that_cannot_be_solved_is_named():
    table = oral_study(5)
    with pytest.raises(AnalysisError, match=r"\(ID 3\).*not a finite number"):
        fit(ORAL, table.assign(WT=table.WT.mask(table.ID == 3, -1)))


def test_a_subject_without_observations_changes_nothing():
    table = oral_study(9)
    with_it, without = (
        fit(ORAL, table.assign(DV=table.DV.mask(table.ID == 8))),
        fit(ORAL, table[table.ID < 8]),
    )
    assert with_it.ofv == pytest.approx(without.ofv, abs=1e-3)
    assert with_it.shrinkage["eta_cl"] == pytest.approx(without.shrinkage["eta_cl"], abs=1e-3)
    assert not with_it.effects[8].any()
