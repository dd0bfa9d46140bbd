import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import httpx2
import pytest

import kinfold
from kinfold.web import serving


def test_a_kill_among_writes_loses_nothing_that_was_confirmed(start, case, tmp_path):
    path, confirmed, enough = tmp_path / "patients.sqlite", [], threading.Event()
    server = start(path)

    def write(writer):
        # Those who only save keep the database writing while the others wait for their advice.
        route = "api/patients" if writer % 2 else "api/recommendations"
        with suppress(httpx2.TransportError):
            for number in count():
                answer = server.http.post(route, json={"case": case | {"name": f"{writer} {number}"}})
                confirmed.append((route, answer.raise_for_status().json()))
                if route == "api/recommendations" and number == 2:
                    enough.set()

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        enough.wait(200)
        server.process.kill()
        list(writers)
    assert enough.is_set()

    server = start(path)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = dict(database.execute("SELECT id, name FROM patients"))
        advised = {each for (each,) in database.execute("SELECT patient FROM recommendations")}
    assert advised == {number for number, name in names.items() if name[0] in "02"}
    for route, answer in confirmed:
        if route == "api/patients":
            assert answer["id"] in names
        else:
            assert server.http.get(f"{route}/{answer['id']}").json() == answer

    server.process.send_signal(signal.SIGINT)
    out, errors = server.process.communicate(timeout=30)
    assert (server.process.returncode, errors) == (0, "") and "Stopped" in out


def test_once_it_is_told_to_end_the_one_file_holds_everything(start, case, tmp_path):
    server = start(tmp_path / "patients.sqlite")
    server.http.post("api/patients", json={"case": case}).raise_for_status()
    server.process.terminate()
    server.process.wait(30)
    assert [each.name for each in tmp_path.iterdir()] == ["patients.sqlite"]


def test_it_listens_on_loopback_only_and_says_when_the_port_is_taken(tmp_path):
    with serving._listening(0) as taken:
        address, port = taken.getsockname()
        assert (taken.family, address) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(kinfold.InputError, match=f"Port {port} is in use.*--port"):
            kinfold.serve(port=port, database=tmp_path / "patients.sqlite")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(serving, "find_spec", lambda name: None)
    with pytest.raises(kinfold.InputError, match=r"kinfold\[web\]"):
        kinfold.serve()


def test_two_models_of_one_name_are_refused(tmp_path):
    with pytest.raises(kinfold.InputError, match="already a model"):
        kinfold.serve(port=0, database=tmp_path / "patients.sqlite", models="vancomycin_goti_2018")
