"""One decomposition for a set of training rows, and classifiers on any prefix of it."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial

import numpy as np

from pcabench.backends.protocol import Backend, Problem, Training
from pcabench.data.dataset import Dataset
from pcabench.data.sources.base import Block, Source
from pcabench.data.sources.lazy_rows import source_of
from pcabench.data.sources.shared import sharing_passes
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError
from pcabench.runtime.arrays import Array, HostArray, Place, is_sparse, to_host
from pcabench.selection import logits
from pcabench.selection.scores import Scores

type Key = tuple[int, float]
"""A component count and a C."""

_ROWS_A_COEFFICIENT = 20
_OUTPUTS_A_READ = 16


@dataclass(frozen=True, eq=False)
class Predictions:
    """Of one classifier, for held-out rows."""

    y_pred: HostArray
    log_loss: float
    """Summed over the rows whose class it was trained on."""


def class_positions(codes: HostArray) -> tuple[HostArray, HostArray]:
    """The classes that occur, and each row's place among them."""
    occurs = np.bincount(codes) > 0
    if np.count_nonzero(occurs) < 2:
        raise InputError("The training rows all have the same label.")
    return np.flatnonzero(occurs).astype(np.int32), (np.cumsum(occurs, dtype=np.int32) - 1)[codes]


def is_informative(class_sums: HostArray, sizes: HostArray, variances: HostArray) -> HostArray:
    """Which principal axes, each by itself, separate the classes far beyond chance."""
    # Without a link to the labels, this is chi-squared with classes - 1 degrees of freedom.
    between, freedom = np.sum(class_sums**2 / sizes[:, None], axis=0) / variances, len(sizes) - 1
    return between > freedom + 8 * np.sqrt(2 * freedom) + 12


