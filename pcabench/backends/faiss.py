"""faiss's PCAMatrix: PCA only, in float32."""

import numpy as np

from pcabench.backends.protocol import Backend, Ladder, Options, Problem
from pcabench.engine.records import Decomposition, with_standard_signs
from pcabench.errors import UnsupportedError
from pcabench.runtime.arrays import Array, is_sparse

_ROWS_A_COLUMN = (20, 30, 45, 70, 100, 150, 220, 330, 500, 1000, 2000, 5000)


class FaissBackend(Backend):
    name = "faiss"
    summary = "faiss on the CPU"
    tasks = ("pca",)
    modules = ("faiss",)
    extra = "faiss"
    float32_only = True

    def load(self) -> dict[str, str]:
        import faiss

        return {"build": faiss.get_compile_options().strip()}

    def upload(self, X: Array) -> Array:
        if is_sparse(X):
            raise UnsupportedError("faiss takes no sparse data.")
        return np.ascontiguousarray(X, np.float32)

    def ladders(self, problem: Problem) -> list[Ladder]:
        # faiss trains on a sample of this many rows a column, which is its only tolerance.
        samples = [n for n in _ROWS_A_COLUMN if n * problem.dims < problem.rows]
        return [[*({"max_points_per_d": n} for n in samples), self.accurate(problem)]]

    def accurate(self, problem: Problem) -> Options:
        return {"max_points_per_d": -(-problem.rows // problem.dims)}

    def fit_pca(self, X: Array, k: int, options: Options) -> Decomposition:
        import faiss

        rows, dims = X.shape
        pca = faiss.PCAMatrix(dims, k)
        pca.max_points_per_d = options.get("max_points_per_d", pca.max_points_per_d)
        pca.train(X)
        mean = faiss.vector_to_array(pca.mean)
        axes = with_standard_signs(faiss.vector_to_array(pca.A).reshape(k, dims))
        faiss.copy_array_to_vector(axes.ravel(), pca.A)
        faiss.copy_array_to_vector(-(axes @ mean), pca.b)
        scatter = np.maximum(faiss.vector_to_array(pca.eigenvalues), 0)
        variances = scatter / (min(rows, pca.max_points_per_d * dims) - 1)
        return Decomposition(
            mean=mean,
            axes=axes,
            variances=variances[:k],
            singular_values=np.sqrt(variances[:k] * (rows - 1)),
            total_variance=float(variances.sum()),
            solver="PCAMatrix",
            native=pca,
        )

    def project(self, X: Array, fitted: Decomposition, options: Options) -> Array:
        return fitted.native.apply(X)
