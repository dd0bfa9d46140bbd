import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import kinfold
from kinfold.cli.commands import app
from kinfold.errors import InputError
from tests.analyses.dose.patients import ONE, advised, chart, chart_of, dosed, kinds


def document(table, **options):
    return dosed(table, **options).to_dict()["subjects"]["A"]


def with_clock(table, form="%Y-%m-%d %H:%M"):
    return table.assign(
        TIME=(pd.Timestamp("2027-02-27 08:00") + pd.to_timedelta(table.TIME, "h")).dt.strftime(form)
    )


def test_a_patient_does_not_depend_on_the_others():
    others = [chart_of(2, subject="B"), chart(subject="C", WT=np.nan), chart(subject="D", WT="heavy")]
    result = dosed(pd.concat([*others[:2], chart_of(4), others[2]]))
    assert result.to_dict()["subjects"]["A"] == document(chart_of(4))
    assert result.unusable == ["C", "D"] and result.subjects["C"].best is None
    assert "row 7" in result.subjects["C"].reason and "WT is missing" in result.subjects["C"].reason


def test_rows_after_the_present_reach_nothing():
    history, later = chart_of(4), chart([(40, 900)], doses=(36, 48), amount=5000, WT=110.0)
    found, wanted = document(pd.concat([history, later]), at=35.75), document(history, at=35.75)
    assert "3 rows, 2 with a dose" in found["warnings"][0] and found | {"warnings": []} == wanted
    unknown = pd.concat([history.assign(WT=np.nan), later])
    assert "WT is missing" in advised(unknown, at=35.75).reason


def test_repeats_count_until_the_present():
    series = chart(doses=[0]).assign(II=12, ADDL=9)
    assert [advised(series, at=at).current.last_dose for at in (None, 30, 500)] == [108, 24, 108]
    now = advised(series, at=30).current.concentration
    assert dict(now) == pytest.approx(dict(advised(chart(), at=30).current.concentration))


@pytest.mark.parametrize(
    ("form", "at", "due"),
    [
        ("%Y-%m-%d %H:%M", "2027-02-28T19:45", "2027-02-28 20:00"),
        ("%d.%m.%Y %H:%M", "28.02.2027 19:45", "2027-02-28 20:00"),
        ("%Y-%m-%dT%H:%M+01:00", "2027-02-28T18:45Z", "2027-02-28 20:00+01:00"),
    ],
)
def test_clock_times_go_in_and_come_out(form, at, due):
    plan = advised(with_clock(chart_of(4), form), at=at).next_dose
    assert (plan.clock, plan.time, plan.wait) == (due, 36, 0.25)


def test_a_date_is_not_guessed():
    table = chart(doses=(0, 12)).assign(TIME=["08:00", "20:00"])
    assert advised(table, at="day 2 07:00").at == 23
    unclear = table.assign(DATE="03/04/2027")
    assert advised(unclear).clock == "day 1 20:00"
    assert advised(unclear, columns="DAT1=DATE").clock == "2027-04-03 20:00"
    for rows, at in (
        (unclear, "2027-04-03 21:00"),
        (chart(), "14:00"),
        (with_clock(chart()), "14:00"),
        (chart(), -1),
    ):
        assert advised(rows, at=at).best is None


def test_an_id_that_returns_is_a_new_patient_or_unusable():
    first, other = chart(), chart(subject="B")
    assert list(dosed(pd.concat([first, other, first])).subjects) == ["A", "B", "A#2"]
    assert dosed(pd.concat([first, other, chart([(30, 20)], doses=())])).unusable == ["A"]


def test_amounts_and_targets_take_units():
    table = chart(WT=[60, 60, 83.0])
    advice = advised(table, amounts="10..20:5mg/kg", round="0.25g", intervals="720min")
    assert [(each.amount, each.interval) for each in advice.regimens] == [(750, 12), (1250, 12), (1750, 12)]
    assert document(table, target="trough=10000..20000ng/mL") == document(table, target={"trough": (10, 20)})


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"target": text}
            for text in ("auc=1..2", "auc24=600..400", "trough=..", "peak=20", "peak=1..2kg", [])
        ),
        *(
            {"amounts": text}
            for text in ("0", "-5", "1,000", "750,1,500", "10,15mg/kg", "1..1e9:1", "5L", "nan", "5..1:1", [])
        ),
        *({"intervals": text} for text in (0, "1..200:1", "often", float("nan"))),
        {"infusion": "9h"},
        {"into": "gut"},
        {"at": "03/04/2027 10:00"},
        {"min_probability": 50},
        {"output": "nothing"},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        dosed(chart(), **options)


def test_amounts_need_fit_only_the_state_that_is_dosed():
    model = kinfold.parse_model(
        ONE.replace("state central", "state marker [mmol/L]\nmarker' = 0\nstate central")
    )
    assert advised(chart(CMT="central"), model, amounts="1g").best.amount == 1000
    with pytest.raises(InputError):
        dosed(chart(), model, amounts="1g", into="marker")


def test_levels_and_doses_in_unread_columns_are_not_passed_over():
    with pytest.raises(InputError, match="--column DV=LEVEL"):
        dosed(chart_of(4).rename(columns={"DV": "LEVEL"}))
    with pytest.raises(InputError, match="--column AMT=DOSE"):
        dosed(chart().drop(columns="DUR").rename(columns={"AMT": "DOSE"}))


def test_a_covariate_that_an_option_gives_is_shown_as_assumed():
    result = dosed(chart().drop(columns="WT"), columns="wt==70", at=200)
    advice = result.subjects["A"]
    assert advice.covariates["WT"].assumed and "stale" not in kinds(advice)
    assert "WT 70 kg (assumed)" in str(result) and "WT 70 kg (assumed)" in result.report()
    assert "WT is assumed, not measured" in result.patients.warnings[0]
    weights = {"A": [None] * 3, "B": [80] * 3, "C": [None, None, 80]}
    table = pd.concat(chart(subject=name, WT=np.array(own, float)) for name, own in weights.items())
    found = dosed(table.rename(columns={"WT": "Mass"}), columns="WT=Mass", levels="Mass:.=70").subjects
    assert [(each.covariates["WT"].assumed, "assumed" in kinds(each)) for each in found.values()] == [
        (True, True),
        (False, False),
        (False, True),
    ]


def test_a_model_with_doubtful_parts_is_refused():
    with pytest.raises(InputError, match="cannot be used for dosing"):
        kinfold.dose("isavuconazole", chart(), target="auc24=80..125", amounts=200, intervals=24)


def test_the_command_doses_the_rest_of_a_ward_and_exits_1(tmp_path, monkeypatch):
    ward = pd.concat([chart_of(4), chart(subject="<b>", WT=np.nan), chart([(35, 900)], subject="C")])
    ward.to_csv(tmp_path / "ward.csv", index=False)
    (tmp_path / "one.kin").write_text(ONE)
    line = "dose one.kin ward.csv --target auc24=400..600 --amounts 500,1000 --intervals 12 --json --out out"
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, line.split())
    subjects = json.loads(done.stdout)["subjects"]
    assert done.exit_code == 1 and "ward.csv, row 7" in subjects["<b>"]["reason"]
    patients, regimens = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("patients", "regimens"))
    assert patients.amount.fillna(0).tolist() == [1000, 0, 0]
    assert regimens.recommended.tolist() == [False, True, False, False]
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("not a certified medical device") == 3 and page.count("Recommended:") == 1
    assert "ID &lt;b&gt;" in page
