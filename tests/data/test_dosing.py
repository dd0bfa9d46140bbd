from dataclasses import replace

import numpy as np
import pytest

from kinfold.data import read_events
from kinfold.errors import InputError
from tests.data.tables import CENTRAL, DEPOT, ORAL, dose_times, frame_of, warning, with_covariate

MODELLED = replace(ORAL, states=(replace(DEPOT, has_rate=True), replace(CENTRAL, has_duration=True)))


def test_each_kind_of_dose_reaches_the_schedule(read):
    events = read(
        "ID,TIME,AMT,RATE,TINF,CMT / 1,0,10,.,.,. / 1,1,20,5,0,central / 1,2,30,0,3,2 / 1,3,40,-1,0,0 "
        "/ 1,4,50,-2,0,CENTRAL",
        MODELLED,
    )
    doses = events.schedule.doses
    assert doses.state.tolist() == [0, 1, 1, 0, 1]
    assert doses.rate.tolist() == [0, 5, 0, -1, -2]
    assert doses.duration.tolist() == [0, 0, 3, 0, 0]
    assert events.dose_rows == 5
    assert "row 4" in warning(events, "duration for central is not used")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"RATE": -1}, "dose depot : rate="),
        ({"RATE": -2}, "dose depot : duration="),
        ({"RATE": -3}, "RATE is -3"),
        ({"RATE": 5, "DUR": 2}, "DUR too"),
        ({"DUR": -1}, "DUR is -1"),
        ({"AMT": -5}, "AMT is -5"),
        ({"AMT": "100 mg"}, "AMT is 100 mg, which is not a finite number"),
        ({"ADDL": 2}, "II gives no time"),
        ({"II": 12}, "neither ADDL nor SS"),
        ({"II": -12, "ADDL": 1}, "II is -12"),
        ({"II": 12, "ADDL": -1}, "set SS to 1"),
        ({"II": 12, "ADDL": 1.5}, "whole number"),
        ({"SS": 1}, "II gives no time"),
        ({"SS": 4, "II": 12}, "SS is 4"),
        ({"SS": 1, "AMT": 0, "RATE": 5, "ADDL": 1}, "ADDL is 1"),
        ({"SS": 1, "AMT": 0, "RATE": 5, "II": 12}, "constant infusion"),
        ({"CMT": 3}, "1 depot, 2 central"),
        ({"CMT": 1.5}, "CMT is 1.5"),
        ({"CMT": "gut"}, "--level CMT:"),
        ({"CMT": -1, "AMT": 0, "EVID": 2}, "switches a compartment off"),
        ({"EVID": 5}, "rxode2's replacement"),
        ({"EVID": 6}, "rxode2's multiplication"),
        ({"EVID": 7}, "rxode2's phantom"),
        ({"EVID": 10101}, "rxode2 infusion"),
        ({"EVID": 1.5}, "no known event"),
        ({"EVID": 301}, "1 depot, 2 central"),
        ({"EVID": 101, "AMT": 0}, "no AMT"),
        ({"EVID": 101, "CMT": 2}, "another state than CMT"),
        ({"EVID": 101, "RATE": 2}, "is an infusion"),
        ({"ADM": 2}, "--column CMT=ADM"),
    ],
)
def test_a_doubtful_dose_is_refused(refusal, cells, words):
    row = {"ID": "A", "TIME": 0, "AMT": 100} | cells
    message = refusal(f"{','.join(row)} / {','.join(map(str, row.values()))}")
    assert message.startswith("pk.csv, row 2 (ID A): ")
    assert words in message


@pytest.mark.parametrize("evid", [0, 2, 3])
@pytest.mark.parametrize("role", ["AMT", "RATE", "II", "ADDL", "SS"])
def test_dose_items_on_other_events_are_refused(refusal, role, evid):
    assert f"{role} is 1, on a row that is not a dose" in refusal(f"ID,TIME,EVID,{role} / 1,0,{evid},1")


def test_doses_need_an_amount_column_and_a_state(refusal):
    assert "--column AMT=DOSE" in refusal("ID,TIME,EVID,DOSE / 1,0,1,100")
    assert "no state" in refusal("ID,TIME,AMT / 1,0,100", replace(ORAL, states=()))


def test_without_evid_an_amount_or_steady_state_makes_a_dose(read):
    events = read("ID,TIME,AMT,RATE,SS,EVID / 1,0,0,5,1,. / 1,1,0,0,0,. / 1,2,9,0,0,.")
    assert events.schedule.dose.tolist() == [0, -1, 1]
    assert events.is_observation.tolist() == [False, True, False]


def test_a_dose_of_nothing_is_still_a_dose(read):
    events = read("ID,TIME,AMT,EVID / 1,0,0,1 / 1,1,.,1")
    assert events.schedule.doses.amount.tolist() == [0, 0]
    assert "row 3" in warning(events, "AMT is missing on 1 row")


def test_old_rxode2_codes_name_the_state(read):
    assert read("ID,TIME,AMT,EVID / 1,0,5,101 / 1,1,5,201").schedule.doses.state.tolist() == [0, 1]


def test_monolix_routes_are_read_once_mapped(read):
    events = read(
        "ID,TIME,AMOUNT,ADM / 1,0,5,1 / 1,1,5,2", columns="CMT=ADM", levels=["CMT:1=central", "CMT:2=1"]
    )
    assert events.schedule.doses.state.tolist() == [1, 0]


