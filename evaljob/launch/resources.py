"""What one worker needs of a machine."""

from evaljob.errors import InputError
from evaljob.job import Cluster

WORKERS = 2  # on machines whose size is unknown here
TASK_MEMORY = 512 * 2**20
HEADROOM = 2**30  # Python, its libraries and Dask's nanny


def memory(cluster: Cluster) -> int:
    """The bytes that the running tasks of one worker share."""
    return TASK_MEMORY * cluster.cores if cluster.memory is None else size("cluster.memory", cluster.memory)


def memory_per_task(cluster: Cluster) -> int:
    return memory(cluster) // cluster.cores


def request(cluster: Cluster) -> int:
    """The bytes to ask of Slurm for one worker."""
    return memory(cluster) + HEADROOM


def size(key: str, amount: str | int) -> int:
    from dask.utils import parse_bytes  # slow to import, and most jobs name no size

    try:
        if (count := parse_bytes(amount)) > 0:
            return count
    except (ValueError, OverflowError):
        pass
    raise InputError(f'{key} is {amount!r}, which is no size. Write it as in "4GB" or "512MiB".')


def thread_limits(cores: int) -> dict[str, str]:
    """Left alone, each library in each worker would take every core of the machine."""
    names = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return dict.fromkeys(names, str(cores))
