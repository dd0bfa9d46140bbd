from dataclasses import replace

import pytest

from kinfold.data import DataOptions, StateNeed, data_options, read_options
from kinfold.errors import InputError
from tests.data.tables import DEPOT, ORAL, PKPD, warning, with_covariate


def test_strings_dictionaries_and_toml_say_the_same(tmp_path):
    path = tmp_path / "options.toml"
    path.write_text(
        'column = ["DV=CONC"]\nwhere = "OCC == 1"\nmissing = -99\ndelimiter = "tab"\n'
        '[levels.SEX]\nM = "male"\n">=2" = "other"\n[units]\nSCR = "umol/L"\n'
    )
    common = {"where": "OCC == 1", "missing": ["-99"], "delimiter": "\t"}
    spelt = data_options(
        columns="DV=CONC", levels=["SEX:M=male", "sex:>=2=other"], units=["SCR=umol/L"], **common
    )
    levels = {"SEX": {"M": "male", ">=2": "other"}}
    assert spelt == data_options(columns={"DV": "CONC"}, levels=levels, units={"SCR": "umol/L"}, **common)
    assert spelt == read_options(path)


def test_later_options_add_to_a_base():
    base = data_options(columns=["DV=A", "AMT=B"], where="X == 1 or X == 2")
    options = data_options(base, columns="dv=C", where="Y == 1")
    assert options.columns == {"AMT": "B", "dv": "C"}
    assert options.where == "(X == 1 or X == 2) and (Y == 1)"


def test_one_missing_code_is_not_taken_letter_by_letter():
    assert DataOptions(missing="-99").missing == ("-99",)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "DV"},
        {"columns": ["DV=A", "dv=B"]},
        {"units": "=mg"},
        {"levels": "SEX=male"},
        {"levels": ["SEX:1=male", "SEX:1=female"]},
    ],
)
def test_malformed_options_are_refused(options):
    with pytest.raises(InputError):
        data_options(**options)


@pytest.mark.parametrize("text", ["colour = 1", "columns = [", "columns = 3", None])
def test_a_bad_options_file_is_named(tmp_path, text):
    if text:
        (tmp_path / "options.toml").write_text(text)
    with pytest.raises(InputError, match=r"options\.toml"):
        read_options(tmp_path / "options.toml")


@pytest.mark.parametrize(
    "options",
    [{"columns": "DV=SRC"}, {"units": "SRC=umol/L"}, {"levels": "SRC:1=2"}, {"missing": "SRC=0"}],
)
def test_a_misspelt_column_in_an_option_is_refused(refusal, options):
    assert "no column SRC" in refusal("ID,TIME,SCR / 1,0,1", **options)


def test_a_misspelt_role_is_reported(read):
    assert warning(read("ID,TIME,T2 / 1,0,1", columns="TIEM=T2"), "TIEM")


def test_other_spellings_serve_only_when_the_name_is_free(read, refusal):
    assert read("id,Time,Y,dv / 1,0,1,2").headers == {"ID": "id", "TIME": "Time", "DV": "dv"}
    assert read("L1,TIME,Y,Event_ID / 1,0,1,0").headers.keys() == {"ID", "TIME", "DV", "EVID"}
    assert "DV" not in read("ID,TIME,Y / 1,0,1", with_covariate("Y")).headers
    assert "could each be DV" in refusal("ID,TIME,Y,OBSERVATION / 1,0,1,2")


def test_a_role_can_be_switched_off_for_a_covariate_of_that_name(read):
    events = read("ID,TIME,AMT,DUR / 1,0,9,3", with_covariate("DUR"), columns="DUR=")
    assert events.schedule.doses.duration.tolist() == [0]
    assert events.seen["DUR"] == (3, 3)


def test_units_come_from_headers_or_options(read):
    needs = with_covariate("SCR", unit="mmol/L")
    table = "ID,TIME (min),AMT [g],RATE,II,ADDL,CONC,SCR [mol/L] / 1,0,2,0.1,30,1,.,80 / 1,90,0,0,0,0,500,80"
    events = read(table, needs, columns="DV=CONC", units=["SCR=umol/L", "conc=ng/mL"])
    schedule = events.schedule
    assert schedule.time.tolist() == [0, 0.5, 1.5]
    assert schedule.doses.amount[0] == 2000
    assert schedule.doses.rate[0] == pytest.approx(6000)
    assert schedule.observations.value.tolist() == [0.5]
    assert events.covariate_columns["SCR"].tolist() == [0.08, 0.08]
    assert events.dv_factors == (0.001,)
    assert [sentence.split()[0] for sentence in events.conversions] == [
        "TIME",
        "II",
        "AMT",
        "RATE",
        "DV",
        "SCR",
    ]
    assert events.frame["TIME (min)"].tolist() == [0, 90]


def test_each_dose_is_converted_for_its_own_state_and_rate_codes_are_not(read):
    needs = replace(ORAL, states=(replace(DEPOT, has_duration=True), StateNeed("central", "ug")))
    table = "ID,TIME,AMT [g],RATE [mg/min],DUR [min],CMT / 1,0,1,-2,0,1 / 1,0,1,2,0,2 / 1,0,1,0,30,2"
    doses = read(table, needs).schedule.doses
    assert doses.amount.tolist() == [1e3, 1e6, 1e6]
    assert doses.rate.tolist() == [-2, 120_000, 0]
    assert doses.duration.tolist() == [0, 0, 0.5]


