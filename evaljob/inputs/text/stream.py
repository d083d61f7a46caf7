"""A file as a stream of text."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa

from evaljob import storage
from evaljob.errors import InputError, RunError

BLOCK = 1 << 22  # characters parsed at a time


class _Bytes(io.RawIOBase):
    """Reports a failed read by the file's name. A failed write in the same `with` block is not the file's fault."""

    def __init__(self, path: str) -> None:
        self._path = path
        with self._reading():
            # Not mapped: mapped pages count as the worker's memory, which would then grow with the file.
            file = storage.open_file(path) if storage.is_remote(path) else pa.OSFile(path)
            self._stream = pa.input_stream(file, compression="gzip" if path.lower().endswith(".gz") else None)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        with self._reading():
            return int(self._stream.readinto(buffer))

    def close(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()
        super().close()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Over a network the fault may pass, so a scheduler should try again. Damaged gzip will not mend.
            if storage.is_remote(self._path) and not re.search("zlib|compressed stream", str(error)):
                raise RunError(f"Cannot read {self._path}: {error}") from None
            raise InputError(
                f"{self._path} cannot be read: {error}. If it is cut off or damaged, write or copy it again."
            ) from None


@contextlib.contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """The text without a byte-order mark, and with every line end as \\n."""
    try:
        with io.TextIOWrapper(io.BufferedReader(_Bytes(path), 1 << 20), encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(
            f'{path} is not UTF-8 text, near {near!r}. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet). '
            "A gzipped file's name must end in .gz."
        ) from None


def block(text: TextIO) -> str:
    """The next few megabytes, in whole lines; empty at the end."""
    return text.read(BLOCK) + text.readline()
