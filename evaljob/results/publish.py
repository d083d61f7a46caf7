"""Making a finished run visible, whole or not at all."""

import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import msgspec
import polars as pl
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.errors import RunError
from evaljob.results import runs
from evaljob.results.manifest import Manifest
from evaljob.results.workspace import Workspace

_AT_ONCE = 8  # files


def publish(workspace: Workspace, tables: dict[str, pl.DataFrame], manifest: Manifest, report: str | None) -> None:
    staging, target = workspace.staging, workspace.published
    _check_parts(f"{staging}/per_user", manifest.tasks.computed + manifest.tasks.reused)
    for name, table in tables.items():
        with storage.create(f"{staging}/{name}.parquet") as file:
            pq.write_table(table.to_arrow(), file, compression="zstd", write_page_checksum=True)
    storage.write(f"{staging}/manifest.json", json.dumps(msgspec.to_builtins(manifest), indent=2).encode())
    if report is not None:
        storage.write(f"{staging}/report.html", report.encode())
    (_copy_to_store if storage.is_remote(target) else _move_on_disk)(staging, target)


def _copy_to_store(staging: str, target: str) -> None:
    """An object store cannot rename a folder; there the summary comes last, and marks the run whole."""
    summary = f"{staging}/summary.parquet"
    files = {entry.path for entry in storage.entries(staging, recursive=True) if not entry.is_folder}
    for paths in (list(files - {summary}), [summary]):
        storage.each(paths, lambda path: storage.copy(path, target + path.removeprefix(staging)))


def _move_on_disk(staging: str, target: str) -> None:
    """Dataset first: a disk may store a new name before them, and a power cut would leave a run of empty files."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(storage.flush, [staging, *(entry.path for entry in storage.entries(staging, recursive=True))]))
    storage.make_folder(parent := os.path.dirname(target))
    os.rename(staging, target)
    storage.flush(parent)


def _check_parts(folder: str, expected: int) -> None:
    parts = 0
    for entry in storage.entries(folder):
        if entry.name.endswith(storage.PARTIAL):  # left by a worker that died
            with contextlib.suppress(FileNotFoundError):
                os.remove(entry.path)
        parts += entry.name.endswith(".parquet")
    if parts < expected:
        raise RunError(f"Files were removed from {folder} during the run. Nothing was published. Run again.")


def link_latest(output: str) -> None:
    """Point `latest` at the newest run of the newest date. A disk without links goes without."""
    if storage.is_remote(output):
        return
    link = f"{output}/latest"
    with contextlib.suppress(OSError):
        # Again after each change, as another run may have been published meanwhile.
        while os.path.realpath(link) != os.path.realpath(newest := runs.latest(output)):
            with storage.draft_of(link) as draft:
                os.symlink(os.path.relpath(newest, output), draft)
            storage.flush(output)
