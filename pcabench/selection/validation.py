"""Scores on validation rows, pooled over the folds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal, TypeVar

import numpy as np

from pcabench.backends.protocol import Backend
from pcabench.data.dataset import Dataset
from pcabench.data.splits import Splits
from pcabench.measure.referee.predictions import macro_f1_value
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import fits
from pcabench.runtime.threads import ordered_map
from pcabench.selection.folds import Fold

T = TypeVar("T")
R = TypeVar("R")
Metric = Literal["accuracy", "macro_f1"]

# Classes count as imbalanced when their effective number is below this share of the real one,
# as it is for two classes from about 71 : 29 on.
_BALANCED = 0.85
_FOLD_BYTES_A_VALUE = 32
_MANY_CLASSES = 8
_LARGE_FOLD = 16_000


@dataclass(frozen=True, eq=False)
class Scored:
    k: int
    C: float
    predictions: HostArray
    accuracy: float
    macro_f1: float
    log_loss: float


class Validation:
    def __init__(
        self,
        data: Dataset,
        splits: Splits,
        backend: Backend,
        metric: Metric | None = None,
        make_fold: Callable[[Dataset, HostArray, HostArray, Backend], Fold] = Fold,
    ) -> None:
        # Folds that share a tight budget must see what the earlier ones took of it.
        roomy = fits(_FOLD_BYTES_A_VALUE * len(splits.folds) * math.prod(data.X.shape), 1)
        # Libraries that cannot stream start threads of their own, and a device has one queue.
        self._threaded = roomy and backend.streams and backend.place.is_host and not backend.remote
        self.folds = self.each(lambda rows: make_fold(data, *rows, backend), splits.folds)
        self.rows = np.concatenate([fold.held_out for fold in self.folds])
        self.rank = min(fold.fitted.rank for fold in self.folds)
        self._dims = data.X.shape[1]
        complete = all(len(fold.fitted.axes) == self._dims for fold in self.folds)
        self.width = self._dims if complete else self.rank
        """The count that stands for all components of each fold."""
        if data.codes is not None:
            self.truth, self.classes = data.codes[self.rows], int(data.codes.max()) + 1
            self.metric: Metric = metric or default_metric(self.truth)

    def each(self, function: Callable[[T], R], items: list[T]) -> list[R]:
        """Small folds gain more from a thread each than from sharing threads."""
        return list(ordered_map(function, items) if self._threaded else map(function, items))

    def _columns(self, k: int) -> int:
        return self._dims if k >= self.width else k

    def train(self, counts: list[int], penalties: list[float]) -> None:
        """Train all these models now, so that no thread waits for another after each of them."""
        counts = sorted(map(self._columns, counts))
        # Each fit on one large fold keeps all threads busy by itself. With few classes, fits are
        # mostly Python, which threads cannot share.
        if len(self.folds[0].training) > _LARGE_FOLD or self.classes < _MANY_CLASSES:
            for fold in self.folds:
                fold.train_in_turn(counts, sorted(penalties))
        else:
            chains = list(product(reversed(penalties), self.folds))
            self.each(lambda chain: chain[1].train_in_turn(counts, [chain[0]]), chains)
        for fold in self.folds:
            fold.train_together(dict.fromkeys(counts, penalties))

    def squared_errors(self) -> HostArray:
        """Over all validation rows, with 0 to `width` components."""
        return np.sum([fold.squared_errors[: self.width + 1] for fold in self.folds], axis=0)

    def training_accuracy(self, k: int, C: float) -> float:
        shares = self.each(lambda fold: fold.training_accuracy(self._columns(k), C), self.folds)
        return float(np.mean(shares))

    def score(self, k: int, C: float) -> Scored:
        verdicts = self.each(lambda fold: fold.verdicts(self._columns(k), C), self.folds)
        said = np.concatenate([verdict.predictions for verdict in verdicts])
        return Scored(
            k,
            C,
            said,
            accuracy=float(np.mean(said == self.truth)),
            macro_f1=macro_f1_value(self.truth, said, self.classes),
            log_loss=sum(verdict.log_loss for verdict in verdicts) / len(said),
        )

    def value(self, scored: Scored) -> float:
        return getattr(scored, self.metric)


def default_metric(truth: HostArray) -> Metric:
    shares = np.unique(truth, return_counts=True)[1] / len(truth)
    return "accuracy" if 1 / np.sum(shares**2) >= _BALANCED * len(shares) else "macro_f1"
