"""Our engine over a Dask cluster: the workers hold the rows, and the client solves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pcabench.backends.engine import EngineBackend
from pcabench.backends.protocol import Options, Training
from pcabench.data.sources.base import Source
from pcabench.data.sources.cluster import is_dask, users_client
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.engine.records import LinearModel
from pcabench.runtime.arrays import Array, HostArray, to_host
from pcabench.runtime.resources import SCHEDULER_VARIABLE

if TYPE_CHECKING:
    from pcabench.data.sources.cluster.jobs import Cluster


class DaskBackend(EngineBackend):
    name = "dask"
    summary = "pcabench's engine on a Dask cluster"
    modules = ("dask", "distributed", "numpy")
    extra = "dask"
    remote = True

    _cluster: "Cluster | None" = None

    @property
    def environment(self) -> Mapping[str, str]:  # type: ignore[override]
        """Leads a measuring process to the given scheduler, or to that of the user's client."""
        client = users_client()
        address = self.resources.scheduler or (client and client.scheduler.address)
        return {SCHEDULER_VARIABLE: address} if address else {}

    def cluster(self, X: Array = None) -> "Cluster":
        """The one that holds the Dask array `X`, if any does. Otherwise see `connect`."""
        from pcabench.data.sources.cluster.connect import connect

        self._cluster = connect(self.resources, X)
        return self._cluster

    def load(self) -> dict[str, str]:
        workers = self.cluster().workers
        return {
            "workers": str(len(workers)),
            "worker_threads": str(sum(worker.threads for worker in workers)),
            "gpu_workers": str(sum(worker.gpu for worker in workers)),
        }

    def upload(self, X: Array) -> Array:
        """A source on the cluster. A lazy array is computed once, if the workers can hold it."""
        from pcabench.data.sources.cluster.partition import partition
        from pcabench.data.sources.cluster.source import root_of

        X = X.source if isinstance(X, LazyRows) else X
        if isinstance(X, Source) and X.remote:
            self._cluster = root_of(X).cluster
            return X
        source = partition(X, self.cluster(X if is_dask(X) else None))
        return self._kept_if_room(source) if is_dask(X) else source

    def spare_bytes(self) -> int:
        return (self._cluster or self.cluster()).room()

    def keep(self, source: Source) -> Array:
        from pcabench.data.sources.cluster.source import held

        return held(self.upload(source))

    def _kept_if_room(self, source: Source) -> Source:
        return self.keep(source) if self.has_room(source) else source

    def download(self, x: Array) -> HostArray:
        return to_host(x.gather() if isinstance(x, Source) else x)

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        return super().fit_logistic(self._kept_if_room(self.upload(X)), training, options)
