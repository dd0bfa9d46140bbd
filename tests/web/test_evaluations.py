import json
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import kinfold
from kinfold import catalog
from kinfold.web import limits
from kinfold.web.offers import offers_of

TRUTH, RIVAL = "infliximab_passot_2016", "infliximab_aubourg_2015"
FILE = {"content-type": "application/octet-stream"}


def post(client, content, **params):
    return client.post("/api/evaluations", params=params, content=content, headers=FILE)


def test_the_result_is_that_of_evaluate(connect, cohort, tmp_path):
    own, table = tmp_path / "own.kin", tmp_path / "cohort.csv"
    own.write_text(catalog.model_path(RIVAL).read_text("utf-8").replace(f"model {RIVAL}", "model ours"))
    table.write_bytes(cohort)
    client = connect(offers_of([own]))
    options = {"target": "3..7", "within_range": True, "where": "AGE > 20", "by": "SEX"}
    expected = kinfold.evaluate(table, [TRUTH, own], threads=1, **options).to_dict()
    own.unlink()
    answer = post(client, cohort, models=[TRUTH, "ours"], **options).json()
    for key in ("conclusion", "ranking", "scores", "models", "target"):
        assert answer["result"][key] == json.loads(json.dumps(expected[key]))
    assert answer["model_warnings"][0].startswith("Where a column has no unit, ours")
    report = client.get(f"/api/evaluations/{answer['id']}/report")
    assert "Which model fits" in report.text and "script" not in report.headers["content-security-policy"]
    assert client.get("/api/evaluations/1/report").status_code == 404
    with closing(sqlite3.connect(tmp_path / "patients.sqlite")) as database:
        for name in ("patients", "recommendations", "attachments"):
            assert not database.execute(f"SELECT * FROM {name}").fetchall()


@pytest.mark.parametrize(
    ("content", "params", "status", "words"),
    [
        (b"", {"models": TRUTH}, 422, "cohort.csv: is empty"),
        (b"x", {"models": "mine.kin"}, 422, "No model mine.kin is offered"),
        (b"x", {}, 422, "required"),
        (b"x", {"models": TRUTH, "units": "A\0"}, 422, "pattern"),
        (bytes(limits.COHORT_BYTES + 1), {"models": TRUTH}, 413, "5,000 kB"),
    ],
    ids=range(5),
)
def test_bad_input_gets_a_sentence(client, content, params, status, words):
    answer = post(client, content, **params)
    assert answer.status_code == status and words in answer.json()["problems"][0]["message"]


def test_a_long_evaluation_is_stopped(client, cohort, monkeypatch):
    monkeypatch.setattr(limits, "EVALUATION_SECONDS", 0.01)
    assert "Tick fewer models" in post(client, cohort, models=TRUTH).text


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.01)
    raise AssertionError("It never happened.")


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="finds the child through /proc")
def test_dosing_goes_on_and_nothing_is_left_behind(start, cohort, case, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = start(tmp_path / "patients.sqlite")

    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")

    @contextmanager
    def endless():
        """An evaluation whose process is paused."""
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
            head = (
                f"POST /api/evaluations?models={TRUTH} HTTP/1.1\r\nHost: localhost\r\n"
                f"Content-Type: application/octet-stream\r\nContent-Length: {len(cohort)}\r\n\r\n"
            )
            connection.sendall(head.encode() + cohort)
            number = int(until(children.read_text))
            until(lambda: os.getpriority(os.PRIO_PROCESS, number) >= 10)
            os.kill(number, signal.SIGSTOP)
            yield
        until(lambda: not (os.path.exists(f"/proc/{number}") or list(tmp_path.glob("kinfold-cohort-*"))))

    with endless():
        assert server.http.post("api/recommendations", json={"case": case}).status_code == 201
        assert post(server.http, cohort, models=TRUTH).status_code == 409
    with endless():
        server.process.terminate()
        server.process.wait()
