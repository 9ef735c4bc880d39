"""Texts as the input of a study, and the rows that features may learn from."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.dataset import Dataset
from pcabench.data.load import load
from pcabench.data.splits import Splits, make_splits
from pcabench.errors import InputError
from pcabench.methods.features.word_means import words_of


def load_texts(data: Any, labels: Any = None, **reading: Any) -> Dataset:
    """`load`, for texts: any vectors beside them are left out. `data` may be a list of strings."""
    if isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1:
        data = {"text": data} if any(isinstance(cell, str) for cell in data) else data
    if isinstance(data, Dataset) and data.text_step is not None:
        data = replace(data, text_step=None)  # or it would hold on to its split
    found = load(data, labels, **{**reading, "vectors": "none"})
    if found.texts is None:
        raise InputError(f"{found.name} has no texts. Name their column or file with --texts.")
    if not found.X.shape[1]:
        return found
    no_vectors = np.empty((len(found.texts), 0), np.float32)
    return load(replace(found, X=no_vectors, recipe={}, notes=()))


def text_splits(data: Dataset, seed: int) -> Splits:
    """Texts that differ only in case or punctuation get equal rows, so they count as copies."""
    assert data.texts is not None
    words = [" ".join(words_of(text.casefold())) or text for text in data.texts]
    return make_splits(replace(data, texts=np.array(words, object)), seed)


def one_split(splits: Splits) -> HostArray:
    """A name for each row, with the first fold's validation rows."""
    names = np.full(len(splits.units), "train", "U10")
    names[splits.folds[0][1]], names[splits.test] = "validation", "test"
    return names
