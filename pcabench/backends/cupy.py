"""Our engine on an NVIDIA GPU."""

from pcabench.backends.cuda import CudaBackend
from pcabench.backends.engine import NumpyBackend
from pcabench.data.arrays import Array


class CupyBackend(CudaBackend, NumpyBackend):
    name = "cupy"
    summary = "pcabench's engine on the GPU"
    modules = ("cupy",)
    extra = "cuda13"

    def upload(self, X: Array) -> Array:
        return self.send(X)
