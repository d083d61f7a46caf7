"""Batch scripts, and Slurm's commands."""

import math
import os
import re
import shlex
import subprocess
from typing import NamedTuple

from evaljob import storage
from evaljob.config import Cluster
from evaljob.errors import InputError, RunError
from evaljob.execution.launch import resources

# Slurm refuses each of our options beside these, so ours gives way.
_RIVALS = {"mem": ("mem-per-cpu", "mem-per-gpu"), "cpus-per-task": ("cpus-per-gpu",)}
_UNFIT = ("array", "wait", "wrap", "test-only")  # each would start something other than one job in the background
# Variables that no option overrides: they would multiply the job, block, divert the log, or hide jobs from us.
_HARMFUL = re.compile("SBATCH_(ARRAY_INX|WAIT|ERROR)|SQUEUE_.*|SCANCEL_.*")


class Queued(NamedTuple):
    id: str
    cluster: str  # empty for the local one


def own_options(cluster: Cluster) -> dict[str, str]:
    """Those in cluster.sbatch, by name."""
    if odd := [option for option in cluster.sbatch if not option.startswith("--")]:
        raise InputError(f'cluster.sbatch takes long options, such as "--qos=normal"; got {odd[0]!r}.')
    pairs = (re.split("[= ]", option.removeprefix("--"), maxsplit=1) for option in cluster.sbatch)
    options = {name: "".join(value) for name, *value in pairs}
    if unfit := [name for name in _UNFIT if name in options]:
        raise InputError(f"cluster.sbatch cannot take --{unfit[0]}, as evaljob follows each job itself. Remove it.")
    return options


def job_name(cluster: Cluster) -> str:
    return own_options(cluster).get("job-name", "evaljob")


def log_folder(wanted: str) -> str:
    """Slurm, cron and locks need a disk."""
    return os.path.abspath("evaljob-logs") if storage.is_remote(wanted) else wanted


def script(cluster: Cluster, command: list[str], *, name: str, logs: str, cores: int, memory: int) -> str:
    """One command on one node. It inherits the environment, so no credential is written down."""
    options = {
        "output": f"{logs.replace('%', '%%')}/{name}-%j.log",
        "open-mode": "append",
        "chdir": os.getcwd(),
        "export": "ALL",
        "nodes": "1",
        "ntasks": "1",
        "cpus-per-task": str(cores),
        "mem": f"{math.ceil(memory / 2**20)}M",
        "time": cluster.walltime,
        "partition": cluster.queue,
        "account": cluster.account,
    }
    own = own_options(cluster)
    ours = {key: value for key, value in options.items() if value and own.keys().isdisjoint(_RIVALS.get(key, ()))}
    chosen = ours | own | {"job-name": name}
    directives = [f"--{key}={value}" if value else f"--{key}" for key, value in chosen.items()]
    limits = " ".join(f"{key}={value}" for key, value in resources.thread_limits(cores).items())
    return "\n".join(["#!/bin/sh", *map(_directive, directives), f"export {limits}", f"exec {shlex.join(command)}", ""])


def _directive(option: str) -> str:
    if re.search(r"[\x00-\x1f\\]", option):
        raise InputError(f"Slurm cannot take a line break or a backslash, as in {option!r}.")
    key, equals, value = option.partition("=")
    return f"#SBATCH {key}{equals}{shlex.quote(value) if equals else ''}"


def queue(text: str) -> Queued:
    """Submit a script. Its options are also given as arguments, since only those prevail over SBATCH_* variables."""
    options = [shlex.split(line)[1] for line in text.split("\n") if line.startswith("#SBATCH ")]
    job_id, _, cluster = call("sbatch", "--parsable", *options, text=text).splitlines()[-1].partition(";")
    return Queued(job_id, cluster)


def call(program: str, *words: str, on: str = "", text: str = "") -> str:
    """`on` names another of Slurm's clusters, where an id means another job than here."""
    command = [program, *([f"--clusters={on}"] if on else []), *words]
    env = {name: value for name, value in os.environ.items() if not _HARMFUL.fullmatch(name)}
    try:
        done = subprocess.run(
            command, input=text, env=env, capture_output=True, text=True, errors="replace", timeout=120
        )
    except FileNotFoundError:
        raise RunError(f"{program} is not on the PATH. Run this on a machine that can submit to Slurm.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{program} gave no answer in two minutes. Is Slurm running?") from None
    if done.returncode:
        raise RunError(f"{program} failed: {done.stderr.strip()}")
    return done.stdout.strip()
