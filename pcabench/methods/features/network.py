"""Run a transformer over texts in batches of like length. Importing this imports torch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from pcabench.data.text_step import REVISION
from pcabench.errors import InputError
from pcabench.methods.features import pretrained
from pcabench.methods.features.batches import Tokens, lengths, padded
from pcabench.methods.features.model_folder import POOLINGS, EncoderConfig, settings_in
from pcabench.methods.features.protocol import Encoder, State, Texts, packed
from pcabench.runtime.arrays import Array, HostArray

_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


class SentenceEncoder(Encoder):
    def __init__(self, config: EncoderConfig, fingerprint: bytes) -> None:
        if unknown := set(config.pooling) - set(POOLINGS):
            raise ValueError(f"its pooling, {min(unknown)}, is not one that pcabench knows")
        self._config, self._fingerprint = config, np.frombuffer(fingerprint, np.uint8)
        self._device = pretrained.device()
        self._batch_tokens = pretrained.batch_tokens()
        self.step = self._batch_tokens // 4  # texts between two chances to save or show progress
        self._model = _load(config.network).to(self._device)
        self._tokenizer = pretrained.tokenizer(config.network)
        self._limit = pretrained.token_limit(self._model, self._tokenizer, config.max_tokens)
        self._after = [self._step(*step) for step in config.after]
        self._unpooled = 0
        if config.prompt and not config.pools_prompt:
            (prompt,) = self._tokens([""], self._limit)
            self._unpooled = len(prompt) - (prompt[-1] in self._tokenizer.all_special_ids)
        self.dims = self._rows(self._tokens(["a"], self._limit), np.arange(1)).shape[1]
        unit = ", unit length" * any(name == "Normalize" for name, _ in config.after[-1:])
        self.about = (
            f"{' and '.join(config.pooling)} pooling of at most {self._limit:,} tokens{unit}, "
            f"on the {'CPU' if self._device == 'cpu' else 'GPU'}"
        )

    def _step(self, name: str, folder: Path) -> Callable[[Any], Any]:
        if name == "Normalize":
            return partial(torch.nn.functional.normalize, dim=1)
        settings = settings_in(folder / "config.json")
        activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS or settings.get("use_residual"):
            raise ValueError(f"pcabench does not run its kind of dense layer, in {folder.name}")
        weights = load_file(pretrained.weights(folder), str(self._device))
        weights = {key.removeprefix("linear."): value.float() for key, value in weights.items()}
        activate = getattr(torch.nn, activation)()
        return lambda rows: activate(torch.nn.functional.linear(rows, **weights))

    def _tokens(self, texts: Texts, limit: int) -> list[list[int]]:
        whole = [self._config.prompt + text for text in texts]
        whole = [text.lower() for text in whole] if self._config.lower else whole
        return self._tokenizer(whole, truncation=True, max_length=limit)["input_ids"]

    def transform(self, texts: Texts) -> Array:
        X = np.zeros((len(texts), self.dims), np.float32)
        for first in range(0, len(texts), 16 * self.step):
            tokens = self._tokens(texts[first : first + 16 * self.step], self._limit)
            sizes = lengths(tokens)
            left = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            while len(left):
                batch = left[: max(1, self._batch_tokens // sizes[left[0]])]
                try:
                    X[first + batch] = self._rows(tokens, batch)
                    left = left[len(batch) :]
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise MemoryError("One text fills the GPU. Lower max_tokens.") from None
                    self._batch_tokens //= 2
        if not np.isfinite(X).all():
            raise InputError("The model gave NaN or infinity, so its weights must be damaged.")
        return X

    def _rows(self, tokens: Tokens, batch: HostArray) -> Array:
        given = padded(tokens, batch, self._tokenizer.pad_token_id or 0)
        with torch.inference_mode():
            hidden, sizes = self._model(**given)[0], given["attention_mask"].sum(1)
            first = (sizes - 1).clamp(max=self._unpooled)
            rows = torch.cat([_pooled(m, hidden, first, sizes) for m in self._config.pooling], 1)
            for step in self._after:
                rows = step(rows)
            return rows.numpy(force=True)

    @property
    def nbytes(self) -> int:
        return sum(weights.nbytes for weights in self._model.parameters())

    def state(self) -> State:
        return {"fingerprint": self._fingerprint, REVISION: packed([self._config.revision])}

    def notes(self, texts: Texts) -> list[str]:
        blocks = (texts[at : at + 4096] for at in range(0, len(texts), 4096))
        cut = sum(len(r) > self._limit for b in blocks for r in self._tokens(b, self._limit + 1))
        return [f"Texts that were cut at {self._limit:,} tokens: {cut:,}."] * bool(cut)


def _pooled(mode: str, hidden: Any, first: Any, sizes: Any) -> Any:
    """One vector from each text's tokens, from `first` up to its size."""
    if mode in ("cls", "lasttoken"):
        rows = torch.arange(len(hidden), device=hidden.device)
        return hidden[rows, first if mode == "cls" else sizes - 1]
    places = torch.arange(hidden.shape[1], device=hidden.device)
    counted = ((places >= first[:, None]) & (places < sizes[:, None]))[..., None]
    if mode == "max":
        return hidden.masked_fill(~counted, -torch.inf).amax(1)
    weights = counted * (places[:, None] + 1.0 if mode == "weightedmean" else 1.0)
    total = weights.sum(1)
    return (hidden * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _load(folder: Path) -> Any:
    encodes = type(pretrained.config(folder)) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    kind = transformers.AutoModelForTextEncoding if encodes else transformers.AutoModel
    model = pretrained.model(folder, kind)
    return model.get_encoder() if hasattr(model, "decoder") else model
