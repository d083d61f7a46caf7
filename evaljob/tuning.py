"""Settings for a process that is ours alone: the command, or a worker. They must precede NumPy and Polars."""

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

# Each batch frees what the next one needs. By default the allocators hand that back to the kernel at once,
# and faulting it in again takes an eighth of a run.
ENVIRONMENT = {
    "_RJEM_MALLOC_CONF": "oversize_threshold:0,dirty_decay_ms:2000,narenas:1",  # Polars
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # shared with NumPy
    "OPENBLAS_NUM_THREADS": "1",  # tasks already fill the cores, and idle threads spin
}


def tune_process() -> None:
    os.environ.update(ENVIRONMENT | os.environ)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_ARENA_MAX, 1)  # the arenas of threads ignore that threshold


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For imports: they make many objects and no garbage, so looking through those, now or at exit, is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
