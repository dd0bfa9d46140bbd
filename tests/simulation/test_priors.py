import numpy as np
import pytest
from scipy import stats

from kinfold.model import Prior, parse_model
from kinfold.simulation.priors import prior_draws, prior_parameters, prior_quantiles

PROBABILITIES = np.array([0.001, 0.2, 0.5, 0.9, 0.999])


@pytest.mark.parametrize(
    ("prior", "bounds", "expected"),
    [
        (Prior("normal", {"mean": 2, "sd": 3}), (), stats.norm(2, 3)),
        (Prior("normal", {"mean": 2, "sd": 3}), (0, 4), stats.truncnorm(-2 / 3, 2 / 3, 2, 3)),
        (Prior("normal", {"mean": 0, "sd": 1}), (40,), stats.truncnorm(40, np.inf)),
        (Prior("halfnormal", {"sd": 0.5}), (), stats.halfnorm(scale=0.5)),
        (Prior("lognormal", {"median": 3, "cv": 0.3}), (0,), stats.lognorm(np.log(1.09) ** 0.5, scale=3)),
        (Prior("uniform", {"low": -1, "high": 3}), (0,), stats.uniform(0, 3)),
        (Prior("loguniform", {"low": 0.01, "high": 10}), (), stats.loguniform(0.01, 10)),
    ],
)
def test_quantiles_are_scipys(prior, bounds, expected):
    assert prior_quantiles(prior, PROBABILITIES, *bounds) == pytest.approx(expected.ppf(PROBABILITIES))


def test_a_latin_hypercube_has_one_draw_in_each_stratum():
    model = parse_model(
        "param a = 1 ~ uniform(low=0, high=50)\nparam b = 2\nparam c = 3 ~ normal(mean=0, sd=1) fixed\n"
        "observe y = a + b + c ~ normal(sd=1)"
    )
    drawn = prior_parameters(model, 50, seed=3)
    assert sorted(drawn[:, 0].astype(int)) == list(range(50))
    assert (drawn[:, 1:] == [2, 3]).all()
    assert prior_parameters(model, 1, seed=3).tolist() == [[25, 2, 3]]


BLOCK = """
param a = 1 > 0 ~ normal(mean=0, sd=2)
param b = 5
random x ~ normal(sd=0.3)
random y ~ normal(sd=0.3)
random z ~ normal(sd=0.3)
observe total = a + b + x + y + z ~ normal(sd=1)
"""


def follows(sample, distribution):
    return stats.kstest(sample, distribution.cdf).pvalue > 0.001


def test_single_priors_are_drawn_independently_and_the_rest_is_kept():
    model = parse_model(BLOCK + "prior y ~ halfnormal(sd=0.5)")
    sets = prior_draws(model, 5000, seed=1)
    assert follows(sets.values[:, 0], stats.halfnorm(scale=2))
    assert follows(sets.sds[:, 1], stats.halfnorm(scale=0.5))
    assert abs(np.corrcoef(sets.values[:, 0], sets.sds[:, 1])[0, 1]) < 0.05
    assert (sets.values[:, 1] == 5).all()
    assert (sets.sds[:, 0] == 0.3).all()
    assert (sets.correlations == np.eye(3)).all()
    assert (prior_draws(model, 5000, seed=1).values == sets.values).all()


@pytest.mark.parametrize("shape", [0.5, 1, 4])
def test_each_lkj_correlation_is_a_beta_variate(shape):
    """Lewandowski, Kurowicka and Joe (2009): both arguments are shape - 1 + size / 2."""
    sets = prior_draws(parse_model(BLOCK + f"prior z, x, y ~ lkj(shape={shape})"), 5000, seed=2)
    for pair in ((0, 1), (2, 0), (1, 2)):
        assert follows(sets.correlations[:, *pair], stats.beta(shape + 0.5, shape + 0.5, -1, 2))


def test_lkj_with_a_fixed_correlation_is_conditional_on_it():
    """With x and y uncorrelated, the determinant is 1 - r^2 in the other two, so r^2 is beta(1, shape)."""
    model = parse_model(BLOCK + "correlation x, y = 0 fixed\nprior x, y, z ~ lkj(shape=2)")
    correlations = prior_draws(model, 5000, seed=3).correlations
    assert not correlations[:, 0, 1].any()
    assert follows((correlations[:, 2, :2] ** 2).sum(1), stats.beta(1, 2))


def test_inverse_wishart_has_its_moments_and_marginals():
    sets = prior_draws(
        parse_model(BLOCK + "prior x, y, z ~ inverse_wishart(df=12, scale=0.8)"), 20_000, seed=4
    )
    matrices = sets.sds[:, :, None] * sets.correlations * sets.sds[:, None]
    # The mean is scale / (df - 4) times the identity, and its estimate has an SD of 0.0004.
    assert matrices.mean(0) == pytest.approx(0.1 * np.eye(3), abs=0.002)
    assert follows(matrices[:, 1, 1], stats.invgamma(5, scale=0.4))


@pytest.mark.parametrize("count", [1, 3])
def test_an_inverse_wishart_of_one_effect_has_the_same_shapes(count):
    sets = prior_draws(parse_model(BLOCK + "prior x ~ inverse_wishart(df=1, scale=0.1)"), count, seed=5)
    assert sets.sds.shape == (count, 3)
    assert (sets.sds[:, 0] != 0.3).all()


def test_a_block_that_cannot_be_drawn_is_named():
    model = parse_model(BLOCK + "prior x, y ~ inverse_wishart(df=3, scale=0.1)").with_fixed("x")
    sets = prior_draws(model, 3, seed=5)
    assert np.isnan(sets.sds).any(0).tolist() == [False, True, False]
    assert "x, y cannot be drawn" in sets.warnings[0]
