"""One simulated cohort, within 4 SD of the means that a separate implementation found over many."""

import functools

import numpy as np
import pytest
from pytest import approx

import kinfold
from examples.infliximab import run
from examples.infliximab.cohort import cohort
from kinfold.catalog import model_path

DV, TRUTH = "DV [mg/L]", run.MODELS["A"]
table = functools.cache(cohort)


@functools.cache
def result():
    faster = kinfold.parse_model(
        model_path(TRUTH).read_text().replace(TRUTH, "faster").replace("0.23 [", "0.299 [")
    )
    models = [*(run.MODELS[letter] for letter in "ADGH"), faster]
    return kinfold.evaluate(table(), models, set={run.MODELS["G"]: {"kappa_cl": 0}})


def test_the_cohort_and_its_ranking():
    assert result().counts["levels"] == approx(412, abs=4 * 17)
    assert table()[DV].median() == approx(9.7, abs=4 * 1.1)
    assert result().models[TRUTH].population.me == approx(-1.7, abs=4 * 0.9)
    assert result().tied == result().adequate == [TRUTH]


@pytest.mark.parametrize(
    ("name", "mean", "variance"),
    [
        ("A", (0.00, 0.05), (1.01, 0.09)),
        ("faster", (0.38, 0.05), (1.60, 0.14)),
        ("D", (0.18, 0.03), (0.81, 0.08)),
        ("G", (0.49, 0.06), (1.71, 0.17)),
        ("H", (0.42, 0.05), (1.08, 0.11)),
    ],
)
def test_npde(name, mean, variance):
    own = result().models[run.MODELS.get(name, name)]
    assert own.npde.mean == approx(mean[0], abs=4 * mean[1])
    assert own.npde.variance == approx(variance[0], abs=4 * variance[1])
    assert own.vpc["points"] == 9
    if name != "A":
        assert max(own.npde.p_value, own.npde.classical.overall) < 0.05
        assert own.vpc["inside"] <= 6


def test_dropping_extreme_levels_narrows_the_npde():
    kept = table()[table()[DV].isna() | table()[DV].between(0.3, 40)]
    own = kinfold.evaluate(kept, TRUTH).models[TRUTH].npde
    assert own.mean == approx(-0.02, abs=4 * 0.05)
    assert own.variance == approx(0.89, abs=4 * 0.08)


def test_forecasts_from_the_first_trough():
    levels = result().tables["levels"].query("model == @TRUTH").groupby("ID").head(3)
    levels = levels.groupby("ID").filter(lambda own: (own.DV >= 0.3).sum() == 3)
    made = result().tables["forecasts"].query("model == @TRUTH and levels_used == 1").merge(levels)
    sizes = abs(100 * (1 - made.forecast / made.DV)).groupby(made.horizon).median()
    typical = abs(100 * (1 - made.PRED / made.DV))[made.horizon == 1].median()
    assert (
        abs(np.array([*sizes, typical]) - [6.3, 22.9, 24.2, 43.7]) < 4 * np.array([0.9, 2.8, 3.3, 6.7])
    ).all()
