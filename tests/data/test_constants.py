"""A covariate that the table lacks, given as in `--column WT==70`."""

import pytest

import kinfold
from kinfold.data import data_options
from kinfold.data.companions import open_table, require_columns
from kinfold.data.profiles import read_study
from kinfold.data.ward import Ward
from tests.data.tables import frame_of, warning, with_covariate

TABLE, WEIGHED = "ID,TIME,AMT / 1,0,100 / 2,0,100", with_covariate("WT", unit="kg")


def test_a_constant_has_units_and_levels_like_a_column(read, refusal):
    assert "--column WT==VALUE" in refusal(TABLE, WEIGHED)
    assert "write WT==70" in refusal(TABLE, WEIGHED, columns="WT=70")
    events = read(TABLE, WEIGHED, columns="wt==100", units="WT=lb")
    assert events.covariate_columns["WT"].tolist() == [45.359237] * 2
    assert warning(events, "100 on every row")
    sexed = with_covariate("SEX", levels=("female", "male"))
    assert read(TABLE, sexed, columns="SEX==M", levels="SEX:M=male").covariate_columns["SEX"][0] == "male"
    assert "knows only female, male" in refusal(TABLE, sexed, columns="SEX==M")
    assert "not a finite number" in refusal(TABLE, WEIGHED, columns="WT==70kg")
    assert "gives no value" in refusal(TABLE, WEIGHED, columns="WT==")


def test_a_constant_never_overrules_the_table(read, refusal):
    table = "ID,TIME,WT [lb] / 1,0,. / 2,0,{}"
    assert "has a column WT [lb]" in refusal(table.format(150), WEIGHED, columns="WT==70")
    assert read(table.format(150), WEIGHED, levels="WT:.=100").covariate_columns["WT"][0] == 45.359237
    assert read(table.format("."), WEIGHED, columns="WT==70").covariate_columns["WT"].tolist() == [70, 70]
    assert "has a column TINF" in refusal("ID,TIME,AMT,TINF / 1,0,100,2", columns="DUR==1")


def test_a_single_subject_needs_no_column_of_ids(read, refusal):
    assert "--column ID==1" in refusal("TIME,AMT / 0,100")
    assert read("TIME,AMT / 0,100", columns="ID==1").schedule.subjects == ("1",)


def test_every_reader_takes_a_constant_beside_decimal_commas(read):
    given = {"columns": "WT==70.5", "units": "WT=kg"}
    events, options = read("ID;TIME;AMT;DV / 1;0;2,5;. / 1;1;0;3", WEIGHED, **given), data_options(**given)
    table = open_table("pk.csv", options, "DV")
    require_columns([table], options)
    chart, study = Ward("pk.csv", WEIGHED, options).chart("1", None), read_study(table, WEIGHED, options)
    for each in (events, chart.events, study.events):
        assert (each.covariate_columns["WT"][0], each.schedule.doses.amount[0]) == (70.5, 2.5)


def test_a_constant_is_recorded_and_set_points_to_it():
    model, table = "covariate WT\nparam s = 1\nobserve y = WT ~ normal(sd=s)", frame_of("ID,TIME / 1,0")
    assert kinfold.check(model, table, columns="WT==70").provenance.options["columns"] == {"WT": "=70"}
    with pytest.raises(kinfold.InputError, match="--column WT==70"):
        kinfold.check(model, table, set="WT=70")
