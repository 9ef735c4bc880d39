"""What the GPU backends share: finding the card, moving data, waiting, counting memory."""

from collections.abc import Callable
from typing import Any

from pcabench.backends.protocol import Backend
from pcabench.data.arrays import Array, Place, is_sparse


class CudaBackend(Backend):
    device = "gpu"

    def why_unavailable(self) -> str | None:
        if reason := super().why_unavailable():
            return reason
        try:
            import cupy

            # Importing works without a card, and counting cards then raises.
            found = cupy.cuda.runtime.getDeviceCount()
        except (ImportError, RuntimeError) as error:
            return f"no usable NVIDIA GPU ({str(error).strip().splitlines()[0]})"
        return None if found else "no NVIDIA GPU is visible"

    def card(self) -> str:
        import cupy

        return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()

    def load(self) -> dict[str, str]:
        import cupy

        self.wait()  # creates the context, which belongs to start-up
        return {
            "gpu": self.card(),
            "gpu_memory": str(cupy.cuda.Device().mem_info[1]),
            "cuda_runtime": str(cupy.cuda.runtime.runtimeGetVersion()),
            "cuda_driver": str(cupy.cuda.runtime.driverGetVersion()),
        }

    @property
    def place(self) -> Place:
        import array_api_compat.cupy
        import cupy

        return Place(array_api_compat.cupy, cupy.cuda.Device())

    def send(self, X: Array) -> Array:
        """Upload in the stored type, which for float16 is half the bytes."""
        import cupy
        import cupyx.scipy.sparse

        if is_sparse(X):  # CuPy's sparse matrices hold floats only
            X = Place.of(X).cast(X, Place.of(X).work_dtype(X.dtype))
            return cupyx.scipy.sparse.csr_matrix(X)
        return cupy.asarray(X)

    def upload(self, X: Array) -> Array:
        return super().upload(self.send(X))

    def spare_bytes(self) -> int:
        import cupy

        return cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def wait(self) -> None:
        import cupy

        cupy.cuda.Device().synchronize()

    def device_peak(self, work: Callable[[], object]) -> int | None:
        import cupy

        class Tally(cupy.cuda.MemoryHook):
            name = "pcabench-peak"
            held = peak = 0

            def malloc_postprocess(self, **event: Any) -> None:
                self.held += event["mem_size"]
                self.peak = max(self.peak, self.held)

            def free_postprocess(self, **event: Any) -> None:
                self.held -= event["mem_size"]

        tally = Tally()
        with tally:
            work()
        return tally.peak
