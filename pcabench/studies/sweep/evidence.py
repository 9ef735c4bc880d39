"""The two kinds of evidence that a sweep can rest on: a classifier, or nearest neighbours."""

from typing import Any, Final

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.sources.cluster.rows import SpreadRows
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.engine.uncentre import uncentred
from pcabench.measure.referee import predictions
from pcabench.runtime.arrays import Array, HostArray
from pcabench.selection.folds import Fold
from pcabench.selection.neighbours import (
    MOST_QUERIES,
    MOST_SEARCHED,
    NeighbourSearch,
    RemoteSearch,
    sampled,
)
from pcabench.selection.penalty import PenaltySearch
from pcabench.selection.significance import (
    PairedTest,
    Score,
    beats_chance,
    classification_score,
    mean_score,
)
from pcabench.selection.sparse_folds import SparseFold
from pcabench.selection.validation import Evaluation, Validation
from pcabench.studies.sweep.records import ClassScores, Test, TestScores


class ClassifierEvidence:
    """Logistic regression on the first k scores, against the same on all of them."""

    searched = None

    def __init__(
        self, data: Dataset, validation: Validation, units: HostArray, C: float | None
    ) -> None:
        self._data, self._validation, self._C = data, validation, C
        self._units = units[validation.rows]
        self._search = PenaltySearch(validation) if C is None else None
        self._evaluations: dict[int, Evaluation] = {}
        self._scores: dict[int, Score] = {}
        self.metric = validation.metric
        self.paired_test = PairedTest.of_metric(self.metric, validation.y_true, self._units)

    def train(self, grid: list[int]) -> None:
        penalties = self._search.first_candidates() if self._search else [self._C or 1]
        self._validation.train(grid, penalties)

    def score(self, k: int) -> Score:
        if k not in self._scores:
            validation = self._validation
            found = self._search.best(k) if self._search else validation.score(k, self._C or 1)
            self._evaluations[k] = found
            self._scores[k] = classification_score(self.metric, validation.y_true, found.y_pred)
        return self._scores[k]

    def reference(self) -> Score:
        return self.score(self._validation.width)

    def C(self, k: int) -> float:
        return self._evaluations[min(k, self._validation.width)].C

    def columns(self, k: int) -> dict[str, Any]:
        found = self._evaluations[k]
        return {
            "accuracy": found.accuracy,
            "macro_f1": found.macro_f1,
            "train_accuracy": self._validation.training_accuracy(k, found.C),
            "C": found.C,
        }

    def learnable(self) -> bool:
        best = max(self._evaluations.values(), key=self._validation.value)
        return beats_chance(self._validation.y_true, best.y_pred, self._units)

    def finish(
        self, final: Fold, k: int, test: HostArray
    ) -> tuple[Decomposition, LinearModel, Test | None]:
        """The models on the final training rows, and their one look at the test rows."""
        dims, codes = self._data.X.shape[1], self._data.codes
        assert codes is not None
        final.train_streamed({n: [self.C(n)] for n in (k, dims if len(test) else k)})
        model = final.model(k, self.C(k))
        if not len(test):
            return final.fitted, model, None
        scores = final.project(self._data.X, test)
        y_pred = {
            n: final.predict_unreduced(test, self.C(n))
            if n == dims and isinstance(final, SparseFold)
            else final.predict(scores, n, self.C(n))
            for n in (k, dims)
        }
        y_pred[0] = np.full(len(test), final.present[np.bincount(final.labels).argmax()])
        scored = {
            n: self._test_scores(n, codes[test], predicted) for n, predicted in y_pred.items()
        }
        return final.fitted, model, Test(len(test), scored[k], scored[dims], scored[0])

    def _test_scores(self, k: int, y_true: HostArray, y_pred: HostArray) -> TestScores:
        names = self._data.classes
        assert names is not None
        counts = zip(names, *predictions.class_counts(y_true, y_pred, len(names)), strict=True)
        classes = tuple(
            ClassScores(
                str(name),
                int(support),
                float(hits / predicted) if predicted else None,
                float(hits / support),
                float(2 * hits / (support + predicted)),
            )
            for name, hits, support, predicted in counts
            if support
        )
        macro_f1 = predictions.macro_f1(y_true, y_pred, len(names))
        return TestScores(k, predictions.accuracy(y_true, y_pred), macro_f1, classes)


class RecallEvidence:
    """Cosine recall@10 with the first k singular vectors, against the original vectors."""

    metric: Final = "recall"

    def __init__(
        self,
        rows: dict[Fold, Array],
        validation: Validation,
        units: HostArray,
        dims: int,
        seed: int,
    ) -> None:
        """`rows` holds all rows as each fold has them."""
        self._rows, self._dims, self._rng = rows, dims, np.random.default_rng(seed)
        share = MOST_QUERIES // len(validation.folds)
        self._searches = [
            self._search(fold, fold.held_out, share, _svd(fold)) for fold in validation.folds
        ]
        self._recalls: dict[int, float] = {}
        queries = np.concatenate([search.queries for search in self._searches])
        self._exact = Score(1.0, np.zeros(len(queries)))
        self.paired_test = PairedTest(units[queries])
        self.searched = self._searches[0].searched

    def _search(
        self, fold: Fold, held_out: HostArray, count: int, svd: Decomposition
    ) -> NeighbourSearch | RemoteSearch:
        """Training rows alone would flatter the recall, since the axes were fitted to them."""
        queries = sampled(held_out, count, self._rng)
        others = np.concatenate([fold.training, np.setdiff1d(held_out, queries, True)])
        others = sampled(others, MOST_SEARCHED - len(queries), self._rng)
        if isinstance(rows := self._rows[fold], SpreadRows):
            return RemoteSearch(rows, queries, others, svd)
        return NeighbourSearch(rows, queries, others, svd, fold.place)

    def score(self, k: int) -> Score:
        if k == self._dims:  # nothing is reduced
            self._recalls[k] = 1.0
            return self._exact
        score = mean_score(np.concatenate([search.recalls(k) for search in self._searches]))
        self._recalls[k] = score.value
        return score

    def reference(self) -> Score:
        return self._exact

    def columns(self, k: int) -> dict[str, Any]:
        return {"recall": self._recalls[k]}

    def learnable(self) -> None:
        return None

    def finish(
        self, final: Fold, k: int, test: HostArray
    ) -> tuple[Decomposition, None, Test | None]:
        svd = _svd(final)
        if not len(test) or k == self._dims:
            return svd, None, None
        search = self._search(final, test, MOST_QUERIES, svd.head(k))
        recalls = search.recalls(k)
        recall = predictions.mean_share(recalls)
        return svd, None, Test(len(recalls), TestScores(k, recall=recall))


def _svd(fold: Fold) -> Decomposition:
    """A complete PCA implies it. The leading components of sparse rows do not."""
    return (
        fold.svd() if isinstance(fold, SparseFold) else uncentred(fold.fitted, len(fold.training))
    )
