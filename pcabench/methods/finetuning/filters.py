"""Filters that drop an augmented text if its label may have changed."""

import re
from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from pcabench.methods.features.word_means import words_of
from pcabench.methods.finetuning.options import Examples

_NEGATIONS = frozenset(("no", "not", "never", "neither", "nor", "none", "without", "cannot"))
# A word is a keyword if its count in some class is this many standard errors above the expected.
_STANDARD_ERRORS = 3
# It is a strong keyword if it also makes the class this many times as likely.
_STRONG = 2
_LEAST_SHARED, _MOST_STRETCH = 0.5, 1.5


def _words(text: str) -> list[str]:
    return words_of(text.casefold())


class Keywords:
    """The words that go with a class in the training rows."""

    def __init__(self, training: Examples) -> None:
        self.protected = set(_NEGATIONS)
        self._strong: dict[int, set[str]] = {}
        if not any(map(_words, training.texts)):
            return
        counter = CountVectorizer(analyzer=_words, binary=True)
        present, words = counter.fit_transform(training.texts), counter.get_feature_names_out()
        everywhere = np.ravel(present.sum(axis=0))
        for code in np.unique(training.codes):
            inside = training.codes == code
            found, expected = np.ravel(present[inside].sum(axis=0)), inside.mean() * everywhere
            # With a continuity correction, and never on one sighting.
            is_keyword = (found > 1) & (
                found - 0.5 - expected > _STANDARD_ERRORS * np.sqrt(expected)
            )
            self.protected.update(words[is_keyword])
            self._strong[int(code)] = set(words[is_keyword & (found >= _STRONG * expected)])
        self._any_strong = set[str]().union(*self._strong.values())

    def keep_label(self, text: str, copy: str, code: int) -> bool:
        """Not if the copy lost every strong keyword of its class, or gained one of another."""
        if not self._strong:
            return True
        before, after, own = set(_words(text)), set(_words(copy)), self._strong[code]
        lost = before & own and not after & own
        return not (lost or (after - before - own) & self._any_strong)


def is_faithful(text: str, translation: str, back: str) -> bool:
    """Whether `back` can be `text` again, by way of `translation`.

    It must be in the first language, of about the same length, and with the same numbers.
    """
    own, foreign, now = (Counter(_words(side)) for side in (text, translation, back))
    if not own or not 1 / _MOST_STRETCH <= now.total() / own.total() <= _MOST_STRETCH:
        return False
    at_home = (now & own).total()
    returned = at_home > (now & foreign).total() and at_home >= _LEAST_SHARED * own.total()
    return returned and sorted(re.findall(r"\d", text)) == sorted(re.findall(r"\d", back))
