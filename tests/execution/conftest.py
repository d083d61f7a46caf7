"""Real servers on 127.0.0.1: Slurm, S3, and a Dask scheduler with TLS."""

import os
import subprocess
import uuid

import pytest
from execution.rig import Dask, Server, slurm_jobs, until


@pytest.fixture(autouse=True)
def _no_cloud(monkeypatch):
    """Whatever the machine's own AWS settings, no test can reach beyond it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def _serve(kind, ports):
    server = Server(kind, ports)
    try:
        server.start()
        yield server
    finally:
        server.close()


@pytest.fixture(scope="session")
def slurm_server():
    yield from _serve("slurm", [0, 1])


@pytest.fixture(scope="session")
def s3_server():
    yield from _serve("s3", [0, 1, 2, 3, 10_000, 10_001, 10_002, 10_003])


@pytest.fixture
def slurm(slurm_server, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm_server.environment["SLURM_CONF"])
    yield
    if left := slurm_jobs():
        subprocess.run(["scancel", *left])
        until(lambda: not slurm_jobs())


@pytest.fixture
def s3(s3_server, _no_cloud, monkeypatch):
    """An empty folder on the server."""
    s3_server.start()
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://evaljob/{uuid.uuid4().hex}"


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler, as yet without workers."""
    cluster = Dask(tmp_path / "dask")
    yield cluster
    cluster.close()
