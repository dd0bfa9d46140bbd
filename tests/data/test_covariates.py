from dataclasses import replace

import numpy as np
import pytest

from kinfold.data import PER_DOSE
from tests.data.tables import ORAL, values_at, warning, with_covariate

CHANGING = "ID,TIME,AMT,II,ADDL,WT / 1,0,9,5,1,60 / 1,10,0,0,0,80 / 1,20,0,0,0,80"


@pytest.mark.parametrize(
    ("between", "held"),
    [("next", [60, 80, 80, 80]), ("previous", [60, 60, 60, 80]), ("linear", [60, 70, 80, 80])],
)
def test_a_repeat_does_not_move_the_switch(read, between, held):
    schedule = read(CHANGING, with_covariate("WT", between=between)).schedule
    assert values_at(schedule, schedule.held) == held
    assert values_at(schedule, schedule.own) == [60, 60, 80, 80]


def test_steps_that_agree_share_a_context(read):
    schedule = read(CHANGING, with_covariate("WT", between="previous")).schedule
    assert (schedule.held.tolist(), schedule.own.tolist()) == ([0, 0, 0, 1], [0, 0, 1, 1])


def test_gaps_are_filled_within_the_subject(read):
    table = "ID,TIME,wt / 1,0,. / 1,1,60 / 1,2,. / 1,3,70 / 2,0,. / 2,1,50"
    events = read(table, with_covariate("WT"))
    assert values_at(events.schedule, events.schedule.held) == [60, 60, 60, 70, 50, 50]
    assert "3 rows" in warning(events, "WT is missing")
    assert events.frame["wt"].isna().sum() == 3


def test_a_covariate_that_a_subject_lacks_is_refused(refusal):
    needs = with_covariate("WT")
    assert "row 3 (ID 2): WT is missing, on every row" in refusal("ID,TIME,WT / 1,0,60 / 2,0,.", needs)
    assert "no column WT (the nearest is WGT)" in refusal("ID,TIME,WGT / 1,0,60", needs)


def test_a_missing_value_code_is_a_number_until_declared_or_out_of_range(read, refusal):
    table = "ID,TIME,AMT,WT / 1,0,9,60 / 1,1,0,-99.0"
    ranged = with_covariate("WT", range=(40, 120))
    assert warning(read(table, with_covariate("WT")), "--missing=-99")
    assert "row 3 (ID 1): WT is -99.0" in refusal(table, ranged)
    for missing in (-99, "wt=-99"):
        assert read(table, ranged, missing=missing).seen["WT"] == (60, 60)


def test_ordinary_values_outside_the_range_are_counted(read):
    needs = with_covariate("WT", unit="kg", range=(40, 120))
    events = read("ID,TIME,WT / 1,0,40 / 2,0,130 / 3,0,35", needs)
    assert "40 to 120 kg on 2 rows" in warning(events, "WT is outside")


def test_levels_are_coded_by_position_or_as_themselves(read, refusal):
    named = with_covariate("SEX", levels=("female", "male"))
    table = "ID,TIME,SEX / 1,0,M / 2,0,Female"
    assert "--level SEX:" in refusal(table, named)
    events = read(table, named, levels="sex:M=male")
    assert events.schedule.contexts.covariates.tolist() == [[1], [0]]
    assert events.covariate_columns["SEX"].tolist() == ["male", "female"]
    assert events.seen["SEX"] == ("female", "male")
    assert events.frame["SEX"].tolist() == ["M", "Female"]
    numbered = with_covariate("SEX", levels=(1.0, 2.0))
    assert read("ID,TIME,SEX / 1,0,2.0", numbered).schedule.contexts.covariates.tolist() == [[2]]
    assert "knows only 1, 2" in refusal("ID,TIME,SEX / 1,0,0", numbered)


def test_columns_that_the_model_ignores_are_described_too(read):
    rows = " / ".join(f"{n},0,1,{n},{'ab'[n % 2]},note {n},." for n in range(101))
    events = read(f"ID,TIME,AMT,AGE [year],ARM,NOTE,EMPTY / {rows}", levels="ARM:a=active")
    assert events.seen == {"AGE": (0, 100), "ARM": ("active", "b")}
    assert list(events.covariate_columns) == ["AGE", "ARM", "NOTE", "EMPTY"]
    assert np.isnan(events.covariate_columns["EMPTY"]).all()


def test_occasions_follow_the_next_row_and_keep_their_numbers(read, refusal):
    needs = replace(ORAL, occasions=("OCC",))
    table = "ID,TIME,AMT,II,ADDL,OCCASION / 1,0,9,1,1,8 / 1,2,0,0,0,3 / 1,3,0,0,0,8.0 / 2,0,0,0,0,3"
    schedule = read(table, needs).schedule
    assert schedule.contexts.occasions[schedule.held, 0].tolist() == [0, 1, 1, 0, 0]
    assert schedule.contexts.occasions[schedule.own, 0].tolist() == [0, 0, 1, 0, 0]
    assert "OCC is missing" in refusal("ID,TIME,OCC / 1,0,1 / 1,1,.", needs)


def test_each_dose_opens_an_occasion_that_holds_until_the_next(read):
    table = "ID,TIME,AMT,II,ADDL / 1,0,0,0,0 / 1,1,9,2,1 / 1,4,0,0,0 / 1,5,9,0,0 / 2,0,9,0,0"
    schedule = read(table, replace(ORAL, occasions=(PER_DOSE,))).schedule
    assert schedule.contexts.occasions[schedule.own, 0].tolist() == [0, 0, 1, 1, 2, 0]
    assert schedule.contexts.occasions[schedule.held, 0].tolist() == [0, 0, 0, 1, 1, 0]