def test_a_unit_follows_its_column_into_another_role(read):
    table = "ID,TIME,AMT,RATE / 1,0,5,2"
    events = read(table, columns=["AMT=RATE", "RATE="], units="RATE=g")
    assert events.schedule.doses.amount.tolist() == [2000]


def test_each_endpoint_may_have_its_own_unit(read, refusal):
    table = "ID,TIME,DV,DVID / 1,1,500,1 / 1,1,50,2"
    assert read(table, PKPD, units="DV:conc=ng/mL").schedule.observations.value.tolist() == [0.5, 50]
    assert "DV:effect" in refusal(table, PKPD, units="DV=ng/mL")


def test_a_unit_that_cannot_be_used_is_never_passed_over(read, refusal):
    assert "pk.csv: AMT into depot" in refusal("ID,TIME,AMT [mg/kg] / 1,0,5")
    assert warning(read("ID,TIME,WT [lb] / 1,0,5", with_covariate("WT")), "not converted")


WARD = "ID,TIME,AMT,OCC,FORM,X / 1,0,9,1,tablet,-1 / 2,0,9,2,syrup,. / 3,0,9,3,tablet,3 / A,0,9,1.0,.,n/a"


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("OCC == 1", "1A"),
        ("occ != 1", "23"),
        ("1 < OCC <= 2", "2"),
        ("FORM == 'tablet' and not OCC > 1", "1"),
        ('FORM in ("syrup", ".") or OCC == 3', "23A"),
        ("ID not in [1, 'A']", "23"),
        ("ID != 'A' and X >= -1", "13"),
        ("X == OCC", "3"),
        ("X != 3", "12A"),
        ("ID in (2)", "2"),
    ],
)
def test_where_keeps_the_rows_that_meet_it(read, condition, kept):
    events = read(WARD, where=condition)
    assert "".join(events.schedule.subjects) == kept
    assert f"{4 - len(kept)} of them with a dose" in warning(events, "--where left out")


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("OCC = 1", "cannot be understood"),
        ("OCC", "no comparison"),
        ("OCC + 1 == 2", "without a column"),
        ("len(FORM) > 1", "cannot be understood"),
        ("FORM == tablet", "quotes"),
        ("OCC < 'z'", "text in order"),
        ("X > 0", "row 5 (ID A)"),
        ("OCC == 9", "no row meets"),
        pytest.param("(" * 5000 + "OCC == 1" + ")" * 5000, "cannot be understood", id="deep"),
        pytest.param("OCC == 1 or " * 9000, "limit", id="long"),
    ],
)
def test_a_bad_condition_is_explained(refusal, condition, words):
    assert words in refusal(WARD, where=condition)


def test_text_that_a_condition_never_finds_is_reported(read):
    assert warning(read(WARD, where="FORM != 'Tablet'"), "no cell of FORM")


def test_rows_are_filtered_before_numbers_are_parsed_and_keep_their_numbers(read):
    events = read("ID,TIME,AMT,USE / 1,soon,?,no / 1,0,9,yes", where="USE == 'yes'")
    assert events.locate(0) == "pk.csv, row 3 (ID 1)"
    assert events.frame["TIME"].tolist() == [0]


def test_labels_may_be_written_as_in_nonmem(read):
    names = "ID,DATE=DROP,TIME,DOSE=AMT,DV=CONC,RATE=DROP"
    schedule = read("1,3/30/21,8,100,.,5 / 1,3/31/21,9,0,2,5", names=names).schedule
    assert schedule.time.tolist() == [0, 25]
    assert schedule.doses.amount.tolist() == [100]
    assert schedule.observations.value.tolist() == [2]


def test_a_code_left_out_of_the_levels_may_collide_with_one_that_is_in(read):
    table = "ID,TIME,AMT,DV,CMT / 1,0,9,.,1 / 1,1,0,5,2 / 1,1,0,50,3"
    events = read(table, PKPD, columns="DVID=CMT", levels="DVID:3=effect")
    assert "DVID 2 has no --level" in warning(events, "means effect, as another code does")
    events = read(table, PKPD, columns="DVID=CMT", levels=["DVID:2=conc", "DVID:3=effect"])
    assert events.schedule.observations.endpoint.tolist() == [0, 1]
    assert not events.warnings
    assert warning(read("ID,TIME,AMT,CMT / 1,0,9,2 / 1,1,9,3", levels="CMT:3=central"), "CMT 2 has no")


def test_a_unit_that_is_overruled_or_cannot_be_used_is_mentioned(read):
    table = "ID,TIME [min],AMT / 1,0,9 / 1,60,9"
    events = read(table, units="TIME=h")
    assert events.schedule.time.tolist() == [0, 60]
    assert warning(events, "is read in h, as --unit says, and not in min")
    assert warning(read(table, replace(ORAL, time_unit=None)), "TIME is in min, but the model has no unit")


def test_moles_for_a_mass_are_refused_with_the_way_out(refusal):
    assert "molar mass" in refusal("ID,TIME,SCR [umol/L] / 1,0,88", with_covariate("SCR", unit="mg/dL"))
