"""Folds whose rows are sparse, or are made afresh from texts.

All components of sparse rows would be as large as the rows made dense. So there are only the
leading ones, and full width is a classifier on the sparse rows themselves.
"""

import math
from functools import cached_property

import numpy as np

from pcabench.backends.protocol import Backend, Problem, Training
from pcabench.data.dataset import Dataset
from pcabench.engine.project import class_codes
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import InputError
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.budget import fits, need_memory
from pcabench.runtime.threads import ordered_map
from pcabench.selection.folds import Fold, Predictions
from pcabench.selection.logits import codes_and_losses
from pcabench.selection.prepared import Prepared
from pcabench.selection.significance import Metric
from pcabench.selection.validation import FoldMap, Validation

USUAL_COMPONENTS, MOST_COMPONENTS = 512, 4096
_USUAL_AXES_VALUES = 2**26
# The axes of each fold, and the solver's copies of those that it works on.
_BYTES_AN_AXES_VALUE, _WORKING_COPIES = 4, 8
_FOLD_BYTES_A_VALUE = 32


def component_limit(dims: int, asked: tuple[int, ...] | None, keep: tuple[int, ...]) -> int:
    """How many components to find of sparse rows."""
    if (most := max((k for k in (*(asked or ()), *keep) if k < dims), default=1)) > MOST_COMPONENTS:
        raise InputError(f"The limit for sparse rows is {MOST_COMPONENTS:,} components.")
    return most if asked else max(most, min(USUAL_COMPONENTS, _USUAL_AXES_VALUES // dims))


class SparseFold(Fold):
    def __init__(
        self,
        data: Dataset,
        training: HostArray,
        held_out: HostArray,
        backend: Backend,
        most: int,
        full: int,
    ) -> None:
        """`full` is the count that stands for full width. Each fold's vocabulary has its own."""
        self._X, self._full, self._whole = data.X, full, dict[float, LinearModel]()
        most = max(1, min(most, data.X.shape[1] - 1, full - 1))
        super().__init__(data, training, held_out, backend, most)

    def _squared_errors(self, held: Array) -> HostArray:
        assert self.fitted.mean is not None
        rows, mean = self._X[self.held_out].astype(np.float64), self.fitted.mean.astype(np.float64)
        total = rows.multiply(rows).sum() - 2 * np.sum(rows @ mean) + rows.shape[0] * (mean @ mean)
        left = np.maximum(total - np.cumsum([0, *self._held_scores.squares()]), 0)
        return np.append(np.pad(left, (0, self._full - len(left)), "edge"), 0)

    @cached_property
    def _rows(self) -> Array:
        return self._backend.admit(self._X, self.training)

    @property
    def converged(self) -> bool:
        return super().converged and all(model.converged for model in self._whole.values())

    def svd(self) -> Decomposition:
        k, (rows, dims) = len(self.fitted.axes), self._rows.shape
        options = self._backend.accurate(Problem("svd", rows, dims, k, sparse=True))
        return self._backend.fit_svd(self._rows, k, options)

    def model(self, k: int, C: float) -> LinearModel:
        if k < self._full:
            return super().model(k, C)
        if C not in self._whole:
            backend, classes, (rows, dims) = self._backend, len(self.present), self._rows.shape
            start = self._whole.get(max((other for other in self._whole if other < C), default=0))
            training = Training(self._placed_labels, classes, C, start=start)
            options = backend.accurate(Problem("logistic", rows, dims, classes, sparse=True))
            self._whole[C] = backend.fit_logistic(self._rows, training, options)
        return self._whole[C]

    def _logits(self, rows: HostArray, C: float) -> HostArray:
        model = self.model(self._full, C)
        return self._X[rows] @ model.coef.T + model.intercept

    def predict_unreduced(self, rows: HostArray, C: float) -> HostArray:
        return self.present[class_codes(self._logits(rows, C))]

    def predictions(self, k: int, C: float) -> Predictions:
        if k < self._full:
            return super().predictions(k, C)
        logits = self._logits(self.held_out, C)[:, None, :]
        return self._pooled([codes_and_losses(logits, self._y_true)])[0]

    def training_accuracy(self, k: int, C: float) -> float:
        if k < self._full:
            return super().training_accuracy(k, C)
        return float(np.mean(class_codes(self._logits(self.training, C)) == self.labels))


class Folds:
    """Makes the folds of prepared rows, whichever kind they are."""

    def __init__(
        self,
        prepared: Prepared,
        backend: Backend,
        asked: tuple[int, ...] | None,
        keep: tuple[int, ...] = (),
    ) -> None:
        self._prepared, self._backend, X = prepared, backend, prepared.data.X
        self.most = component_limit(X.shape[1], asked, keep) if is_sparse(X) else None
        self.rows: dict[Fold, Array] = {}
        """All rows, as each fold has them."""
        if self.most is not None:
            copies = len(prepared.splits.folds) + _WORKING_COPIES
            size = copies * _BYTES_AN_AXES_VALUE * X.shape[1] * min(self.most, *X.shape)
            purpose = f"Finding {self.most:,} components of {X.shape[1]:,} columns"
            need_memory(size, purpose, "Ask for fewer with --components.")

    def make(self, training: HostArray, held_out: HostArray) -> Fold:
        data, full = self._prepared.rows_for(training), self._prepared.data.X.shape[1]
        if self.most is None:
            fold = Fold(data, training, held_out, self._backend)
        else:
            fold = SparseFold(data, training, held_out, self._backend, self.most, full)
        self.rows[fold] = data.X
        return fold

    def validation(self, metric: Metric | None = None) -> Validation:
        data, splits, backend = self._prepared.data, self._prepared.splits, self._backend
        # Folds that share a tight budget must see what the earlier ones took of it.
        roomy = fits(_FOLD_BYTES_A_VALUE * len(splits.folds) * math.prod(data.X.shape), 1)
        # Libraries that cannot stream start threads of their own, and a device has one queue.
        threaded = roomy and backend.streams and backend.place.is_host and not backend.remote
        # Small folds gain more from a thread each than from sharing threads.
        each: FoldMap = ordered_map if threaded else map
        return Validation(
            data, list(each(lambda rows: self.make(*rows), splits.folds)), each, metric
        )
