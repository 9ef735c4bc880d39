"""Substitute or insert words that a masked language model suggests. This imports torch."""

import re
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers
from scipy.special import softmax

from pcabench.methods.features import pretrained
from pcabench.methods.features.batches import by_length, lengths, padded
from pcabench.methods.features.model_folder import blaming, model_folder
from pcabench.methods.finetuning import hardware
from pcabench.runtime.arrays import HostArray

type Span = tuple[int, int]

# Letters that stand alone: no part of "don't", "mid-term", "B2B" or "U.S.".
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?=[.,;:!?]?(?:\s|\Z))")
# Of the model's first suggestions, one of the first that are fit for use is drawn.
_SUGGESTIONS, _DRAWN_FROM = 30, 5
_TRIAL_ROWS = 32


class MaskedWords:
    """Words that tell the classes apart are never taken out or put in.

    A language model finds "rose" and "fell" equally likely, and the label would not survive that.
    """

    def __init__(self, source: str, protected: set[str], share: float, *, inserts: bool) -> None:
        folder, kind = model_folder(source, ""), transformers.AutoModelForMaskedLM
        with blaming(source):
            model = pretrained.model(folder, kind, dtype=hardware.fast_dtype())
            self._tokenizer = pretrained.tokenizer(folder)
            if self._tokenizer.mask_token is None:
                raise ValueError("it has no mask token")
            self._limit = pretrained.token_limit(model.base_model, self._tokenizer)
        self._model, self._share, self._inserts = model.to(pretrained.device()), share, inserts
        self._protected, self._word = protected, cache(self._whole_word)

    def rewritten(
        self, texts: HostArray, rng: np.random.Generator
    ) -> Iterator[tuple[int, str | None]]:
        gaps, mask = [self._gaps(text, rng) for text in texts], self._tokenizer.mask_token
        masked = [self._filled(t, g, [mask] * len(g)) for t, g in zip(texts, gaps, strict=True)]
        tokens = self._tokenizer(masked, truncation=True, max_length=self._limit)["input_ids"]
        for rows in by_length(lengths(tokens), pretrained.batch_tokens()):
            suggested = self._suggestions(padded(tokens, rows, self._padding))
            for row in rows:
                text, count = texts[row], tokens[row].count(self._tokenizer.mask_token_id)
                # Gaps beyond the model's limit get no suggestions, and stay as they were.
                reached = zip(gaps[row], [next(suggested) for _ in range(count)], strict=False)
                words = [self._chosen(text, gap, *options, rng) for gap, options in reached]
                yield row, self._filled(text, gaps[row], words)

    def seconds(self, texts: HostArray) -> float:
        sizes = np.array([len(text) for text in texts])
        typical, took = texts[np.argsort(np.abs(sizes - sizes.mean()))[:_TRIAL_ROWS]], []
        for _ in range(2):
            began = time.perf_counter()
            list(self.rewritten(typical, np.random.default_rng(0)))
            took.append(time.perf_counter() - began)
        return min(took) * len(texts) / len(typical)

    @property
    def _padding(self) -> int:
        return self._tokenizer.pad_token_id or 0

    def _gaps(self, text: str, rng: np.random.Generator) -> list[Span]:
        """What to write over, in order. An insertion writes over nothing, before a word."""
        if self._tokenizer.mask_token in text:
            return []
        words = list(_WORD.finditer(text))
        if self._inserts:
            spans = [(word.start(), word.start()) for word in words]
        else:
            spans = [word.span() for word in words if word[0].casefold() not in self._protected]
        count = min(max(round(self._share * len(words)), 1), len(spans))
        return [spans[at] for at in np.sort(rng.permutation(len(spans))[:count])]

    def _filled(self, text: str, gaps: list[Span], words: list[str]) -> str:
        for (start, end), word in reversed(list(zip(gaps, words, strict=False))):
            if word:
                text = text[:start] + word + " " * self._inserts + text[end:]
        return text

    def _suggestions(self, given: dict[str, Any]) -> Iterator[tuple[HostArray, HostArray]]:
        """The logits and numbers of the likeliest tokens, for each mask in turn."""
        masks = given["input_ids"] == self._tokenizer.mask_token_id
        # The last layer is as wide as the vocabulary, and is needed at the masks only.
        last = self._model.get_output_embeddings()
        with last.register_forward_pre_hook(lambda _, x: x[0][masks]), torch.no_grad():
            logits = self._model(**given).logits.float()
        logits = logits[masks] if logits.ndim == 3 else logits  # some heads go round that layer
        best = logits.topk(min(_SUGGESTIONS, logits.shape[1]))
        return zip(best.values.numpy(force=True), best.indices.numpy(force=True), strict=True)

    def _whole_word(self, number: int) -> str:
        """The token's text if it is a word by itself, and not one that tells classes apart."""
        word = self._tokenizer.decode([number]).strip()
        alone = self._tokenizer.encode(f" {word}", add_special_tokens=False) == [number]
        fit = alone and _WORD.fullmatch(word) and word.casefold() not in self._protected
        return word if fit else ""

    def _chosen(
        self, text: str, gap: Span, logits: HostArray, numbers: HostArray, rng: np.random.Generator
    ) -> str:
        before, old, after = text[: gap[0]], text[slice(*gap)], text[gap[1] :]
        near = {word.casefold() for word in ("", old, *before.split()[-1:], *after.split()[:1])}
        words = [self._word(int(number)) for number in numbers]
        fit = [at for at, word in enumerate(words) if word.casefold() not in near][:_DRAWN_FROM]
        if not fit:
            return ""
        word = words[rng.choice(fit, p=softmax(logits[fit].astype(np.float64)))]
        return word[0].upper() + word[1:] if old[:1].isupper() else word
