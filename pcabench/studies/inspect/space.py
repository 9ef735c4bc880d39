"""The reduced space, which every view looks at."""

import numpy as np

from pcabench.backends.registry import get_backend
from pcabench.data.sources.base import ArraySource
from pcabench.data.splits import stratified
from pcabench.engine.project import project
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.selection.folds import Fold
from pcabench.selection.sparse_folds import SparseFold
from pcabench.studies.inspect.records import Example, Floats
from pcabench.studies.inspect.sample import Sample

_LONGEST_TEXT = 300


def floats(values: HostArray) -> Floats:
    return tuple(np.asarray(values, np.float64).tolist())


def top_indices(values: HostArray, count: int) -> HostArray:
    """The positions of the largest values, the largest first."""
    return np.argsort(-values, kind="stable")[:count]


class Space:
    """The first `k` principal components of a sample's training rows, or as many as they span.

    Rows are numbered within the sample, except in what `example` returns.
    """

    def __init__(self, sample: Sample, k: int, seed: int) -> None:
        self.data, self.rows, self.seed, self.terms = sample.data, sample.rows, seed, sample.terms
        self.training, self.held_out = sample.training, sample.held_out
        rows = self.data, self.training, self.held_out, get_backend("numpy")
        if is_sparse(self.data.X):  # the maps need three, and no count stands for full width
            self.fold: Fold = SparseFold(*rows, most=max(k, 3), full=self.data.X.shape[1] + 1)
        else:
            self.fold = Fold(*rows)
        self.fitted = self.fold.fitted
        self.k = min(k, self.fitted.rank)
        self.all_scores = project(ArraySource(self.data.X), self.fitted)
        self.scores = self.all_scores[:, : self.k].astype(np.float64)
        self.unit = float(np.sqrt(self.fitted.variances[: self.k].sum()))
        self.points = self.scores / self.unit
        """The scores at a total variance of 1, since libraries have absolute tolerances."""

    def rng(self) -> np.random.Generator:
        """A fresh one, so that no view's draw depends on which others could be made."""
        return np.random.default_rng(self.seed)

    def some(self, rows: HostArray, most: int) -> HostArray:
        return stratified(rows, self.data.codes, most, self.rng())

    def distinct(self, rows: HostArray, count: int) -> HostArray:
        """The first `count` of `rows`, without copies or a second member of a group."""
        assert self.data.groups is not None
        return rows[np.sort(np.unique(self.data.groups[rows], return_index=True)[1])[:count]]

    def original(self, rows: HostArray) -> HostArray:
        """These vectors in the unit of `points`, centred unless they are sparse."""
        X = self.data.X[rows].astype(np.float64)
        return (X if is_sparse(X) else X - self.fitted.mean) / self.unit

    def class_name(self, code: int) -> str:
        assert self.data.classes is not None
        return str(self.data.classes[code])

    def example(self, row: int) -> Example:
        data, text = self.data, None
        if data.texts is not None:
            text = " ".join(str(data.texts[row]).split())
            text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
        return Example(int(self.rows[row]), None if data.y is None else str(data.y[row]), text)
