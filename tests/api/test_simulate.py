import numpy as np
import pandas as pd
import pytest

import kinfold
from kinfold import AnalysisError, InputError
from kinfold.api.times import read_times
from tests.simulation.models import BOLUS, RATE, dosed

MODEL = kinfold.parse_model(BOLUS)


def test_every_row_comes_back_in_order_for_each_replicate(study):
    table = kinfold.simulate("theophylline", study, replicates=3).table
    assert list(table) == [*study, "REP", "PRED", "IPRED"]
    for _, replicate in table.groupby("REP"):
        assert replicate.TIME.tolist() == study.TIME.tolist()
        assert replicate.PRED.tolist() == table.PRED[: len(study)].tolist()
    assert (table.DV.isna() == (table.AMT > 0)).all()
    assert table.DV.dropna().is_unique


def test_typical_adds_only_pred(study):
    table = kinfold.simulate("theophylline", study, typical=True).table
    pd.testing.assert_frame_equal(table.drop(columns="PRED"), study)


def test_added_times_get_predictions_and_outputs():
    table = kinfold.simulate(
        MODEL, pd.DataFrame(dosed(times=())), times="0..1h:20min", output="central", typical=True
    ).table
    np.testing.assert_allclose(table.central, 100 * np.exp(-RATE * np.array([0, 0, 1, 2, 3]) / 3))


def test_predictions_are_in_the_unit_of_the_tables_dv(study):
    plain = kinfold.simulate("theophylline", study).table
    table = kinfold.simulate("theophylline", study.rename(columns={"DV": "dv [ng/mL]"})).table
    np.testing.assert_allclose(table[["PRED", "IPRED", "DV [ng/mL]"]], 1000 * plain[["PRED", "IPRED", "DV"]])


def test_columns_of_the_same_name_are_kept_under_another():
    rows = pd.DataFrame(dosed()).assign(PRED=7, PRED_input=8, rep=9, CL=3)
    found = kinfold.simulate(MODEL, rows, output="cl")
    assert found.table.loc[0, ["PRED_input_input", "PRED_input", "rep_input", "CL_input"]].tolist() == [
        7,
        8,
        9,
        3,
    ]
    assert found.table.columns.str.upper().is_unique
    assert len(found.warnings) == 3


def test_censoring_flags_do_not_outlive_the_observations_that_they_described():
    found = kinfold.simulate(MODEL, pd.DataFrame(dosed()).assign(DV=[0, 5, 1], CENS=[0, 0, 1]))
    assert not found.table.CENS.any()
    assert "CENS" in found.warnings[0]


def test_an_undefined_prediction_fails_on_a_sample_and_is_empty_elsewhere():
    model = kinfold.parse_model(BOLUS.replace("= central / v", "= log(central / v)") + "dose central : lag=2")
    rows = pd.DataFrame(dosed())
    with pytest.raises(AnalysisError, match=r"row 3 .*PRED is undefined"):
        kinfold.simulate(model, rows, typical=True)
    found = kinfold.simulate(model, rows.assign(MDV=[1, 1, 0]), typical=True)
    assert found.table.PRED.isna().tolist() == [True, True, False]
    assert found.warnings == ["PRED is undefined, and so left empty, on 1 row."]


def test_rows_without_a_dvid_get_every_endpoint():
    model = kinfold.parse_model(BOLUS + "observe amount = central ~ normal(sd=1)")
    table = kinfold.simulate(model, pd.DataFrame(dosed(times=())), typical=True, times=[2]).table
    np.testing.assert_allclose(table.amount, 10 * table.conc)


def test_uncertainty_moves_the_typical_curve_and_extrapolation_warns(fitted, study):
    found = kinfold.simulate(fitted, study[:4].assign(WT=120), typical=True, uncertainty=True, replicates=50)
    assert found.table.query("TIME == 0.25").PRED.nunique() == 50
    assert sum("WT is outside" in warning for warning in found.warnings) == 1


def test_exposure_is_a_table_and_part_of_the_json():
    found = kinfold.simulate(MODEL, pd.DataFrame(dosed(["007"])), typical=True, exposure="0..20day")
    (entry,) = found.to_dict()["exposures"]
    assert (entry["ID"], entry["END"], entry["AUC"]) == ("007", 480, pytest.approx(50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"typical": True, "replicates": 2}, "would be the same"),
        ({"replicates": 0}, "--replicates"),
        ({"output": "centrl"}, "Did you mean 'central'"),
        ({"exposure": "24"}, "not a window"),
        ({"exposure": "24..0"}, "must end after"),
        ({"exposure_of": "conc"}, "needs a window"),
        ({"exposure": "0..1", "out": "one.csv"}, "name a folder"),
        ({"out": "model.kin"}, "no .kin file"),
        ({"times": [None]}, "not a time"),
    ],
)
def test_a_bad_option_is_explained(here, options, message):
    with pytest.raises(InputError, match=message):
        kinfold.simulate(MODEL, pd.DataFrame(dosed()), **options)


def test_times_are_exact_and_converted():
    assert read_times("0..0.3:0.1, 90min", "h").tolist() == [0, 0.1, 0.2, 0.3, 1.5]
    assert read_times(["0..1week:84h", 9], "day").tolist() == [0, 3.5, 7, 9]


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        ("24", "day", "needs a unit"),
        ("2h", None, "cannot be converted"),
        ("2kg", "h", "not a time"),
        ("0..24", "h", "no step"),
        ("0..24:0", "h", "above 0"),
        ("0..1e99:1", "h", "limit"),
    ],
)
def test_doubtful_times_are_refused(text, unit, message):
    with pytest.raises(InputError, match=message):
        read_times(text, unit)
