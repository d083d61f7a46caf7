"""A running Dask cluster."""

import os
import signal
import time

import pytest
from distributed import Client, Security
from execution.graphs import fan, run

from evaljob.config import Cluster
from evaljob.errors import InputError, RunError
from evaljob.execution.backends import connect

slow = pytest.mark.slow


def reach(dask_cluster, visible=(), **settings):
    return connect(Cluster(**dask_cluster.settings | settings), visible=visible, logs="")


@slow
def test_values_progress_and_errors(dask_cluster):
    def refuse(i):
        raise InputError("bad rows")

    dask_cluster.add_worker()
    graph, keys = fan(lambda i: time.sleep(0.2) or i, 5)
    done = {}
    with reach(dask_cluster, address=dask_cluster.address.removeprefix("tls://")) as backend:
        assert backend.workers == 1
        assert backend.compute(graph, keys, lambda key: done.update({key: time.monotonic()})) == [[0, 1, 2, 3, 4]]
        assert done.keys() == graph.keys()
        assert max(done.values()) - min(done.values()) > 0.4
        with pytest.raises(InputError, match=r"^bad rows$"):
            run(backend, refuse, 3)


@slow
def test_the_callers_client_stays_open_and_holds_nothing(dask_cluster):
    dask_cluster.add_worker()
    files = dask_cluster.settings
    security = Security(
        tls_ca_file=files["tls_ca_file"], tls_client_cert=files["tls_cert"], tls_client_key=files["tls_key"]
    )
    with Client(dask_cluster.address, security=security, set_as_default=False) as client:
        with connect(Cluster(), client=client, visible=[], logs="") as backend:
            assert run(backend, str, 2) == ["0", "1"]
        assert client.submit(abs, -1).result() == 1
        assert not [key for key in client.who_has() if isinstance(key, tuple)]


@slow
def test_workers_that_never_start_or_all_die(dask_cluster):
    with pytest.raises(RunError, match="No worker started within 1 seconds"), reach(dask_cluster, timeout=1):
        pass
    dask_cluster.add_worker()
    with reach(dask_cluster, timeout=2) as backend, pytest.raises(RunError, match="All workers died"):
        run(backend, lambda i: os.kill(os.getpid(), signal.SIGKILL), 1)


@slow
def test_a_scheduler_that_dies_or_is_absent(dask_cluster):
    dask_cluster.add_worker()
    pid = dask_cluster.scheduler.pid
    with reach(dask_cluster, timeout=2) as backend, pytest.raises(RunError, match="was lost"):
        run(backend, lambda i: os.kill(pid, signal.SIGKILL), 1)
    with pytest.raises(RunError, match="Cannot connect"), reach(dask_cluster, timeout=1):
        pass


@slow
def test_a_client_without_the_keys_is_turned_away(dask_cluster):
    bare = dict.fromkeys(["tls_ca_file", "tls_cert", "tls_key"])
    with pytest.raises(RunError, match="Cannot connect"), reach(dask_cluster, timeout=1, **bare):
        pass


@slow
def test_files_that_a_worker_cannot_see(dask_cluster, tmp_path):
    dask_cluster.add_worker()
    with (
        pytest.raises(RunError, match=r"cannot see 1 path: .*elsewhere"),
        reach(dask_cluster, [str(tmp_path), str(tmp_path / "elsewhere")]),
    ):
        pass


@slow
def test_another_version_is_refused_also_on_a_worker_that_joins_late(dask_cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import polars; polars.__version__ = '1.0.0'")
    first = dask_cluster.add_worker()
    with reach(dask_cluster) as backend:
        dask_cluster.add_worker(PYTHONPATH=str(tmp_path))
        first.kill()
        with pytest.raises(RunError, match=r"polars is 1\.0\.0 there"):
            run(backend, str, 1)
    with pytest.raises(RunError, match=r"polars is 1\.0\.0 there"), reach(dask_cluster):
        pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs cluster.address"),
        ({"address": "127.0.0.1:1", "tls_key": __file__}, "needs both"),
        ({"address": "127.0.0.1:1", "tls_ca_file": __file__, "tls_cert": "/absent.pem"}, "Cannot read /absent.pem"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message), connect(Cluster(kind="scheduler", **settings), visible=[], logs=""):
        pass
