"""Our engine on a torch device: CUDA, ROCm, Apple's MPS, or else the CPU."""

from pcabench.backends.engine import DeviceEngine
from pcabench.backends.torch_device import TorchDevice


class TorchBackend(DeviceEngine, TorchDevice):
    name = "torch"
    summary = "pcabench's engine on torch's accelerator, or on its CPU tensors"
    modules = ("torch",)
    twin = "numpy"
