import numpy as np
import pytest
from scipy import special

from kinfold import jit

MACHINES = [jit.Machine(), jit.Machine(width=2), jit.Machine(backend="numpy")]
EDGES = np.array(
    [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e-310, 1.0, -1.0, 709.7, 710.0, -745.0, -800.0]
)


def elementwise(name, arity):
    arguments = [jit.Buffer(f"x{k}")[jit.lane()] for k in range(arity)]
    jit.Buffer("y")[jit.lane()] = getattr(jit, name)(*arguments)


def evaluate(name, machine, *arguments):
    y = np.empty(len(arguments[0]))
    buffers = {f"x{k}": np.ascontiguousarray(x) for k, x in enumerate(arguments)}
    jit.compiled(elementwise, (name, len(arguments)), machine)(lanes=len(y), y=y, **buffers)
    return y


@pytest.fixture
def uniform():
    return lambda low, high, rng=np.random.default_rng(1): rng.uniform(low, high, 20_001)  # noqa: B008


@pytest.mark.parametrize("machine", MACHINES)
def test_exp_log_and_erf_are_good_to_a_few_ulp(machine, uniform):
    x = np.concatenate([uniform(-700, 700), uniform(-3, 3)])
    np.testing.assert_array_max_ulp(evaluate("exp", machine, x), np.exp(x), 2)
    np.testing.assert_array_max_ulp(evaluate("log", machine, np.exp(x)), np.log(np.exp(x)), 2)
    np.testing.assert_array_max_ulp(evaluate("erf", machine, x), special.erf(x), 5)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("name", "expected"), [("exp", np.exp), ("log", np.log), ("sqrt", np.sqrt), ("erf", special.erf)]
)
def test_special_numbers_pass_through(machine, name, expected):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate(name, machine, EDGES), expected(EDGES), rtol=1e-15, atol=5e-324)


@pytest.mark.parametrize("machine", MACHINES)
def test_power_follows_ieee_at_zero_and_for_negative_bases(machine, uniform):
    base, exponent = (grid.ravel() for grid in np.meshgrid([0, -2, 3, np.nan], [-3, -0.5, 0.5, 1, 2, 3]))
    base = np.concatenate([base, [0], uniform(0.01, 100)])
    exponent = np.concatenate([exponent, [0], uniform(-2, 2)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate("power", machine, base, exponent), base**exponent, rtol=2.5e-15)


@pytest.mark.parametrize("machine", MACHINES)
def test_statistical_functions_match_scipy(machine, uniform):
    z = np.concatenate([uniform(-10, 10), uniform(-1e4, 0)])
    np.testing.assert_allclose(evaluate("log_normal_cdf", machine, z), special.log_ndtr(z), 1e-14, 1e-15)
    x = np.exp(uniform(-10, 12))
    np.testing.assert_allclose(evaluate("log_gamma", machine, x), special.gammaln(x), 1e-14, 2e-14)
    np.testing.assert_allclose(evaluate("mean_decay", machine, x), special.exprel(-x), 3e-15)


@pytest.mark.parametrize("name", ["minimum", "maximum"])
def test_extremes_keep_nan(name):
    result = evaluate(name, jit.Machine(), np.array([np.nan, 1.0]), np.array([1.0, np.nan]))
    assert np.isnan(result).all()
