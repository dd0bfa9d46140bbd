import os
import signal
import socket
import sys
import threading
import time
from contextlib import closing

import pytest

import kinfold
from kinfold.errors import AnalysisError, InputError
from kinfold.parallel import DaskPool, Workers
from kinfold.parallel.parcels import Label, run_batch
from tests.analyses.selection.one_way import MODEL, levels, table
from tests.parallel import chores
from tests.parallel.chores import Table

LOOPBACK = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    """Two worker processes and a scheduler, on the loopback address. They use CPU even while idle."""
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as connected:
        yield connected


def test_every_worker_takes_a_share_and_unpacks_the_data_once(client):
    client.wait_for_workers(2)
    with closing(DaskPool(client.scheduler.address)) as pool:
        found = Workers(pool).map("a", chores.slow, Table(0.1), range(200))
    assert [row[0] for row in found] == [k * 0.1 for k in range(200)]
    assert len({tuple(row[1:]) for row in found}) == len({row[1] for row in found}) == 2


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_lose_no_task(client, victims):
    client.wait_for_workers(2)
    doomed = list(client.run(os.getpid).values())[:victims]

    def kill(stage, done, total):
        while done > 20 and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    with closing(DaskPool(client)) as pool:
        found = Workers(pool, progress=kill).map("a", chores.slow, Table(0.1), range(200))
    assert not doomed
    assert [row[0] for row in found] == [k * 0.1 for k in range(200)]
    assert client.status == "running"


def test_a_tasks_error_reaches_the_caller(client):
    with closing(DaskPool(client)) as pool, pytest.raises(InputError, match="no such row"):
        Workers(pool).map("a", chores.refused_elsewhere, Table(1), range(4))


def test_a_scheduler_that_does_not_answer_gets_one_line(monkeypatch):
    monkeypatch.setattr("kinfold.parallel.cluster.CONNECTING_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=r"^No Dask scheduler answers at tcp[^\n]*$"):
            DaskPool(address)


@pytest.mark.parametrize("given", ["", 3, "nonsense://", "tcp://127.0.0.1:port"])
def test_what_is_no_address_is_refused(given):
    with pytest.raises(InputError, match="tcp://host:8786"):
        DaskPool(given)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"kinfold\[cluster\]"):
        DaskPool("tcp://127.0.0.1:1")


def test_a_worker_with_another_version_refuses():
    with pytest.raises(InputError, match=r"not 0\.0\.1"):
        run_batch(chores.slow, Label("a", "0.0.1"), b"", [1])


def test_a_bootstrap_on_a_cluster_resumes_a_local_one_and_equals_it(client, tmp_path, caplog):
    def interrupt(stage, done, total):
        if done == 5:
            raise KeyboardInterrupt

    given, counts = {"model": MODEL, "data": table(levels()), "replicates": 30, "threads": 1}, []
    with pytest.raises(KeyboardInterrupt):
        kinfold.bootstrap(**given, out=tmp_path, task_progress=interrupt)
    assert "The same command resumes" in caplog.text
    found = kinfold.bootstrap(
        **given, out=tmp_path, cluster=client.scheduler.address, task_progress=lambda *x: counts.append(x[1])
    )
    local = kinfold.bootstrap(**given)
    assert (counts[0], found.to_json()) == (5, local.to_json())
    assert found.draws.equals(local.draws)


def test_a_scheduler_that_falls_silent_is_reported(client, monkeypatch, caplog):
    answered = threading.Event()
    monkeypatch.setattr("kinfold.parallel.cluster.SILENT_SECONDS", -1)
    monkeypatch.setattr(client, "nthreads", lambda: answered.wait() and {})
    with closing(DaskPool(client)) as pool:
        assert pool.room() == pool.room() == 0
    answered.set()
    assert caplog.text.count("has stopped answering") == 1


def test_a_scheduler_without_workers_is_reported_and_so_is_its_loss(caplog):
    from distributed import LocalCluster

    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        closing(DaskPool(cluster.scheduler_address)) as pool,
    ):

        def close_once_reported():
            while "has no workers" not in caplog.text:
                time.sleep(0.01)
            cluster.close()

        threading.Thread(target=close_once_reported, daemon=True).start()
        with pytest.raises(AnalysisError, match="connection to the scheduler was lost"):
            Workers(pool).map("a", chores.slow, Table(1), range(4))
    assert caplog.text.count("has no workers") == 1
