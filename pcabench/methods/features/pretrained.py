"""Load a Hugging Face folder, and run none of its code. Importing this imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from pcabench.methods.features.model_folder import settings_in

_USUAL_LIMIT = 512
_NO_CODE = {"trust_remote_code": False, "local_files_only": True}


def device() -> Any:
    return torch.accelerator.current_accelerator(check_available=True) or "cpu"


def batch_tokens() -> int:
    """How many tokens, padding included, make a good batch for inference."""
    return 1024 if device() == "cpu" else 16_384


def weights(folder: Path) -> Path:
    if not (found := sorted(folder.glob("model*.safetensors"))):
        raise ValueError("it has no weights as safetensors, and a .bin file is a pickle")
    return found[0]


def config(folder: Path) -> Any:
    if not (settings := settings_in(folder / "config.json")):
        raise ValueError("it has no config.json, so it is not a Hugging Face model")
    # Where its type is a known one too, the built-in class would run, and give other vectors.
    if "AutoModel" in settings.get("auto_map", {}):
        raise ValueError("it needs code of its own, which pcabench does not run")
    weights(folder)
    with silence():
        return transformers.AutoConfig.from_pretrained(folder, **_NO_CODE)


def model(folder: Path, kind: Any, *, new_head: bool = False, **settings: Any) -> Any:
    """`kind` is one of the Auto classes. Only a pooler and a `new_head` may start at random."""
    config(folder)
    settings = {"dtype": torch.float32, "ignore_mismatched_sizes": new_head, **settings, **_NO_CODE}
    with silence():
        found, report = kind.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **settings
        )
    fresh = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    needed = f"{found.base_model_prefix}." * new_head
    if missing := [key for key in fresh if key.startswith(needed) and "pooler" not in key]:
        raise ValueError(f"it lacks weights such as {min(missing)}, which would be left random")
    return found.eval()


def tokenizer(folder: Path) -> Any:
    with silence():
        found = transformers.AutoTokenizer.from_pretrained(folder, **_NO_CODE)
    if len(found) <= len(found.all_special_ids):
        raise ValueError("its tokenizer's files are missing")
    return found


def token_limit(model: Any, tokenizer: Any, asked: int | None = None) -> int:
    # RoBERTa and its kin count positions from after the padding token's number.
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    positions = max(getattr(model.config, "max_position_embeddings", None) or 0, 0)
    most = positions - (0 if padding is None else padding + 1) if positions else None
    usual = tokenizer.model_max_length
    usual = usual if usual < 10**9 else most or _USUAL_LIMIT
    limit = min(asked or usual, most or 10**9)
    if limit <= tokenizer.num_special_tokens_to_add():
        raise ValueError(f"max_tokens={limit} leaves no room for the text")
    return limit


@contextmanager
def silence() -> Iterator[None]:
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
