"""Whole processes, timed in turn within one run."""

import functools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
PEER_PACKAGES = {
    "rectools": ["rectools", "pyarrow<20"],
    "pytrec_eval": ["pytrec-eval-terrier", "polars"],
    "replay": ["replay-rec"],
    "ranx": ["ranx", "pyarrow"],
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gib: float
    output: str


def measure(command, cores=None) -> Timing:
    """The peak is that of the largest process, and counts the pages of files that it maps."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        pin = cores and functools.partial(os.sched_setaffinity, 0, cores)
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, preexec_fn=pin)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Timing(seconds, usage.ru_maxrss / 2**20, output.read())


def script(name, *arguments, python=sys.executable):
    return lambda: measure([python, HERE / name, *arguments])


def evaljob(folder, *settings, job="job.toml", cores=None):
    def run():
        shutil.rmtree(folder / "results", ignore_errors=True)  # or the run would be found unchanged
        overrides = [part for setting in settings for part in ("--set", setting)]
        return measure([sys.executable, "-m", "evaljob", "run", folder / job, *overrides], cores)

    return run


def medians(repeats, *contenders) -> list[Timing]:
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [
        Timing(statistics.median(one.seconds for one in own), max(one.peak_gib for one in own), own[-1].output)
        for own in zip(*rounds, strict=True)
    ]


def peer_python(name) -> Path:
    """Each published library has an environment of its own, as their pins conflict."""
    folder = HERE.parents[1] / ".tools" / "peers" / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PEER_PACKAGES[name]], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"
