"""CUDA source for the steps that would otherwise take several passes over the card's memory."""

import numpy as np

from pcabench.engine.ops.portable import LOWEST_LOGIT

THREADS = 128
STRIP_ROWS = 64

# A thread takes one row. The table is classes x rows, so neighbouring threads read neighbours.
_RESIDUALS = """
extern "C" __global__ void residuals(
    real *table, const real *intercept, long long step, const code *labels, real *losses,
    long long rows, long long classes
) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    real *entry = table + row;
    const long long own = labels[row];

    real top = 0;
    for (int c = 1; c < classes; ++c) {
        const real logit = entry[c * rows] + intercept[(c - 1) * step];
        if (logit > top) top = logit;
    }
    real others = 0, margin = 0, mine = 0;
    for (int c = 0; c < classes; ++c) {
        const real shifted = (c ? entry[c * rows] + intercept[(c - 1) * step] : 0) - top;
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

# A thread takes one column of a strip of rows, which are `step` values apart.
_SPLIT = """
#include <cuda_fp16.h>

extern "C" __global__ void survey(
    const stored *__restrict__ X, long long step, const float *shift, float *sums, float *peaks,
    long long rows, long long width
) {
    const long long strip = blockIdx.x, column = (long long)blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= width) return;
    const float origin = shift[column];
    float sum = 0, peak = 0;
    #pragma unroll 16
    for (int i = 0; i < STRIP; ++i) {
        const long long row = strip * STRIP + i;
        const float moved = row < rows ? (float)X[row * step + column] - origin : 0;
        sum += moved;
        peak = fmaxf(peak, fabsf(moved));
    }
    sums[strip * width + column] = sum;
    peaks[strip * width + column] = peak;
}

// The outputs are padded with zeros, to whole strips and to `padded` columns.
extern "C" __global__ void split(
    const stored *__restrict__ X, long long step, const float *shift, const float *scales,
    __half *__restrict__ high, __half *__restrict__ low,
    long long rows, long long width, long long padded
) {
    const long long strip = blockIdx.x, column = (long long)blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= padded) return;
    const bool real = column < width;
    const float origin = real ? shift[column] : 0, scale = real ? scales[column] : 0;
    #pragma unroll 16
    for (int i = 0; i < STRIP; ++i) {
        const long long row = strip * STRIP + i;
        const float x = real && row < rows ? ((float)X[row * step + column] - origin) * scale : 0;
        const __half leading = (__half)x;
        high[row * padded + column] = leading;
        low[row * padded + column] = (__half)(x - (float)leading);
    }
}
"""

_TYPES = {"float16": "__half", "float32": "float", "float64": "double"}
_TYPES |= {"int32": "int", "int64": "long long"}


def residuals_source(real: np.dtype, code: np.dtype) -> str:
    types = f"typedef {_TYPES[real.name]} real;\ntypedef {_TYPES[code.name]} code;\n"
    return f"{types}#define LOWEST ((real){LOWEST_LOGIT[real.char]})\n{_RESIDUALS}"


def split_source(stored: np.dtype) -> str:
    return f"#define stored {_TYPES[stored.name]}\n#define STRIP {STRIP_ROWS}\n{_SPLIT}"
