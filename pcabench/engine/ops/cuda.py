"""The ops for CuPy: cuBLAS on strided operands, tensor cores, and fused kernels."""

from functools import cache
from typing import Any

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.engine.ops import cuda_kernels
from pcabench.engine.ops.cuda_kernels import STRIP_ROWS, THREADS
from pcabench.engine.ops.portable import Ops
from pcabench.runtime.arrays import Array, HostArray, is_sparse

# Each column is scaled to just under 2 to this power, near the top of float16's range.
_TOP_EXPONENT = 15
# Tensor cores read rows in pieces of 16 bytes.
_ALIGNED_COLUMNS = 8


class CudaOps(Ops):
    def affine_into(self, out: Array, X: Array, matrix: Array, offset: Array) -> None:
        if is_sparse(X):
            return super().affine_into(out, X, matrix, offset)
        self.xp.matmul(X, matrix, out=out)
        out += offset
        return None

    def scores_into(self, out: Array, W: Array, X: Array) -> None:
        if is_sparse(X):
            out[...] = (X @ W.T).T
        else:
            self.xp.matmul(W, X.T, out=out)

    def combine_rows(self, R: Array, X: Array) -> Array:
        return (X.T @ R.T).T if is_sparse(X) else R @ X

    def row_totals(self, table: Array) -> Array:
        """CuPy's `sum` gives each result one block of threads, which leaves the card idle."""
        return table @ self.xp.ones(table.shape[1], dtype=table.dtype)

    def scatter(
        self,
        X: Array,
        shift: Array,
        weights: Array | None,
        *,
        diagonal: bool = False,
        tensor_cores: bool = False,
    ) -> tuple[Array, Array]:
        (rows, width), plain = X.shape, weights is None and not diagonal
        large = width >= THREADS and rows * width**2 >= tuned.MIN_ON_TENSOR_CORES
        if not (tensor_cores and plain and large and shift.dtype == np.float32):
            return super().scatter(X, shift, weights, diagonal=diagonal)
        if X.dtype.kind != "f" or X.strides[1] != X.itemsize:
            X = X.astype(np.float32, order="C")
        return self.split_scatter(X, shift)

    def split_scatter(self, X: Array, shift: Array) -> tuple[Array, Array]:
        """Nearly float32's accuracy from float16 products, whatever the values are.

        Scaled and centred, the rows are H + L to 22 bits, with H and L in float16. Their scatter
        is H'H + H'L + L'H, less a term L'L that is below float32's rounding.
        """
        xp, (rows, width) = self.xp, X.shape
        source, step = cuda_kernels.split_source(X.dtype), X.strides[0] // X.itemsize
        depth = max(tuned.RUN_ROWS, -(-2 * width // STRIP_ROWS) * STRIP_ROWS)
        runs, padded = -(-rows // depth), -(-width // _ALIGNED_COLUMNS) * _ALIGNED_COLUMNS
        grid = runs * depth // STRIP_ROWS, -(-padded // THREADS)

        sums, peaks = xp.empty((2, grid[0], width), dtype=np.float32)
        _launch(source, "survey", grid, X, step, shift, sums, peaks, rows, width)
        exponents = (_TOP_EXPONENT - xp.frexp(peaks.max(axis=0))[1]).clip(-120, 120)
        scales = xp.ldexp(np.float32(1), exponents)
        high, low = xp.empty((2, runs, depth, padded), dtype=np.float16)
        _launch(source, "split", grid, X, step, shift, scales, high, low, rows, width, padded)

        cross = self._run_products(high, low)
        lower = self._panels(high, cross + cross.T)
        scales = scales.astype(np.float64)
        return sums.sum(axis=0, dtype=np.float64), lower[:width, :width] / scales / scales[:, None]

    def _run_products(self, A: Array, B: Array) -> Array:
        """CuPy's own product would copy the panels, and round float16's sums to float16."""
        from cupy.cuda import runtime
        from cupy_backends.cuda.libs import cublas

        if A.strides[2] != A.itemsize:
            return super()._run_products(A, B)
        (runs, depth, m), n = A.shape, B.shape[2]
        out = self.xp.empty((runs, m, n), dtype=np.promote_types(A.dtype, np.float32))
        one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)

        def stack(x: Array) -> tuple[int, ...]:
            kind = getattr(runtime, f"CUDA_R_{8 * x.itemsize}F")
            return x.data.ptr, kind, x.strides[1] // x.itemsize, x.strides[0] // x.itemsize

        # cuBLAS sees each C-ordered matrix transposed, so it is asked for B' A.
        shape = cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T, n, m, depth
        cublas.gemmStridedBatchedEx(
            self.place.device.cublas_handle,
            *(*shape, one.ctypes.data, *stack(B), *stack(A), zero.ctypes.data, *stack(out), runs),
            cublas.CUBLAS_COMPUTE_32F if out.dtype == np.float32 else cublas.CUBLAS_COMPUTE_64F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )
        return self.row_totals(out.reshape(runs, -1).T).reshape(m, n)

    def shifted_factor(self, matrix: Array, shifts: HostArray) -> HostArray | None:
        import cupyx

        with cupyx.errstate(linalg="raise"):  # as shipped, CuPy does not look at the outcome
            return super().shifted_factor(matrix, shifts)

    def residuals_in_place(self, table: Array, intercept: Array, labels: Array) -> Array:
        xp, (classes, rows) = self.xp, table.shape
        losses, intercept = (
            xp.empty(rows, dtype=table.dtype),
            intercept.astype(table.dtype, copy=False),
        )
        labels = xp.ascontiguousarray(labels, np.int32 if labels.dtype == np.int32 else np.int64)
        source = cuda_kernels.residuals_source(table.dtype, labels.dtype)
        given = table, intercept, intercept.strides[0] // table.itemsize, labels, losses
        _launch(source, "residuals", (-(-rows // THREADS),), *given, rows, classes)
        return losses


def _launch(source: str, name: str, grid: tuple[int, ...], *arguments: Any) -> None:
    """CuPy passes Python's integers as `long long`."""
    _kernel(source, name)(grid, (THREADS,), arguments)


@cache
def _kernel(source: str, name: str) -> Any:
    import cupy

    return cupy.RawKernel(source, name)
