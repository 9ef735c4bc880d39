"""Run a transformer over texts in batches of like length. Importing this imports torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from pcabench.data.arrays import Array
from pcabench.data.text_step import REVISION
from pcabench.errors import InputError
from pcabench.methods.features.model_folder import POOLINGS, Recipe, settings_in
from pcabench.methods.features.protocol import Encoder, State, Texts, packed

# Tokens in a batch, padding included, and texts between two chances to save or show progress.
_ON_CPU, _ON_GPU = (1024, 256), (16_384, 4096)
_USUAL_LIMIT = 512
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")
_NO_CODE = {"trust_remote_code": False, "local_files_only": True}


class Network(Encoder):
    def __init__(self, recipe: Recipe, fingerprint: bytes) -> None:
        if unknown := set(recipe.pooling) - set(POOLINGS):
            raise ValueError(f"its pooling, {min(unknown)}, is not one that pcabench knows")
        self._recipe, self._fingerprint = recipe, np.frombuffer(fingerprint, np.uint8)
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self._batch_tokens, self.step = _ON_CPU if self._device == "cpu" else _ON_GPU
        with _silence():
            self._model = _load(recipe.network).to(self._device)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.network, **_NO_CODE)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ValueError("its tokenizer's files are missing")
        self._limit = self._token_limit()
        self._after = [self._step(*step) for step in recipe.after]
        self._unpooled = 0
        if recipe.prompt and not recipe.pools_prompt:
            (prompt,) = self._tokens([""], self._limit)
            self._unpooled = len(prompt) - (prompt[-1] in self._tokenizer.all_special_ids)
        self.dims = self._rows(self._tokens(["a"], self._limit)).shape[1]
        unit = ", unit length" * any(name == "Normalize" for name, _ in recipe.after[-1:])
        self.about = (
            f"{' and '.join(recipe.pooling)} pooling of at most {self._limit:,} tokens{unit}, "
            f"on the {'CPU' if self._device == 'cpu' else 'GPU'}"
        )

    def _token_limit(self) -> int:
        # RoBERTa and its kin count positions from after the padding token's number.
        table = getattr(getattr(self._model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        positions = max(getattr(self._model.config, "max_position_embeddings", None) or 0, 0)
        most = positions - (0 if padding is None else padding + 1) if positions else None
        usual = self._tokenizer.model_max_length
        usual = usual if usual < 10**9 else most or _USUAL_LIMIT
        limit = min(self._recipe.max_tokens or usual, most or 10**9)
        if limit <= self._tokenizer.num_special_tokens_to_add():
            raise ValueError(f"max_tokens={limit} leaves no room for the text")
        return limit

    def _step(self, name: str, folder: Path) -> Callable[[Any], Any]:
        if name == "Normalize":
            return partial(torch.nn.functional.normalize, dim=1)
        settings = settings_in(folder / "config.json")
        activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS or settings.get("use_residual"):
            raise ValueError(f"pcabench does not run its kind of dense layer, in {folder.name}")
        weights = load_file(_weights(folder), str(self._device))
        weights = {key.removeprefix("linear."): value.float() for key, value in weights.items()}
        activate = getattr(torch.nn, activation)()
        return lambda rows: activate(torch.nn.functional.linear(rows, **weights))

    def _tokens(self, texts: Texts, limit: int) -> list[list[int]]:
        whole = [self._recipe.prompt + text for text in texts]
        whole = [text.lower() for text in whole] if self._recipe.lower else whole
        return self._tokenizer(whole, truncation=True, max_length=limit)["input_ids"]

    def transform(self, texts: Texts) -> Array:
        X = np.zeros((len(texts), self.dims), np.float32)
        for first in range(0, len(texts), 16 * self.step):
            tokens = self._tokens(texts[first : first + 16 * self.step], self._limit)
            sizes = np.array([len(row) for row in tokens])
            left = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
            while len(left):
                batch = left[: max(1, self._batch_tokens // sizes[left[0]])]
                try:
                    X[first + batch] = self._rows([tokens[row] for row in batch])
                    left = left[len(batch) :]
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise MemoryError("One text fills the GPU. Lower max_tokens.") from None
                    self._batch_tokens //= 2
        if not np.isfinite(X).all():
            raise InputError("The model gave NaN or infinity, so its weights must be damaged.")
        return X

    def _rows(self, tokens: list[list[int]]) -> Array:
        """The first text is the longest. Padding on the right leaves each token its position."""
        width, padding = len(tokens[0]), self._tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [padding] * (width - len(row)) for row in tokens])
        sizes = torch.tensor([len(row) for row in tokens], device=self._device)
        mask = torch.arange(width, device=self._device) < sizes[:, None]
        with torch.inference_mode():
            hidden = self._model(input_ids=ids.to(self._device), attention_mask=mask.long())[0]
            first = (sizes - 1).clamp(max=self._unpooled)
            rows = torch.cat([_pooled(m, hidden, first, sizes) for m in self._recipe.pooling], 1)
            for step in self._after:
                rows = step(rows)
            return rows.numpy(force=True)

    @property
    def nbytes(self) -> int:
        return sum(weights.nbytes for weights in self._model.parameters())

    def state(self) -> State:
        return {"fingerprint": self._fingerprint, REVISION: packed([self._recipe.revision])}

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


def _weights(folder: Path) -> Path:
    if not (found := sorted(folder.glob("model*.safetensors"))):
        raise ValueError("it has no weights as safetensors, and a .bin file is a pickle")
    return found[0]


def _load(folder: Path) -> Any:
    if not (settings := settings_in(folder / "config.json")):
        raise ValueError("it has no config.json, so it is not a Hugging Face model")
    # Where its type is a known one too, the built-in class would run, and give other vectors.
    if "AutoModel" in settings.get("auto_map", {}):
        raise ValueError("it needs code of its own, which pcabench does not run")
    _weights(folder)
    config = transformers.AutoConfig.from_pretrained(folder, **_NO_CODE)
    encodes = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    kind = transformers.AutoModelForTextEncoding if encodes else transformers.AutoModel
    model, report = kind.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_NO_CODE
    )
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise ValueError(f"it lacks weights such as {min(missing)}, which would be left random")
    return (model.get_encoder() if hasattr(model, "decoder") else model).eval()


@contextmanager
def _silence() -> Iterator[None]:
    """transformers lists the weights of heads that are not used, as if that were a fault."""
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
