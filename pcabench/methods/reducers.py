"""Every way to make a vector smaller. An entry in `REDUCERS` is all that a new one needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.decomposition import FastICA
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.random_projection import GaussianRandomProjection

from pcabench.errors import UnsupportedError
from pcabench.estimators.decomposition import PCA, TruncatedSVD
from pcabench.methods.hyperparameters import Hyperparameter, defaults
from pcabench.methods.networks import Autoencoder
from pcabench.methods.scaling import Rescale
from pcabench.methods.storage import Floats, Int8
from pcabench.runtime.arrays import Array, is_sparse

LANDMARKS = 1000


@dataclass(frozen=True)
class Reducer:
    name: str
    steps: Callable[..., list[Any]] | None
    """scikit-learn transformers, from the rows, k, a seed and the settings. None keeps them all."""
    stored: str | None = "float32"
    """The type that each value is kept in. None leaves it as it is."""
    settings: tuple[Hyperparameter, ...] = ()
    takes_sparse: bool = True

    def make(self, X: Array, k: int, seed: int = 0, **chosen: Any) -> Pipeline:
        """An unfitted transformer to `k` values a row, for rows of the kind and shape of `X`."""
        rows, width = X.shape
        if is_sparse(X) and not self.takes_sparse:
            raise UnsupportedError(f"{self.name} takes dense vectors.")
        steps = []
        if self.steps is not None:
            if not 1 <= k <= min(rows - 1, width):
                raise UnsupportedError(
                    f"That size means {k:,} values a vector, and {rows:,} x {width:,} training "
                    f"data allows 1 to {min(rows - 1, width):,}."
                )
            steps = self.steps(X, k, seed, **{**defaults(self.settings), **chosen})
        if self.stored == "int8":
            steps.append(Int8())
        elif self.stored is not None and (self.stored != "float32" or X.dtype != np.float32):
            steps.append(Floats(self.stored))
        return make_pipeline(*steps or [FunctionTransformer()])


def _principal(X: Array, k: int, seed: int) -> list[Any]:
    return [PCA(k)]


def _singular(X: Array, k: int, seed: int) -> list[Any]:
    return [TruncatedSVD(k)]


def _kernel(X: Array, k: int, seed: int, gamma: float) -> list[Any]:
    """PCA of Nystroem's features, which is exact kernel PCA while every row is a landmark.

    `gamma` is in units of one over the total variance. The landmarks' kernel matrix is nearly
    singular, so its inverse root needs float64.
    """
    rows, width = X.shape
    landmarks = min(rows, max(LANDMARKS, 2 * k))
    features = Nystroem(gamma=gamma / width, n_components=landmarks, random_state=seed)
    return [Rescale(), _cast("float64"), features, _cast("float32"), PCA(k)]


def _independent(X: Array, k: int, seed: int) -> list[Any]:
    rotation = FastICA(whiten=False, tol=1e-3, random_state=seed)
    return [PCA(k, whiten=True), rotation]


def _random(X: Array, k: int, seed: int) -> list[Any]:
    return [GaussianRandomProjection(k, random_state=seed)]


def _autoencoder(X: Array, k: int, seed: int) -> list[Any]:
    """It reads the leading scores, which hold far more than its code can and are quick to learn."""
    kept = min(max(4 * k, 128), X.shape[0] - 1, X.shape[1])
    return [PCA(kept), Rescale(), Autoencoder(k, seed)]


def _leading(X: Array, k: int, seed: int) -> list[Any]:
    return [FunctionTransformer(_first_columns, kw_args={"k": k})]


def _first_columns(X: Array, k: int) -> Array:
    return np.ascontiguousarray(X[:, :k])


def _cast(dtype: str) -> FunctionTransformer:
    return FunctionTransformer(_as_type, kw_args={"dtype": dtype})


def _as_type(X: Array, dtype: str) -> Array:
    return X.astype(dtype, copy=False)


REDUCERS = {
    reducer.name: reducer
    for reducer in (
        Reducer("none", None, None),
        Reducer("pca", _principal),
        Reducer("pca+float16", _principal, "float16"),
        Reducer("pca+int8", _principal, "int8"),
        Reducer("float16", None, "float16", takes_sparse=False),
        Reducer("int8", None, "int8", takes_sparse=False),
        Reducer("svd", _singular),
        Reducer("random", _random),
        Reducer("leading", _leading, takes_sparse=False),
        Reducer("ica", _independent),
        Reducer(
            "kernel-pca",
            _kernel,
            settings=(Hyperparameter("gamma", (0.1, 0.5, 2.5, 12.5), (0, 2)),),
        ),
        Reducer("autoencoder", _autoencoder),
    )
}
