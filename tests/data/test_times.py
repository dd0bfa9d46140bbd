from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kinfold.data import read_events
from tests.data.tables import ORAL, warning


def test_file_order_decides_between_a_dose_and_a_sample_at_one_time(read):
    events = read("ID,TIME,AMT,DV / 1,0,100,. / 1,12,0,1 / 1,12,100,. / 1,12,0,5")
    assert events.schedule.dose.tolist() == [0, -1, 1, -1]
    assert events.time_after_dose.tolist() == [0, 12, 0, 0]


def test_simultaneous_doses_are_all_given_and_replicates_all_scored(read):
    schedule = read("ID,TIME,AMT,DV / 1,0,10,. / 1,0,20,. / 1,1,0,3 / 1,1,0,4", scored=True).schedule
    assert schedule.doses.amount.tolist() == [10, 20]
    assert schedule.observations.value.tolist() == [3, 4]


def test_time_going_back_names_the_row_as_an_editor_counts_it(refusal):
    message = refusal("Study 7 /  / ID,TIME,AMT / A-07,0,100 / # note / A-07,24,0 / A-07,0,100")
    assert message.startswith("pk.csv, row 7 (ID A-07): TIME goes back from 24 to 0.")
    assert "EVID to 4" in message


@pytest.mark.parametrize("row", ["1,0,0,3", "1,0,50,4"])
def test_time_may_go_back_at_a_reset(read, row):
    events = read(f"ID,TIME,AMT,EVID / 1,0,100,1 / 1,24,0,0 / {row} / 1,2,0,0")
    assert events.schedule.time.tolist() == [0, 24, 0, 2]
    assert events.schedule.reset.tolist() == [1, 0, 1, 0]
    assert events.schedule.subjects == ("1",)
    assert events.warnings == ()


def test_a_dose_on_a_new_occasion_resets_only_if_time_goes_back(read, refusal):
    events = read("ID,TIME,AMT,OCC / 1,0,100,1 / 1,24,0,1 / 1,0,100,2 / 1,48,100,3")
    assert events.schedule.reset.tolist() == [1, 0, 1, 0]
    assert "1 row" in warning(events, "EVID 4")
    assert "goes back" in refusal("ID,TIME,AMT,OCC / 1,0,100,1 / 1,24,0,1 / 1,0,0,2")
    assert "goes back" in refusal("ID,TIME,AMT,OCC / 1,0,100,1 / 1,24,0,1 / 1,0,100,.")


def test_the_system_starts_at_the_first_row_whatever_its_time(read):
    schedule = read("ID,TIME,AMT / 1,-2,100 / 1,3,0 / 2,5,100").schedule
    assert schedule.time.tolist() == [-2, 3, 5]
    assert schedule.reset.tolist() == [1, 0, 1]


def test_one_colon_makes_the_whole_column_clock_time(read):
    events = read(
        "ID,TIME,AMT / 1,8,100 / 1,14:45,0 / 1,14.75,0 / 1,2:45 PM,0 / 2,12:30 AM,100 / 2,1:00:36,0"
    )
    assert events.schedule.time.tolist() == [0, 6.75, 6.75, 6.75, 0, 0.51]
    assert events.frame["TIME"][1] == "14:45"


def test_an_interval_may_be_written_as_a_clock_time(read):
    schedule = read("ID,TIME,AMT,II,ADDL / 1,0,100,1:30,2 / 1,4,0,0:00,0").schedule
    assert schedule.time.tolist() == [0, 1.5, 3, 4]


def test_clock_times_are_converted_to_the_unit_of_the_model(read, refusal):
    daily = replace(ORAL, time_unit="day")
    assert read("ID,TIME,AMT / 1,6:00,100 / 1,18:00,0", daily).schedule.time.tolist() == [0, 0.5]
    table = "ID,TIME,AMT,II,SS / 1,6:00,100,12,1"
    assert "--unit II=" in refusal(table, daily)
    assert read(table, daily, units="II=h").schedule.doses.interval.tolist() == [0.5]
    assert "--unit RATE=" in refusal("ID,TIME,AMT,RATE / 1,6:00,100,50", daily)
    assert "time [h]" in refusal(table, replace(ORAL, time_unit=None))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("ID,TIME / 1,23:00 / 1,01:00", "midnight"),
        ("ID,TIME / 1,8:00 / 1,8:75", "row 3 (ID 1): TIME is 8:75"),
        ("ID,TIME / 1,0 / 1,.", "every row needs a time"),
        ("ID,TIME [min] / 1,0:00 / 1,5:30", "said to be in min"),
        ("ID,VISIT_DATE,TIME / 1,2021-03-04,8:00 / 1,2021-03-05,9:00", "--column DATE=VISIT_DATE"),
        ("ID,DATE,TIME / 1,2021-03-04,0 / 1,2021-03-06,48", "already elapsed"),
        ("ID,DATE,TIME / 1,2021-03-04,8:00 / 1,.,9:00", "every row needs a date"),
        ("ID,DATE,TIME / 1,2021-02-28,8:00 / 1,2021-02-30,9:00", "row 3 (ID 1): DATE is 2021-02-30"),
        ("ID,DATE,TIME / 1,2021-03-04,8:00 / 1,05/03/2021,9:00", "same form"),
        ("ID,DATE,TIME / 1,210331,8:00 / 1,210401,9:00", "not a date"),
        ("ID,TIME / 1,2021-03-04T08:00 / 1,09:00", "no date"),
        ("ID,TIME / 1,2021-03-04T08:00 / 1,2021-03-05", "no time of day"),
        ("ID,TIME / 1,2021-03-04T08:00Z / 1,2021-03-04T09:00", "no time zone"),
        ("ID,TIME / 1,44279.33 / 1,44280.32", "--unit TIME=day"),
        ("ID,DATE,DAT1,TIME / 1,1,1,8:00", "both DATE and DAT1"),
    ],
)
def test_doubtful_times_are_refused(refusal, table, words):
    assert words in refusal(table)


