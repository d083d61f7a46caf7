"""The nightly entry for cron or systemd. Both start a job with next to no environment."""

import datetime
import hashlib
import os
import re
import shlex
import shutil
import time
import zoneinfo
from pathlib import Path

from evaljob import storage
from evaljob.config import Job
from evaljob.errors import InputError
from evaljob.execution.launch import sbatch
from evaljob.execution.launch.submit import command

# Settings that say where things are. None is a secret.
S3_SETTINGS = (
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_PROFILE",
    "AWS_CA_BUNDLE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_EC2_METADATA_DISABLED",
)
LONGEST_CRON_COMMAND = 998
BUSY = 75


def entry(job_file: str, job: Job, at: str, format: str, overrides: list[str]) -> str:
    """The text to install. `at` is a time of day in UTC."""
    if not (clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", at)):
        raise InputError(f"--at takes a time in UTC as HH:MM, such as 02:00; got {at!r}.")
    on_slurm = job.cluster.kind == "slurm"
    words = [*command("submit", job_file, overrides), "--wait"] if on_slurm else command("run", job_file, overrides)
    environment = _environment(job)
    if odd := [text for text in (*words, *environment.values(), os.getcwd()) if re.search(r"[\x00-\x1f]", text)]:
        raise InputError(f"A schedule cannot hold a line break or a tab, as in {odd[0]!r}.")
    # The output tells apart two jobs whose files have one name.
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(job_file).stem)
    name = f"evaljob-{stem}-{hashlib.sha256(job.output.encode()).hexdigest()[:6]}"
    write = {"cron": _cron, "systemd": _systemd}[format]
    return write(name, job, datetime.time(int(clock[1]), int(clock[2])), words, environment)


def _environment(job: Job) -> dict[str, str]:
    paths = [job.output, job.cluster.scratch or "", *(path for one in job.inputs.values() for path in one.paths)]
    names = ["PYTHONPATH"]
    if any(map(storage.is_remote, paths)):
        names += S3_SETTINGS
    environment = {}
    if job.cluster.kind == "slurm":
        names += ["SLURM_CONF", "SLURM_CLUSTERS", *(name for name in os.environ if name.startswith("SBATCH_"))]
        folders = [os.path.dirname(os.path.abspath(found))] if (found := shutil.which("sbatch")) else []
        environment["PATH"] = ":".join(dict.fromkeys([*folders, "/usr/bin", "/bin"]))
    if "AWS_ENDPOINT_URL" in names and "@" in os.environ.get("AWS_ENDPOINT_URL", ""):
        raise InputError("AWS_ENDPOINT_URL holds a credential. Keep those in ~/.aws/credentials.")
    return environment | {name: os.environ[name] for name in names if os.environ.get(name)}


def _cron(name: str, job: Job, at: datetime.time, words: list[str], environment: dict[str, str]) -> str:
    """One line that logs, and skips a night while the last is still running. Cron mails only what a failure echoes."""
    if not (flock := shutil.which("flock")):
        raise InputError("The cron entry needs `flock`, from util-linux, to keep runs from overlapping. Install it.")
    logs = sbatch.log_folder(f"{job.output}/logs")
    settings = "".join(f"{key}={shlex.quote(value)} " for key, value in environment.items())
    line = (
        f'L={shlex.quote(f"{logs}/{name}")}; /bin/mkdir -p "${{L%/*}}" && cd {shlex.quote(os.getcwd())} && '
        f'{settings}{shlex.quote(flock)} -n -E {BUSY} "$L.lock" {shlex.join(words)} >>"$L.log" 2>&1 '
        '|| { S=$?; echo "evaljob ended with status $S; see $L.log"; exit $S; }'
    )
    when, note = f"{at.minute} {at.hour} * * *", "this machine's clock is on UTC"
    if not _clock_is_utc():
        # Not every cron knows CRON_TZ, and every zone is whole quarters of an hour from UTC.
        when = ",".join(str(minute) for minute in range(at.minute % 15, 60, 15)) + " * * * *"
        note = "cron keeps local time, so the entry wakes every 15 minutes and looks at UTC"
        line = f"[ $((($(/bin/date +%s) - {at.hour * 3600 + at.minute * 60}) % 86400)) -lt 900 ] || exit 0; {line}"
    if "\\" in line or len(line := line.replace("%", r"\%")) > LONGEST_CRON_COMMAND:
        raise InputError(
            "Cron cannot take this command: it is too long, or holds a backslash. "
            "Move the --set options into the job file, or use --format systemd."
        )
    return f"# {name}: daily at {at:%H:%M} UTC; {note}. Add it with `crontab -e`.\n{when} {line}\n"


def _clock_is_utc() -> bool:
    """Whether both this process and the machine, whose zone cron follows, keep UTC all year."""
    if time.timezone or time.daylight:
        return False
    try:
        with open("/etc/localtime", "rb") as file:
            zone = zoneinfo.ZoneInfo.from_file(file)
    except FileNotFoundError:
        return True
    year = datetime.date.today().year
    return not any(zone.utcoffset(datetime.datetime(year, month, 1)) for month in range(1, 13))


def _systemd(name: str, job: Job, at: datetime.time, words: list[str], environment: dict[str, str]) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("%", "%%") + '"'

    program, *arguments = map(quoted, words)
    settings = "".join(f"Environment={quoted(f'{key}={value}')}\n" for key, value in environment.items())
    return f"""\
# ~/.config/systemd/user/{name}.service
[Unit]
Description=Nightly evaluation {name}

[Service]
# systemd never starts a service that is still running.
Type=oneshot
WorkingDirectory={os.getcwd().replace("%", "%%")}
{settings}ExecStart={program} {" ".join(arguments).replace("$", "$$")}

# ~/.config/systemd/user/{name}.timer
# Then: systemctl --user enable --now {name}.timer && loginctl enable-linger
[Unit]
Description=Start {name} daily

[Timer]
OnCalendar=*-*-* {at:%H:%M}:00 UTC
Persistent=true

[Install]
WantedBy=timers.target
"""
