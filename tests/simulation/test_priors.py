import numpy as np
import pytest
from scipy import stats

from kinfold.model import Prior, parse_model
from kinfold.simulation.priors import prior_parameters, prior_quantiles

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
