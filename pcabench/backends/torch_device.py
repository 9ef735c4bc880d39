"""What the torch backends share: finding the device, moving data, waiting, counting memory."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pcabench.backends.device import DeviceBackend, copy_in_parallel
from pcabench.data.sources.base import Block
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import Array, Place, for_torch, is_sparse


class TorchDevice(DeviceBackend):
    modules = ("torch",)
    extra = "torch"

    @cached_property
    def place(self) -> Place:
        """torch's accelerator if there is one, unless another device is assigned."""
        import torch

        found = torch.accelerator.current_accelerator(check_available=True)
        return Place.of(torch.empty(0, device=found or "cpu"))

    @property
    def device(self) -> Literal["cpu", "gpu"]:  # type: ignore[override]
        return "cpu" if self.why_unavailable() or self.place.device.type == "cpu" else "gpu"

    @property
    def _runtime(self) -> Any:
        """`torch.cuda`, `torch.mps` and so on."""
        import torch

        return torch.get_device_module(self.place.device)

    def card(self) -> str | None:
        if self.device == "cpu":
            return None
        if hasattr(self._runtime, "get_device_name"):
            return self._runtime.get_device_name(self.place.device)
        return f"{self.place.device.type.upper()} on {platform.machine()}"

    def load(self) -> dict[str, str]:
        facts = {"torch_device": self.place.device.type}
        if card := self.card():
            self.wait()  # creates the context, which belongs to start-up
            facts["gpu"] = card
        if self.place.device.type == "cuda":
            facts["gpu_memory"] = str(self._runtime.mem_get_info(self.place.device)[1])
        return facts

    def send(self, X: Array) -> Array:
        if is_sparse(X):
            raise UnsupportedError(f"{self.name} takes no sparse rows.")
        X = for_torch(X)
        shared = self.place.device.type == "cpu" and isinstance(X, np.ndarray)
        return self.place.put(X) if shared else super().send(X)

    def uploads(self, blocks: Iterator[Block]) -> Iterator[Block]:
        import torch

        for block in blocks:
            if self.place.device.type != "cuda":
                yield replace(block, X=self.place.put(block.X))
                continue
            # torch reuses page-locked memory only once its transfer has ended.
            dtype = getattr(torch, block.X.dtype.name)
            staging = torch.empty(block.X.shape, dtype=dtype, pin_memory=True)
            copy_in_parallel(staging.numpy(), block.X)
            yield replace(block, X=staging.to(self.place.device, non_blocking=True))

    def spare_bytes(self) -> int:
        if (device := self.place.device).type != "cuda":  # it shares the host's memory
            return super().spare_bytes()
        cuda = self._runtime
        cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
        return cuda.mem_get_info(device)[0] + cached

    def wait(self) -> None:
        import torch

        if self.place.device.type != "cpu":
            torch.accelerator.synchronize(self.place.device)

    def device_peak(self, work: Callable[[], object]) -> int | None:
        if not hasattr(self._runtime, "max_memory_allocated"):
            return super().device_peak(work)
        runtime, device = self._runtime, self.place.device
        runtime.reset_peak_memory_stats(device)
        before = runtime.memory_allocated(device)
        work()
        return runtime.max_memory_allocated(device) - before