class Fold:
    def __init__(
        self,
        data: Dataset,
        training: HostArray,
        held_out: HostArray,
        backend: Backend,
        most: int | None = None,
    ) -> None:
        """`most` limits the number of components."""
        self._backend, self.training, self.held_out = backend, training, held_out
        self.place = backend.place
        X = backend.admit(data.X, training)
        # Centring leaves n rows with n - 1 directions, and those few describe them completely.
        width = min(len(training) - 1, X.shape[1], most or X.shape[1])
        problem = Problem("pca", len(training), X.shape[1], width, is_sparse(data.X))
        self._options = backend.accurate(problem)
        self.fitted = backend.fit_pca(X, width, self._options)
        if self.fitted.rank == 0:
            raise InputError("The training vectors are all the same.")
        self._models: dict[Key, LinearModel] = {}
        self._predictions: dict[Key, Predictions] = {}
        self._accuracies: dict[Key, float] = {}
        held_width = 0
        if data.codes is not None:
            self.present, self.labels = class_positions(data.codes[training])
            self._placed_labels = self.place.put(self.labels)
            # A class that the training rows lack has the position -1.
            positions = np.full(int(data.codes.max()) + 1, -1, np.int64)
            positions[self.present] = np.arange(len(self.present))
            self._y_true = positions[data.codes[held_out]]
            self._placed_y_true = self.place.put(self._y_true)
            self.scores = Scores(backend, X, self.fitted, self._options)
            held_width = self.scores.width
        del X
        if len(held_out):
            held = backend.admit(data.X, held_out)
            self._held_scores = Scores(backend, held, self.fitted, self._options, held_width or 1)
            self.squared_errors = self._squared_errors(held)

    @property
    def converged(self) -> bool:
        return self.fitted.converged and all(model.converged for model in self._models.values())

    def release(self) -> None:
        """Free the scores. What was found from them stays."""
        for name in ("scores", "_held_scores"):
            self.__dict__.pop(name, None)

    def project(self, X: Array, rows: HostArray) -> Scores:
        """Other rows, to `predict` once or twice."""
        return Scores(self._backend, self._backend.admit(X, rows), self.fitted, self._options, 1)

    def _squared_errors(self, held: Array) -> HostArray:
        """Of the held-out rows' reconstruction from 0, 1, 2, ... components."""
        along, unspanned = self._held_scores.squares(), 0.0
        if len(along) < held.shape[1]:
            [total] = source_of(held).sum(partial(_squared_distances, self.fitted.mean), 1024)
            unspanned = float(total) - along.sum()
        # Adding up what is left out cancels no digits, as subtracting what is kept would.
        return np.cumsum([max(unspanned, 0.0), *along[::-1]])[::-1]

    def model(self, k: int, C: float) -> LinearModel:
        """Trained on the first `k` scores, less any that hold only rounding error."""
        k = min(k, self.fitted.rank)
        if (k, C) not in self._models:
            self._models[k, C] = self._train(k, C, self._nearest(k, C))
        return self._models[k, C]

    def _nearest(self, k: int, C: float) -> LinearModel | None:
        usable = [key for key in self._models if key[0] <= k and key[1] <= C]
        nearest = min(usable, key=lambda key: (k / key[0] * C / key[1], key), default=None)
        return self._models[nearest] if nearest else None

    def train_path(self, counts: list[int], penalties: list[float]) -> None:
        """Start each model from a neighbour in these ascending lists, whatever other threads do.

        Counts whose scores are not held are left to `train_streamed`.
        """
        narrower: dict[float, LinearModel] = {}
        for k in dict.fromkeys(min(k, self.fitted.rank) for k in counts):
            # Where rows abound, the penalty moves the optimum less than more components do.
            abound = len(self.labels) > _ROWS_A_COEFFICIENT * k * len(self.present)
            model = None
            for C in penalties if k <= self.scores.width else []:
                start = model if model and (abound or C not in narrower) else narrower.get(C)
                model = narrower[C] = self._models[k, C] = self._train(k, C, start)

    def train_streamed(self, wanted: dict[int, list[float]]) -> None:
        """Train each count whose scores are not held at its values of C, sharing every pass."""
        wanted = {min(k, self.fitted.rank): sorted(penalties) for k, penalties in wanted.items()}
        starts = {k: self._nearest(k, wanted[k][0]) for k in wanted if k > self.scores.width}

        def chain(k: int, rows: Source) -> None:
            model = starts[k]
            with self.place.active():  # each thread has a current device of its own
                for C in (C for C in wanted[k] if (k, C) not in self._models):
                    model = self._models[k, C] = self._train(k, C, model, rows)

        if (rows := self.scores.rows) is not None and starts and not rows.remote:
            sharing_passes(rows, [partial(chain, k) for k in starts])

    def _train(
        self, k: int, C: float, start: LinearModel | None, rows: Source | None = None
    ) -> LinearModel:
        backend, classes = self._backend, len(self.present)
        training = Training(self._placed_labels, classes, C, None, start, self.fitted.variances[:k])
        options = backend.accurate(Problem("logistic", len(self.labels), k, classes))
        return backend.fit_logistic(self.scores.first(k, rows), training, options)

    def _pending(self, k: int, C: float, scores: Scores, done: Container[Key]) -> list[Key]:
        """This model if it is not `done`, and the others that can share its pass."""
        self.model(k, C)
        if (key := (min(k, self.fitted.rank), C)) in done:
            return []
        due = [other for other in self._models if other not in done]
        if key[0] > scores.width:
            return sorted(other for other in due if other[0] > scores.width)
        # Narrower models are padded, which is free while reading the scores takes the time.
        shared = _OUTPUTS_A_READ // len(self._models[key].coef)
        wider = sorted(other for other in due if key < other and other[0] <= scores.width)
        return [key, *wider[: max(shared - 1, 0)]]

    def predictions(self, k: int, C: float) -> Predictions:
        if keys := self._pending(k, C, self._held_scores, self._predictions):
            models = [self._models[key] for key in keys]
            parts = self._held_scores.map_logits(
                models, logits.codes_and_losses, self._placed_y_true
            )
            self._predictions.update(zip(keys, self._pooled(parts), strict=True))
        return self._predictions[min(k, self.fitted.rank), C]

    def _pooled(self, parts: list[tuple[HostArray, HostArray]]) -> list[Predictions]:
        """For each model, from the `codes_and_losses` of each block."""
        codes, losses = zip(*parts, strict=True)
        each = zip(np.concatenate(codes).T, np.sum(losses, axis=0, dtype=np.float64), strict=True)
        return [Predictions(self.present[own], float(loss)) for own, loss in each]

    def predict(self, scores: Scores, k: int, C: float) -> HostArray:
        parts = scores.map_logits([self.model(k, C)], logits.predicted_codes)
        return self.present[np.concatenate(parts)[:, 0]]

    def training_accuracy(self, k: int, C: float) -> float:
        if keys := self._pending(k, C, self.scores, self._accuracies):
            models = [self._models[key] for key in keys]
            counts = self.scores.map_logits(models, logits.correct_counts, self._placed_labels)
            shares = np.sum(counts, axis=0, dtype=np.float64) / len(self.labels)
            self._accuracies.update(zip(keys, shares.tolist(), strict=True))
        return self._accuracies[min(k, self.fitted.rank), C]

    def informative_axes(self) -> HostArray:
        rank, sizes = self.fitted.rank, np.bincount(self.labels)
        sums = self.scores.class_sums(self._placed_labels, len(sizes))
        return is_informative(sums[:, :rank], sizes, self.fitted.variances[:rank])

    def gains_along(self, k: int, C: float) -> HostArray:
        """By how much each axis alone could lower this model's log loss on the held-out rows.

        It is Rao's score statistic less its mean under the null, as a loss for each row.
        """
        model, rows = self.model(k, C), len(self._y_true)
        scores = source_of(self._held_scores.first(model.coef.shape[1]))
        part = partial(logits.gradient_sums, model.coef, model.intercept)
        gradients, squares = map(to_host, scores.labelled(self._placed_y_true).sum(part))
        statistics = gradients**2 / np.where(squares > 0, squares, np.inf)
        return np.sum(statistics - 1, axis=0) / (2 * rows)


def _squared_distances(mean: Array, block: Block) -> tuple[Array]:
    place = Place.of(block.X)
    moved = place.cast(block.X, place.widest) - place.put(mean, place.widest)
    return (place.xp.sum(moved * moved),)
