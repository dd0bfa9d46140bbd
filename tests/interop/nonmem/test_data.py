import pandas as pd
import pytest

import kinfold
from kinfold import InputError
from kinfold.api.foreign import read_foreign
from kinfold.data import DataOptions, read_events
from tests.interop.nonmem.support import stream

WEIGHED = {"INPUT": "ID TIME AMT DV WT", "ERROR": "\nY = F*WT + EPS(1)"}


def read(folder, data=None, given=None, **records):
    found = read_foreign(stream(folder, data, **records))
    return read_events(given, found.model.needs, found.translation.dialect(DataOptions()), scored=True)


def column(events, name):
    return pd.to_numeric(events.frame[name]).tolist()


def test_records_are_read_by_position_and_by_nmtrans_rules(tmp_path):
    data = "a title\nID,WT,TIME\n 07 0\t100,.,70,extra\n7,1,,2-1\n#\n\n7.0,2,.,.,1D1\n8,0,+,1,1\n7,5,0,1,1\n"
    events = read(tmp_path, data, **WEIGHED)
    assert events.schedule.subjects == ("7", "8", "7#2")
    assert column(events, "WT") == [70, 0, 10, 1, 1]
    assert events.schedule.observations.value.tolist() == [0.2, 0, 1, 1]
    for part in ("WT is empty on 1 row", "DV is empty on 1 row", "header", "more items", "used before"):
        assert any(part in warning for warning in events.warnings), part


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("IGNORE=(G.EQ.1)", [2, 3, 4]),
        ("IGNORE=(G=x, G.EQN.1)", [3]),
        ("ign(G.eq.'x') IGNORE=(G.gt.1)", [1, 2]),
        ("ACCEPT=(G.EQ.x,G>=2)", [3, 4]),
        ("RECORDS=2", [1, 2]),
        ("IGNORE=(TIME.EQ..5)", [2, 3, 4]),
    ],
)
def test_filters(tmp_path, options, kept):
    data = "C,x\n1,.5,0,1,1\n1,2,0,2,1.0\n1,3,0,3,2\n1,4,0,4,x\n"
    events = read(tmp_path, data, INPUT="ID TIME AMT DV G=DROP", DATA=f"d.csv IGNORE=C {options}")
    assert events.schedule.observations.value.tolist() == kept


def test_null_dates_and_clock_times(tmp_path):
    data = "1,03/04/2021,8:30,1,.,.\n1,04/04/2021,9:00,0,1,2\n"
    events = read(
        tmp_path, data, **WEIGHED | {"INPUT": "ID DATE=DROP TIME AMT DV WT", "DATA": "d.csv NULL=0"}
    )
    assert column(events, "TIME") == [0, 31 * 24 + 0.5]


def test_names_that_have_a_role_only_in_kinfold_get_none(tmp_path):
    events = read(tmp_path, "1,0,1,0,5,0,9\n1,1,0,1,5,1,9\n", INPUT="ID TIME AMT DV DUR BLQ RATE=DROP")
    assert not {"DUR", "BLQ", "RATE"} & events.headers.keys()


@pytest.mark.parametrize(
    ("data", "message"),
    [("1,0,1,0,NA\n", "row 1.*WT is NA"), ("1,0,0,<0.1,70\n", "DV is <0.1"), (None, "no such file")],
)
def test_what_nonmem_refuses(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, data, **WEIGHED)


