import errno
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from kinfold.errors import AnalysisError, InputError
from kinfold.parallel import Journal, LocalPool, Workers
from tests.parallel import chores
from tests.parallel.chores import Table


def test_outcomes_come_in_order_as_json_would_give_them():
    assert Workers().map("a", chores.scaled, Table(0.1), range(3)) == [
        [k * 0.1, float("inf")] for k in range(3)
    ]
    assert Workers().map("a", chores.scaled, Table(1), [2], journal=False) == [(2, float("inf"))]


def test_other_processes_take_a_share_and_unpack_the_data_once():
    table = Table(0.1, os.getpid())
    assert table.unpicklable
    with closing(LocalPool(1)) as pool:
        workers = Workers(pool)
        found = [row for stage in "ab" for row in workers.map(stage, chores.located, table, range(400))]
    assert [row[0] for row in found] == [k * 0.1 for k in range(400)] * 2
    assert len({tuple(row[1:]) for row in found}) == 2


@pytest.mark.parametrize(
    ("work", "kind", "message"),
    [(chores.refused_elsewhere, InputError, "no such row"), (chores.fatal_elsewhere, AnalysisError, "ended")],
)
def test_a_workers_failure_reaches_the_caller(work, kind, message):
    with closing(LocalPool(1)) as pool, pytest.raises(kind, match=message):
        Workers(pool).map("a", work, Table(1, os.getpid()), range(1000))


def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with closing(LocalPool(1)) as pool, pytest.raises(AnalysisError, match=r"No space left.*--threads 1"):
        pool.submit(print, pool.deliver(b""))


def test_an_interrupted_run_resumes_even_after_half_a_line(tmp_path):
    path, done = tmp_path / "out" / "journal", []

    def work(stop_at, task):
        if task == stop_at:
            raise KeyboardInterrupt
        done.append(task)
        return task / 7

    for stop_at in (3, 5):
        with pytest.raises(KeyboardInterrupt):
            Workers(journal=Journal(path)).map("a", work, stop_at, range(8))
        path.write_text(path.read_text() + '\n["a", 7, 0.1')
    reports = []
    workers = Workers(journal=Journal(path), progress=lambda *report: reports.append(report))
    assert workers.map("a", work, None, range(8)) == [task / 7 for task in range(8)]
    assert done == list(range(8))
    assert reports == [("a", count, 8) for count in range(5, 9)]
    assert workers.map("b", work, None, [14]) == [2]


# Without a guard for `__main__`, and inside an event loop, as in a notebook.
SCRIPT = """
import asyncio, os, signal, sys
from contextlib import closing
from kinfold.parallel import LocalPool, Workers
from tests.parallel import chores

def strike(stage, done, total):
    if sys.argv[1] == "interrupt" and pool._started:
        os.killpg(0, signal.SIGINT)
    if sys.argv[1] == "kill" and any(os.scandir(pool._scratch.name)):
        os.kill(os.getpid(), signal.SIGKILL)

async def cell():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        Workers(pool, progress=strike).map("a", chores.located, chores.Table(1, os.getpid()), range(1000))
    except KeyboardInterrupt:
        print("interrupted")

with closing(LocalPool(1)) as pool:
    asyncio.run(cell())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_a_stopped_script_leaves_no_traceback_process_or_data(how, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (scratch := tmp_path / "scratch").mkdir()
    settings = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": os.pathsep.join(sys.path)}
    # The pipes close only once the workers have gone too.
    ended = subprocess.run(
        [sys.executable, script, how],
        capture_output=True,
        text=True,
        env=settings,
        start_new_session=True,
        timeout=60,
    )
    assert ended.stdout == ("interrupted\n" if how == "interrupt" else "")
    assert "Traceback" not in ended.stderr
    assert not list(scratch.iterdir())
