"""The user's word vectors, in the text form of GloVe, word2vec and fastText.

Such files reach gigabytes, of which texts use little, so lines are parsed as they are needed.
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from pcabench.errors import InputError, quoted
from pcabench.io.file import File, blaming, first_lines
from pcabench.io.readers.words import word_vector_width
from pcabench.io.shards import find_shards
from pcabench.methods.features.protocol import Encoder, Features, State, Texts, check_same
from pcabench.methods.features.word_means import WordMeans
from pcabench.runtime.arrays import HostArray


@dataclass(frozen=True)
class Glove(Features):
    learns = False

    def __post_init__(self) -> None:
        if not self._path:
            raise InputError("glove needs your file of word vectors, as in glove:vectors.txt.")

    @property
    def _path(self) -> str:
        return self.source.partition(":")[2]

    def _without_path(self) -> str:
        return f"glove:{PurePath(self._path).name}"

    def fit(self, texts: Texts, seed: int = 0) -> Encoder:
        shards = find_shards(self._path)
        if len(shards.files) > 1:
            raise InputError(f"{shards.name} holds several files. Unpack it, and give one.")
        with blaming(shards.files[0]):
            return _VectorFile(shards.files[0])

    def restore(self, state: State) -> Encoder:
        return check_same(state, self.fit([]), self)


class _VectorFile(WordMeans):
    def __init__(self, file: File) -> None:
        head = file.read(1 << 21).removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"")
        lines = first_lines(head)
        if b"\0" in head or not (dims := lines and word_vector_width(lines)):
            raise file.fault("word vectors are text, with a word and its numbers on each line")
        self.dims, self._file, self._bytes = dims, file, file.mapped()
        self._fingerprint = np.frombuffer(hashlib.sha256(self._bytes.data).digest(), np.uint8)
        self._lines: dict[bytes, int] = {}
        self._parsed: dict[int, HostArray] = {}
        self._starts = [0]
        top = lines[0].split()  # word2vec and fastText begin with the sizes
        self._index(int(top[0]) if len(top) == 2 else None)

    def _index(self, announced: int | None) -> None:
        file, rows = self._file, 0
        with file.path.open("rb") if file.is_plain else io.BytesIO(self._bytes.data) as stream:
            for number, raw in enumerate(stream):
                self._starts.append(self._starts[-1] + len(raw))
                line = raw.removeprefix(b"\xef\xbb\xbf").rstrip()
                if not line or (number == 0 and announced is not None):
                    continue
                rows += 1
                values = line.count(b" ")
                values = values if values == self.dims else max(values, len(line.split()) - 1)
                if values < self.dims:
                    due = f"{values:,} values where {self.dims:,} are due"
                    raise file.fault(f"line {number + 1:,} has {due}")
                # No word of a text has spaces, and "at home" must not pass for "at".
                if values == self.dims or len(line.split()) == self.dims + 1:
                    self._lines.setdefault(line.split(None, 1)[0], number)
        if announced not in (None, rows):
            raise file.fault(f"its first line announces {announced:,} rows, but {rows:,} follow")

    def _number(self, word: str) -> int | None:
        found = self._lines.get(word.encode())
        return self._lines.get(word.lower().encode()) if found is None else found

    def _vectors(self, numbers: HostArray) -> HostArray:
        for number in set(numbers.tolist()) - self._parsed.keys():
            self._parsed[number] = self._parse(number)
        return np.array([self._parsed[n] for n in numbers.tolist()]).reshape(-1, self.dims)

    def _parse(self, number: int) -> HostArray:
        word, *values = bytes(self._bytes[self._starts[number] : self._starts[number + 1]]).split()
        try:
            with np.errstate(over="ignore"):
                vector = np.array([float(value) for value in values], np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if len(vector) != self.dims or not np.isfinite(vector).all():
            which = f"line {number + 1:,}, for {quoted(word.decode(errors='replace'))}"
            raise self._file.fault(f"{which}, is not {self.dims:,} finite numbers")
        return vector

    @property
    def nbytes(self) -> int:
        return 4 * self.dims * len(self._lines)

    def state(self) -> State:
        return {"fingerprint": self._fingerprint}