@pytest.mark.parametrize(
    ("role", "first", "second", "days"),
    [
        ("DATE", "1", "3", 2),
        ("DATE", "2021-03-04", "2021-04-04", 31),
        ("DATE", "20210331", "20210401", 1),
        ("DATE", "25.03.2021", "01.04.2021", 7),
        ("DATE", "03/25/2021", "04/01/2021", 7),
        ("DATE", "3 Apr 2021", "3 May 2021", 30),
        ("DATE", "30APR2021", "01MAY2021", 1),
        ("DATE", '"April 3, 2021"', '"Sept 3, 2021"', 153),
        ("DATE", "03/04/2021", "03/04/2021", 0),
        ("DATE", "12/31/99", "01/01/00", 1),
        ("DAT1", "03/04/2021", "04/04/2021", 1),
        ("MDY", "03/04/2021", "04/04/2021", 31),
        ("DAT2", "20/02/28", "20/03/01", 2),
        ("DAT3", "2021-03-04", "2021-04-04", 1),
    ],
)
def test_dates_give_unrounded_elapsed_time(read, role, first, second, days):
    events = read(f"ID,{role},TIME,AMT / 1,{first},08:00,100 / 1,{second},08:20,0")
    assert events.schedule.time.tolist() == pytest.approx([0, 24 * days + 1 / 3], rel=1e-15)


def test_dates_that_fit_two_orders_are_refused(read, refusal):
    table = "ID,DATE,TIME,AMT / 1,03/04/2021,08:00,100 / 1,04/04/2021,08:00,0"
    message = refusal(table)
    assert "row 3" in message
    assert "DAT1" in message
    assert "ISO" in message
    assert read(table, columns="DAT1=DATE").schedule.time.tolist() == [0, 24]
    assert read(table, columns="MDY=DATE").schedule.time.tolist() == [0, 31 * 24]


def test_an_order_of_dates_that_only_rising_time_settles_is_reported(read):
    events = read("ID,DATE,TIME,AMT / 1,12/03/2021,08:00,100 / 1,01/04/2021,08:00,0")
    assert events.schedule.time.tolist() == [0, 20 * 24]
    assert "row 3" in warning(events, "order of day")


@pytest.mark.parametrize(
    ("first", "second", "hours"),
    [
        ("2021-03-27T12:00:00", "2021-03-28T12:00:00", 24),
        ("2021-03-27 12:00+01:00", "2021-03-28 12:00+02:00", 23),
        ("2021-03-27T12:00:00Z", "2021-03-27T12:00:00-0330", 3.5),
        ("27.03.2021 12:00", "28.03.2021 6:30", 18.5),
        ("3/27/2021 11:00 PM", "3/28/2021 12:00 AM", 1),
        ("27MAR2021:12:00:00", "28MAR2021:13:00:00", 25),
        ("2021-03-27", "2021-03-29", 48),
    ],
)
def test_time_may_hold_its_own_date(read, first, second, hours):
    assert read(f"ID,TIME,AMT / 1,{first},100 / 1,{second},0").schedule.time.tolist() == [0, hours]


def test_a_frame_may_hold_typed_times():
    stamps = pd.to_datetime(["2021-03-28 00:00", "2021-03-28 12:00"])
    for times, hours in [(stamps, 12), (stamps.tz_localize("Etc/GMT-1"), 12), (stamps - stamps[0], 12)]:
        events = read_events(pd.DataFrame({"ID": 1, "TIME": times, "AMT": [1, 0]}), ORAL, scored=False)
        assert events.schedule.time.tolist() == [0, hours]


def test_time_after_dose_counts_repeats_and_forgets_at_a_reset(read):
    events = read(
        "ID,TIME,AMT,II,ADDL,EVID / 1,0,0,0,0,0 / 1,1,9,12,1,1 / 1,15,0,0,0,0 / 1,20,0,0,0,3 / 1,21,0,0,0,0"
    )
    np.testing.assert_array_equal(events.time_after_dose, [np.nan, 0, 0, 2, np.nan, np.nan])
