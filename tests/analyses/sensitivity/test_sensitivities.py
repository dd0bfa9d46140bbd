import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from kinfold.cli.commands import app
from kinfold.errors import InputError
from tests.analyses.sensitivity.designs import BOLUS, ORAL, WITH_F, analysed, study

UNCERTAIN = BOLUS.replace("cl = 3 > 0", "cl = 3 ~ lognormal(median=3, cv=0.5)")


def curve(result, parameter, output="conc"):
    table = result.table
    return table[(parameter == table.PARAMETER) & (output == table.OUTPUT)]


def test_a_bolus_has_its_closed_form_over_time_and_prior():
    result = analysed(UNCERTAIN, study([0.4, 0.8]), output="central")
    spread = np.sqrt(np.log1p(0.25))
    cl, v, amount = curve(result, "cl"), curve(result, "v"), curve(result, "v", "central")
    np.testing.assert_allclose(cl.RS, -0.1 * cl.TIME, rtol=1e-9)
    np.testing.assert_allclose(v.RS, 0.1 * v.TIME - 1, rtol=1e-9)
    np.testing.assert_allclose(amount.RS, 0.1 * amount.TIME, rtol=1e-9)
    # A Latin hypercube of 1,000 puts one draw in each thousandth.
    np.testing.assert_allclose(cl["Q2.5"], -0.1 * cl.TIME * np.exp(1.96 * spread), rtol=0.015)
    found = result.sensitivities["conc"]["cl"]
    assert found.maximum == pytest.approx(0.08)
    assert found.share_above == pytest.approx(stats.norm.sf(np.log(0.1 / 0.08) / spread), abs=0.001)


def test_zero_and_negative_parameters():
    text = "param a = -2\nparam b = 0\nparam s = 0.1 > 0\nobserve y = a + b * t ~ normal(sd=s)"
    result = analysed(text, pd.DataFrame({"ID": 1, "TIME": [0, 1, 2, 3.0]}))
    np.testing.assert_allclose(curve(result, "a", "y").RS, 1)
    np.testing.assert_allclose(curve(result, "b", "y").RS, -curve(result, "b", "y").TIME / 2)
    assert result.parameters["b"].se == pytest.approx(0.1 / np.sqrt(5))
    assert all(result.identifiable.values())


def test_added_times_follow_resets_steady_states_and_changing_covariates():
    text = "covariate WT" + BOLUS.replace(": cl / v", ": cl * WT / v")
    steady = study([6, 12], WT=2).assign(SS=[1, 0, 0], II=[12, 0, 0], EVID=[4, 0, 0])
    table = pd.concat([study([5, 10], WT=[1, 1, 3], SS=0, II=0), steady])
    found = curve(analysed(text, table), "cl")
    first, second = (found[period == found.PERIOD] for period in (1, 2))
    np.testing.assert_allclose(first.RS, -0.1 * first.TIME - 0.2 * np.maximum(first.TIME - 5, 0), rtol=1e-9)
    np.testing.assert_allclose(second.RS, -0.2 * second.TIME - 2.4 / np.expm1(2.4), rtol=1e-8)
    assert min(len(first), len(second)) > 50


def test_a_prediction_of_zero_has_no_relative_sensitivity():
    result = analysed(ORAL, study([0, 1, 2, 8]))
    assert curve(result, "ka").RS.isna().tolist()[:2] == [True, False]
    assert result.sensitivities["conc"]["ka"].share_above is None


def test_threads_change_nothing():
    one, two = (analysed(UNCERTAIN, study(subjects=3), threads=threads) for threads in (1, 2))
    assert one.to_json() == two.to_json()


def test_the_command_writes_a_folder(tmp_path):
    (tmp_path / "oral.kin").write_text(
        WITH_F.replace("ka = 1.2 > 0", "ka = 1.2 ~ lognormal(median=1.2, cv=0.3)")
    )
    study([]).to_csv(tmp_path / "doses.csv", index=False)
    paths = [str(tmp_path / name) for name in ("oral.kin", "doses.csv", "out")]
    run = CliRunner().invoke(
        app, ["sensitivity", *paths[:2], "--times", "1..12:1", "--json", "--out", paths[2]]
    )
    assert json.loads(run.stdout)["identifiable"] == {
        "f": False,
        "ka": True,
        "cl": False,
        "v": False,
        "sigma": True,
    }
    assert "cl / f" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "out" / "sensitivities.csv").SAMPLED.sum() == 5 * 12
    assert len(pd.read_csv(tmp_path / "out" / "parameters.csv")) == 5


@pytest.mark.parametrize(
    ("text", "table", "options", "message"),
    [
        (BOLUS, study([]), {}, "no samples"),
        (BOLUS.replace("> 0", "fixed"), study(), {}, "0 parameters"),
        (BOLUS, study(), {"output": "centrall"}, "central"),
        (BOLUS, study(), {"draws": 0}, "--draws"),
        (BOLUS, study(), {"max_rse": 50}, "fraction"),
        (UNCERTAIN, study(range(500)), {"draws": 100_000}, "fewer --draws"),
    ],
)
def test_refusals(text, table, options, message):
    with pytest.raises(InputError, match=message):
        analysed(text, table, **options)
