"""Batch scripts, and Slurm's commands."""

import math
import os
import re
import shlex
import subprocess

from evaljob import storage
from evaljob.errors import InputError, RunError
from evaljob.job import Cluster
from evaljob.launch import resources


def log_folder(wanted: str) -> str:
    """Slurm, cron and locks need a disk."""
    return os.path.abspath("evaljob-logs") if storage.is_remote(wanted) else wanted


def script(cluster: Cluster, command: list[str], *, name: str, logs: str, cores: int, memory: int) -> str:
    """One command on one node. It inherits the environment, so no credential is written down."""
    options = {
        "job-name": name,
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
    if odd := [option for option in cluster.sbatch if not option.startswith("--")]:
        raise InputError(f'cluster.sbatch takes long options, such as "--qos=normal"; got {odd[0]!r}.')
    directives = [*(f"--{key}={value}" for key, value in options.items() if value), *cluster.sbatch]
    limits = " ".join(f"{key}={value}" for key, value in resources.thread_limits(cores).items())
    return "\n".join(["#!/bin/sh", *map(_directive, directives), f"export {limits}", f"exec {shlex.join(command)}", ""])


def _directive(option: str) -> str:
    if re.search(r"[\x00-\x1f\\]", option):
        raise InputError(f"Slurm cannot take a line break or a backslash, as in {option!r}.")
    key, equals, value = option.partition("=")
    return f"#SBATCH {key}{equals}{shlex.quote(value) if equals else ''}"


def queue(text: str) -> str:
    """Submit a script, and return the id of its job."""
    return call("sbatch", "--parsable", text=text).splitlines()[-1].partition(";")[0]


def call(*command: str, text: str = "") -> str:
    try:
        done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace", timeout=120)
    except FileNotFoundError:
        raise RunError(f"{command[0]} is not on the PATH. Run this on a machine that can submit to Slurm.") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} gave no answer in two minutes. Is Slurm running?") from None
    if done.returncode:
        raise RunError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()