def test_repeats_carry_on_past_other_doses_and_stop_at_the_last_row(read):
    events = read("ID,TIME,AMT,II,ADDL / 1,0,100,10,1000000000 / 1,5,7,20,1 / 1,35,0,0,0")
    schedule = events.schedule
    assert schedule.time.tolist() == [0, 5, 10, 20, 25, 30, 35]
    assert schedule.row.tolist() == [0, 1, -1, -1, -1, -1, 2]
    assert schedule.doses.amount[schedule.dose[:-1]].tolist() == [100, 7, 100, 100, 7, 100]
    assert schedule.doses.repeat.tolist() == [0, 0, 1, 1]
    assert events.locate(4) == "pk.csv, row 3 (ID 1), repeated at time 25"
    assert events.locate(6) == "pk.csv, row 4 (ID 1)"


@pytest.mark.parametrize(("interval", "time"), [(0.1, 0.3), (0.7, 2.1), (8, 24)])
def test_a_repeat_on_a_sample_comes_first_whichever_way_it_rounds(read, interval, time):
    table = f"ID,TIME,AMT,II,ADDL,CMT / 1,0,100,{interval},3,2 / 1,{time},0,0,0,2"
    events = read(table)
    assert events.schedule.time[-2:].tolist() == [time, time]
    assert events.schedule.row[-2:].tolist() == [-1, 1]
    assert "row 3" in warning(events, "trough")
    assert read(table, levels="CMT:2=depot").warnings == ()


def test_a_sample_just_before_a_repeat_stays_a_trough(read):
    assert dose_times(read("ID,TIME,AMT,II,ADDL / 1,0,100,24,1 / 1,23.9999999,0,0,0")) == [0]


def test_single_precision_does_not_part_a_repeat_from_its_sample():
    frame = frame_of("ID,TIME,AMT,II,ADDL / 1,0,100,0.3,3 / 1,0.9,0,0,0").astype(np.float32)
    assert dose_times(read_events(frame, ORAL, scored=False))[-1] == 0.9


@pytest.mark.parametrize(
    ("row", "times"),
    [
        ("1,25,5,7,1,1,1", [0, 10, 20, 25, 32]),
        ("1,25,5,7,1,3,1", [0, 10, 20, 25, 32]),
        ("1,20,5,7,1,1,1", [0, 10, 20, 27]),
        ("1,25,5,7,1,2,1", [0, 10, 20, 25, 30, 32, 40]),
        ("1,25,0,0,0,0,3", [0, 10, 20]),
        ("1,25,5,7,1,0,4", [0, 10, 20, 25, 32]),
        ("1,-5,0,0,0,0,3", [0]),
    ],
)
def test_resets_and_replacing_steady_states_cancel_pending_repeats(read, row, times):
    events = read(f"ID,TIME,AMT,II,ADDL,SS,EVID / 1,0,100,10,9,0,1 / {row} / 1,45,0,0,0,0,0")
    schedule = events.schedule
    assert dose_times(events) == times
    assert not schedule.reset[schedule.row < 0].any()
    assert not schedule.doses.steady[schedule.doses.repeat == 1].any()
    assert 3 not in schedule.doses.steady


def test_too_many_repeats_are_refused_before_they_are_made(refusal):
    assert "limit of 100,000" in refusal("ID,TIME,AMT,II,ADDL / 1,0,1,1e-300,1e90 / 1,1e30,0,0,0")
    subjects = " / ".join(f"{n},0,1,1,99999 / {n},1e6,0,0,0" for n in range(200))
    assert "limit of 10,000,000" in refusal(f"ID,TIME,AMT,II,ADDL / {subjects}")


def test_a_covariate_of_bioavailability_that_changes_before_entry_is_reported(read):
    depot = replace(DEPOT, entry_columns=("FED",))
    needs = replace(with_covariate("FED"), states=(depot,))
    lagged = replace(needs, states=(replace(depot, has_lag=True),))
    single = "ID,TIME,AMT,FED / 1,0,100,0 / 1,0,0,0 / 1,13,0,1"
    assert read(single, needs).warnings == ()
    assert "row 2" in warning(read(single, lagged), "FED changes")
    assert "row 2" in warning(
        read("ID,TIME,AMT,II,ADDL,FED / 1,0,9,12,1,0 / 1,13,0,0,0,1", needs), "FED changes"
    )
    assert read("ID,TIME,AMT,FED / 1,0,100,0 / 1,5,0,0 / 1,24,100,1", lagged).warnings == ()


REDUCED = replace(
    ORAL, states=(replace(DEPOT, holds=(("gut", None),)), replace(CENTRAL, holds=(("vein", 1), ("lung", 4))))
)


def test_held_names_and_stated_positions_reach_their_state(read):
    codes = [".", 1, 4, "LUNG", "central", 5, "depot", "gut"]
    events = read("ID,TIME,AMT,CMT / " + " / ".join(f"1,{k},1,{c}" for k, c in enumerate(codes)), REDUCED)
    assert events.schedule.doses.state.tolist() == [1, 1, 1, 1, 1, 0, 0, 0]
    assert read("ID,TIME,AMT / 1,0,1", REDUCED).schedule.doses.state.tolist() == [1]
    assert read("ID,TIME,AMT,EVID,CMT / 1,0,1,401,vein", REDUCED).schedule.doses.state.tolist() == [1]


def test_a_position_that_no_state_holds_is_refused(read):
    with pytest.raises(InputError, match="1 vein, 4 lung, 5 depot"):
        read("ID,TIME,AMT,CMT / 1,0,1,2", REDUCED)
