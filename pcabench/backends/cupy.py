"""Our engine on an NVIDIA GPU."""

from pcabench.backends.cuda import CudaBackend
from pcabench.backends.engine import DeviceEngine


class CupyBackend(DeviceEngine, CudaBackend):
    name = "cupy"
    summary = "pcabench's engine on the GPU"
    modules = ("cupy",)
    extra = "cuda13"
    twin = "numpy"
