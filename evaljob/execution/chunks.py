"""Scratch files that many tasks each read a part of: frames as Arrow streams, and then the offsets of them all."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise

import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.kernels.arrays import stacked


@contextlib.contextmanager
def writing(path: str) -> Iterator[Callable[[pl.DataFrame], None]]:
    """A function that appends a frame. One without rows comes back without columns."""
    offsets = [0]

    def append(frame: pl.DataFrame) -> None:
        if frame.height and frame.width:
            frame.write_ipc_stream(file)
        offsets.append(file.tell())

    with storage.create(path) as file:
        yield append
        file.write(struct.pack(f"<{len(offsets)}q", *offsets))


def read(file: pa.NativeFile, from_end: int, count: int) -> list[pl.DataFrame]:
    """`count` frames, starting with the one that is `from_end` before the end: 1 is the last."""
    offsets = struct.unpack(f"<{count + 1}q", file.read_at(8 * (count + 1), file.size() - 8 * (from_end + 1)))
    file.seek(offsets[0])
    streams = file.read_buffer(offsets[-1] - offsets[0])
    return [_frame(streams[start - offsets[0] : end - offsets[0]]) for start, end in pairwise(offsets)]


def _frame(stream: pa.Buffer) -> pl.DataFrame:
    """Batch by batch, which copies nothing."""
    return stacked(map(pl.DataFrame, pa.ipc.open_stream(stream))) if stream.size else pl.DataFrame()
