import ctypes
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kinfold.data import read_events
from kinfold.engine import Engine
from kinfold.estimate.bayes.chains import scatter
from kinfold.estimate.bayes.density import Density
from kinfold.estimate.bayes.frames import frame_at
from kinfold.estimate.bayes.peaks import objective_for
from kinfold.estimate.bayes.sampling import target_for
from kinfold.model import parse_model
from tests.estimate.studies import ORAL, SATURABLE, VARIANTS, oral_study


def density_of(text, table, widened=1, **solving):
    model = parse_model(text)
    events = read_events(table, model.needs, scored=True)
    target = target_for(model, Engine(model.equations, events.schedule, **solving))
    frame = frame_at(target, objective_for(target)(target.space.start))
    return Density(target, replace(frame, spread=widened * frame.spread))


def somewhere(density, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, len(density.ports.point))


def assert_exact_gradient(density):
    point = somewhere(density)
    _, gradient = density(point)
    for step in np.random.default_rng(1).normal(0, 1e-5, (4, len(point))):
        change = (density(point + step)[0] - density(point - step)[0]) / 2
        assert gradient @ step == pytest.approx(change, rel=1e-5, abs=1e-10)


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "laplace"])
def test_gradient_matches_differences(name):
    text, change, _, solver = VARIANTS[name]
    table = oral_study(6)
    assert_exact_gradient(
        density_of(text, change(table) if change else table, solver=solver, tolerance=1e-10)
    )


def test_a_gradient_passes_through_a_switch():
    text = ORAL.replace("exp(eta_cl) * c", "exp(eta_cl) * c * (if c > 1.5 then 2 else 1)")
    assert_exact_gradient(density_of(text, oral_study(6), tolerance=1e-10))


def test_a_long_history_gets_a_longer_tape():
    table = oral_study(2)
    table = table.assign(ADDL=100 * (table.AMT > 0), II=24 * (table.AMT > 0), TIME=table.TIME * 100)
    density = density_of(SATURABLE, table, tolerance=1e-10)
    room = density._engine._arguments
    first = room["tape"]
    assert_exact_gradient(density)
    assert room["tape"] > first


LINES = """
param a = 1.2 > 0 ~ lognormal(median=1, cv=0.5)
param b = 2 > 0 ~ loguniform(low=0.1, high=30)
param c = 1.5 > 0 ~ halfnormal(sd=2)
param d = 0.7 > 0 ~ normal(mean=1, sd=2)
param s = 0.4 in 0 .. 3
random p ~ normal(sd=0.3) on a
random q ~ normal(sd=0.2) on c
random r ~ normal(sd=0.4)
random off ~ normal(sd=0) fixed
e = d * 3
order a < c
order d < f
param f = 1 > 0 ~ lognormal(median=2, cv=1)
observe y = a + b * t + c * t^2 + e * f * t^3 + r + off ~ normal(sd=s)
"""
VARIANCE_PRIORS = {
    "prior p, q, r ~ inverse_wishart(df=4, scale=0.3)": lambda sds, correlation: (
        stats.invwishart(4, 0.3 * np.eye(3)).logpdf(np.outer(sds, sds) * correlation) + 3 * np.log(sds).sum()
    ),
    "prior p, q, r ~ lkj(shape=3)\nprior q ~ lognormal(median=0.2, cv=1)": lambda sds, correlation: (
        2 * np.linalg.slogdet(correlation)[1]
        + stats.halfnorm.logpdf(sds[::2], scale=[1, 1.2]).sum()
        + stats.lognorm.logpdf(sds[1], np.log(2) ** 0.5, scale=0.2)
    ),
}


@pytest.mark.parametrize("line", VARIANCE_PRIORS)
def test_the_density_is_scipys_times_the_jacobian(line):
    times, rng = np.linspace(0, 1, 5), np.random.default_rng(5)
    observed = 1 + 2 * times + 1.5 * times**2 + 2 * times**3 + rng.normal(0, 0.4, (2, 5))
    table = pd.DataFrame({"ID": np.repeat([1, 2], 5), "TIME": np.tile(times, 2), "DV": observed.ravel()})
    density = density_of(LINES + line, table)
    # The effect that is switched off keeps its coordinate, as a standard normal.
    live = np.append(np.ones(12, bool), [True, True, True, False] * 2)

    def natural(point):
        density(point)
        return density.ports.extras[live].copy()

    def expected(point):
        a, b, c, d, s, f, *sds, pq, pr, qr = (values := natural(point))[:12]
        p, q, r = effects = values[12:].reshape(2, 3).T[:, :, None]
        assert d < f and (a * np.exp(p) < c * np.exp(q)).all()
        correlation = np.array([[1, pq, pr], [pq, 1, qr], [pr, qr, 1]])
        mean = a * np.exp(p) + b * times + c * np.exp(q) * times**2 + 3 * d * f * times**3 + r
        steps = 1e-6 * np.eye(len(point))[live]
        jacobian = [(natural(point + step) - natural(point - step)) / 2e-6 for step in steps]
        return (
            stats.norm.logpdf(observed, mean, s).sum()
            + stats.multivariate_normal(cov=np.outer(sds, sds) * correlation).logpdf(effects[..., 0].T).sum()
            + stats.norm.logpdf(point[~live]).sum()
            + stats.lognorm.logpdf([a, f], np.log([1.25, 2]) ** 0.5, scale=[1, 2]).sum()
            + stats.loguniform.logpdf(b, 0.1, 30)
            + stats.norm.logpdf([c, d], [0, 1], 2).sum()
            + VARIANCE_PRIORS[line](np.array(sds), correlation)
            + np.linalg.slogdet(jacobian)[1]
        )

    points = [3 * somewhere(density, seed) for seed in range(4)]
    assert np.ptp([density(point)[0] - expected(point) for point in points]) < 1e-6
    assert_exact_gradient(density)


STIFF = SATURABLE + "state z\nflow x -> z : 1e5 * (x - z)"


@pytest.mark.parametrize("text", [ORAL, STIFF], ids=["kernels alone", "second solver"])
def test_the_c_function_gives_what_python_does(text):
    density = density_of(text, oral_study(5))
    point, function = somewhere(density), density.native()
    call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(function.gradient)
    value, gradient = np.zeros(1), np.zeros(len(point))
    places = [array.ctypes.data for array in (point, gradient, value, function.context)]
    assert call(len(point), *places) == 0
    expected = density(point)
    assert (value[0], gradient.tolist()) == (expected[0], expected[1].tolist())
    point[:] = np.nan
    assert call(len(point), *places) == 1
    function.stop()
    point[:] = 1e6
    assert (call(len(point), *places), value[0]) == (0, 0)


def test_a_chain_does_not_start_at_the_foot_of_a_cliff():
    wide = density_of(ORAL, oral_study(5), widened=30)
    top = wide(0 * wide.ports.point)[0]
    for seed in range(5):
        scatter(wide, np.random.default_rng(seed))
        assert wide.ports.point.all()
        assert wide.ports.outcome[0] > top - 50
