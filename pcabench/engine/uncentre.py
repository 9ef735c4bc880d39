"""The truncated SVD of rows whose complete PCA is known, without reading them again."""

import numpy as np

from pcabench.engine.records import Decomposition, with_standard_signs


def uncentred(pca: Decomposition, rows: int) -> Decomposition:
    """The second moment is the covariance plus the mean's square, a change of rank one."""
    assert pca.mean is not None
    basis, mean = pca.axes.astype(np.float64), pca.mean.astype(np.float64)
    column_variances = pca.variances.astype(np.float64) * (rows - 1) / rows
    if len(basis) < len(mean):  # the mean of wide data has a part that no axis spans
        own = np.linalg.qr(np.vstack([basis, mean]).T)[0][:, -1]
        basis, column_variances = np.vstack([basis, own]), np.append(column_variances, 0.0)
    offset = basis @ mean
    values, vectors = np.linalg.eigh(np.diag(column_variances) + np.outer(offset, offset))
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    return Decomposition(
        mean=None,
        axes=with_standard_signs(vectors.T @ basis),
        variances=column_variances @ vectors**2,
        singular_values=np.sqrt(values * rows),
        total_variance=pca.total_variance * (rows - 1) / rows,
        solver=pca.solver,
        converged=pca.converged,
    )
