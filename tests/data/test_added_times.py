from dataclasses import replace

import numpy as np
import pytest

from kinfold.data import PER_DOSE, read_events
from kinfold.errors import InputError
from tests.data.tables import ORAL, PKPD, dose_times, with_covariate


def test_repeats_run_on_to_the_added_times_and_come_first(read):
    events = read("ID,TIME,AMT,II,ADDL / A,1,9,2,5").with_times([5, 0, 1, 2, 2])
    assert events.schedule.time.tolist() == [1, 1, 2, 3, 5, 5]
    assert events.schedule.row.tolist() == [0, 1, 2, -1, -1, 3]
    assert events.frame["TIME"].tolist() == [1, 1, 2, 5]
    assert events.frame["ID"].tolist() == ["A"] * 4
    assert events.frame["AMT"].isna().tolist() == [False, True, True, True]
    assert events.locate(2) == "pk.csv, added time 2 after row 2 (ID A)"


def test_an_added_time_follows_a_dose_that_it_misses_by_rounding(read):
    events = read("ID,TIME,AMT,II,ADDL / 1,0,9,0.1,3 / 1,2.1,9,0,0").with_times([0.3, 3 * 0.7])
    assert events.frame["TIME"].tolist() == [0, 0.3, 2.1, 2.1]
    assert events.time_after_dose.tolist() == [0] * 7


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        ("1,5,0,0 / 1,0,9,4", [0, 0, 5, 10, 20, 0, 0, 10, 20]),
        ("1,0,9,4", [0, 0, 10, 20, 0, 0, 10, 20]),
        ("1,10,9,4", [0, 0, 10, 10, 20]),
    ],
)
def test_each_period_gets_the_times_on_its_own_clock(read, rows, times):
    events = read(f"ID,TIME,AMT,EVID / 1,0,9,1 / {rows}").with_times([0, 10, 20])
    assert events.frame["TIME"].tolist() == times


@pytest.mark.parametrize(("between", "middle"), [("next", 80), ("previous", 60), ("linear", 65)])
def test_added_rows_show_the_covariates_that_hold(read, between, middle):
    table = "ID,TIME,AMT,WT [g],ARM,NOTE / 1,0,9,60000,a,x / 1,4,0,80000,a,y"
    events = read(table, with_covariate("WT", unit="kg", between=between)).with_times([0, 1, 9])
    assert events.covariate_columns["WT"].tolist() == [60, 60, middle, 80, 80]
    assert (events.frame["WT [g]"] / 1000).tolist() == [60, 60, middle, 80, 80]
    assert events.frame["ARM"].tolist() == ["a"] * 5
    assert events.covariate_columns["NOTE"].tolist() == ["x", None, None, "y", None]


def test_added_rows_are_for_output_only(read):
    table = "ID,TIME [min],AMT,DV,DVID,EVID,MDV / 1,0,9,.,.,1,1 / 1,120,0,5,effect,0,0"
    events = read(table, PKPD, scored=True).with_times([1]).with_times([3])
    assert events.frame["TIME [min]"].tolist() == [0, 60, 120, 180]
    assert events.schedule.observations.step.tolist() == [2]
    assert events.is_observation.tolist() == [False, False, True, False]
    assert events.endpoint.tolist() == [-1, -1, 1, -1]
    again = read_events(events.frame, PKPD, scored=True)
    assert again.schedule.observations.step.tolist() == [2]
    assert again.warnings == ()


def test_clock_times_become_elapsed_time(read):
    events = read("ID,TIME,AMT / 1,8:00,9 / 1,10:00,0").with_times([1])
    assert events.frame["TIME"].tolist() == [0, 1, 2]


def test_doses_keep_their_occasions_when_added_times_bring_more(read):
    table = "ID,TIME,AMT,II,ADDL,EVID / 1,0,9,10,1,1 / 1,5,0,0,0,0 / 1,0,9,0,0,4"
    events = read(table, replace(ORAL, occasions=(PER_DOSE,))).with_times([12])
    schedule = events.schedule
    assert dose_times(events) == [0, 10, 0]
    assert schedule.contexts.occasions[schedule.own, 0].tolist() == [0, 0, 2, 2, 1, 1]


def test_unusable_times_are_refused(read):
    events = read("ID,TIME,AMT / " + " / ".join(f"{n},0,9" for n in range(600)))
    for times in ([np.nan], [np.inf], ["soon"], np.arange(100_000)):
        with pytest.raises(InputError):
            events.with_times(times)
    assert len(events.with_times([]).frame) == 600
