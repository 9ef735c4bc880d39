"""The precision and the batches that suit the device. Importing this imports torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pcabench.methods.features.pretrained import device
from pcabench.runtime.arrays import HostArray

type Tokens = Sequence[list[int]]


def on_cpu() -> bool:
    return bool(device() == "cpu")


def quick_dtype() -> Any:
    """bfloat16 where there are instructions for it. Emulated, it is slower than float32."""
    if on_cpu():
        native = torch.cpu._is_avx512_bf16_supported()
    else:
        native = device().type == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.bfloat16 if native else torch.float32


def quick_products() -> Any:
    kind, dtype = torch.device(device()).type, quick_dtype()
    return torch.autocast(kind, torch.bfloat16, enabled=dtype == torch.bfloat16)


def wait() -> None:
    if not on_cpu():
        torch.accelerator.synchronize()


def described() -> str:
    if on_cpu():
        place = f"the CPU with {(threads := torch.get_num_threads())} thread{'s' * (threads > 1)}"
    else:
        place = torch.cuda.get_device_name() if device().type == "cuda" else device().type
    return f"{place}, in {str(quick_dtype()).removeprefix('torch.')}"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as if nothing had been drawn."""
    devices = [] if on_cpu() else range(torch.accelerator.device_count())
    with torch.random.fork_rng(devices, device_type=torch.device(device()).type):
        torch.manual_seed(seed)
        try:
            yield
        except torch.OutOfMemoryError:
            raise MemoryError("The GPU is full. Lower batch or max_tokens.") from None


def lengths(tokens: Tokens) -> HostArray:
    return np.array([len(row) for row in tokens], np.int64)


def by_length(sizes: HostArray, most: int) -> Iterator[HostArray]:
    """Positions in groups of at most this many tokens with their padding, the longest first."""
    left = np.argsort(-sizes, kind="stable")
    while len(left):
        group, left = np.split(left, [max(1, most // max(sizes[left[0]], 1))])
        yield group


def padded(tokens: Tokens, rows: HostArray, padding: int) -> dict[str, Any]:
    """A model's arguments for these rows."""
    chosen = [tokens[row] for row in rows]
    sizes = lengths(chosen)
    width = max(int(sizes.max()), 1)
    ids = torch.tensor([row + [padding] * (width - len(row)) for row in chosen], device=device())
    mask = torch.tensor(np.arange(width) < sizes.clip(1)[:, None], device=device())
    return {"input_ids": ids, "attention_mask": mask.long()}
