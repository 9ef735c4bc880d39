"""The rows that `sweep` and `run` work on: as they were given, or made from texts."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcabench.data.dataset import Dataset
from pcabench.data.splits import Splits, make_splits
from pcabench.data.text_step import TextStep
from pcabench.errors import InputError
from pcabench.io.load import load_vectors
from pcabench.methods.features import Features, text_features
from pcabench.runtime.arrays import HostArray
from pcabench.selection.texts import empty_notes, encoded, load_texts, text_splits

type Using = str | os.PathLike[str] | Features | None


@dataclass(frozen=True, eq=False)
class Prepared:
    data: Dataset
    seed: int
    learner: Features | None = None
    """The features, if they learned from the final training rows."""
    known_splits: Splits | None = None

    @cached_property
    def splits(self) -> Splits:
        return self.known_splits or make_splits(self.data, self.seed)

    def sample(self, rows: HostArray) -> "Prepared":
        """These rows, in memory, with none set aside for testing."""
        data = replace(self.data.take(rows), X=self.data.X[rows], split=np.full(len(rows), "train"))
        splits = None if self.learner is None else text_splits(data, self.seed)
        return Prepared(data, self.seed, self.learner, splits)

    def rows_for(self, training: HostArray) -> Dataset:
        """`data` with features that have seen no rows but these."""
        if self.learner is None or np.array_equal(training, self.splits.training):
            return self.data
        assert self.data.texts is not None
        encoder = self.learner.fit(self.data.texts[training], self.seed)
        return replace(self.data, X=encoder.transform(self.data.texts))


def prepare(
    given: Any,
    labels: Any,
    using: Using,
    seed: int,
    say: Callable[[str], None] = lambda _: None,
    **reading: Any,
) -> Prepared:
    """`reading` holds options of `load_vectors`."""
    if using is None:
        return Prepared(load_vectors(given, labels, **reading), seed)
    features, dtype = text_features(using), reading.pop("dtype", None)
    data = load_texts(given, labels, **reading)
    assert data.texts is not None
    splits = text_splits(data, seed)
    say(f"Preparing {features.name}")
    training = splits.training if features.learns else np.zeros(0, int)
    encoder = features.fit(data.texts[training], seed)
    X = encoded(encoder, data.texts, say)
    if not X.shape[1] > 1:
        raise InputError(f"{features.name} makes one column of these texts: too few to reduce.")
    kind = "sparse " * features.sparse
    notes = [f"Features: {features.name}, {encoder.dims:,} {kind}columns; {encoder.about}."]
    notes += [
        "The features are fitted on training rows only, afresh in each fold."
    ] * features.learns
    notes += encoder.notes(data.texts) + empty_notes(X, slice(None), data, features)
    step = TextStep(features.using, features.name, encoder.state(), features.learns)
    data = load_vectors(
        replace(data, X=X, text_step=step, notes=(*data.notes, *notes)), dtype=dtype
    )
    if features.learns:
        return Prepared(data, seed, features, splits)
    return Prepared(data, seed, None, text_splits(data, seed))  # other rows may now be copies
