"""What can be checked of the GPU's path without a GPU, and the kernel itself on one."""

import ctypes
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from scipy.special import log_softmax

from pcabench.data.arrays import Place, to_host
from pcabench.data.source import ArraySource
from pcabench.engine.logistic import fused
from pcabench.engine.logistic.fit import fit_logistic
from pcabench.engine.logistic.kernels import residuals_in_place
from pcabench.engine.logistic.objective import Objective
from tests.problems import labels_for, vectors

DTYPES = [np.float32, np.float64]
# Runs each thread of the grid in turn.
ON_THE_CPU = """
#include <cmath>
using std::exp;
using std::log1p;
#define __global__
struct {{ unsigned x; }} blockIdx, blockDim, threadIdx;
{kernel}
extern "C" void launch(real *t, real *i, long long *y, real *l, long long rows, int classes) {{
    blockDim.x = {threads};
    for (blockIdx.x = 0; blockIdx.x * blockDim.x < rows; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
            residuals(t, i, y, l, rows, classes);
}}
"""


def check_residuals(run, dtype, classes):
    """`run` takes products, intercepts and labels, and returns residuals and losses."""
    rng, rows = np.random.default_rng(classes), 700
    table = (rng.standard_normal((classes, rows)) * np.geomspace(0.1, 300, rows)).astype(dtype)
    intercept = rng.standard_normal((classes - 1, 1)).astype(dtype)
    logits = np.vstack([np.zeros(rows), table[1:] + intercept])
    table[0] = np.nan  # as in fresh memory
    labels = np.where(np.arange(rows) % 2, logits.argmax(axis=0), rng.integers(classes, size=rows))
    residuals, losses = run(table, intercept, labels)
    logs, own = log_softmax(logits, axis=0), np.arange(classes)[:, None] == labels
    rounding = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(residuals, np.exp(logs) - own, atol=rounding)
    # Even the loss of a well-fitted row keeps its digits.
    np.testing.assert_allclose(losses, -logs.T[own.T], rtol=rounding, atol=1e-14)
    assert np.array_equal(residuals < 0, own)


@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("dtype", DTYPES)
def test_residuals_and_losses(place, dtype, classes):
    """On a GPU, this is the fused kernel."""

    def run(*arrays):
        table, intercept, labels = map(place.put, arrays)
        losses = residuals_in_place(table, intercept, labels, place)
        return to_host(table), to_host(losses)

    check_residuals(run, dtype, classes)


def compiler(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_fused_kernel_computes_the_same_on_the_cpu(dtype, tmp_path):
    code, library = tmp_path / "kernel.cpp", tmp_path / "kernel.so"
    code.write_text(ON_THE_CPU.format(kernel=fused.source(dtype), threads=fused.THREADS))
    subprocess.run([compiler("g++"), "-shared", "-fPIC", code, "-o", library], check=True)

    def run(table, intercept, labels):
        (classes, rows), losses = table.shape, np.zeros(table.shape[1] + 1, dtype)
        arrays = (x.ctypes for x in (table, intercept, labels, losses))
        ctypes.CDLL(library).launch(*arrays, ctypes.c_longlong(rows), classes)
        assert losses[-1] == 0  # the grid's spare threads write nothing
        return table, losses[:-1]

    for classes in (2, 3, 40):
        check_residuals(run, dtype, classes)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_fused_kernel_compiles(dtype, tmp_path):
    (code := tmp_path / "kernel.cu").write_text(fused.source(dtype))
    options = ["-ptx", "-arch=sm_90", "-Werror=all-warnings", "-o", tmp_path / "kernel.ptx"]
    subprocess.run([compiler("nvcc"), *options, code], check=True)
    assembly = (tmp_path / "kernel.ptx").read_text()
    assert ".entry residuals" in assembly
    assert (".f64" in assembly) == (dtype == np.float64)


@pytest.fixture
def traffic(monkeypatch):
    """A strict device, and a count of its uploads, of its waits, and of the evaluations."""
    xp = pytest.importorskip("array_api_strict")
    probe, counts = xp.zeros(1, device=xp.Device("device1")), Counter()

    def count(owner, name, kind):
        plain = getattr(owner, name)

        def counted(*arguments, **options):
            counts[kind] += 1
            return plain(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    for name in ("__dlpack__", "__float__", "__int__", "__bool__", "__index__"):
        count(type(probe), name, "waits")
    count(Place, "put", "uploads")
    count(Objective, "__call__", "evaluations")
    return Place.of(probe), counts


@pytest.mark.parametrize(("rows", "dims", "classes"), [(40_000, 64, 3), (3000, 200, 20)])
def test_an_evaluation_is_one_upload_and_one_wait(traffic, rows, dims, classes):
    place, counts = traffic
    X = vectors(rows, dims, mean=0.3)
    source = ArraySource(place.put(X), place.put(labels_for(X, classes)))
    beyond = []
    for most in (1, 3):
        counts.clear()
        assert fit_logistic(source, classes, 1.0, tol=1e-6, most_iterations=most).iterations == most
        beyond.append([counts[kind] - counts["evaluations"] for kind in ("uploads", "waits")])
    assert beyond[0] == beyond[1]
    assert max(beyond[0]) <= 12  # for setting up
