"""A text as the mean of its words' vectors."""

import re
import unicodedata
from abc import abstractmethod

import numpy as np
from scipy.sparse import csr_array

from pcabench.methods.features.protocol import Encoder, Texts
from pcabench.runtime.arrays import Array, HostArray

_WORD = re.compile(r"\w+")


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text))


def bare_words(text: str) -> str:
    """Equal for texts that differ only in case or punctuation."""
    return " ".join(words_of(text.casefold())) or text


class WordMeans(Encoder):
    """Unknown words are passed over, and a text of nothing else is a row of zeros."""

    about = "the mean of the words' vectors"

    @abstractmethod
    def _number(self, word: str) -> int | None:
        """What `_vectors` knows this word by."""

    @abstractmethod
    def _vectors(self, numbers: HostArray) -> HostArray: ...

    def _known(self, text: str) -> list[int]:
        return [number for word in words_of(text) if (number := self._number(word)) is not None]

    def transform(self, texts: Texts) -> Array:
        rows = [self._known(text) for text in texts]
        sizes = np.array([len(row) for row in rows], np.int64)
        flat = np.array([number for row in rows for number in row], np.int64)
        used, columns = np.unique(flat, return_inverse=True)
        shares = np.repeat(1 / sizes.clip(1), sizes)
        means = csr_array((shares, columns, np.cumsum([0, *sizes])), (len(rows), len(used)))
        return (means @ self._vectors(used)).astype(np.float32)

    def notes(self, texts: Texts) -> list[str]:
        known = np.array([self._number(w) is not None for text in texts for w in words_of(text)])
        return [] if known.all() else [f"{1 - known.mean():.1%} of the words have no vector."]
