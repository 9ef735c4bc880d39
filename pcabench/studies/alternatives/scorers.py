"""Score vectors by a classifier's predictions, or without labels by their neighbour recall."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Final

import numpy as np
from scipy.sparse import csr_array, vstack

from pcabench.measure.clock import Clock
from pcabench.measure.referee import predictions
from pcabench.measure.referee.predictions import Estimate
from pcabench.methods.classifiers import Classifier
from pcabench.methods.hyperparameters import Params, coordinate_search
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.threads import ordered_map
from pcabench.selection.folds import class_positions
from pcabench.selection.neighbours import MOST_QUERIES, Recall, sampled
from pcabench.selection.penalty import PenaltyGrid
from pcabench.selection.significance import (
    Metric,
    PairedTest,
    Score,
    beats_chance,
    classification_score,
    mean_score,
)
from pcabench.selection.validation import default_metric
from pcabench.studies.alternatives.rows import Rows
from pcabench.studies.alternatives.stages import Inputs, Pair
from pcabench.studies.alternatives.timing import Cost, model_bytes, timed


@dataclass(frozen=True, eq=False)
class Validated:
    score: Score
    columns: dict[str, float]
    chosen: Params = field(default_factory=dict)
    learnable: bool | None = None
    """Whether the predictions beat chance."""


class ClassificationScorer:
    def __init__(self, rows: Rows, metric: Metric | None, seed: int) -> None:
        assert rows.data.codes is not None
        self._rows, self._codes, self._seed = rows, rows.data.codes, seed
        for training, _ in rows.folds:
            class_positions(self._codes[training])
        held = np.concatenate([held for _, held in rows.folds])
        self._y_true, self._classes = self._codes[held], int(self._codes.max()) + 1
        self.metric: Metric = metric or default_metric(self._y_true)
        self._units = rows.units[held]
        self.paired_test = PairedTest.of_metric(self.metric, self._y_true, self._units)
        self.validated, self.tested = len(held), len(rows.final[1]) * rows.tested

    def _columns(self, y_pred: HostArray) -> dict[str, float]:
        return {
            "accuracy": float(np.mean(y_pred == self._y_true)),
            "macro_f1": predictions.macro_f1_value(self._y_true, y_pred, self._classes),
        }

    def validate(self, classifier: Classifier | None, folds: list[Pair]) -> Validated:
        """The classifier at its best settings, on the validation rows of all folds."""
        assert classifier is not None
        labels = [self._codes[training] for training, _ in self._rows.folds]
        y_preds: dict[str, HostArray] = {}

        def predict(chosen: Params, fold: int) -> HostArray:
            training, held = folds[fold]
            return classifier.fit(training, labels[fold], self._seed, **chosen).predict(held)

        def value(chosen: Params) -> float:
            each: Any = map if classifier.whole else ordered_map
            y_pred = np.concatenate(list(each(partial(predict, chosen), range(len(folds)))))
            y_preds[repr(chosen)] = y_pred
            return self._columns(y_pred)[self.metric]

        chosen = _tuned(classifier, folds[0][0], labels[0], value)
        return self.of_predictions(y_preds[repr(chosen)], chosen)

    def of_predictions(self, y_pred: HostArray, chosen: Params) -> Validated:
        score = classification_score(self.metric, self._y_true, y_pred)
        learnable = beats_chance(self._y_true, y_pred, self._units)
        return Validated(score, self._columns(y_pred), chosen, learnable)

    def finish(
        self, classifier: Classifier | None, chosen: Params, final: Pair
    ) -> tuple[Cost, dict[str, Estimate]]:
        """The timed fit, and its one look at the test rows."""
        assert classifier is not None
        labels = self._codes[self._rows.final[0]]

        def work(clock: Clock) -> tuple[Any, HostArray]:
            with clock.stage("train"):
                model = classifier.fit(final[0], labels, self._seed, **chosen)
            with clock.stage("predict"):
                return model, model.predict(final[1])

        (model, y_pred), cost = timed(work, both=not classifier.whole)
        return replace(cost, model_bytes=model_bytes(model)), self.on_test(y_pred)

    def on_test(self, y_pred: HostArray) -> dict[str, Estimate]:
        y_true = self._codes[self._rows.final[1]]
        scores = {
            "test_accuracy": predictions.accuracy(y_true, y_pred),
            "test_macro_f1": predictions.macro_f1(y_true, y_pred, self._classes),
        }
        return scores if self.tested else {}


def _tuned(
    classifier: Classifier, X: Array, y: HostArray, value: Callable[[Params], float]
) -> Params:
    if classifier.usual_C is None:
        return coordinate_search(classifier.settings(X, y), value)
    usual = classifier.usual_C(X)

    def at(step: float) -> Params:
        return {"C": float(f"{usual * 10.0**step:.3g}")}

    grid = PenaltyGrid.of_rows(X, y)
    return at(grid.search(X.shape[1], lambda step: (value(at(step)),)))


class RecallScorer:
    """Cosine recall@10. Held-out rows search among each other and the training rows."""

    metric: Final = "recall"

    def __init__(self, rows: Rows, original: Inputs, seed: int) -> None:
        rng, share = np.random.default_rng(seed), MOST_QUERIES // len(rows.folds)
        self._searches = [_FoldRecall(pair, share, rng) for pair in original.folds]
        self._final = _FoldRecall(original.final, MOST_QUERIES, rng) if rows.tested else None
        asking = [held[s.queries] for (_, held), s in zip(rows.folds, self._searches, strict=True)]
        self.validated = sum(map(len, asking))
        self.tested = len(self._final.queries) if self._final else 0
        self.paired_test = PairedTest(rows.units[np.concatenate(asking)])

    def validate(self, classifier: Classifier | None, folds: list[Pair]) -> Validated:
        found = ordered_map(lambda n: self._searches[n].recalls(folds[n]), range(len(folds)))
        score = mean_score(np.concatenate(list(found)))
        return Validated(score, {"recall": score.value})

    def finish(
        self, classifier: Classifier | None, chosen: Params, final: Pair
    ) -> tuple[Cost, dict[str, Estimate]]:
        if self._final is None:
            return Cost(), {}
        return Cost(), {"test_recall": predictions.mean_share(self._final.recalls(final))}


class _FoldRecall:
    def __init__(self, original: Pair, most: int, rng: np.random.Generator) -> None:
        training, held = (part.shape[0] for part in original)
        self.queries = sampled(np.arange(held), most, rng)
        others = np.delete(np.arange(held + training), self.queries)
        self._order = np.concatenate([self.queries, others])
        self._recall = Recall(self._rows(original), len(self.queries))

    def recalls(self, pair: Pair) -> HostArray:
        return self._recall.of(self._rows(pair))

    def _rows(self, pair: Pair) -> Any:
        """The queries first. In float32, the cosines of rows with a far mean would all agree."""
        if is_sparse(pair[0]):
            return csr_array(vstack(pair[::-1], dtype=np.float64))[self._order]
        return np.concatenate(pair[::-1])[self._order].astype(np.float64, copy=False)
