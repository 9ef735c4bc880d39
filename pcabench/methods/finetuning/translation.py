"""Translate texts into another language and back. Importing this imports torch."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import transformers

from pcabench.errors import InputError
from pcabench.methods.features import pretrained
from pcabench.methods.features.batches import Tokens, by_length, lengths, padded
from pcabench.methods.features.model_folder import blaming, model_folder
from pcabench.methods.finetuning import hardware
from pcabench.methods.finetuning.filters import is_faithful
from pcabench.runtime.arrays import HostArray

_INSTRUCTED = ("t5", "mt5", "umt5")
# Each step of decoding reads all weights, which favours large batches. But every row is carried
# along until the last has ended.
_BATCHES_IN_ONE = 2
# Translation models learn from sentences, and drop parts of anything much longer.
_MOST_TOKENS = 200
# A translation that has not ended at this multiple of its source's tokens is going in circles.
_MOST_GROWTH = 1.6
_TRIAL_STEPS = 6


@dataclass(frozen=True, eq=False)
class Translator:
    model: Any
    tokenizer: Any
    prompt: str = ""

    def prompted(self, source: str, target: str) -> "Translator":
        instructed = self.model.config.model_type in _INSTRUCTED
        return replace(self, prompt=f"translate {source} to {target}: " * instructed)

    def tokens(self, texts: Sequence[str] | HostArray) -> Tokens:
        whole = [self.prompt + text for text in texts]
        return self.tokenizer(whole, truncation=True, max_length=_MOST_TOKENS)["input_ids"]

    def translated(self, texts: Sequence[str] | HostArray, steps: int = 0) -> list[str]:
        """Greedily, and empty where it did not end. `steps` fixes the length, for timing."""
        tokens, end = self.tokens(texts), self.tokenizer.eos_token_id
        given = padded(tokens, np.arange(len(tokens)), self.tokenizer.pad_token_id)
        most = steps or int(_MOST_GROWTH * given["input_ids"].shape[1])
        greedy = {"num_beams": 1, "do_sample": False, "forced_eos_token_id": None}
        with pretrained.silence():
            made = self.model.generate(**given, **greedy, min_new_tokens=steps, max_new_tokens=most)
        decoded = self.tokenizer.batch_decode(made, skip_special_tokens=True)
        return [text * (end in row[1:]) for text, row in zip(decoded, made.tolist(), strict=True)]


def _load(source: str) -> Translator:
    folder, kind = model_folder(source, ""), transformers.AutoModelForSeq2SeqLM
    with blaming(source):
        tokenizer = pretrained.tokenizer(folder)
        if hasattr(tokenizer, "set_src_lang_special_tokens"):
            raise ValueError("it takes language codes, unlike a T5 model or one for a single pair")
        model = pretrained.model(folder, kind, dtype=hardware.fast_dtype())
    return Translator(model.to(pretrained.device()), tokenizer)


class RoundTrip:
    def __init__(self, there: str, back: str, language: str, via: str) -> None:
        first = _load(there)
        self._there = first.prompted(language, via)
        if not (back or self._there.prompt):
            raise InputError(f"{there} translates one way. Name the other way's with back=MODEL.")
        self._back = (_load(back) if back else first).prompted(via, language)

    def _batches(self, texts: HostArray) -> tuple[HostArray, list[HostArray]]:
        """The sizes of all texts, and groups of those that are short enough."""
        sizes = lengths(self._there.tokens(texts))
        short, most = np.flatnonzero(sizes < _MOST_TOKENS), pretrained.batch_tokens()
        groups = by_length(sizes[short], _BATCHES_IN_ONE * most)
        return sizes, [short[group] for group in groups]

    def rewritten(
        self, texts: HostArray, rng: np.random.Generator
    ) -> Iterator[tuple[int, str | None]]:
        sizes, groups = self._batches(texts)
        yield from ((int(row), None) for row in np.flatnonzero(sizes >= _MOST_TOKENS))
        for rows in groups:
            translation = self._there.translated(texts[rows])
            for row, foreign, back in zip(
                rows, translation, self._back.translated(translation), strict=True
            ):
                yield row, back if is_faithful(texts[row], foreign, back) else None

    def seconds(self, texts: HostArray) -> float:
        sizes, groups = self._batches(texts)
        if not groups:
            return 0.0
        trial, took = texts[groups[len(groups) // 2]], []
        for steps in (1, 1 + _TRIAL_STEPS):
            began = time.perf_counter()
            self._there.translated(trial, steps)
            took.append(time.perf_counter() - began)
        step = max(took[1] - took[0], 0) / _TRIAL_STEPS
        decoding = step * _MOST_GROWTH * sum(sizes[rows[0]] for rows in groups)
        return 2 * (took[0] * len(groups) + decoding)