def test_another_table_is_read_by_its_header(tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("WT,CONC,HOURS,SUBJ,AMT\n50,.,0,A,1\n.,3,1,A,0\n")
    records = WEIGHED | {"INPUT": "SUBJ=ID TIME=HOURS AMT CONC=DV WT"}
    for given in (other, pd.read_csv(other, na_values=".")):
        events = read(tmp_path, "1,0,1,0,70\n", given, **records)
        assert events.schedule.observations.value.tolist() == [3]
        assert any("filled with the subject's last" in warning for warning in events.warnings)


def test_cmt_names_the_observed_compartment_and_0_the_default_one(tmp_path):
    records = {
        "INPUT": "ID TIME AMT DV CMT",
        "SUBROUTINES": "ADVAN5",
        "MODEL": "COMP=(BLOOD,DEFOBS) COMP=(GUT,DEFDOSE)",
        "PK": "\nK21=1\nK10=THETA(1)",
    }
    events = read(tmp_path, "1,0,1,0,0\n1,1,0,1,2\n1,1,0,1,0\n", **records)
    assert events.schedule.doses.state.tolist() == [1]
    assert events.schedule.observations.endpoint.tolist() == [1, 0]
    with pytest.raises(InputError, match="another CMT than 1"):
        frame = pd.DataFrame({"ID": [1], "TIME": 0, "DV": 1, "CMT": 2})
        read(tmp_path, "1,0,1,0,0\n1,1,0,1,1\n", frame, **records)


def test_a_variable_that_follows_from_the_data_is_carried(tmp_path):
    code = "\nIF (NEWIND.NE.2) N = 0\nIF (AMT.GT.0) N = N + 1\nY = N + EPS(1)"
    path = stream(tmp_path, "1,0,5,0\n1,1,5,0\n1,2,0,1\n2,0,0,1\n2,1,5,0\n2,2,0,1\n", ERROR=code)
    table = kinfold.simulate(path, typical=True).table
    assert table.PRED[table.AMT == 0].tolist() == [2, 0, 1]


def test_a_dose_that_the_code_keeps_changes_only_with_the_records(tmp_path):
    records = {
        "INPUT": "ID TIME AMT DV II ADDL",
        "SUBROUTINES": "ADVAN13",
        "MODEL": "NCOMP=1",
        "PK": "\nF1 = 0\nIF (AMT.GT.0) GIVEN = AMT\nIF (AMT.GT.0) SINCE = TIME",
        "DES": "\nDADT(1) = GIVEN*(T - SINCE)",
    }
    path = stream(tmp_path, "1,0,2,0,1,2\n1,3,0,1,0,0\n1,5,4,0,0,0\n1,6,0,1,0,0\n", **records)
    table = kinfold.simulate(path, typical=True).table
    # The repeats at 1 and 2 are not seen, and the dose at 5 already is from time 3.
    assert table.PRED[table.AMT == 0].tolist() == pytest.approx([9, 9 - 8 + 2])


def test_cases_that_the_code_leaves_out_are_refused(tmp_path):
    code = "\nIF (WT.EQ.1) B = THETA(1)\nIF (WT.EQ.2) B = 3\nY = B + EPS(1)"
    frame = pd.DataFrame({"ID": [1], "TIME": 0, "DV": 1, "WT": 3})
    with pytest.raises(InputError, match="knows only 1, 2"):
        read(tmp_path, given=frame, **WEIGHED | {"ERROR": code})
    with pytest.raises(InputError, match=r"record before \(B\)"):
        read(tmp_path, "1,0,0,1,3\n", **WEIGHED | {"ERROR": code})


def test_censoring_on_both_sides(tmp_path):
    code = """
W = SQRT(SIGMA(1,1))
Y = F + EPS(1)
IF (DV.LT.WT) THEN
  F_FLAG = 1
  Y = PHI((WT - F)/W) + 1E-30
ELSEIF (DV.GT.9) THEN
  F_FLAG = 1
  Y = 1 - PHI((9 - F)/W)
ENDIF"""
    events = read(tmp_path, "1,0,1,0,2\n1,1,0,1,2\n1,2,0,5,2\n1,3,0,11,2\n", **WEIGHED | {"ERROR": code})
    observations = events.schedule.observations
    assert (observations.value.tolist(), observations.censoring.tolist()) == ([2, 5, 9], [1, 0, -1])


def test_a_decimal_time_beside_a_date_is_in_hours(tmp_path):
    events = read(tmp_path, "1,1,8.00,1,.\n1,2,8.50,0,1\n", INPUT="ID DATE=DROP TIME AMT DV")
    assert column(events, "TIME") == [0, 24.5]
