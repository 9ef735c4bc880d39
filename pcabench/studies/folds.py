"""One decomposition for a set of training rows, and classifiers on any prefix of it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from pcabench.backends.protocol import Backend, Problem, Training
from pcabench.data.arrays import Array, HostArray, to_host
from pcabench.data.dataset import Dataset
from pcabench.data.source import ArraySource
from pcabench.engine.project import affine, class_codes
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A classifier's answers for held-out rows."""

    predictions: HostArray
    log_loss: float
    """Summed over the rows whose class it was trained on."""


def class_positions(codes: HostArray) -> tuple[HostArray, HostArray]:
    """The classes that occur, and each row's place among them."""
    present, labels = np.unique(codes, return_inverse=True)
    if len(present) < 2:
        raise InputError("The training rows all have the same label.")
    return present, labels


class Fold:
    """Components nest, so the rows are projected once and each k is a slice."""

    def __init__(
        self, data: Dataset, training: HostArray, held_out: HostArray, backend: Backend
    ) -> None:
        self._backend, self.training, self.held_out = backend, training, held_out
        X = backend.upload(data.X[training])
        # Centring leaves n rows with n - 1 directions, and those few describe them completely.
        width = min(len(training) - 1, X.shape[1])
        self._options = backend.accurate(Problem("pca", len(training), X.shape[1], width))
        self.fitted = backend.fit_pca(X, width, self._options)
        if self.fitted.rank == 0:
            raise InputError("The training vectors are all the same.")
        self._models: dict[tuple[int, float], LinearModel] = {}
        if data.codes is not None:
            self.present, self.labels = class_positions(data.codes[training])
            self._placed_labels = backend.place.put(self.labels)
            self._truth = data.codes[held_out]
            self.scores: Array = backend.project(X, self.fitted, self._options)
        if len(held_out):
            held = data.X[held_out]
            self._held_scores = self.project(held)
            self.squared_errors = self._squared_errors(held)

    @property
    def converged(self) -> bool:
        return self.fitted.converged and all(model.converged for model in self._models.values())

    def project(self, X: HostArray) -> Array:
        return self._backend.project(self._backend.upload(X), self.fitted, self._options)

    def _squared_errors(self, held: HostArray) -> HostArray:
        """Of the held-out rows' reconstruction from 0, 1, 2, ... components."""
        scores = to_host(self._held_scores)
        along = np.einsum("ij,ij->j", scores, scores, dtype=np.float64)
        unspanned = 0.0
        if len(along) < held.shape[1]:
            unspanned = np.sum(np.square(held - self.fitted.mean, dtype=np.float64)) - along.sum()
        # Adding up what is left out cancels no digits, as subtracting what is kept would.
        return np.cumsum([max(unspanned, 0.0), *along[::-1]])[::-1]

    def model(self, k: int, C: float) -> LinearModel:
        """Trained on the first `k` scores, less any that hold only rounding error."""
        k = min(k, self.fitted.rank)
        if (k, C) not in self._models:
            usable = [key for key in self._models if key[0] <= k and key[1] <= C]
            nearest = min(usable, key=lambda key: (k / key[0] * C / key[1], key), default=None)
            self._models[k, C] = self._train(k, C, self._models[nearest] if nearest else None)
        return self._models[k, C]

    def train_in_turn(self, counts: list[int], C: float) -> None:
        """Start each of these ascending counts from the one before, whatever other threads do."""
        model = None
        for k in dict.fromkeys(min(k, self.fitted.rank) for k in counts):
            model = self._models[k, C] = self._train(k, C, model)

    def _train(self, k: int, C: float, start: LinearModel | None) -> LinearModel:
        backend, classes = self._backend, len(self.present)
        training = Training(self._placed_labels, classes, C, None, start, self.fitted.variances[:k])
        options = backend.accurate(Problem("logistic", len(self.labels), k, classes))
        X = self.scores[:, :k]
        if 2 * k < self.scores.shape[1]:  # a narrow slice of long rows is slow to read
            X = backend.place.xp.asarray(X, copy=True)
        return backend.fit_logistic(X, training, options)

    def _logits(self, scores: Array, model: LinearModel) -> Array:
        return affine(ArraySource(scores[:, : model.coef.shape[1]]), model.coef, model.intercept)

    def verdicts(self, k: int, C: float) -> Verdicts:
        logits = to_host(self._logits(self._held_scores, self.model(k, C)))
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        best = logits.argmax(axis=1)
        logits = logits - logits[np.arange(len(best)), best, None]
        own = np.searchsorted(self.present, self._truth).clip(max=len(self.present) - 1)
        losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(own)), own]
        known = self.present[own] == self._truth
        return Verdicts(self.present[best], float(losses[known].sum(dtype=np.float64)))

    def predict(self, scores: Array, k: int, C: float) -> HostArray:
        return self.present[to_host(class_codes(self._logits(scores, self.model(k, C))))]

    def training_accuracy(self, k: int, C: float) -> float:
        return float(np.mean(self.predict(self.scores, k, C) == self.present[self.labels]))

    def informative_axes(self) -> HostArray:
        """Which axes, each by itself, separate the training classes far beyond chance."""
        rank, classes, rows = self.fitted.rank, len(self.present), len(self.labels)
        members = csr_array(
            (np.ones(rows, np.float32), (self.labels, np.arange(rows))), (classes, rows)
        )
        sums = members @ to_host(self.scores)
        between = np.sum(sums[:, :rank] ** 2 / np.bincount(self.labels)[:, None], axis=0)
        # Without a link this is chi-squared with classes - 1 degrees of freedom.
        chance = classes - 1 + 8 * np.sqrt(2 * (classes - 1)) + 12
        return between / self.fitted.variances[:rank] > chance
