"""Find the cluster: a given address, else the user's client, else processes on this machine."""

import atexit
import threading
from contextlib import ExitStack
from typing import Any

from distributed import Client, Security, futures_of

from pcabench.data.sources.cluster import users_client
from pcabench.data.sources.cluster.jobs import Cluster
from pcabench.data.sources.cluster.local import LocalProcesses
from pcabench.data.sources.cluster.tls import isolate_tls_errors
from pcabench.errors import UnavailableError
from pcabench.runtime.resources import Resources

_CONNECT_SECONDS = 10

_lock = threading.Lock()
_clients: dict[str | None, Client] = {}
_opened = ExitStack()


def connect(resources: Resources, X: Any = None) -> Cluster:
    """A Dask array `X` that was persisted can be read on its own cluster only."""
    if X is not None and (futures := futures_of(X)):
        return Cluster(futures[0].client)
    address, theirs = resources.scheduler, users_client()
    if theirs and address in (None, theirs.scheduler.address):
        return Cluster(theirs)
    with _lock:
        if address not in _clients or _clients[address].status != "running":
            _clients[address] = _client(address) if address else _local_client(resources)
            # Exit handlers run last to first, and Dask's own must not close the client before us.
            atexit.unregister(disconnect)
            atexit.register(disconnect)
        return Cluster(_clients[address])


def disconnect() -> None:
    """Close the clients that pcabench opened, and stop the cluster if it started one."""
    with _lock:
        _clients.clear()
        _opened.close()


def _local_client(resources: Resources) -> Client:
    processes = LocalProcesses(resources)
    _opened.callback(processes.close)
    security = Security(require_encryption=True, **processes.credentials)
    return _client(processes.address, security=security, direct_to_workers=True)


def _client(address: str, **settings: Any) -> Client:
    """Never Dask's default client: the user's other work stays where it was."""
    isolate_tls_errors()
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, **settings)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"No Dask scheduler answers at {address!r}: {error}. "
            "Its address looks like tcp://host:8786."
        ) from error
    _opened.callback(client.close)
    return client
