"""Word vectors that gensim learns from the training texts, by CBOW or skip-gram."""

from dataclasses import dataclass

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.errors import InputError
from pcabench.extras import need
from pcabench.methods.features.protocol import Encoder, Features, State, Texts, packed, unpacked
from pcabench.methods.features.word_means import WordMeans, words_of

MOST_WORDS, MOST_WORD_DIMS = 100_000, 1024
_LONGEST = 10_000  # gensim passes over the rest of a text
# Five passes suit a large corpus. After five over a small one, all vectors still point one way.
_WORDS_TO_SEE, _EPOCHS = 2_000_000, (5, 50)


@dataclass(frozen=True)
class Word2Vec(Features):
    dims: int = 100
    window: int = 5
    min_count: int = 2
    epochs: int = 0
    """Passes over the training texts. By default, more for fewer words."""

    learns = True

    def __post_init__(self) -> None:
        if self.dims > MOST_WORD_DIMS:
            raise InputError(f"The limit is dims={MOST_WORD_DIMS}.")

    def fit(self, texts: Texts, seed: int = 0) -> Encoder:
        models = need("gensim.models", "words", self.source)
        whole = ([word.lower() for word in words_of(text)] for text in texts)
        pieces = [
            words[at : at + _LONGEST] for words in whole for at in range(0, len(words), _LONGEST)
        ]
        model = models.Word2Vec(
            vector_size=self.dims,
            window=self.window,
            min_count=self.min_count,
            max_final_vocab=MOST_WORDS,
            sg=int(self.source == "skipgram"),
            seed=seed % 2**32,
            workers=1,  # with more, the vectors differ from run to run
        )
        model.build_vocab(pieces)
        if not len(model.wv):
            raise InputError(
                f"No word occurs {self.min_count:,} times in the training texts. Give more texts, "
                "or lower min_count."
            )
        epochs = self.epochs or int(np.clip(_WORDS_TO_SEE // model.corpus_total_words, *_EPOCHS))
        model.train(pieces, total_examples=len(pieces), epochs=epochs)
        return _Learned(model.wv.index_to_key, model.wv.vectors)

    def restore(self, state: State) -> Encoder:
        words = unpacked(state["words"])
        return _Learned(words, state["vectors"].reshape(len(words), self.dims))


class _Learned(WordMeans):
    def __init__(self, words: list[str], vectors: HostArray) -> None:
        self._numbers = {word: number for number, word in enumerate(words)}
        self._table, self.dims = vectors, vectors.shape[1]

    def _number(self, word: str) -> int | None:
        return self._numbers.get(word.lower())

    def _vectors(self, numbers: HostArray) -> HostArray:
        return self._table[numbers]

    def state(self) -> State:
        return {"words": packed(list(self._numbers)), "vectors": self._table}
