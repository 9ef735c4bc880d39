"""What can be checked of the CUDA ops without a card. test_ops.py runs them on one."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pcabench
from pcabench.engine import heuristics
from pcabench.engine.ops import cuda
from pcabench.engine.ops.cuda_kernels import THREADS, residuals_source, split_source
from pcabench.runtime.arrays import HOST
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
def test_the_split_scatter_keeps_the_digits_of_hostile_columns(stored, tmp_path, monkeypatch):
    """Our kernels and the code around them, with NumPy's product in the place of cuBLAS's."""
    launch, ops = on_the_cpu(split_source(stored), tmp_path), cuda.CudaOps(HOST)
    monkeypatch.setattr(cuda, "_launch", lambda _, *given: launch(*given))
    monkeypatch.setattr(ops, "_run_products", lambda A, B: (A.astype(F8).mT @ B).sum(axis=0))
    monkeypatch.setattr(heuristics, "RUN_ROWS", 64)
    monkeypatch.setattr(heuristics, "MIN_PANELLED", 0)
    X = hostile_columns(700, 266, 0).clip(-3e4, 3e4).astype(stored)[:, :261]
    moved = (X - (shift := X[0].astype(F4))).astype(F8)
    total, lower = ops.split_scatter(X, shift)
    sizes = np.linalg.norm(moved, axis=0)
    assert np.all(abs(total - moved.sum(axis=0)) <= 1e-4 * sizes)
    assert np.all(abs(np.tril(lower - moved.T @ moved)) <= 2**-21 * np.outer(sizes, sizes))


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
