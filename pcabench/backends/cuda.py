"""What the GPU backends share: finding the card, moving data, waiting, counting memory."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pcabench.backends.device import DeviceBackend, copy_in_parallel
from pcabench.data.sources.base import Block
from pcabench.runtime.arrays import Array, HostArray, Place, is_sparse


class CudaBackend(DeviceBackend):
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
        import cupyx.scipy.sparse

        if is_sparse(X):  # CuPy's sparse matrices hold floats only
            X = Place.of(X).cast(X, Place.of(X).work_dtype(X.dtype))
            return cupyx.scipy.sparse.csr_matrix(X)
        return super().send(X)

    def uploads(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Through page-locked memory, while the GPU computes on the block before."""
        import cupy
        import cupyx

        compute, copying = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
        under_way: deque[tuple[Block, Any, HostArray]] = deque()

        def arrived() -> Block:
            block, done, _staging = under_way.popleft()
            done.synchronize()  # the staging buffer may now be reused, and the block read
            return block

        try:
            for block in blocks:
                staging = cupyx.empty_pinned(block.X.shape, block.X.dtype.newbyteorder("="))
                copy_in_parallel(staging, block.X)
                target = cupy.empty(staging.shape, staging.dtype)
                # The pool may hand out memory that queued kernels still read.
                copying.wait_event(compute.record())
                target.set(staging, stream=copying)
                under_way.append((replace(block, X=target), copying.record(), staging))
                if len(under_way) > 1:
                    yield arrived()
            while under_way:
                yield arrived()
        finally:
            copying.synchronize()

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
