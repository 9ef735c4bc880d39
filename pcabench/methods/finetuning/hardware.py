"""The precision and the batches that suit the device. Importing this imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from pcabench.methods.features.pretrained import device


def on_cpu() -> bool:
    return bool(device() == "cpu")


def fast_dtype() -> Any:
    """bfloat16 where there are instructions for it. Emulated, it is slower than float32."""
    if on_cpu():
        native = torch.cpu._is_avx512_bf16_supported()
    else:
        native = device().type == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.bfloat16 if native else torch.float32


def autocast() -> Any:
    kind, dtype = torch.device(device()).type, fast_dtype()
    return torch.autocast(kind, torch.bfloat16, enabled=dtype == torch.bfloat16)


def wait() -> None:
    if not on_cpu():
        torch.accelerator.synchronize()


def described() -> str:
    if on_cpu():
        place = f"the CPU with {(threads := torch.get_num_threads())} thread{'s' * (threads > 1)}"
    else:
        place = torch.cuda.get_device_name() if device().type == "cuda" else device().type
    return f"{place}, in {str(fast_dtype()).removeprefix('torch.')}"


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
