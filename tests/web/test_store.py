import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from markupsafe import escape
from pydantic_core import to_json

from kinfold import InputError, dose
from kinfold.web import advising, store
from kinfold.web.store import SCHEMA_VERSION, Store


def run(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def plot_in(report):
    return re.search('src="(data:image/[^"]+)"', report)[1]


def test_a_record_comes_back_exactly_under_a_later_release(connect, case, monkeypatch):
    client = connect()
    record = client.post("/api/recommendations", json={"case": case}).json()
    path = f"/api/recommendations/{record['id']}"
    report, course = client.get(f"{path}/report").text, client.get(f"{path}/course").text
    case["levels"][0]["value"] = 20
    client.post("/api/patients", json={"case": case, "patient": record["patient"]})
    monkeypatch.setattr(advising, "dose", lambda *given, **options: dose(*given, **options | {"seed": 2}))
    later = connect({})
    assert later.get(path).json() == record
    assert (later.get(f"{path}/report").text, later.get(f"{path}/course").text) == (report, course)
    assert later.get(f"{path}/course?regimen=1").status_code == 410


def test_a_release_with_the_same_numbers_draws_what_was_not_drawn(client, case, monkeypatch):
    def earlier(document):
        (advice,) = document["result"]["subjects"].values()
        del advice["covariates"]["SCR"]["table_value"]
        advice["best"]["probability"] += 1e-12
        return to_json(document)

    monkeypatch.setattr(store, "VERSION", "0.0.1")
    monkeypatch.setattr(store, "to_json", earlier)
    headline = client.post("/api/recommendations", json={"case": case}).json()["view"]["headline"]
    report = client.get("/api/recommendations/1/report").text
    assert f"Recommended: {headline}" in report and "by kinfold 0.0.1." in report


def test_drawn_advice_needs_no_later_request(connect, case, monkeypatch):
    case["targets"].append({"measure": "trough", "upper": 20})
    record = connect().post("/api/recommendations?drawn=true", json={"case": case}).json()
    result = dose(case["model"], pd.DataFrame(record["table"]), **record["options"])
    monkeypatch.delattr(advising, "dose")
    later = connect({})
    report = later.get("/api/recommendations/1/report").text
    assert "Record no. 1, made" in report and plot_in(report) == plot_in(result.report())
    assert later.get("/api/recommendations/1/course").json()["levels"] == [11.4]


def test_a_name_is_printed_as_it_was_typed(client, case):
    name = 'Seen 2026-03-01 10:00Z <td> src="pending"'
    client.post("/api/recommendations?drawn=true", json={"case": case | {"name": name}})
    assert f"<h1>ID {escape(name)}</h1>" in client.get("/api/recommendations/1/report").text


def test_a_curve_is_drawn_from_the_stored_model(connect, case):
    connect().post("/api/recommendations", json={"case": case})
    assert connect({}).get("/api/recommendations/1/course").json()["levels"] == [11.4]


def test_two_people_do_not_overwrite_each_other(connect, case):
    first, second = connect(), connect()
    opened = first.post("/api/patients", json={"case": case}).json()
    saved = first.post("/api/patients", json={"case": case | {"amounts": [1]}, "patient": opened}).json()
    for path in ("/api/patients", "/api/recommendations"):
        assert second.post(path, json={"case": case, "patient": opened}).status_code == 409
        assert second.post(path, json={"case": case | {"name": "bed  4"}}).status_code == 409
        assert second.post(path, json={"case": case | {"name": "Bed 5"}, "patient": saved}).status_code == 409
    kept = second.get("/api/patients/1").json()
    assert (kept["revision"], kept["case"]["amounts"], kept["recommendations"]) == (2, [1], [])
    assert [len(second.get("/api/patients", params={"search": each}).json()) for each in ("BED", "%")] == [
        1,
        0,
    ]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM recommendations", "UPDATE recommendations SET headline = ''"]
)
def test_recommendations_are_append_only(client, case, tmp_path, statement):
    client.post("/api/recommendations", json={"case": case})
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        run(tmp_path / "patients.sqlite", statement)


def test_a_failed_write_keeps_neither_patient_nor_advice(client, case, tmp_path):
    trigger = "CREATE TRIGGER full BEFORE INSERT ON recommendations BEGIN SELECT RAISE(ABORT, 'full'); END"
    run(tmp_path / "patients.sqlite", trigger)
    assert client.post("/api/recommendations", json={"case": case}).status_code == 500
    assert client.get("/api/patients").json() == []


def test_the_files_are_private(tmp_path):
    folder = tmp_path / "new"
    with closing(Store(folder / "patients.sqlite")) as opened:
        opened.patients("")
        assert all(each.stat().st_mode & 0o077 == 0 for each in (folder, *folder.iterdir()))


def test_version_1_still_opens(connect, tmp_path):
    run(tmp_path / "patients.sqlite", Path(__file__).with_name("version_1.sql").read_text("utf-8"))
    client = connect()
    patient = client.get("/api/patients/1").json()
    record = client.get("/api/recommendations/1").json()
    assert record["view"]["headline"] == patient["recommendations"][0]["headline"] == "1000 mg every 12 h"
    assert client.get("/api/recommendations/1/course").json()["levels"] == [11.4]
    submission = {"case": patient["case"], "patient": record["patient"]}
    assert client.post("/api/recommendations", json=submission).json()["id"] == 2


def test_a_stored_draft_gets_its_plot(connect, tmp_path):
    draft = """INSERT INTO attachments VALUES (1, 'draft', '<p>pending<img src="pending">');"""
    run(tmp_path / "patients.sqlite", Path(__file__).with_name("version_1.sql").read_text("utf-8") + draft)
    report = connect().get("/api/recommendations/1/report").text
    assert report == f'<p>pending<img src="{plot_in(report)}">'


def test_other_files_are_refused_and_left_alone(tmp_path):
    newer, foreign, text = (tmp_path / name for name in ("newer", "foreign", "text"))
    Store(newer).close()
    run(newer, f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    run(foreign, "CREATE TABLE patients (id)")
    text.write_text("ID,TIME\n" * 100)
    for path, words in ((newer, "Upgrade kinfold"), (foreign, "another program"), (text, "not a database")):
        before = path.read_bytes()
        with pytest.raises(InputError, match=words):
            Store(path)
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="cannot be opened"):
        Store(tmp_path)
