"""LAPACK's direct eigensolvers in float32, which NumPy would run in float64."""

from operator import call
from typing import Any

import numpy as np
import scipy.linalg

from pcabench.data.arrays import Array
from pcabench.data.threads import ordered_map
from pcabench.engine.heuristics import ONE_THREAD_SIZE
from pcabench.engine.ops.blas.fortran import Tridiagonal

_LEAST_SHARED = 320


def eigh_float32(matrix: Array, least: int | None = None) -> tuple[Array, Array]:
    """All eigenpairs, or at `least` so many of the largest, ascending. Twice as fast as float64."""
    rounded, size = matrix.astype(np.float32, copy=False), len(matrix)
    if least and least <= size // 8:
        found = scipy.linalg.lapack.ssyevr(
            rounded.T, range="I", il=size - least + 1, iu=size, lower=1, lwork=64 * size
        )
        if found[2] == least and not found[4]:  # equal eigenvalues can defeat it
            return found[0][:least], found[1]
    if _LEAST_SHARED <= size <= ONE_THREAD_SIZE:  # the same steps, two of them side by side
        scale = rounded.diagonal().max() or np.float32(1)
        reduced = Tridiagonal(np.divide(rounded, scale, order="C"))
        halves: list[Any] = list(ordered_map(call, [reduced.rotation, reduced.eigenpairs]))
        rotation, (values, vectors) = halves
        return values * scale, (vectors @ rotation).T
    values, vectors, failed = scipy.linalg.lapack.ssyevd(rounded.T, lower=1)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, vectors
