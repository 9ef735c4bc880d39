import numpy as np
import pytest

from pcabench.engine.ops import HOST_OPS
from pcabench.engine.ops.blas.fortran import factor_in_place, invert_lower_in_place


def spd(size, rank, seed=0):
    X = np.random.default_rng(seed).standard_normal((rank, size))
    return X.T @ X


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
@pytest.mark.parametrize(("size", "rank"), [(1, 1), (40, 80), (333, 700), (400, 7)])
@pytest.mark.parametrize("order", "CF")
def test_eigenpairs_rebuild_the_matrix_and_leave_it_alone(size, rank, scale, order):
    matrix = np.array(spd(size, rank) * scale, np.float32, order=order)
    before = matrix.copy()
    values, vectors = (x.astype(float) for x in HOST_OPS.eigh_float32(matrix))
    exact = np.linalg.eigvalsh(matrix.astype(float))
    np.testing.assert_allclose(values, exact, atol=1e-5 * exact[-1])
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(size), atol=1e-5)
    np.testing.assert_allclose((vectors * values) @ vectors.T, matrix, atol=1e-5 * exact[-1])
    np.testing.assert_array_equal(matrix, before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_factor_and_inverse_equal_numpys(dtype):
    matrix = spd(50, 200).astype(dtype)
    exact = np.linalg.cholesky(matrix.astype(float))
    assert factor_in_place(matrix)
    np.testing.assert_allclose(np.tril(matrix), exact, atol=1e-4)
    assert invert_lower_in_place(matrix)
    np.testing.assert_allclose(np.tril(matrix) @ exact, np.eye(50), atol=1e-5)
    assert not factor_in_place(-np.eye(3, dtype=dtype))


def test_a_strided_matrix_is_refused_before_lapack_sees_it():
    with pytest.raises(ValueError, match="C order"):
        factor_in_place(np.eye(6)[::2, ::2])
