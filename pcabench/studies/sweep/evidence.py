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
from pcabench.selection.sparse_folds import SparseFold
from pcabench.selection.validation import Metric, Scored, Validation
from pcabench.studies.sweep.records import ClassScores, Test, TestScores
from pcabench.studies.sweep.rule import Pairing, Score

# The best of many classifiers is compared with chance, so it must win by a wide margin.
_BEYOND_CHANCE = 3.3


class ByClassifier:
    """Logistic regression on the first k scores, against the same on all of them."""

    searched = None

    def __init__(
        self, data: Dataset, validation: Validation, units: HostArray, C: float | None
    ) -> None:
        self._data, self._validation, self._C = data, validation, C
        self._units = units[validation.rows]
        self._search = PenaltySearch(validation) if C is None else None
        self._scored: dict[int, Scored] = {}
        self._scores: dict[int, Score] = {}
        self.metric = validation.metric
        self.pairing = Pairing(self._units, row_step(self.metric, validation.truth))

    def prepare(self, grid: list[int]) -> None:
        penalties = self._search.first_candidates() if self._search else [self._C or 1]
        self._validation.train(grid, penalties)

    def score(self, k: int) -> Score:
        if k not in self._scores:
            validation = self._validation
            found = self._search.best(k) if self._search else validation.score(k, self._C or 1)
            self._scored[k] = found
            influence = accuracy_influence if self.metric == "accuracy" else f1_influence
            self._scores[k] = Score(
                validation.value(found), influence(validation.truth, found.predictions)
            )
        return self._scores[k]

    def reference(self) -> Score:
        return self.score(self._validation.width)

    def C(self, k: int) -> float:
        return self._scored[min(k, self._validation.width)].C

    def columns(self, k: int) -> dict[str, Any]:
        found = self._scored[k]
        return {
            "accuracy": found.accuracy,
            "macro_f1": found.macro_f1,
            "train_accuracy": self._validation.training_accuracy(k, found.C),
            "C": found.C,
        }

    def learnable(self) -> bool:
        """Cohen's kappa of the best classifier, tested against zero."""
        truth, classes = self._validation.truth, self._validation.classes
        best = max(self._scored.values(), key=self._validation.value)
        true, said = (np.bincount(x, minlength=classes) / len(x) for x in (truth, best.predictions))
        chance = true @ said
        spread = abs(float(chance + chance**2 - (true * said) @ (true + said)))
        # Rows of one group may well be independent, so only copies of an answer are merged.
        count = len(np.unique(self._units * classes + truth))
        return bool(best.accuracy - chance > _BEYOND_CHANCE * np.sqrt(spread / count) + 1e-12)

    def finish(
        self, final: Fold, k: int, test: HostArray
    ) -> tuple[Decomposition, LinearModel, Test | None]:
        """The models on the final training rows, and their one look at the test rows."""
        dims, codes = self._data.X.shape[1], self._data.codes
        assert codes is not None
        final.train_together({n: [self.C(n)] for n in (k, dims if len(test) else k)})
        model = final.model(k, self.C(k))
        if not len(test):
            return final.fitted, model, None
        scores = final.project(self._data.X, test)
        said = {
            n: final.predict_unreduced(test, self.C(n))
            if n == dims and isinstance(final, SparseFold)
            else final.predict(scores, n, self.C(n))
            for n in (k, dims)
        }
        said[0] = np.full(len(test), final.present[np.bincount(final.labels).argmax()])
        scored = {n: self._test_scores(n, codes[test], answers) for n, answers in said.items()}
        return final.fitted, model, Test(len(test), scored[k], scored[dims], scored[0])

    def _test_scores(self, k: int, truth: HostArray, said: HostArray) -> TestScores:
        names = self._data.classes
        assert names is not None
        counts = zip(names, *predictions.class_counts(truth, said, len(names)), strict=True)
        classes = tuple(
            ClassScores(
                str(name),
                int(belong),
                float(right / given) if given else None,
                float(right / belong),
                float(2 * right / (belong + given)),
            )
            for name, right, belong, given in counts
            if belong
        )
        macro_f1 = predictions.macro_f1(truth, said, len(names))
        return TestScores(k, predictions.accuracy(truth, said), macro_f1, classes)


def row_step(metric: Metric, truth: HostArray) -> float:
    """How much one row can move the score."""
    if metric == "accuracy":
        return 1 / len(truth)
    sizes = np.bincount(truth)
    steps = 1 / (sizes[truth] * np.count_nonzero(sizes))
    return float(np.sqrt(np.mean(steps**2)))


def accuracy_influence(truth: HostArray, said: HostArray) -> HostArray:
    right = truth == said
    return (right - right.mean()) / len(right)


def f1_influence(truth: HostArray, said: HostArray) -> HostArray:
    """A row enters the F1 of the class that it has and of the class that it was given."""
    right, belong, given = predictions.class_counts(truth, said, max(truth.max(), said.max()) + 1)
    weight = (belong > 0) / np.maximum(belong + given, 1)
    pull = 2 * right * weight**2
    return (2 * (truth == said) * weight[truth] - pull[truth] - pull[said]) / np.sum(belong > 0)


class ByNeighbours:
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
        self.pairing = Pairing(units[queries], 1 / len(queries))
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
        recalls = np.concatenate([search.recalls(k) for search in self._searches])
        self._recalls[k] = float(recalls.mean())
        return Score(self._recalls[k], (recalls - recalls.mean()) / len(recalls))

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
