"""Starting and watching the servers."""

import contextlib
import json
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
CANNOT = 77


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(*pids):
    """The addresses on which these processes listen."""
    sockets = (one for pid in pids for one in psutil.Process(pid).net_connections())
    return {tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}


def slurm_jobs():
    return subprocess.run(["squeue", "-h", "-o", "%i"], capture_output=True, text=True, check=True).stdout.split()


def _free_port(offsets):
    while True:
        port = random.SystemRandom().randrange(12_000, 22_000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for offset in offsets:
                stack.enter_context(socket.create_server(("127.0.0.1", port + offset)))
            return port


class Server:
    """One of the servers in scripts/, with a folder and ports of its own."""

    def __init__(self, kind, ports):
        self._script = ROOT / "scripts" / f"{kind}-server"
        self._folder = tempfile.mkdtemp(prefix=f"evaljob-{kind}-")
        os.chmod(self._folder, 0o755)  # MUNGE insists
        self._settings = {f"{kind.upper()}_TEST_DIR": self._folder, f"{kind.upper()}_TEST_PORT": str(_free_port(ports))}
        self.environment = {}

    def _call(self, verb):
        done = subprocess.run([self._script, verb], env=os.environ | self._settings, capture_output=True, text=True)
        if done.returncode == CANNOT:
            pytest.skip(done.stderr.strip())
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        if os.name != "posix":
            pytest.skip("The test servers need Linux.")
        if os.environ.get("CI") == "true":
            self._call("install")
        self.environment = dict(shlex.split(line)[1].split("=", 1) for line in self._call("start").splitlines())

    def stop(self):
        self._call("stop")

    def close(self):
        if os.name == "posix":
            self.stop()
        shutil.rmtree(self._folder)


class Dask:
    """`dask scheduler` and `dask worker`, with TLS."""

    def __init__(self, folder):
        from distributed import Security

        folder.mkdir()
        security = Security.temporary()
        cert, key, contact = folder / "cert.pem", folder / "key.pem", folder / "scheduler.json"
        cert.write_text(security.tls_worker_cert)
        key.write_text(security.tls_worker_key)
        self._folder, self._processes = folder, []
        self._options = ["--host=127.0.0.1", "--protocol=tls", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        self._options += [f"--tls-ca-file={cert}", f"--tls-cert={cert}", f"--tls-key={key}"]
        self.scheduler = self._start(["scheduler", "--port=0", f"--scheduler-file={contact}"])
        until(lambda: contact.exists() and contact.read_text().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]
        files = {"tls_ca_file": str(cert), "tls_cert": str(cert), "tls_key": str(key)}
        self.settings = {"kind": "scheduler", "address": self.address, **files}

    def _start(self, words, **environment):
        with (self._folder / f"{len(self._processes)}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", *words, *self._options]
            self._processes.append(subprocess.Popen(command, env=os.environ | environment, stderr=log, stdout=log))
        return self._processes[-1]

    def add_worker(self, **environment):
        log = self._folder / f"{len(self._processes)}.log"
        worker = self._start(["worker", self.address, "--nthreads=1", "--no-nanny"], **environment)
        until(lambda: "Registered to" in log.read_text())
        return worker

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
