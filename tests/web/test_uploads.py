import io

import pandas as pd
import pytest

import kinfold
from kinfold.web.schema import Upload
from kinfold.web.uploads import read_upload

HEADER = "ID,TIME,AMT [mg],DUR,II,ADDL,DV [mg/L],AGE [year],WT [kg],SEX,SCR [umol/L]\n"
DOSE = "A,2026-03-02 08:00,1000,1.5,12,3,.,64,82,male,97\n"
LEVEL = "A,2026-03-03 19:30,0,0,0,0,11.4,64,82,male,97\n"


@pytest.fixture
def upload(shared_client, case):
    def post(content, status=200, **query):
        query = {"model": case["model"], "zone": case["zone"], **query}
        headers = {"content-type": "application/octet-stream"}
        answer = shared_client.post("/api/tables", content=content, params=query, headers=headers)
        assert answer.status_code == status, answer.text
        return answer.json()["history"] if status == 200 else answer.json()["problems"][0]

    return post


def test_a_table_gives_the_advice_of_dose(client, case, upload, expected):
    history = upload(HEADER + DOSE + LEVEL)
    assert history["doses"] == case["doses"] and history["covariates"] == case["covariates"]
    assert history["units"] == case["units"]
    answer = client.post("/api/recommendations", json={"case": case | history}).json()
    best = answer["result"]["subjects"]["Bed 4"]["best"]
    assert best["probability"] == pytest.approx(expected.best.probability, abs=1e-6)


def test_other_spellings_give_the_same_rows(upload):
    text = HEADER + DOSE + LEVEL
    usual, workbook = upload(text), io.BytesIO()
    pd.read_csv(io.StringIO(text)).to_excel(workbook, index=False)
    assert upload(workbook.getvalue(), format="xlsx") == usual
    assert upload(text.replace(",", ";").replace("1.5", "1,5").replace("11.4", "11,4")) == usual
    assert upload(text.replace("08:00", "07:00Z").replace("19:30", "18:30Z")) == usual
    assert upload(text.replace("male", "M"), levels="SEX:M=male") == usual
    elapsed = text.replace("2026-03-02 08:00", "0").replace("2026-03-03 19:30", "35.5")
    assert "--model-units" in upload(elapsed, 422)["message"]
    assert upload(elapsed, 422, model_units=True)["field"] == "start"
    assert upload(elapsed, model_units=True, start="2026-03-02T08:00") == usual


def test_the_notes_say_what_is_assumed_and_no_conversion_that_the_form_does_not_show(offers, case):
    text = HEADER + DOSE + LEVEL.replace("64,82,male,97", ",,,")
    asked = Upload(model=case["model"], zone=case["zone"], columns=["WT==82"], units=["WT=kg"])
    table = read_upload(text.replace("WT [kg]", "BED").encode(), asked, offers[case["model"]])
    assert table.history.units["SCR"] == "umol/L" and "WT is assumed" in table.notes[0]
    assert not [note for note in table.notes if "SCR" in note]


def test_a_ward_asks_which_patient(upload):
    text = HEADER + DOSE + LEVEL + DOSE.replace("A", "B").replace("1000", "750")
    assert upload(text, 422)["choices"] == {"A": "A", "B": "B"}
    history = upload(text, subject="B")
    assert history["doses"][0]["amount"] == 750 and history["levels"] == []


def test_times_stay_those_of_the_wall_when_the_clocks_change(upload):
    history = upload(HEADER + DOSE.replace("03-02", "03-28") + LEVEL.replace("03-03", "03-29"))
    assert [each["count"] for each in history["doses"]] == [4]
    assert history["levels"][0]["time"] == "2026-03-29T19:30"


def test_only_regular_doses_share_a_row(upload):
    times = ["02 08:00", "02 20:00", "03 08:00", "03 21:00", "04 09:00", "04 09:30"]
    rows = [DOSE.replace("02 08:00", time).replace("1.5,12,3", "0.25,0,0") for time in times]
    doses = upload(HEADER + "".join(rows))["doses"]
    assert [(each["count"], each["interval"]) for each in doses] == [(3, 12), (2, 12), (1, None)]


def test_changing_covariates_and_limits_give_the_advice_of_dose(client, case, upload, tmp_path):
    path = tmp_path / "ward.csv"
    path.write_text(HEADER + DOSE + LEVEL + "A,2026-03-04 07:00,0,0,0,0,<15,64,82,male,120\n")
    history = upload(path.read_bytes())
    assert history["changes"] == [{"time": "2026-03-03T19:30", "name": "SCR", "value": 120}]
    assert history["levels"][1] == {"time": "2026-03-04T07:00", "value": 15, "below_limit": True}
    answer = client.post("/api/recommendations", json={"case": case | history | {"at": "2026-03-04T07:00"}})
    options = {key: case[key] for key in ("amounts", "intervals", "infusion")}
    direct = kinfold.dose(case["model"], path, target="auc24=400..600", **options).subjects["A"]
    best = answer.json()["result"]["subjects"]["Bed 4"]["best"]
    assert best["exposure"]["auc24"] == pytest.approx(dict(direct.best.exposure["auc24"]), rel=1e-6)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "The table: is empty"),
        (bytes(range(256)), "The table: "),
        (HEADER + DOSE + LEVEL.replace("11.4", "high"), "The table, row 3 (ID A)"),
        (HEADER + DOSE.replace(",3,", ",5000,"), "1,000 doses"),
        (HEADER + DOSE + LEVEL.replace("11.4", ">40"), "cannot hold"),
        (HEADER + DOSE.replace("1.5", "0") + LEVEL.replace("19:30", "20:00"), "after a bolus"),
        (HEADER.replace("ADDL", "SS") + DOSE.replace(",3,", ",1,"), "steady-state"),
        (HEADER + DOSE.replace("1.5,12,3", "48,0,0"), "cannot hold"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_or_held_is_refused(upload, content, words):
    assert words in upload(content, 422)["message"]
