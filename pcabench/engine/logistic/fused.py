"""Softmax, loss and residuals as one CUDA kernel, in place of a dozen passes over the logits."""

from functools import cache
from typing import Any

import numpy as np

from pcabench.data.arrays import Array

THREADS = 256
# A thread takes one row. The table is classes x rows, so neighbouring threads read neighbours.
_SOURCE = """
extern "C" __global__ void residuals(
    real *table, const real *intercept, const long long *labels, real *losses,
    long long rows, int classes
) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    real *entry = table + row;
    const long long own = labels[row];

    real top = 0;
    for (int c = 1; c < classes; ++c) {
        const real logit = entry[c * rows] + intercept[c - 1];
        if (logit > top) top = logit;
    }
    real others = 0, margin = 0, mine = 0;
    for (int c = 0; c < classes; ++c) {
        const real shifted = (c ? entry[c * rows] + intercept[c - 1] : 0) - top;
        const real odds = exp(shifted < LOWEST ? LOWEST : shifted);
        entry[c * rows] = odds;
        if (c == own) {
            margin = shifted;
            mine = odds;
        } else {
            others += odds;
        }
    }
    const real scale = 1 / (others + mine);
    for (int c = 0; c < classes; ++c) {
        entry[c * rows] = (c == own ? -others : entry[c * rows]) * scale;
    }
    losses[row] = log1p(others + (mine - 1)) - margin;
}
"""


def source(dtype: Any) -> str:
    real, lowest = ("float", "-50.0f") if dtype == np.float32 else ("double", "-500.0")
    return f"typedef {real} real;\n#define LOWEST {lowest}\n{_SOURCE}"


@cache
def _kernel(dtype: Any) -> Any:
    import cupy

    return cupy.RawKernel(source(dtype), "residuals")


def residuals_in_place(table: Array, intercept: Array, labels: Array) -> Array:
    import cupy

    classes, rows = table.shape
    losses = cupy.empty(rows, table.dtype)
    intercept = cupy.ascontiguousarray(intercept, table.dtype)
    labels = cupy.ascontiguousarray(labels, np.int64)
    arguments = table, intercept, labels, losses, np.int64(rows), np.int32(classes)
    _kernel(table.dtype)((-(-rows // THREADS),), (THREADS,), arguments)
    return losses
