import copy
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import httpx2
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import kinfold
from examples.infliximab.cohort import cohort as simulated
from kinfold.web.advising import Adviser
from kinfold.web.app import application
from kinfold.web.offers import offers_of
from kinfold.web.store import Store

MODEL = "vancomycin_thomson_2009"
CASE = {
    "name": "Bed 4",
    "model": MODEL,
    "zone": "Europe/Paris",
    "covariates": {"AGE": 64, "WT": 82, "SEX": "male", "SCR": 97},
    "units": {"DV": "mg/L", "AGE": "year", "WT": "kg", "SCR": "umol/L"},
    "doses": [{"time": "2026-03-02T08:00", "amount": 1000, "infusion": 1.5, "count": 4, "interval": 12}],
    "levels": [{"time": "2026-03-03T19:30", "value": 11.4}],
    "targets": [{"measure": "auc24", "lower": 400, "upper": 600}],
    "amounts": [500, 750, 1000],
    "intervals": [8, 12, 24],
    "infusion": 2,
    "at": "2026-03-04T00:00",
}


@pytest.fixture
def case():
    return copy.deepcopy(CASE)


@pytest.fixture(scope="session")
def expected():
    """The same patient, written by hand in elapsed hours, with ADDL and the model's units."""
    rows = [[1, 0, 1000, 1.5, 12, 3, None], [1, 35.5, 0, 0, 0, 0, 11.4]]
    table = pd.DataFrame(rows, columns=["ID", "TIME", "AMT", "DUR", "II", "ADDL", "DV"])
    table = table.assign(AGE=64, WT=82, SEX="male", SCR=97 * 113.12 / 10_000)
    options = {
        "target": "auc24=400..600",
        "amounts": "500,750,1000",
        "intervals": "8,12,24",
        "infusion": "2h",
    }
    return kinfold.dose(MODEL, table, at=40, model_units=True, **options).subjects["1"]


@pytest.fixture(scope="session")
def cohort():
    """Simulated from infliximab_passot_2016."""
    return simulated(30).round(2).to_csv(index=False).encode()


@pytest.fixture(scope="session")
def offers():
    return offers_of([])


@contextmanager
def connected(offers, folder):
    with closing(Store(folder / "patients.sqlite")) as store:
        yield TestClient(application(Adviser(offers, store, 1, 1)), base_url="http://127.0.0.1:8642")


@pytest.fixture
def connect(offers, tmp_path):
    with ExitStack() as stack:
        yield lambda offers=offers: stack.enter_context(connected(offers, tmp_path))


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture(scope="session")
def shared_client(offers, tmp_path_factory):
    """For requests that must keep nothing."""
    with connected(offers, tmp_path_factory.mktemp("shared")) as client:
        yield client


class Server:
    """A real `kinfold serve`, on a free port."""

    def __init__(self, database):
        command = [
            sys.executable,
            "-m",
            "kinfold",
            "serve",
            "--port=0",
            "--threads=1",
            f"--database={database}",
        ]
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A test run in the background inherits an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        line = self.process.stdout.readline()
        assert line.startswith("Open"), self.process.stderr.read()
        self.url = line.split()[1]
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.http.close()


@pytest.fixture(scope="module")
def start():
    with ExitStack() as stack:
        yield lambda database: stack.enter_context(closing(Server(database)))


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=[
                "--disable-gpu",
                "--disable-quic",
                "--disable-software-rasterizer",
                "--disable-smooth-scrolling",
            ],
        )
