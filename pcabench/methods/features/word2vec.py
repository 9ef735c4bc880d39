"""Word vectors that fastText learns from the training texts, by CBOW or skip-gram."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcabench.errors import InputError, UnavailableError
from pcabench.extras import need
from pcabench.methods.features.protocol import Encoder, Features, State, Texts, packed, unpacked
from pcabench.methods.features.word_means import WordMeans, words_of
from pcabench.runtime.arrays import HostArray

MOST_WORDS, MOST_WORD_DIMS = 100_000, 1024
# Five passes suit a large corpus. After five over a small one, all vectors still point one way.
_WORDS_TO_SEE, _EPOCHS = 2_000_000, (5, 50)
_END_OF_TEXT = "</s>"  # fastText trains on it as on a word
# In a process of its own, since Ctrl-C cannot stop fastText.
_TRAINING = """
import json, sys
import fasttext, numpy

model = fasttext.train_unsupervised("texts", pretrainedVectors="start", **json.loads(sys.argv[1]))
rows = [model.get_word_id(str(number)) for number in range(len(model.words) - 1)]
numpy.save("vectors.npy", model.get_input_matrix()[rows])
"""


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
        need("fasttext", "words", self.source)
        lines = [[word.lower() for word in words_of(text)] for text in texts]
        counts = Counter(word for line in lines for word in line)
        words = [word for word, n in counts.most_common(MOST_WORDS) if n >= self.min_count]
        if not words:
            raise InputError(
                f"No word occurs {self.min_count:,} times in the training texts. Give more texts, "
                "or lower min_count."
            )
        epochs = self.epochs or int(np.clip(_WORDS_TO_SEE // counts.total(), *_EPOCHS))
        return _Learned(words, self._trained(lines, words, epochs, seed))

    def _trained(
        self, lines: list[list[str]], words: list[str], epochs: int, seed: int
    ) -> HostArray:
        """A vector for each of `words`, which fastText knows only by their numbers."""
        numbers = {word: str(number) for number, word in enumerate(words)}
        settings = {
            "model": self.source,
            "dim": self.dims,
            "ws": self.window,
            "epoch": epochs,
            "minCount": 1,
            "maxn": 0,  # no subwords
            "t": 1e-3,  # word2vec's rate for leaving out frequent words
            "thread": 1,  # with more, the vectors differ from run to run
            "verbose": 0,
        }
        rng = np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "texts").open("w") as file:
                for at in rng.permutation(len(lines)):
                    print(*(numbers[word] for word in lines[at] if word in numbers), file=file)
            # Its own start takes no seed, and on one thread fills only a tenth of the vectors.
            with Path(folder, "start").open("w") as file:
                print(len(words) + 1, self.dims, file=file)
                for word in (*numbers.values(), _END_OF_TEXT):
                    start = rng.uniform(-1, 1, self.dims) / self.dims
                    print(word, *(f"{value:.3g}" for value in start.tolist()), file=file)
            command = [sys.executable, "-P", "-c", _TRAINING, json.dumps(settings)]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
                raise UnavailableError(f"fastText could not train {self.source}: {cause}")
            return np.load(Path(folder, "vectors.npy"))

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
