"""Altered copies of training texts: which to make, as `--augment` writes it, and which to keep."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pcabench.data.splits import nested_order
from pcabench.errors import InputError, listed, quoted
from pcabench.methods.features.model_folder import without_path
from pcabench.methods.features.word_means import bare_words
from pcabench.methods.finetuning.filters import Keywords
from pcabench.methods.finetuning.options import Examples
from pcabench.methods.written import changed, joined, parsed, split_settings
from pcabench.runtime.arrays import HostArray

_MOST_AMOUNT = 20


class Rewriter(Protocol):
    def rewritten(
        self, texts: HostArray, rng: np.random.Generator
    ) -> Iterator[tuple[int, str | None]]:
        """Each position once, in any order, with its new text, or None if it got lost."""

    def seconds(self, texts: HostArray) -> float:
        """An estimate for `rewritten`, from a short trial."""


@dataclass(frozen=True)
class Augmentation(ABC):
    kind: str
    amount: float = 0.5
    """Copies to attempt for each training row."""

    def __post_init__(self) -> None:
        if not 0 < self.amount <= _MOST_AMOUNT:
            raise InputError(
                f"amount counts copies for each training row, above 0 and at most {_MOST_AMOUNT}. "
                f"It cannot be {self.amount:g}."
            )

    @property
    @abstractmethod
    def models(self) -> dict[str, str]:
        """By the setting that names each."""

    @abstractmethod
    def rewriter(self, keywords: Keywords) -> Rewriter:
        """This loads the models."""

    @property
    def name(self) -> str:
        """For results, which show no path."""
        shown = {key: without_path(source) for key, source in self.models.items()}
        return joined(self.kind, {key: shown.get(key, v) for key, v in changed(self).items()})


@dataclass(frozen=True)
class WordChanges(Augmentation):
    """A masked language model replaces words, or adds some between them."""

    words: float = 0.15
    """The share of a text's words, and at least one."""
    model: str = "distilbert/distilbert-base-uncased"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.words <= 1:
            raise InputError(f"words is a share above 0 and at most 1, not {self.words:g}.")

    @property
    def models(self) -> dict[str, str]:
        return {"model": self.model}

    def rewriter(self, keywords: Keywords) -> Rewriter:
        from pcabench.methods.finetuning.masked_words import MaskedWords

        return MaskedWords(
            self.model, keywords.protected, self.words, inserts=self.kind == "insertion"
        )


@dataclass(frozen=True)
class BackTranslation(Augmentation):
    """`back` translates the other way where `model` cannot. T5 models are told the languages."""

    model: str = "google/flan-t5-base"
    back: str = ""
    language: str = "English"
    via: str = "German"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.amount > 1:
            raise InputError("A text has one back-translation, so amount can be at most 1.")

    @property
    def models(self) -> dict[str, str]:
        return {"model": self.model, "back": self.back or self.model}

    def rewriter(self, keywords: Keywords) -> Rewriter:
        from pcabench.methods.finetuning.translation import RoundTrip

        return RoundTrip(self.model, self.back, self.language, self.via)


_KINDS: dict[str, type[Augmentation]] = {
    "back-translation": BackTranslation,
    "substitution": WordChanges,
    "insertion": WordChanges,
}


def augmentations(written: object) -> tuple[Augmentation, ...]:
    """One, or several joined by "+" whose copies are used together."""
    parts = re.split(rf"\s*\+\s*(?=(?:{'|'.join(_KINDS)})(?:[:+ ]|$))", str(written))
    return tuple(dict.fromkeys(map(_augmentation, parts)))


def _augmentation(written: str) -> Augmentation:
    name, settings = split_settings(written)
    if (kind := _KINDS.get(name)) is None:
        raise InputError(
            f"There is no augmentation called {quoted(name)}. Use {listed(_KINDS)}, with any "
            "settings after a colon, as in substitution:amount=0.5."
        )
    return kind(name, **parsed(settings, kind, name))


@dataclass(frozen=True)
class Copies:
    sources: tuple[int, ...]
    """For each copy, the position of the text that it was made from."""
    texts: tuple[str, ...]
    dropped: dict[str, int]
    """How many more were made, by the reason that they are not here."""


def drawn(codes: HostArray, amount: float, rng: np.random.Generator) -> HostArray:
    """The positions to copy: classes in proportion, and no row again before all have had a turn."""
    return np.resize(nested_order(codes, rng), math.ceil(round(amount * len(codes), 6)))


def make_copies(
    rewriter: Rewriter,
    training: Examples,
    keywords: Keywords,
    amount: float,
    known: HostArray,
    seed: int,
    say: Callable[[str], None] = lambda _: None,
) -> Copies:
    """`known` holds all texts, held-out ones too, so that no copy can turn out to be one."""
    rng = np.random.default_rng(seed)
    sources = drawn(training.codes, amount, rng)
    seen, dropped, kept = set(map(bare_words, known)), Counter[str](), []
    for number, (at, text) in enumerate(rewriter.rewritten(training.texts[sources], rng), 1):
        say(f"copy {number:,} of {len(sources):,}")
        original, code = training.texts[sources[at]], training.codes[sources[at]]
        if text is None:
            dropped["not a translation"] += 1
        elif (words := bare_words(text)) == bare_words(original):
            dropped["unchanged"] += 1
        elif not keywords.keep_label(original, text, code):
            dropped["doubtful in label"] += 1
        elif words in seen:
            dropped["equal to another text"] += 1
        else:
            seen.add(words)
            kept.append((int(sources[at]), text))
    kept.sort()
    return Copies(tuple(at for at, _ in kept), tuple(text for _, text in kept), dict(dropped))
