"""A data set's vectors on a cluster, so that even the data check reads them there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pcabench.data.sources.base import Source
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.errors import InputError
from pcabench.runtime.arrays import HostArray

_upload: ContextVar[Callable[[Any], Source] | None] = ContextVar("upload", default=None)


class SpreadRows(LazyRows):
    """Indexing it brings rows to the client. Its `source` does not."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, source.dtype)

    def keep(self, rows: HostArray) -> "SpreadRows":
        """Only these ascending rows."""
        return SpreadRows(self.source.select(rows))

    def together(self, rows: HostArray, make: Callable[[HostArray], Any]) -> Callable[..., Any]:
        """Have one worker `make` something of these rows. Returns how to apply functions to it."""
        from pcabench.data.sources.cluster.source import root_of

        return root_of(self.source).select(rows).together(make)


@contextmanager
def loading_onto(upload: Callable[[Any], Source] | None) -> Iterator[None]:
    """Have `load` give .npy files, Parquet files and Dask arrays to a cluster, unread."""
    token = _upload.set(upload)
    try:
        yield
    finally:
        _upload.reset(token)


def loads_onto_cluster() -> bool:
    return _upload.get() is not None


def handed_over(X: Any) -> Any:
    """`X` on the cluster, if that is where data is being loaded."""
    if (upload := _upload.get()) is None:
        return X
    if hasattr(X, "columns"):  # one of them might be the labels
        raise InputError("Give the vectors of a Dask data frame as df[columns].to_dask_array().")
    return SpreadRows(upload(X))
