"""A Dask cluster that is already running."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from distributed import Client, Security

from evaljob.config import Cluster
from evaljob.errors import InputError, RunError
from evaljob.execution.backends.remote import Remote

CONNECT_SECONDS = 30


@contextlib.contextmanager
def reach(cluster: Cluster, client: Client | None, visible: Sequence[str]) -> Iterator[Remote]:
    """A client of the caller's is left open."""
    with contextlib.nullcontext(client) if client else contextlib.closing(_client(cluster)) as connected:
        yield Remote(
            connected, visible, timeout=cluster.timeout, advice=lambda: "Start some with `dask worker ADDRESS`."
        )


def _client(cluster: Cluster) -> Client:
    if not cluster.address:
        raise InputError('A cluster of kind "scheduler" needs cluster.address, such as "tls://host:8786".')
    security = _security(cluster)
    address = cluster.address if "://" in cluster.address or not security else f"tls://{cluster.address}"
    try:
        timeout = min(cluster.timeout, CONNECT_SECONDS)
        return Client(address, security=security, timeout=timeout, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise RunError(
            f"Cannot connect to the Dask scheduler at {address}: {error}. "
            "Check that it runs, and cluster.address, tls_ca_file, tls_cert and tls_key."
        ) from None


def _security(cluster: Cluster) -> Security | None:
    files = {name: path for name in ("tls_ca_file", "tls_cert", "tls_key") if (path := getattr(cluster, name))}
    if not files:
        return None  # Dask's own configuration may name them
    if not (cluster.tls_ca_file and cluster.tls_cert):
        raise InputError("TLS needs both cluster.tls_ca_file and cluster.tls_cert.")
    for name, path in files.items():
        if not os.access(path, os.R_OK):
            raise InputError(f"Cannot read {path}, which cluster.{name} names.")
    return Security(
        require_encryption=True,
        tls_ca_file=cluster.tls_ca_file,
        tls_client_cert=cluster.tls_cert,
        tls_client_key=cluster.tls_key,
    )
