"""Run graphs of tasks on a cluster, and make again whatever a lost worker held.

Dask recomputes what a task made. It cannot recompute what the client sent, and cancels all that
depends on it, so every held value also keeps the way to make it. Dask's own `retries` cover only
tasks that raise.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, Protocol
from uuid import uuid4

import dask
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker, futures_of

from pcabench import __version__
from pcabench.data.sources.cluster import tasks
from pcabench.errors import UnavailableError

type Graph = dict[Any, Any]

_GONE = "The Dask cluster has gone, or has lost rows that it alone held."
_ATTEMPTS = 5
_WORKER_SECONDS = 60
# Labels and models travel inside a graph by design, so its size is nothing to warn of.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1PB"}
_configuring = threading.Lock()


class Cluster:
    """A client whose scheduler and workers can all run this version of pcabench."""

    def __init__(self, client: Client) -> None:
        self.client = client
        with _connected(self.client):
            self._check_versions()
        self.workers = self._describe()
        self.threads = max(1, sum(worker.threads for worker in self.workers))

    def _check_versions(self) -> None:
        """Asks through the standard library, which a process without pcabench can load too."""
        client, ask = self.client, (resolve_name, "pcabench:__version__")
        try:
            found = {"scheduler": client.run_on_scheduler(*ask)}
        except ImportError as error:
            found = {"scheduler": error}
        if not client.nthreads():
            try:  # a task makes an adaptive cluster grow
                client.submit(int, pure=False).result(_WORKER_SECONDS)
            except TimeoutError:
                raise UnavailableError(
                    f"The Dask scheduler at {client.scheduler.address} has no workers."
                ) from None
        found |= {f"worker {at}": v for at, v in client.run(*ask, on_error="return").items()}
        for who, version in found.items():
            if version != __version__ and not isinstance(version, OSError):  # that one is gone
                has = f"pcabench {version}" if isinstance(version, str) else "no pcabench"
                raise UnavailableError(
                    f"The Dask {who} has {has}. "
                    f"Install pcabench {__version__} on the scheduler and on every worker."
                )

    def _describe(self) -> list[tasks.Capacity]:
        with _connected(self.client):
            return list(self.client.run(tasks.capacity, on_error="ignore").values())

    def room(self) -> int:
        """The bytes that the workers now have free."""
        return sum(worker.room for worker in self._describe())

    def start(self, graph: Graph, keys: list[Any]) -> list[Future]:
        with _configuring, dask.config.set(_NO_SIZE_WARNING):
            return self.client.get(graph, keys, sync=False)

    def results(self, plan: Callable[[Graph], list[Any]]) -> list[Any]:
        """The values of the keys that `plan` returns, after it has added their tasks to a graph."""
        for _ in range(_ATTEMPTS):
            graph: Graph = {}
            if self.client.status != "running":
                break
            try:
                return self.client.gather(self.start(graph, plan(graph)))
            except (CancelledError, ScatterError):
                continue
            except KilledWorker as error:
                raise UnavailableError(
                    f"{error.allowed_failures + 1} Dask workers in turn died on the same rows, "
                    "as when they run out of memory. Give them more, or use smaller chunks."
                ) from error
        raise UnavailableError(_GONE)

    def send(self, values: list[Any]) -> list[Future]:
        try:
            return self.client.scatter(values, hash=False)
        except OSError as error:
            raise ScatterError from error


class ScatterError(Exception):
    """A worker went away while it was being sent rows."""


@contextmanager
def _connected(client: Client) -> Iterator[None]:
    if client.status != "running":
        raise UnavailableError(_GONE)
    try:
        yield
    except OSError as error:
        raise UnavailableError(_GONE) from error


def add_task(graph: Graph, function: Callable[..., Any], *arguments: Any) -> str:
    """Dask groups tasks, to estimate their time, by the key less its last part."""
    key = f"pcabench_{function.__name__}-{uuid4().hex}"
    graph[key] = Task(key, function, *arguments)
    return key


class Column(Protocol):
    """One value for each piece of a matrix."""

    def refer(self, graph: Graph, pieces: Sequence[int]) -> list[Any]:
        """Arguments for tasks of `graph` that stand for the values of these pieces."""


class Inline:
    """Small values, which travel with each task."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values

    def refer(self, graph: Graph, pieces: Sequence[int]) -> list[Any]:
        return [self._values[i] for i in pieces]


class Lazy:
    """The chunks of a Dask array, computed again for each pass."""

    def __init__(self, X: Any) -> None:
        chunks = X.to_delayed().ravel()
        self._graph, self._keys = chunks[0].dask, [chunk.key for chunk in chunks]
        self.persisted = {future.key for future in futures_of(X)} >= set(self._keys)

    def keys(self, pieces: Sequence[int], graph: Graph) -> list[Any]:
        keys = [self._keys[i] for i in pieces]
        graph.update(self._graph.cull(set(keys)))
        return keys

    def refer(self, graph: Graph, pieces: Sequence[int]) -> list[Any]:
        return [TaskRef(key) for key in self.keys(pieces, graph)]


class Held:
    """Values that stay in the workers' memory from their first use until this is dropped."""

    def __init__(self, make: Callable[[], list[Future]]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._futures: list[Future] = []

    def refer(self, graph: Graph, pieces: Sequence[int]) -> list[Any]:
        with self._lock:
            if not self._futures or any(future.cancelled() for future in self._futures):
                self._futures = []  # or the old and the new would be held together
                self._futures = self._make()
            return [self._futures[i] for i in pieces]


def computed(cluster: Cluster, plan: Callable[[Graph], list[Any]]) -> Held:
    """Hold the values of the keys that `plan` returns."""

    def make() -> list[Future]:
        graph: Graph = {}
        return cluster.start(graph, plan(graph))

    return Held(make)
