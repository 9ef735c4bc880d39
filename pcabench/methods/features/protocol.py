"""What every kind of text features offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pcabench.errors import InputError
from pcabench.methods.written import changed, joined
from pcabench.runtime.arrays import Array, HostArray

type Texts = Sequence[str] | HostArray
type State = Mapping[str, HostArray]


class Encoder(ABC):
    """Fitted features. A text's row does not depend on the texts that it comes with."""

    dims: int
    about: str
    """What a row is, in a few words."""
    step = 8192
    """How many texts make a worthwhile call of `transform`."""

    @abstractmethod
    def transform(self, texts: Texts) -> Array:
        """A float32 row for each text, in a CSR array if the features are sparse."""

    @abstractmethod
    def state(self) -> State:
        """Plain arrays: all that was learned, or the fingerprint of what was loaded."""

    @property
    def nbytes(self) -> int:
        """Of all that turns a text into a row."""
        return sum(array.nbytes for array in self.state().values())

    def notes(self, texts: Texts) -> list[str]:
        """What the rows of these texts leave out."""
        return []


@dataclass(frozen=True)
class Features(ABC):
    """A kind of features. The fields after `source` are the settings that a user can give."""

    source: str
    """The name of the kind, or where a model or word vectors are."""

    learns: ClassVar[bool]
    """Whether `fit` learns from its texts, which must then be training rows only."""
    sparse: ClassVar[bool] = False

    @abstractmethod
    def fit(self, texts: Texts, seed: int = 0) -> Encoder:
        """The same texts and seed give the same encoder."""

    @abstractmethod
    def restore(self, state: State) -> Encoder:
        """The encoder that had this state."""

    @property
    def settings(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        return changed(self)

    @property
    def using(self) -> str:
        """What `text_features` makes these from."""
        return joined(self.source, self.settings)

    @property
    def name(self) -> str:
        """For results, which show no path."""
        return joined(self._without_path(), self.settings)

    def _without_path(self) -> str:
        return self.source


def holds_texts(values: Any) -> bool:
    """Whether this is a list, an array or a series of strings, and not of numbers or rows."""
    if isinstance(values, list | tuple):
        return any(isinstance(cell, str) for cell in values)
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    return kind in ("O", "U", "T") and values.ndim == 1 and holds_texts(list(values))


def check_same(state: State, encoder: Encoder, features: Features) -> Encoder:
    """A model or a file of vectors is loaded again, and may have changed since."""
    if not np.array_equal(state["fingerprint"], encoder.state()["fingerprint"]):
        raise InputError(
            f"The files of {features.using} are not those that these features were made with."
        )
    return encoder


def packed(words: Sequence[str]) -> HostArray:
    """Words as bytes: in an array of strings each would take the room of the longest."""
    return np.frombuffer("\n".join(words).encode(), np.uint8)


def unpacked(array: HostArray) -> list[str]:
    return array.tobytes().decode().split("\n")
