"""Our engine as a backend. The array's namespace decides where it runs."""

from typing import ClassVar

import numpy as np

from pcabench.backends.device import DeviceBackend
from pcabench.backends.protocol import Backend, Ladder, Options, Problem, Training, tolerances
from pcabench.data.sources.base import Source, source_bytes
from pcabench.data.sources.lazy_rows import source_of
from pcabench.engine.logistic.fit import DEFAULT_GAP, fit_logistic
from pcabench.engine.ops.blas import int8
from pcabench.engine.pca.decompose import DEFAULT_SHORTFALL, decompose
from pcabench.engine.project import predict, projected
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import Array
from pcabench.runtime.budget import KEPT_SHARE, fits

# Rounding to float32 then moves a value by under a ten-thousandth of its column's deviation.
_MOST_DEVIATIONS = 1000


class EngineBackend(Backend):
    """The fits. A subclass says only how rows get to where they are computed on."""

    streams = runs_engine = True
    stand_in = "numpy"

    def ladders(self, problem: Problem) -> list[Ladder]:
        if problem.task == "logistic":
            return [[{"tol": tol} for tol in tolerances(5e-2, DEFAULT_GAP)]]
        return [[{"tol": tol} for tol in (1e-3, DEFAULT_SHORTFALL)]]

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        return decompose(source_of(X), k, resources=self.resources, **options)

    def fit_svd(self, X: Array, k: int, options: Options) -> Decomposition:
        return decompose(source_of(X), k, centre=False, resources=self.resources, **options)

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        scores = projected(source_of(X), fitted)
        return self.keep(scores) if not scores.streamed or self.has_room(scores) else scores

    def has_room(self, source: Source) -> bool:
        """To hold these rows and still work on them."""
        return fits(source_bytes(source), KEPT_SHARE, self.spare_bytes)

    def fit_logistic(self, X: Array, training: Training, options: Options) -> LinearModel:
        if isinstance(X, Source) and X.streamed and not X.remote and training.variances is None:
            X = self.keep(X) if self.has_room(X) else X  # it will be read many times
        return fit_logistic(
            source_of(X).labelled(training.labels, training.weights),
            training.classes,
            training.C,
            start=training.start,
            variances=training.variances,
            resources=self.resources,
            **options,
        )

    def predict(self, X: Array, model: LinearModel, options: Options) -> Array:
        return predict(source_of(X), model)


class NumpyBackend(EngineBackend):
    name = "numpy"
    summary = "pcabench's engine on the CPU"
    modules: ClassVar[tuple[str, ...]] = ("numpy",)

    def load(self) -> dict[str, str]:
        return {"numkong": numkong.__version__} if (numkong := int8.kernel()) else {}

    def upload(self, X: Array) -> Array:
        return X  # the engine casts block by block


class DeviceEngine(EngineBackend, DeviceBackend):
    def upload(self, X: Array) -> Array:
        """Rows that the device has no room for become a source that uploads them on each pass."""
        rows = source_of(X)
        if not rows.place.is_host:
            return X
        if self.place.wide.is_host and not (rows.fits_float32 or _survives_rounding(rows)):
            raise UnsupportedError(
                f"{self.name}'s device has no float64, and float32 would lose the digits of these "
                "rows. Centre and scale the columns first, or use the backend numpy."
            )
        if isinstance(X, Source):
            return self.staged(X).gather() if self.has_room(X) else self.staged(X)
        return self.send(X) if rows.sparse or self.has_room(rows) else self.staged(rows)


def _survives_rounding(rows: Source) -> bool:
    if rows.sparse:
        return True
    some = rows.sample(1024).gather()
    with np.errstate(all="ignore"):  # the fit reports NaN
        size, varies = np.abs(some).max(axis=0), np.ptp(some, axis=0) > 0
        lost = (size > _MOST_DEVIATIONS * some.std(axis=0)) | (size < 1e-30) | (size > 1e38)
    return not np.any(lost & varies & np.isfinite(size))
