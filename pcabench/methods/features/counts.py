"""Counts of words and n-grams, plain (bow) or weighted (tfidf), from scikit-learn."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pcabench.data.limits import MOST_DIMS
from pcabench.errors import InputError
from pcabench.methods.features.protocol import Encoder, Features, State, Texts, packed, unpacked
from pcabench.runtime.arrays import Array, HostArray

MOST_NGRAMS = 8


@dataclass(frozen=True)
class Counts(Features):
    ngrams: int = 1
    """The longest run of words, or of characters, that is a term."""
    unit: str = "word"
    min_texts: int = 1
    """A term in fewer training texts than this is left out."""
    terms: int = MOST_DIMS
    """At most this many terms are kept: those in the most training texts."""

    learns = True
    sparse = True

    def __post_init__(self) -> None:
        if self.unit not in ("word", "char"):
            raise InputError(f"unit must be word or char, not {self.unit!r}.")
        if self.ngrams > MOST_NGRAMS or self.terms > MOST_DIMS:
            raise InputError(f"The limits are ngrams={MOST_NGRAMS} and terms={MOST_DIMS}.")

    def fit(self, texts: Texts, seed: int = 0) -> Encoder:
        from sklearn.feature_extraction.text import TfidfTransformer

        counter = self._counter(None)
        try:
            counts = counter.fit_transform(texts)
        except ValueError:
            raise InputError(
                "No training text has a word of two or more letters or digits. "
                f"{self.source}:unit=char,ngrams=3 counts characters instead."
            ) from None
        # scikit-learn's own limit breaks ties by an unstable sort, which differs between CPUs.
        frequency = np.bincount(counts.indices, minlength=counts.shape[1])
        kept = np.sort(np.argsort(-frequency, kind="stable")[: self.terms])
        if not len(kept := kept[frequency[kept] >= self.min_texts]):
            raise InputError(f"No term is in {self.min_texts:,} training texts. Lower min_texts.")
        state = {"terms": packed(counter.get_feature_names_out()[kept])}
        if self.source == "tfidf":
            state["idf"] = TfidfTransformer().fit(counts[:, kept]).idf_
        return self.restore(state)

    def restore(self, state: State) -> Encoder:
        terms = unpacked(state["terms"])
        idf = state["idf"].reshape(len(terms)) if self.source == "tfidf" else None
        return Vocabulary(terms, self._counter(terms), idf)

    def _counter(self, terms: list[str] | None) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(
            analyzer="word" if self.unit == "word" else "char_wb",
            preprocessor=_folded,
            ngram_range=(1, self.ngrams),
            vocabulary=terms,
            dtype=np.float32,
        )


def _folded(text: str) -> str:
    """An accent may be a character of its own, at which a word would be cut."""
    return unicodedata.normalize("NFC", text).lower()


class Vocabulary(Encoder):
    def __init__(self, terms: list[str], counter: Any, idf: HostArray | None) -> None:
        self.terms, self.dims = terms, len(terms)
        self._counter, self._idf = counter, idf
        self.about = "counts of terms" if idf is None else "weighted counts of terms, unit length"

    def transform(self, texts: Texts) -> Array:
        from sklearn.preprocessing import normalize

        X = csr_array(self._counter.transform(texts))
        if self._idf is None or not X.nnz:
            return X
        X.data *= self._idf[X.indices]
        return normalize(X, copy=False)

    def state(self) -> State:
        return {"terms": packed(self.terms)} | ({} if self._idf is None else {"idf": self._idf})
