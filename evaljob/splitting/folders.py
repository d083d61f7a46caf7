"""The folders that `evaljob split` writes: which it may replace, and how they appear whole."""

import contextlib
import os
import re
from collections.abc import Iterable

from evaljob import storage
from evaljob.errors import InputError, counted, examples

SIDES = ("train", "truth")
_UNFINISHED = "_temporary"  # Spark's name for it. A job refuses a folder that holds one
_OWN = re.compile(rf"/(fold=[^/]+/)?part-\d+\.evaljob\.parquet|/{_UNFINISHED}/evaljob|.*/\.DS_Store")


def part_path(side: str, fold: str, shard: int) -> str:
    """Its name marks it as ours. A marker file would keep Polars from reading the folder."""
    return f"{side}/{f'fold={fold}/' * bool(fold)}part-{shard:05}.evaljob.parquet"


def refuse_foreign(folder: str, events: Iterable[str]) -> None:
    """Only an earlier split may be replaced. `events` are the paths of the input, and of its files."""
    targets = [f"{folder}/{side}" for side in SIDES]
    for target in targets:
        if (entry := storage.stat(target)) and (not entry.is_folder or os.path.islink(target)):
            raise InputError(f"{target} is a file or a link, and is left alone. Move it, or choose another folder.")
        files = (one.path for one in storage.entries(target, recursive=True) if not one.is_folder)
        if foreign := [path for path in files if not _OWN.fullmatch(path.removeprefix(target))]:
            raise InputError(
                f"{target} holds {counted(len(foreign), 'file')} that `evaljob split` did not write, such as "
                f"{examples(foreign, 1)}. Move them, or choose another folder."
            )
    for path in map(_real, events):
        if any(path.startswith(target) or target.startswith(path) for target in map(_real, targets)):
            raise InputError(f"The split in {folder} would mix with the events in {path}. Choose another folder.")


def _real(path: str) -> str:
    return (path if storage.is_remote(path) else os.path.realpath(path)) + "/"


def publish_sides(staging: str, folder: str) -> None:
    """Both old sides go before a new one comes, so that no reader gets sides of two splits."""
    if not storage.is_remote(folder):
        for entry in storage.entries(staging, recursive=True):
            (os.remove if entry.name.endswith(storage.PARTIAL) else storage.flush)(entry.path)
        for side in SIDES:
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{folder}/{side}", f"{staging}/old-{side}")
        for side in SIDES:
            os.rename(f"{staging}/{side}", f"{folder}/{side}")
        storage.flush(folder)
        return
    for side in SIDES:  # an object store cannot rename, so the folders are marked until they are whole
        storage.remove_folder(f"{folder}/{side}")
        storage.write(f"{folder}/{side}/{_UNFINISHED}/evaljob", b"")
    files = [one.path for one in storage.entries(staging, recursive=True) if not one.is_folder]
    storage.each(files, lambda path: storage.copy(path, folder + path.removeprefix(staging)))
    for side in SIDES:
        storage.remove_folder(f"{folder}/{side}/{_UNFINISHED}")
