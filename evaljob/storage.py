"""Files on a disk or on S3, behind one set of calls. A path is absolute, or starts with s3://."""

import contextlib
import errno
import functools
import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from evaljob.errors import InputError

S3 = "s3://"
PARTIAL = ".partial"  # ends the name of a file that is being written
START = "/./"  # in an input's path: the folders before it name nothing
_REQUESTS = 16  # to an object store, at once
_DISK = fs.LocalFileSystem()

Found = TypeVar("Found")


@dataclass(frozen=True)
class Entry:
    path: str
    is_folder: bool
    size: int
    modified_ns: int

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def is_remote(path: str) -> bool:
    return path.startswith(S3)


def anchored(path: str, folder: str) -> str:
    """An input's path on a disk, made absolute. START sets it off from key=value folders that it did not spell."""
    if os.path.isabs(path):
        above, start, own = path.partition(START)
        if start:
            return anchored(own, above or "/")
        return Path(os.path.abspath(path)).as_posix()
    whole = Path(os.path.abspath(os.path.join(folder, path)))
    base = next((parent for parent in whole.parents if Path(os.path.abspath(folder)).is_relative_to(parent)), None)
    if base is None or "=" not in str(base):
        return whole.as_posix()
    return base.as_posix() + START + whole.relative_to(base).as_posix()


@functools.cache
def _bucket(name: str, endpoint: str | None) -> fs.FileSystem:
    # Credentials come from each process's own environment, so no task or file ever holds one.
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(name))
    # A delayed open sends a small file in one request instead of three.
    return fs.S3FileSystem(region=region, endpoint_override=endpoint, allow_delayed_open=True)


def refuse_undecodable(path: str) -> None:
    """Python stands in surrogates for bytes that are not UTF-8. Arrow and Polars open no such path."""
    if re.search("[\\ud800-\\udfff]", path):
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise InputError(f"The path {shown} is not UTF-8. Rename the file or folder that shows a \\x.")


@contextlib.contextmanager
def unless_denied() -> Iterator[None]:
    """Pass over a lack of rights, but no other failure."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, PermissionError) and "ACCESS_DENIED" not in str(error):
            raise


def _locate(path: str) -> tuple[fs.FileSystem, str]:
    refuse_undecodable(path)
    if is_remote(path):
        inner = path.removeprefix(S3).rstrip("/")
        return _bucket(inner.partition("/")[0], os.environ.get("AWS_ENDPOINT_URL") or None), inner
    return _DISK, path


def _entry(info: fs.FileInfo, remote: bool) -> Entry:
    is_folder = info.type == fs.FileType.Directory
    modified = info.mtime_ns or 0
    if remote:
        modified -= modified % 10**9  # a listing may give milliseconds, but a look at one object never does
    return Entry(S3 * remote + info.path, is_folder, info.size or 0, modified)


def stat(path: str) -> Entry | None:
    system, inner = _locate(path)
    info = system.get_file_info(inner)
    return None if info.type == fs.FileType.NotFound else _entry(info, is_remote(path))


def entries(folder: str, *, recursive: bool = False) -> list[Entry]:
    """What a folder holds, sorted by path; nothing if it is absent."""
    system, inner = _locate(folder)
    infos = system.get_file_info(fs.FileSelector(inner, recursive=recursive, allow_not_found=True))
    return sorted((_entry(info, is_remote(folder)) for info in infos), key=lambda entry: entry.path)


def make_folder(path: str) -> None:
    if not is_remote(path):
        os.makedirs(path, exist_ok=True)


def open_file(path: str) -> pa.NativeFile:
    """A file for random access. On a disk it is mapped, so reading copies nothing."""
    system, inner = _locate(path)
    return system.open_input_file(inner) if is_remote(path) else pa.memory_map(path)


def each(paths: Sequence[str], function: Callable[[str], Found]) -> list[Found]:
    """`function` of each path. On S3 the time goes in waiting, so several are asked for at once."""
    if not any(map(is_remote, paths)):
        return [function(path) for path in paths]
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(function, paths))


def read_each(paths: Sequence[str], reader: Callable[[pa.NativeFile], Found]) -> list[Found]:
    """What `reader` finds in each file."""

    def read_one(path: str) -> Found:
        with open_file(path) as file:
            return reader(file)

    return each(paths, read_one)


def read(path: str) -> bytes:
    system, inner = _locate(path)
    with system.open_input_file(inner) as file:
        return bytes(file.read())


@contextlib.contextmanager
def create(path: str) -> Iterator[pa.NativeFile]:
    """A stream to a file that appears whole or not at all. Its folder must exist."""
    system, inner = _locate(path)
    if is_remote(path):
        # An S3 stream publishes whatever it holds when it closes, also after an error.
        buffer = pa.BufferOutputStream()
        yield buffer
        # Signals reach the main thread alone: there, Ctrl-C between open and write would publish an empty file.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_upload, system, inner, buffer.getvalue()).result()
        return
    with draft_of(path) as partial, system.open_output_stream(partial, compression=None) as stream:
        yield stream


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """A name to write under on a disk. It takes the place of `path` if nothing goes wrong."""
    partial = f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}{PARTIAL}"
    try:
        yield partial
        os.replace(partial, path)
    except Exception as error:
        # Polars reports a full disk as a fault in the file's format, and Arrow does not say which disk.
        if found := re.search(r"\[errno (\d+)\]", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), path) from None
        raise
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def _upload(system: fs.FileSystem, inner: str, content: pa.Buffer) -> None:
    with system.open_output_stream(inner, compression=None) as stream:
        stream.write(content)


def write(path: str, content: bytes) -> None:
    with create(path) as stream:
        stream.write(content)


def copy(source: str, target: str) -> None:
    """Copy a file that never changes within one store, whole or not at all. S3 does it on the server."""
    system, inner = _locate(source)
    if is_remote(source):
        system.copy_file(inner, _locate(target)[1])
        return
    with draft_of(target) as partial:
        try:
            os.link(source, partial)  # takes no time and no room
        except OSError:
            system.copy_file(source, partial)


def flush(path: str) -> None:
    """Wait until the disk holds a file, or a folder's names."""
    if os.name != "posix":  # Windows opens no folder, and flushes only what is open for writing
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a file system that cannot do it, as some shares cannot for folders
            raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(descriptor)


def remove_folder(path: str, last: str | None = None) -> None:
    """On a disk, the file named `last` outlives the others. S3 removes a thousand in one request."""
    system, inner = _locate(path)
    for entry in entries(path) if last and not is_remote(path) else ():
        if entry.name != last:
            with contextlib.suppress(FileNotFoundError):
                (system.delete_dir if entry.is_folder else os.remove)(entry.path)
    with contextlib.suppress(FileNotFoundError):
        system.delete_dir(inner)
