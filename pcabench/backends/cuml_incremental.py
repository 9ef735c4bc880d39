"""cuML's IncrementalPCA, for rows that are streamed or do not fit the card.

Its `fit` would upload all rows, so the loop over `partial_fit` is ours, and so is the projection.
"""

from collections.abc import Iterator
from typing import Any

from pcabench.backends import cuml_rules
from pcabench.backends.cuml import CumlDevice, call, pool_memory
from pcabench.backends.engine import DeviceEngine
from pcabench.backends.fitted import decomposition_of
from pcabench.backends.protocol import Ladder, Options, Problem, Training
from pcabench.data.sources.base import Source, itself
from pcabench.data.sources.lazy_rows import source_of
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import Array


class CumlIncrementalBackend(DeviceEngine, CumlDevice):
    name = "cuml-incremental"
    summary = "cuML's IncrementalPCA on the GPU, a batch at a time"
    tasks = ("pca",)
    runs_engine = False
    stand_in = ""
    modules = CumlDevice.modules

    def ladders(self, problem: Problem) -> list[Ladder]:
        return cuml_rules.incremental_ladders()

    def accurate(self, problem: Problem) -> Options:
        return cuml_rules.incremental_ladders()[0][-1]

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        import cuml

        pool_memory()
        return fit_in_batches(cuml.IncrementalPCA, source_of(X), k, options)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        raise self.lacks("svd")

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        raise self.lacks("logistic")


def fit_in_batches(kind: Any, source: Source, k: int, options: Options) -> Decomposition:
    """One pass, with a class that has the interface of scikit-learn's IncrementalPCA."""
    if source.sparse:
        raise UnsupportedError("cuML's IncrementalPCA is run on dense data only.")
    arguments = cuml_rules.incremental_arguments(Problem("pca", *source.shape, k), options)
    estimator, dtype = kind(**arguments), source.place.work_dtype(source.dtype)
    for batch in _batches(source, arguments["batch_size"]):
        call(estimator.partial_fit, options, source.place.cast(batch, dtype))
    return decomposition_of(estimator, "incremental", centred=True).head(k)


def _batches(source: Source, rows: int) -> Iterator[Array]:
    """Of so many rows each but the last, however the source cuts its blocks."""
    parts, held = [], 0
    for block in source.scan(itself):
        rest = block.X
        while rest.shape[0]:
            part, rest = rest[: rows - held], rest[rows - held :]
            parts.append(part)
            if (held := held + part.shape[0]) == rows:
                yield source.place.xp.concat(parts)
                parts, held = [], 0
    if parts:
        yield source.place.xp.concat(parts)
