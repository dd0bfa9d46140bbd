from dataclasses import replace
from math import inf

import pytest

from kinfold.data import EndpointNeed
from tests.data.tables import ORAL, PKPD, warning

LOGNORMAL = replace(ORAL, endpoints=(EndpointNeed("conc", "mg/L", positive=True),))


def test_unscored_rows_are_kept_as_steps(read):
    events = read(
        "ID,TIME,AMT,DV,EVID,MDV / 1,0,9,0,1,. / 1,1,0,5,2,. / 1,2,0,lost,0,1 / 1,3,0,7,0,100 / 1,4,0,8,0,.",
        scored=True,
    )
    assert events.schedule.row.tolist() == [0, 1, 2, 3, 4]
    assert events.schedule.observations.step.tolist() == [4]
    assert events.is_observation.tolist() == [False, False, True, True, True]
    assert events.warnings == ()


def test_dv_on_a_dose_row_is_ignored_aloud(read):
    events = read("ID,TIME,AMT,DV / 1,0,9,0.7 / 1,1,9,0 / 1,2,0,3", scored=True)
    assert events.schedule.observations.value.tolist() == [3]
    assert "1 row" in warning(events, "DV is ignored")


def test_a_missing_dv_is_never_a_zero(read, refusal):
    events = read("ID,TIME,AMT,DV / 1,0,9,. / 1,1,0,NA / 1,2,0, / 1,3,0,NaN / 1,4,0,0", scored=True)
    assert events.schedule.observations.step.tolist() == [4]
    assert "3 rows" in warning(events, "DV is missing")
    table = "ID,TIME,DV,MDV / 1,1,.,0"
    assert "MDV 0" in refusal(table, scored=True)
    assert read(table).is_observation.tolist() == [True]


def test_endpoints_go_by_name_position_or_level(read):
    events = read(
        "ID,TIME,AMT,DV,DVID,MDV / 1,0,9,.,12,1 / 1,1,0,1,effect,0 / 1,1,0,2,1,0 / 1,1,0,3,7,0 / 1,2,0,4,2,1",
        PKPD,
        levels="DVID:7=effect",
        scored=True,
    )
    assert events.schedule.observations.endpoint.tolist() == [1, 0, 1]
    assert events.endpoint.tolist() == [-1, 1, 0, 1, 1]


def test_one_column_may_name_both_states_and_endpoints(read, refusal):
    table = "ID,TIME,AMT,DV,CMT / 1,0,9,.,1 / 1,1,0,5,1 / 1,1,0,6,3"
    events = read(table, PKPD, columns="DVID=CMT", levels=["DVID:3=effect", "CMT:1=central"], scored=True)
    assert events.schedule.doses.state.tolist() == [1]
    assert events.schedule.observations.endpoint.tolist() == [0, 1]
    assert "--column DVID=CMT" in refusal(table, PKPD, scored=True)


def test_a_scored_row_needs_a_known_endpoint(refusal):
    assert "no DVID" in refusal("ID,TIME,DV,DVID / 1,1,5,.", PKPD, scored=True)
    assert "1 conc, 2 effect" in refusal("ID,TIME,DV,DVID / 1,1,5,3", PKPD)
    assert "DVID is 0" in refusal("ID,TIME,DV,DVID / 1,1,5,0", PKPD)


