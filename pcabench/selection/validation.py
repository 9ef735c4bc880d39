"""Scores on validation rows, pooled over the folds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.errors import InputError
from pcabench.measure.referee.predictions import macro_f1_value
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.selection.folds import Fold
from pcabench.selection.significance import Metric

type FoldMap = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
"""`map`, or its like on threads."""

# Classes count as imbalanced when their effective number is below this share of the real one,
# as it is for two classes from about 71 : 29 on.
_BALANCED = 0.85
_MANY_CLASSES = 8
_LARGE_FOLD = 16_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    k: int
    C: float
    y_pred: HostArray
    accuracy: float
    macro_f1: float
    log_loss: float


class Validation:
    def __init__(
        self, data: Dataset, folds: list[Fold], each: FoldMap, metric: Metric | None = None
    ) -> None:
        self.folds, self._map = folds, each
        self.rows = np.concatenate([fold.held_out for fold in self.folds])
        self.rank = min(fold.fitted.rank for fold in self.folds)
        self._dims = data.X.shape[1]
        complete = all(len(fold.fitted.axes) == self._dims for fold in self.folds)
        self.width = self._dims if complete or is_sparse(data.X) else self.rank
        """The count that stands for all components of each fold."""
        if data.codes is not None:
            self.y_true, self.classes = data.codes[self.rows], int(data.codes.max()) + 1
            self.metric: Metric = metric or default_metric(self.y_true)

    def _each[T, R](self, function: Callable[[T], R], items: list[T]) -> list[R]:
        return list(self._map(function, items))

    def _columns(self, k: int) -> int:
        return self._dims if k >= self.width else k

    def train(self, counts: list[int], penalties: list[float]) -> None:
        """Train all these models now, so that no thread waits for another after each of them."""
        counts = sorted(map(self._columns, counts))
        # Each fit on one large fold keeps all threads busy by itself. With few classes, fits are
        # mostly Python, which threads cannot share.
        if len(self.folds[0].training) > _LARGE_FOLD or self.classes < _MANY_CLASSES:
            for fold in self.folds:
                fold.train_path(counts, sorted(penalties))
        else:
            chains = list(product(reversed(penalties), self.folds))
            self._each(lambda chain: chain[1].train_path(counts, [chain[0]]), chains)
        for fold in self.folds:
            fold.train_streamed(dict.fromkeys(counts, penalties))

    def squared_errors(self) -> HostArray:
        """Over all validation rows, with 0 to `width` components."""
        return np.sum([fold.squared_errors[: self.width + 1] for fold in self.folds], axis=0)

    def training_accuracy(self, k: int, C: float) -> float:
        shares = self._each(lambda fold: fold.training_accuracy(self._columns(k), C), self.folds)
        return float(np.mean(shares))

    def score(self, k: int, C: float) -> Evaluation:
        parts = self._each(lambda fold: fold.predictions(self._columns(k), C), self.folds)
        y_pred = np.concatenate([part.y_pred for part in parts])
        return Evaluation(
            k,
            C,
            y_pred,
            accuracy=float(np.mean(y_pred == self.y_true)),
            macro_f1=macro_f1_value(self.y_true, y_pred, self.classes),
            log_loss=sum(part.log_loss for part in parts) / len(y_pred),
        )

    def value(self, evaluation: Evaluation) -> float:
        return getattr(evaluation, self.metric)


def fixed_metric(metric: Any) -> Metric | None:
    """None for "auto"."""
    if metric not in ("auto", "accuracy", "macro_f1"):
        raise InputError(f"metric must be auto, accuracy or macro_f1, not {metric!r}.")
    return None if metric == "auto" else metric


def default_metric(y_true: HostArray) -> Metric:
    shares = np.unique(y_true, return_counts=True)[1] / len(y_true)
    return "accuracy" if 1 / np.sum(shares**2) >= _BALANCED * len(shares) else "macro_f1"
