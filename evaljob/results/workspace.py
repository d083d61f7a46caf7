"""Where an attempt at a run keeps its files, and how a later attempt reuses or clears them.

Each attempt writes only to folders of its own, so two at once need no lock. It leaves a lease in them, which tells the
others whether it is still alive.
"""

import contextlib
import datetime
import os
import pickle
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import psutil

from evaljob import storage
from evaljob.errors import InputError
from evaljob.results.runs import RUN_ID, is_whole, per_user_part

_BEAT, _STALE = 30, 3600  # seconds: how often a lease is renewed, and when it has lapsed


@dataclass(frozen=True)
class Checkpoint:
    """The files of one shard. `marker` is written last, and says that the others are whole."""

    number: int
    per_user: str
    value_counts: str
    score_counts: str  # these two only for roc_auc and pr_auc
    way_back: str
    marker: str

    def save(self, outcome: object) -> None:
        storage.write(self.marker, pickle.dumps((self._sizes(), outcome), pickle.HIGHEST_PROTOCOL))

    def load(self) -> Any:
        return pickle.loads(storage.read(self.marker))[1]

    def adopt(self, other: "Checkpoint") -> bool:
        """Take over another attempt's shard, unless that attempt removes it meanwhile or a power cut damaged it."""
        try:
            if pickle.loads(storage.read(other.marker))[0] != (sizes := other._sizes()):
                return False
            for theirs, ours, size in zip(other._files, self._files, sizes, strict=True):
                if size is not None:
                    storage.copy(theirs, ours)
            storage.copy(other.marker, self.marker)
        except (OSError, EOFError, pickle.UnpicklingError):
            return False
        return True

    @property
    def _files(self) -> tuple[str, ...]:
        return self.per_user, self.value_counts, self.score_counts, self.way_back

    def _sizes(self) -> list[int | None]:
        return [entry.size if (entry := storage.stat(path)) else None for path in self._files]


class _Lease(msgspec.Struct):
    output: str
    machine: str
    pid: int | None  # None once the attempt has given up
    started: int | None
    time: float


@dataclass(frozen=True)
class Workspace:
    output: str
    scratch_root: str
    run_id: str

    @property
    def folders(self) -> list[str]:
        return list(dict.fromkeys([self.scratch, f"{self.output}/_work/{self.run_id}"]))

    @property
    def scratch(self) -> str:
        return f"{self.scratch_root}/{self.run_id}"

    @property
    def staging(self) -> str:
        """The run as it will be published. It lies in the output, so that publishing moves no data."""
        return f"{self.output}/_work/{self.run_id}/run"

    @property
    def published(self) -> str:
        return f"{self.output}/runs/{self.run_id}"

    def checkpoint(self, key: str, number: int) -> Checkpoint:
        """`key` stands for the job, its inputs and its shards."""
        counts, scores, back = (f"{self.scratch}/{name}-{number}" for name in ("value-counts", "scores", "way-back"))
        marker = f"{self.scratch}/{key}-{number}.done"
        return Checkpoint(number, per_user_part(self.staging, number), counts, scores, back, marker)

    def others(self) -> list["Workspace"]:
        found = (entry for root in {self.scratch_root, f"{self.output}/_work"} for entry in storage.entries(root))
        names = {entry.name for entry in found if RUN_ID.fullmatch(entry.name)} - {self.run_id}
        return [Workspace(self.output, self.scratch_root, name) for name in sorted(names)]

    def reusable(self, key: str) -> dict[int, Checkpoint]:
        """The shards that other attempts at the same work have finished."""
        found = {}
        for other in self.others():
            with contextlib.suppress(OSError):  # its owner may be removing it
                # Loading a marker can run code, and anyone may make a folder in a shared scratch.
                for entry in storage.entries(other.scratch) if other._owner() == self._owner() else ():
                    if match := re.fullmatch(rf"{key}-(\d+)\.done", entry.name):
                        found[int(match[1])] = other.checkpoint(key, int(match[1]))
        return found

    def _owner(self) -> int | None:
        return None if storage.is_remote(self.scratch) else os.lstat(self.scratch).st_uid

    def clear_abandoned(self) -> None:
        for other in self.others():
            with contextlib.suppress(OSError):  # another attempt may be clearing it too
                if other._is_abandoned():
                    other.remove()

    def _is_abandoned(self) -> bool:
        """Whether its attempt has ended: by its process on this machine, else by the age of its lease."""
        leases = []
        for folder in self.folders:
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                leases.append(msgspec.json.decode(storage.read(f"{folder}/lease"), type=_Lease))
        if not leases:  # it may be just starting
            started = datetime.datetime.strptime(self.run_id.split("_")[1], "%Y%m%dT%H%M%S%f%z")
            return time.time() - started.timestamp() > _STALE
        lease = max(leases, key=lambda lease: lease.time)
        if lease.output != self.output and storage.stat(self.folders[-1]) is None:
            return False  # another job shares this scratch
        if lease.pid is None:
            return True
        if lease.machine == _machine():
            return _started(lease.pid) != lease.started
        return time.time() - lease.time > _STALE

    def renew_lease(self, *, released: bool = False) -> None:
        lease = _Lease(self.output, _machine(), None if released else os.getpid(), _started(os.getpid()), time.time())
        for folder in self.folders:
            storage.write(f"{folder}/lease", msgspec.json.encode(lease))

    def remove(self) -> None:
        if storage.is_remote(self.output) and not is_whole(self.published):
            storage.remove_folder(self.published)
        for folder in self.folders:
            storage.remove_folder(folder, last="lease")  # what a kill leaves must still show as abandoned
        with contextlib.suppress(OSError):
            os.rmdir(f"{self.output}/_work")


def _machine() -> str:
    """Process ids mean the same only within one host and container."""
    with contextlib.suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _started(pid: int) -> int | None:
    """Hundredths of a second from boot to the start of a live process, which tells it from a later one with its id."""
    with contextlib.suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round(float(process.create_time() - psutil.boot_time()) * 100)
    return None


def new_workspace(output: str, scratch: str | None, date: datetime.date) -> Workspace:
    run_id = f"{date}_{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S%f}Z_{uuid.uuid4().hex[:6]}"
    return Workspace(output, scratch or f"{output}/_work", run_id)


@contextlib.contextmanager
def occupied(workspace: Workspace) -> Iterator[None]:
    """Keep the workspace's lease fresh. After a failure that a rerun may not meet, its finished shards stay."""
    for folder in (f"{workspace.staging}/per_user", workspace.scratch):
        try:
            storage.make_folder(folder)
        except FileNotFoundError:  # a finishing attempt has just removed the empty parent
            storage.make_folder(folder)
    workspace.renew_lease()
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(_BEAT):
            with contextlib.suppress(OSError):
                workspace.renew_lease()

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    is_resumable = False
    try:
        yield
    except BaseException as error:
        is_resumable = not isinstance(error, InputError)
        raise
    finally:
        stopped.set()
        heart.join()
        with contextlib.suppress(OSError):
            workspace.renew_lease(released=True) if is_resumable else workspace.remove()
