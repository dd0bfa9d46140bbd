"""The simulated study, against the truth that it was drawn from."""

import functools

import numpy as np
from pytest import approx

from examples.exenatide import run
from examples.exenatide.study import study


@functools.cache
def result():
    return run.released(study()[0])


def test_one_fit_has_the_burst_and_the_long_release():
    assert result().converged and list(result().groups) == ["2.5", "5", "10"]
    for group in result().groups.values():
        # The paper's input has 48.652 of 3519.3 pmol/kg in 48 h. The limit is 4 posterior SDs.
        assert abs(group.burst.median - 48.652 / 3519.3) < group.burst.upper - group.burst.lower


def test_bioavailability_by_dose():
    for key, truth in study()[1].items():
        # 24 levels with an SD of 14% leave about 4%.
        assert result().subjects[key].bioavailability.median == approx(truth, rel=3 * 0.04)
    assert result().dose_proportionality.ratio.median < 1


def test_the_weekly_steady_state():
    truth = study()[1]
    share = np.exp(np.mean([np.log(truth[key]) for key in result().groups["2.5"].subjects]))
    # A mean of 39.81 pM follows from 2 mg a week of which 13.26% is absorbed in 12 weeks, 98.9% of all.
    mean = run.weekly(result().formulation("2.5"), replicates=32)["mean"]
    assert mean["lower"] < 39.81 * 0.989 * share / 0.1326 < mean["upper"]
