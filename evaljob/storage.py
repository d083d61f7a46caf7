"""Files on a disk or on S3, behind one set of calls. A path is absolute, or starts with s3://."""

import contextlib
import functools
import os
import posixpath
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

S3 = "s3://"
_DISK = fs.LocalFileSystem()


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


@functools.cache
def _bucket(name: str) -> fs.FileSystem:
    # Credentials come from each process's own environment, so no task or file ever holds one.
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region and not os.environ.get("AWS_ENDPOINT_URL"):
        region = fs.resolve_s3_region(name)
    return fs.S3FileSystem(region=region)


def _locate(path: str) -> tuple[fs.FileSystem, str]:
    if is_remote(path):
        inner = path.removeprefix(S3).rstrip("/")
        return _bucket(inner.partition("/")[0]), inner
    return _DISK, path


def _entry(info: fs.FileInfo, remote: bool) -> Entry:
    is_folder = info.type == fs.FileType.Directory
    return Entry(S3 * remote + info.path, is_folder, info.size or 0, info.mtime_ns or 0)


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
        with system.open_output_stream(inner, compression=None) as stream:
            stream.write(buffer.getvalue())
        return
    partial = f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}.partial"
    try:
        with system.open_output_stream(partial, compression=None) as stream:
            yield stream
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def write(path: str, content: bytes) -> None:
    with create(path) as stream:
        stream.write(content)


def copy(source: str, target: str) -> None:
    """Copy within one store; S3 does it on the server."""
    system, inner = _locate(source)
    system.copy_file(inner, _locate(target)[1])


def remove_folder(path: str) -> None:
    system, inner = _locate(path)
    system.delete_dir_contents(inner, missing_dir_ok=True)
    if not is_remote(path):
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(path)
