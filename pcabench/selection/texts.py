"""Texts as the input of a study: reading them, splitting them and making their rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pcabench.data.dataset import Dataset
from pcabench.data.splits import Splits, make_splits
from pcabench.errors import InputError
from pcabench.io.load import load
from pcabench.methods.features.protocol import Encoder, Features, holds_texts
from pcabench.methods.features.word_means import bare_words
from pcabench.runtime.arrays import Array, HostArray, is_sparse


def load_texts(data: Any, labels: Any = None, **reading: Any) -> Dataset:
    """`load`, for texts: any vectors beside them are left out. `data` may be a list of strings."""
    if holds_texts(data):
        data = {"text": data}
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
    words = [bare_words(text) for text in data.texts]
    return make_splits(replace(data, texts=np.array(words, object)), seed)


def one_split(splits: Splits) -> HostArray:
    """A name for each row, with the first fold's validation rows."""
    names = np.full(len(splits.units), "test", "U10")
    names[splits.folds[0][0]], names[splits.folds[0][1]] = "train", "validation"
    return names


def longest_first(texts: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct texts, and each row's place among them.

    Neighbours in this order need little padding, and a text that is too large fails at once.
    """
    codes, distinct = pd.factorize(texts)
    order = np.argsort([-len(text) for text in distinct], kind="stable")
    return distinct[order], np.argsort(order)[codes]


def encoded(
    encoder: Encoder, texts: HostArray, say: Callable[[str], None] = lambda _: None
) -> Array:
    """The rows of all texts, in memory."""
    (distinct, places), parts = longest_first(texts), []
    for start in range(0, len(distinct), encoder.step):
        say(f"{start:,} of {len(distinct):,} distinct texts done")
        parts.append(encoder.transform(distinct[start : start + encoder.step]))
    return (scipy.sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.vstack(parts))[places]


def empty_notes(
    X: Array, places: HostArray | slice, data: Dataset, features: Features
) -> list[str]:
    """About the rows `X[places]`."""
    empty = (np.diff(X.indptr) == 0 if is_sparse(X) else ~X.any(axis=1))[places]
    if empty.all():
        raise InputError(f"{features.name} knows no word of the texts in {data.name}.")
    note = f"Texts without a known word, whose rows are zeros: {empty.sum():,}."
    return [note] * bool(empty.any())
