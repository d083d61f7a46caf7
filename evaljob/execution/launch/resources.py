"""How many workers there are, and what each needs of a machine."""

import contextlib

from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from evaljob.config import Cluster
from evaljob.errors import InputError

WORKERS = 2  # on machines whose size is unknown here
TASK_MEMORY = 512 * 2**20
HEADROOM = 2**30  # Python, its libraries and Dask's nanny


def worker_count(cluster: Cluster) -> int:
    is_local = cluster.kind in ("threads", "processes")
    return cluster.workers or (max(1, CPU_COUNT // cluster.cores) if is_local else WORKERS)


def workers_of(cluster: Cluster) -> int:
    """How many tasks the cluster is expected to run at once: each worker runs one for each of its cores."""
    return worker_count(cluster) * cluster.cores


def memory_per_task(cluster: Cluster) -> int:
    return TASK_MEMORY if cluster.memory is None else size("cluster.memory", cluster.memory) // cluster.cores


def request(cluster: Cluster) -> int:
    """The bytes to ask of Slurm for one worker."""
    processes = cluster.cores if cluster.kind == "processes" else 1
    return memory_per_task(cluster) * cluster.cores + HEADROOM * processes


def size(key: str, amount: str | int) -> int:
    with contextlib.suppress(ValueError, OverflowError):
        if (count := parse_bytes(amount)) > 0:
            return count
    raise InputError(f'{key} is {amount!r}, which is no size. Write it as in "4GB" or "512MiB".')


def thread_limits(cores: int) -> dict[str, str]:
    """Left alone, each library in each worker would take every core of the machine."""
    names = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys(names, str(cores))
