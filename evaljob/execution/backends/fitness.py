"""Whether a worker on another machine would compute what the driver would."""

import functools
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from evaljob import storage
from evaljob.errors import RunError, counted, examples
from evaljob.results.manifest import versions

# Polars' hash, which deals users to shards, differs between versions.
PACKAGES = ("evaljob", "polars", "pyarrow", "numpy")


@dataclass(frozen=True)
class Needs:
    """What a job asks of its workers."""

    token: str  # new for each job, as a worker remembers the checks that it has passed
    versions: tuple[tuple[str, str], ...]
    paths: tuple[str, ...]


def compare(who: str, theirs: Mapping[str, str | None], ours: Mapping[str, str | None]) -> None:
    def release(found: Mapping[str, str | None], name: str) -> str:
        version = found.get(name) or "missing"
        return ".".join(version.split(".")[:2]) if name == "python" else version

    if odd := [name for name in ("python", *PACKAGES) if release(theirs, name) != release(ours, name)]:
        details = "; ".join(f"{name} is {release(theirs, name)} there and {release(ours, name)} here" for name in odd)
        raise RunError(f"{who} runs other versions: {details}. Install the same ones everywhere, and restart it.")


@functools.lru_cache(maxsize=16)
def check(needs: Needs) -> None:
    """Runs on a worker, and costs nothing after the first time."""
    who = f"The worker on {socket.gethostname()}"
    compare(who, versions(), dict(needs.versions))
    fix = "Inputs and cluster.scratch must be on a shared disk, or on S3 with credentials on each worker."
    try:
        unseen = [path for path in needs.paths if storage.stat(path) is None]
    except (OSError, RunError) as error:
        raise RunError(f"{who} cannot reach the files: {error}\n{fix}") from None
    if unseen:
        raise RunError(f"{who} cannot see {counted(len(unseen), 'path')}: {examples(unseen)}. {fix}")
