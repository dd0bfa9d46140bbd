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
