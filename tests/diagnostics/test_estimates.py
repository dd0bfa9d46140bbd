import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kinfold.diagnostics.definitions import lognormal_nodes
from kinfold.diagnostics.parameters import interval
from kinfold.model import parse_model
from tests.diagnostics.studies import BOLUS, OCCASIONS, design, diagnosed, simulated

Z = 1.959964


@pytest.fixture(scope="module")
def fit():
    text = BOLUS + "correlation eta_v, eta_cl = 0.4\n"
    return diagnosed(text, simulated(text, design(60)), optimise=True)


def test_the_table_labels_each_kind_of_estimate(fit):
    table = fit.parameters.set_index("name")
    assert table.kind.tolist() == ["parameter"] * 4 + ["sd"] * 2 + ["correlation"]
    assert table.se.to_dict() == dict(fit.estimation.standard_errors)
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    assert table.unit["cl_pop"] == "L/h"
    sd = table.loc["eta_cl"]
    assert (sd.cv_of, sd.cv_percent) == ("cl", pytest.approx(100 * math.sqrt(math.exp(sd.estimate**2) - 1)))
    assert sd.shrinkage == pytest.approx(1 - fit.individuals.eta_cl.std() / sd.estimate)
    rho = table.loc["eta_cl,eta_v"]
    assert rho.upper == pytest.approx(
        math.tanh(math.atanh(rho.estimate) + Z * rho.se / (1 - rho.estimate**2))
    )


def test_intervals_stay_within_bounds():
    assert_allclose(interval(1, 2, -math.inf, math.inf), [1 - 2 * Z, 1 + 2 * Z], 1e-6)
    assert_allclose(interval(1, 2, 0, math.inf), np.exp([-2 * Z, 2 * Z]), 1e-6)
    assert_allclose(interval(-1, 2, -math.inf, 0), -np.exp([2 * Z, -2 * Z]), 1e-6)
    assert interval(0.999, 50, 0, 1) == (0, 1)
    assert np.isnan(interval(0, math.nan, 0, 1)).all()


@pytest.mark.parametrize(
    ("expression", "lognormal"),
    [
        ("a * exp(eta)", True),
        ("exp(a - eta) / 2", True),
        ("if a > 1 then exp(eta) else 2 * exp(eta)", True),
        ("a + eta", False),
        ("a * (1 + eta)", False),
        ("expit(a + eta)", False),
        ("exp(eta) / (1 + exp(eta))", False),
        ("exp(a * eta)", False),
        ("exp(eta + eta)", False),
        ("a + exp(eta)", False),
        ("if a > 1 then exp(eta) else 1", True),
    ],
)
def test_a_cv_needs_a_lognormal_quantity(expression, lognormal):
    model = parse_model(f"param a = 1\nrandom eta ~ normal(sd=1)\nobserve y = {expression} ~ normal(sd=1)")
    assert (model.nodes_by_name["y"] in lognormal_nodes(model.equations, 0)) == lognormal


def test_occasions_go_by_their_labels_whatever_their_order():
    table = design(3, periods=2)
    table["OCC"] = np.where(table.ID == 2, 9 - table.OCC, 6 + table.OCC)
    diagnostics = diagnosed(OCCASIONS, simulated(OCCASIONS, table[(table.ID < 3) | (table.OCC == 8)]))
    found, effects = diagnostics.individuals, diagnostics.estimation.effects
    assert_allclose(found["kappa[OCC=7]"], [effects[0, 2], effects[1, 3], np.nan])
    assert_allclose(found["kappa[OCC=8]"], [effects[0, 3], effects[1, 2], effects[2, 2]])
    size = (np.array([50, 57, 64]) / 70) ** 0.75
    assert_allclose(found["cl[OCC=7]"], 3 * size * np.exp(found.eta_cl + found["kappa[OCC=7]"]))
    assert_allclose(found.v, 30 * np.exp(found.eta_v))


def test_a_power_of_weight_has_the_interval_of_its_exponent(fit):
    forest, power = fit.covariate_effects, fit.parameters.set_index("name").loc["power"]
    assert forest.definition.tolist() == ["cl", "cl"]
    size = (forest.value / forest.reference).to_numpy(float)
    assert size[0] < 1 < size[1]
    assert_allclose(forest.ratio, size**power.estimate)
    assert_allclose(forest[["lower", "upper"]], np.sort(size[:, None] ** [power.lower, power.upper]), 1e-6)


def test_levels_are_compared_with_the_commonest_and_logarithms_are_not():
    text = BOLUS.replace("v = v_pop * exp(eta_v)", 'covariate SEX in {"f", "m"}\nv = v_pop * exp(shift)')
    text += 'shift = power * (SEX == "f") + eta_v\n'
    table = design(9).assign(SEX=lambda rows: np.where(rows.ID < 3, "f", "m"))
    forest = diagnosed(text, simulated(text, table)).covariate_effects.query("covariate == 'SEX'")
    assert forest[["definition", "value", "reference"]].to_numpy().tolist() == [["v", "f", "m"]]
    assert_allclose(forest[["ratio", "lower"]], [[math.exp(0.75), np.nan]])


@pytest.mark.parametrize("text", [OCCASIONS, OCCASIONS.replace("per OCC", "per dose")], ids=["OCC", "dose"])
def test_curves_pass_through_the_predictions_period_by_period(text):
    table = design(3, times=(1, 3, 7, 12), periods=2)
    table = table.assign(
        II=5 * (table.AMT > 0), ADDL=9 * (table.AMT > 0), TIME=table.TIME * (1 + table.ID // 3)
    )
    diagnostics = diagnosed(text, simulated(text, table.query("ID > 1 or TIME < 12")))
    curves = diagnostics.curves([2, 0], most_periods=4)
    assert [(curve.subject, curve.period) for curve in curves] == [(2, 1), (2, 2), (0, 1), (0, 2)]
    for curve in curves:
        samples = diagnostics.samples.iloc[curve.samples]
        assert len(curve.time) > 100
        assert_allclose(np.interp(samples.TIME, curve.time, curve.individual[0]), samples.IPRED)
        assert_allclose(np.interp(samples.TIME, curve.time, curve.typical[0]), samples.PRED)


def test_an_endpoints_curves_end_at_its_own_last_sample():
    text = "param a = 2\nrandom eta ~ normal(sd=0.3) on a\n" + "".join(
        f"observe {name} = a * exp(-t / {life}) ~ normal(sd=0.1)\n"
        for name, life in (("fast", 1), ("slow", 90))
    )
    rows = [(1, 1, "fast"), (1, 2, "fast"), (1, 200, "slow"), (2, 100, "slow")]
    diagnostics = diagnosed(text, pd.DataFrame(rows, columns=["ID", "TIME", "DVID"]).assign(DV=0.5))
    (fast,), slow = (diagnostics.curves([0, 1], 4, endpoint) for endpoint in (0, 1))
    assert [curve.time[-1] for curve in (fast, *slow)] == [2, 200, 100]
    assert len(fast.time) > 100
    assert_allclose(fast.typical[0], 2 * np.exp(-fast.time))
