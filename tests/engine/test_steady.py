"""The steady state is where repeated doses lead, and not just any fixed point."""

import numpy as np
import pytest

from kinfold.engine import Status
from tests.support import at_rows, solve

DRUG = "state c\nflow c -> out : 0.2 * c\n"
STEADY = {"ID": 1, "TIME": [0, 5], "AMT": [100, 0], "II": [12, 0], "SS": [1, 0]}
REPEATED = {"ID": 1, "TIME": [-12 * 400, 5], "AMT": [100, 0], "II": [12, 0], "ADDL": [400, 0]}


@pytest.mark.parametrize(
    "lines",
    [
        "state a = 7\nstate y0 = 3\nflow a -> y0 : 0.3 * a - 0.7 * y0",
        "state r = 10\nstate y0\nflow r -> y0 : 0.01 * c * r - 0.05 * y0",
        "state y0 = 1\ny0' = (0.05 * (1 - y0 / 1e9) - 0.0005 * c) * y0",
        "state y0 = 1\ny0' = (0.5 * (1 - y0 / 1e12) - 0.0005 * c) * y0",
        "state y0\nparam q = 0\nflow c -> y0 : q * (c - y0)",
        "state y0\ny0' = -0.3 * c - 0.1 * y0",
        "state y0 = 2e13\ny0' = 1e12 / (1 + c / 30) - 0.05 * y0",
        "state y0\nstate auc\nstate moment\ny0' = c - y0\nauc' = c\nmoment' = auc",
    ],
    ids=[
        "conserved",
        "receptor",
        "slow logistic",
        "fast logistic",
        "cut off",
        "negative",
        "huge",
        "accumulators",
    ],
)
def test_it_equals_many_doses(lines):
    text = DRUG + lines + "\nobserve y = y0 ~ normal(sd=1)"
    assert at_rows(text, STEADY, "y")[1] == pytest.approx(
        at_rows(text, REPEATED, "y", tolerance=1e-9)[1], rel=1e-5
    )


@pytest.mark.parametrize("slope", ["0.05 * y0", "0.05 * y0 - 0.01 * c", "(0.05 - 0.0001 * c) * y0"])
def test_growth_without_end_has_none(slope):
    predictions, _ = solve(
        f"{DRUG}state y0 = 50\ny0' = {slope}\nobserve y = y0 ~ normal(sd=1)", STEADY, ["y"]
    )
    assert predictions.outcome.status[0] == Status.NO_STEADY_STATE
    assert np.isnan(predictions.values).all()


def test_a_conserved_total_is_kept_whatever_the_rates():
    text = "state a = 7\nstate y0 = 3\nrandom e ~ normal(sd=1)\nflow a -> y0 : 0.3 * exp(e) * a - 0.7 * y0"
    effects = np.linspace(-3, 3, 40)[:, None]
    rows = {name: np.resize(column, 80) for name, column in STEADY.items()} | {"ID": np.arange(80) // 2}
    found = at_rows(f"{DRUG}{text}\nobserve y = y0 ~ normal(sd=1)", rows, "y", effects=effects)
    np.testing.assert_allclose(found[1::2], 10 / (1 + 7 / 3 * np.exp(-effects[:, 0])), rtol=1e-9)


@pytest.mark.parametrize(("vmax", "leak"), [(8.34, 0), (8.3, 0), (6, 0), (6, 1e-6)])
def test_a_saturable_model_has_one_unless_the_doses_outrun_it(vmax, leak):
    text = (
        f"param vmax = {vmax}\nparam leak = {leak}\nstate gut\nstate y0\nflow gut -> y0 : gut\n"
        "flow y0 -> out : vmax * y0 / (30 + y0) + leak * y0\nobserve y = y0 ~ normal(sd=1)"
    )
    predictions, _ = solve(text, STEADY, ["y"])
    level = predictions.values[0, -1]
    if vmax < 100 / 12 and not leak:
        assert predictions.outcome.status[0] == Status.NO_STEADY_STATE
    else:
        assert vmax * level / (30 + level) + leak * level == pytest.approx(100 / 12, rel=1e-4)
