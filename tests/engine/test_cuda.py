"""What can be checked of the CUDA ops without a card. test_ops.py runs them on one."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pcabench
from pcabench.engine.ops.cuda_kernels import STRIP_ROWS, THREADS, residuals_source, split_source
from tests.engine.test_ops import check_residuals
from tests.problems import hostile_columns

F2, F4, F8, I4, I8 = map(np.dtype, ["f2", "f4", "f8", "i4", "i8"])
# The kernels' threads share nothing, so the CPU can run each of them in turn.
PRELUDE = """
#include <cmath>
using std::exp;
using std::log1p;
typedef _Float16 __half;
#define __global__
struct { unsigned x, y; } blockIdx, blockDim, threadIdx;
extern "C" void become(unsigned x, unsigned y, unsigned threads, unsigned thread) {
    blockIdx.x = x, blockIdx.y = y, blockDim.x = threads, threadIdx.x = thread;
}
"""


def on_the_cpu(source, folder):
    compiler = shutil.which("g++") or pytest.skip("g++ is not installed")
    code, built = folder / "kernel.cpp", folder / "kernel.so"
    code.write_text(PRELUDE + source.replace("#include <cuda_fp16.h>", ""))
    subprocess.run([compiler, "-shared", "-fPIC", code, "-o", built], check=True)
    library = ctypes.CDLL(built)

    def launch(name, grid, *arguments):
        given = [ctypes.c_longlong(x) if isinstance(x, int) else x.ctypes for x in arguments]
        for x, y, thread in np.ndindex(*grid, THREADS):
            library.become(x, y, THREADS, thread)
            getattr(library, name)(*given)

    return launch


@pytest.mark.parametrize(("real", "code"), [(F4, I4), (F8, I8)])
def test_the_softmax_kernels_arithmetic(real, code, tmp_path):
    launch = on_the_cpu(residuals_source(real, code), tmp_path)

    def run(table, intercept, labels):
        (classes, rows), losses = table.shape, np.zeros(table.shape[1] + 1, real)
        given = table, intercept.repeat(2), 2, labels.astype(code), losses, rows, classes
        launch("residuals", (-(-rows // THREADS), 1), *given)
        assert losses[-1] == 0  # the grid's spare threads write nothing
        return table, losses[:-1]

    for classes in (2, 3, 40):
        check_residuals(run, real, classes)


@pytest.mark.parametrize("stored", [F2, F4])
def test_two_halves_hold_22_bits_of_each_centred_value(stored, tmp_path):
    launch, (rows, width, padded) = on_the_cpu(split_source(stored), tmp_path), (150, 131, 136)
    X = hostile_columns(rows, width + 5, 0).astype(stored)
    shift, grid = X[0].astype(F4), (3, 2)
    moved = X[:, :width] - shift[:width]
    sums, peaks = np.full((2, grid[0], width), np.nan, F4)
    launch("survey", grid, X, width + 5, shift, sums, peaks, rows, width)
    np.testing.assert_array_equal(peaks.max(axis=0), abs(moved).max(axis=0))
    assert np.all(abs(sums.sum(axis=0) - moved.sum(axis=0, dtype=F8)) <= 1e-3 * peaks.max(axis=0))

    scales = np.ldexp(F4.type(1), 15 - np.frexp(peaks.max(axis=0))[1])
    high, low = np.full((2, grid[0] * STRIP_ROWS, padded), np.nan, F2)
    launch("split", grid, X, width + 5, shift, scales, high, low, rows, width, padded)
    expected = np.pad(moved * scales, [(0, len(high) - rows), (0, padded - width)])
    np.testing.assert_allclose(high.astype(F8) + low, expected, rtol=2**-22, atol=2**-25)


@pytest.mark.parametrize(
    "source",
    [residuals_source(F4, I4), residuals_source(F8, I8), split_source(F2), split_source(F4)],
    ids=["residuals-float32", "residuals-float64", "split-float16", "split-float32"],
)
def test_nvrtc_compiles_each_kernel(source):
    pytest.importorskip("cupy")
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    nvrtc.compileProgram(
        program, ["-arch=compute_90", f"-I{find_nvidia_header_directory('cudart')}"]
    )
    assembly = nvrtc.getPTX(program).decode()
    assert set(re.findall(r"\.entry (\w+)", assembly)) == set(re.findall(r"void (\w+)", source))
    assert (".f64" in assembly) == ("double" in source)


def test_cupy_has_every_name_that_we_call():
    pytest.importorskip("cupy")
    import array_api_compat.cupy as xp
    from cupy_backends.cuda.libs import cublas

    code = "".join(path.read_text() for path in Path(pcabench.__file__).parent.rglob("*.py"))
    for prefix, module in {r"xp": xp, r"xp\.linalg": xp.linalg, "cublas": cublas}.items():
        names = set(re.findall(rf"\b{prefix}\.(\w+)", code))
        assert names
        asked = set(re.findall(r'hasattr\(xp, "(\w+)"', code))
        assert [name for name in names - asked if not hasattr(module, name)] == []
