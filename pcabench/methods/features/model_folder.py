"""A Hugging Face model's files, and what they say about making one vector of a text."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pcabench.errors import InputError, quoted
from pcabench.extras import need

# Each of these, and nothing else, can change a vector. Code and pickles are never fetched.
_FILES = (
    *("config*.json", "modules.json", "sentence_*config.json", "model*.safetensors*"),
    *("tokenizer*.json", "*tokens*.json", "vocab*", "merges.txt", "bpe.codes", "*.model"),
    "*.spm",
)
_OLD_POOLING = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
POOLINGS = tuple(_OLD_POOLING.values())


@dataclass(frozen=True)
class EncoderConfig:
    """What sentence-transformers would do. A plain model has the mean over its tokens."""

    network: Path
    pooling: tuple[str, ...] = ("mean",)
    after: tuple[tuple[str, Path], ...] = ()
    """The "Dense" and "Normalize" steps in order, each with its folder."""
    max_tokens: int | None = None
    lower: bool = False
    prompt: str = ""
    pools_prompt: bool = True
    revision: str = ""
    """The commit on Hugging Face, if the files came from there."""


def is_folder(source: str) -> bool:
    return os.path.isdir(os.path.expanduser(source))  # noqa: PTH111, PTH112 - Path's may raise


def without_path(source: str) -> str:
    local = is_folder(source) or source.startswith(("/", ".", "~"))
    return Path(source).resolve().name if local else source


def model_folder(source: str, others: str = "bow, tfidf, cbow, skipgram, glove:FILE or ") -> Path:
    """`source` if it is a folder, or else the copy of that model in Hugging Face's cache.

    `others` lists what else it could have been, for the message.
    """
    if is_folder(source):
        return Path(source).expanduser()
    if source.startswith(("/", ".", "~")):
        raise InputError(f"{source} is not there.")
    hub = need("huggingface_hub", "models", f"{source}, taken for a Hugging Face model,")
    try:
        return _fetched(hub.snapshot_download, source)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{quoted(source)} is not {others}a folder, and "
            f"Hugging Face gave no model of that name ({first_line(error)})."
        ) from error


@cache
def _fetched(download: Callable[..., str], source: str) -> Path:
    """Once in a process, so that a name means the same files throughout a run."""
    patterns = [*_FILES, *(f"[0-9]_*/{pattern}" for pattern in _FILES)]
    name, _, revision = source.partition("@")
    return Path(download(name, revision=revision or None, allow_patterns=patterns))


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Whatever goes wrong while a model is loaded is a fault of its files."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the tokenizer and safetensors libraries raise bare ones
        raise InputError(f"{source} cannot be used: {first_line(error)}.") from error


def settings_in(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}


def read_config(folder: Path) -> EncoderConfig:
    modules = [
        (module["type"], folder / module["path"]) for module in settings_in(folder / "modules.json")
    ]
    if not modules:
        return EncoderConfig(folder)
    steps = [
        (name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name, place)
        for name, place in modules
    ]
    names = [name for name, _ in steps]
    if names[:2] != ["Transformer", "Pooling"] or not {"Dense", "Normalize"} >= set(names[2:]):
        raise ValueError(
            f"its steps are {', '.join(names)}, and pcabench runs only Transformer, Pooling, "
            "Dense and Normalize"
        )
    network = steps[0][1]
    own = settings_in(min(network.glob("sentence_*config.json"), default=network / "none"))
    pooling = json.loads((steps[1][1] / "config.json").read_text(encoding="utf-8"))
    old = [mode for key, mode in _OLD_POOLING.items() if pooling.get(f"pooling_mode_{key}")]
    modes = pooling.get("pooling_mode") or old or "mean"
    whole = settings_in(folder / "config_sentence_transformers.json")
    return EncoderConfig(
        network,
        pooling=(modes,) if isinstance(modes, str) else tuple(modes),
        after=tuple(steps[2:]),
        max_tokens=own.get("max_seq_length"),
        lower=bool(own.get("do_lower_case")),
        prompt=(whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
        pools_prompt=pooling.get("include_prompt", True),
    )


def model_files(folder: Path) -> list[Path]:
    found = {p for n in _FILES for at in ("", "[0-9]_*/") for p in folder.glob(at + n)}
    return sorted(filter(Path.is_file, found))


def fingerprint(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in model_files(folder):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
