"""Folders as one look at an input sees them: each is listed once, and links are known for what they are."""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaljob import storage
from evaljob.storage import Entry

BROKEN = -1  # the size of a link that leads nowhere


def ancestors(path: str) -> list[str]:
    """The path itself, and each folder above it up to the bucket or the root."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) or "/" for depth in range(len(parts), 2 * storage.is_remote(path), -1)]


class Folders:
    def __init__(self) -> None:
        self._children: dict[str, dict[str, Entry]] = {}
        self._real: dict[str, str] = {}

    def children(self, folder: str, *, recursive: bool = False) -> dict[str, Entry]:
        """On S3, `recursive` fetches all that lies below in the same requests."""
        if folder not in self._children:
            found = storage.entries(folder, recursive=recursive) if storage.is_remote(folder) else _on_disk(folder)
            self._children[folder] = {}
            for entry in sorted(found, key=lambda one: (one.is_folder, one.path)):  # an object may have a folder's name
                self._children.setdefault(posixpath.dirname(entry.path), {})[entry.name] = entry
        return self._children[folder]

    def peek(self, folder: str) -> dict[str, Entry]:
        """The children of a folder that the job did not ask for, and so may have no right to list."""
        with storage.unless_denied():
            return self.children(folder)
        return {}

    def stat(self, path: str) -> Entry | None:
        folder, name = posixpath.split(path)
        if folder in self._children and (name in self._children[folder] or storage.is_remote(path)):
            return self._children[folder].get(name)  # a disk is asked again, as it may ignore case
        return storage.stat(path) or (Entry(path, False, BROKEN, 0) if os.path.islink(path) else None)

    def find(self, folder: str, wanted: Iterable[str]) -> list[Entry]:
        """Those of the wanted children that exist and may be seen. It lists no folder, as one may be vast."""
        if folder in self._children:
            return [self._children[folder][name] for name in wanted if name in self._children[folder]]
        with storage.unless_denied():
            return [entry for name in wanted if (entry := storage.stat(posixpath.join(folder, name)))]
        return []

    def real(self, path: str) -> str:
        """The path without links."""
        if storage.is_remote(path):
            return path
        if path not in self._real:
            folder, name = posixpath.split(path)
            is_plain = name and not os.path.islink(path)
            real = posixpath.join(self.real(folder), name) if is_plain else Path(os.path.realpath(path)).as_posix()
            self._real[path] = real
        return self._real[path]

    def is_loop(self, path: str) -> bool:
        """Whether it is a link back to a folder that holds it."""
        return os.path.islink(path) and any(self.real(path) in ancestors(self.real(up)) for up in ancestors(path)[1:])


def _on_disk(folder: str) -> Iterator[Entry]:
    """Arrow's listing hides broken links, and fails on any name that is not UTF-8."""
    for item in list(os.scandir(folder)):
        path = posixpath.join(folder, item.name)
        if item.is_symlink() and not os.path.exists(path):
            yield Entry(path, False, BROKEN, 0)
            continue
        with contextlib.suppress(FileNotFoundError):  # gone since it was listed
            yield Entry(path, item.is_dir(), 0 if item.is_dir() else item.stat().st_size, item.stat().st_mtime_ns)
