"""The dosing page's API, through a real server and its database."""

import signal
import sqlite3
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import numpy as np

from benchmarks.timing import KINFOLD, agree, duration, heading, row

CLIENTS, SECONDS = 20, 60
CASE = {
    "model": "vancomycin_thomson_2009",
    "zone": "Europe/Paris",
    "covariates": {"AGE": 64, "WT": 82, "SEX": "male", "SCR": 97},
    "units": {"DV": "mg/L", "AGE": "year", "WT": "kg", "SCR": "umol/L"},
    "doses": [{"time": "2026-03-02T08:00", "amount": 1000, "infusion": 1.5, "count": 4, "interval": 12}],
    "targets": [{"measure": "auc24", "lower": 400, "upper": 600}],
    "amounts": list(range(250, 2626, 125)),
    "intervals": [6, 8, 12, 24, 48],
    "at": "2026-03-04T00:00",
}


@contextmanager
def server(database):
    command = [KINFOLD, "serve", "--port=0", f"--database={database}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            url = child.stdout.readline().split()[1]
            with httpx2.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.get("/")
                yield client
        finally:
            child.send_signal(signal.SIGTERM)


def advise(client, name, count=0, drawn=False):
    """The seconds, and the record's number or else None. Every request has levels of its own."""
    levels = [
        {"time": "2026-03-02T11:00", "value": 15 + count % 89 / 25},
        {"time": "2026-03-03T19:30", "value": 10 + count % 97 / 25},
    ]
    start = time.perf_counter()
    case = CASE | {"name": name, "levels": levels}
    answer = client.post("api/recommendations", params={"drawn": drawn}, json={"case": case})
    seconds = time.perf_counter() - start
    return seconds, answer.json()["id"] if answer.status_code == 201 else None


def crowd(client):
    end = time.perf_counter() + SECONDS

    def keep_asking(who):
        found = {}
        while time.perf_counter() < end:
            name = f"client {who}, patient {len(found)}"
            found[name] = advise(client, name, len(found))
        return found

    with ThreadPoolExecutor(CLIENTS) as pool:
        return {name: each for found in pool.map(keep_asking, range(CLIENTS)) for name, each in found.items()}


def web():
    heading("One patient and 100 regimens through the web API, stored", "", "kinfold", "target")
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "patients.sqlite")
        with server(database) as client:
            advise(client, "fills the kernel cache")
        start = time.perf_counter()
        with server(database) as client:
            row("start, until the page answers", duration(time.perf_counter() - start), "")
            row("first request, kernels cached", duration(advise(client, "first")[0]), "")
            seconds, numbers = zip(*(advise(client, f"warm {k}", k) for k in range(100)), strict=True)
            row("warm, median of 100", duration(np.median(seconds)), "50 ms")
            row("warm, fastest", duration(min(seconds)), "")
            seconds, drawn = zip(
                *(advise(client, f"drawn {k}", k, drawn=True) for k in range(100)), strict=True
            )
            row("with curve and report kept, as the page asks", duration(np.median(seconds)), "50 ms")
            printed = [
                client.get(f"api/recommendations/{k}/report").elapsed.total_seconds() for k in drawn[:11]
            ]
            row("printing that report, which draws its plot", duration(np.median(printed)), "")
            answers = crowd(client)
        with closing(sqlite3.connect(database)) as stored:
            kept = dict(
                stored.execute("SELECT name, r.id FROM recommendations r JOIN patients p ON p.id = patient")
            )
    errors = sum(number is None for _, number in answers.values())
    lost = sum(kept.get(name) != number for name, (_, number) in answers.items() if number)
    row(f"{CLIENTS} clients for {SECONDS} s: requests", f"{len(answers):,}", "")
    row("their longest wait", duration(max(seconds for seconds, _ in answers.values())), "")
    row("errors", errors, 0)
    row("lost records", lost, 0)
    agree("web", all(numbers) and not errors and not lost)
