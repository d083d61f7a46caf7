"""Which files count, by their writer's log. Tables whose logs we do not read are refused."""

import functools
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import TypeVar
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.errors import InputError
from evaljob.grouping import grouped
from evaljob.inputs.discovery.folders import Folders, ancestors

_STREAM_LOG = "_spark_metadata"
_TABLE_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_ICEBERG_FILE = re.compile(r"(v\d+|\d+-.+)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")
_TABLE_FILES = {
    "a Hive ACID": re.compile(r"/(base_0\d{6}|(delete_)?delta_\d{7}_\d{7})(_v?\d+)?/"),
    "a DuckLake": re.compile(r"/ducklake-[0-9a-f-]{36}[^/]*$"),
}
_NUMBERED = re.compile(r"(.*)(?<!\d)(0\d{2,})-of-(\d{3,})[^/]*")  # Beam, TensorFlow, Hugging Face

Record = TypeVar("Record")


class _Commit(msgspec.Struct):
    added: list[str]
    removed: list[str] = []


class _Streamed(msgspec.Struct):
    path: str


def stale_files(folders: Folders, paths: Collection[str]) -> set[str]:
    """Those of these real paths that do not count."""
    above = sorted({folder for parent in set(map(posixpath.dirname, paths)) for folder in ancestors(parent)})
    found_above = storage.each(above, lambda folder: folders.find(folder, (*_TABLE_LOGS, _STREAM_LOG)))
    stale = set(_stale_on_databricks(folders, paths))
    for log in (log for logs in found_above for log in logs if log.is_folder):
        root = posixpath.dirname(log.path)
        if log.name == _STREAM_LOG:
            kept = _streamed(folders.children(log.path))
            stale |= {path for path in paths if path.startswith(f"{root}/") and posixpath.basename(path) not in kept}
        elif log.name != "metadata" or any(map(_ICEBERG_FILE.fullmatch, folders.peek(log.path))):
            raise _table_error(root, _TABLE_LOGS[log.name])
    for kind, expression in _TABLE_FILES.items():
        if found := next(filter(None, map(expression.search, paths)), None):
            raise _table_error(found.string[: found.start()], kind)
    return stale


@functools.lru_cache(maxsize=8)
def listed_parts(summary: storage.Entry) -> frozenset[str]:
    """The files in the _metadata of a Parquet folder. It may list none, or be another tool's file."""
    content, folder = pa.BufferReader(storage.read(summary.path)), posixpath.dirname(summary.path)
    try:
        footer = pq.read_metadata(content)
    except (pa.ArrowException, OSError):
        return frozenset()
    paths = (footer.row_group(at).column(0).file_path for at in range(footer.num_row_groups))
    return frozenset(posixpath.join(folder, path) for path in paths if path)


def incomplete_series(folders: Folders, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """A file, and its fault, for each series such as train-00000-of-00002 that lacks parts or was written twice."""
    for start, series in grouped(filter(None, map(_NUMBERED.fullmatch, paths)), lambda part: part[1]).items():
        path, count = series[0].string, series[0][3]
        beside = filter(None, (_NUMBERED.fullmatch(one.path) for one in folders.peek(posixpath.dirname(path)).values()))
        present = {part[2] for part in (*series, *beside) if (part[1], part[3]) == (start, count)}
        if others := [part.string for part in series if part[3] != count]:
            yield path, f"and {others[0]} are parts of two writes. Remove the parts of the older one"
        elif len(present) < int(count):
            fix = "Run again when all are written. If these are all that you want, drop -of-N from their names"
            yield path, f"is one of {int(count)} parts, but its folder holds {len(present)}. {fix}"


def _table_error(root: str, kind: str) -> InputError:
    return InputError(
        f"{root} is {kind} table, whose files also hold deleted rows. "
        "Export the current version as plain Parquet, to a folder outside it."
    )


def _stale_on_databricks(folders: Folders, paths: Collection[str]) -> Iterator[str]:
    """Files that a later commit removed, or that their own commit left out, as it does those of a retried task."""
    parents = {folder for folder, name in map(posixpath.split, paths) if name.startswith("part-")}
    logs = [f"{up}/{name}" for up in parents for name in folders.peek(up) if re.fullmatch(r"_committed_\d+", name)]
    commits = dict(zip(logs, storage.each(logs, lambda log: _read(log, _Commit)), strict=True))
    added, removed = set[str](), set[str]()
    for log, records in commits.items():
        added |= {f"{posixpath.dirname(log)}/{name}" for commit in records for name in commit.added}
        removed |= {f"{posixpath.dirname(log)}/{name}" for commit in records for name in commit.removed}
    for path in paths if logs else ():
        own_log = re.sub(r"[^/]*-tid-(\d+)-[^/]*$", r"_committed_\1", path)
        if path in removed or (own_log in commits and path not in added):
            yield path


def _streamed(log: dict[str, storage.Entry]) -> set[str]:
    """The names of the files that a Spark stream has committed. A compact batch repeats all those before it."""
    batches = {int(name.split(".")[0]): log[name].path for name in log if re.fullmatch(r"\d+(\.compact)?", name)}
    first = max((number for number, path in batches.items() if path.endswith(".compact")), default=0)
    files = (file for number, path in batches.items() if number >= first for file in _read(path, _Streamed))
    return {unquote(posixpath.basename(file.path)) for file in files}


def _read(log: str, record: type[Record]) -> list[Record]:
    try:
        return msgspec.json.Decoder(record).decode_lines(storage.read(log).removeprefix(b"v1"))
    except msgspec.DecodeError:
        raise InputError(f"{log}, a list of files, is damaged. Write the data to a new folder.") from None