def test_one_endpoint_takes_every_sample_but_says_if_they_differ(read):
    events = read("ID,TIME,DV,DVID / 1,1,5,cp / 1,1,90,pca", scored=True)
    assert events.schedule.observations.endpoint.tolist() == [0, 0]
    assert "--where" in warning(events, "DVID differs")


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("DV", "<0.1", (0.1, 1, -inf)),
        ("DV", "> 500", (500, -1, inf)),
        ("DV,CENS", "<0.1,1", (0.1, 1, -inf)),
        ("DV,CENS", "<0.1,.", (0.1, 1, -inf)),
        ("DV,LLOQ", "BLQ,0.2", (0.2, 1, -inf)),
        ("DV,LLOQ", "bql,0.2", (0.2, 1, -inf)),
        ("DV,LLOQ", "<LLOQ,0.2", (0.2, 1, -inf)),
        ("DV,LLOQ", "0.1,0.2", (0.1, 0, -inf)),
        ("DV,BLQ", "0.3,1", (0.3, 1, -inf)),
        ("DV,BLQ,LLOQ", "0,1,0.2", (0.2, 1, -inf)),
        ("DV,BLQ,LLOQ,MDV", ".,1,0.2,0", (0.2, 1, -inf)),
        ("DV,BLQ,LLOQ", "<0.4,1,0.2", (0.4, 1, -inf)),
        ("DV,BLQ,CENS", "9,0,-1", (9, -1, inf)),
        ("DV,CENS,LIMIT", "2,1,0.5", (2, 1, 0.5)),
        ("DV,CENS,LIMIT", "2,-1,5", (2, -1, 5)),
        ("DV,CENS,LIMIT", "2,0,5", (2, 0, -inf)),
        ("DV [ng/mL],CENS,LIMIT", "2000,1,500", (2, 1, 0.5)),
        ("DV [ng/mL],LLOQ", "BLQ,500", (0.5, 1, -inf)),
        ("DV [ng/mL],LLOQ [mg/L]", "BLQ,0.5", (0.5, 1, -inf)),
    ],
)
def test_censoring_is_read_however_it_is_written(read, columns, cells, expected):
    found = read(f"ID,TIME,{columns} / 1,1,{cells}", scored=True).schedule.observations
    assert (found.value[0], found.censoring[0], found.limit[0]) == expected


@pytest.mark.parametrize(
    ("columns", "cells", "words"),
    [
        ("DV", "BLQ", "no LLOQ"),
        ("DV", "haemolysed", "not a finite number"),
        ("DV", "<low", "not a finite number"),
        ("DV,LLOQ", "BLQ,.", "LLOQ is missing"),
        ("DV,CENS", "<0.1,0", "contradicts"),
        ("DV,CENS", "<0.1,-1", "contradicts"),
        ("DV,BLQ", "<0.1,0", "contradicts"),
        ("DV,BLQ", ">9,1", "contradicts"),
        ("DV,BLQ,CENS", "1,1,0", "contradicts"),
        ("DV,CENS", "1,2", "CENS is 2"),
        ("DV,MDV", "1,2", "MDV is 2"),
        ("DV,CENS", ".,1", "needs its limit"),
        ("DV,CENS,LIMIT", "1,1,1", "no interval"),
        ("DV,CENS,LIMIT", "1,-1,0", "no interval"),
    ],
)
def test_doubtful_censoring_is_refused(refusal, columns, cells, words):
    message = refusal(f"ID,TIME,{columns} / 1,1,{cells}", scored=True)
    assert "row 2 (ID 1)" in message
    assert words in message


def test_censored_rows_that_are_not_scored_as_such_are_reported(read):
    events = read("ID,TIME,DV,BLQ,MDV / 1,1,2,0,0 / 1,2,0.1,1,1 / 1,3,0,1,0", scored=True)
    assert events.schedule.observations.step.tolist() == [0, 2]
    assert "row 3" in warning(events, "MDV keeps")
    assert "row 4" in warning(events, "limit is 0")
    assert warning(read("ID,TIME,DV,BQL / 1,1,0.1,1"), "--column BLQ=BQL")


@pytest.mark.parametrize("cells", ["0,0", "-1,0", "0,1"])
def test_a_lognormal_endpoint_cannot_be_fitted_to_zero(read, refusal, cells):
    table = f"ID,TIME,DV,CENS / 1,1,{cells}"
    message = refusal(table, LOGNORMAL, scored=True)
    assert all(words in message for words in ("row 2", "MDV", "CENS", "additive"))
    assert len(read(table, LOGNORMAL).frame) == 1


def test_a_lower_limit_of_zero_is_no_limit_for_a_lognormal_endpoint(read):
    events = read("ID,TIME,DV,CENS,LIMIT / 1,1,2,1,0", LOGNORMAL, scored=True)
    assert events.schedule.observations.limit.tolist() == [-inf]
