"""PCA and TruncatedSVD as scikit-learn transformers."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from array_api_compat import is_torch_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from pcabench.backends.placement import own_place
from pcabench.backends.protocol import Problem, Task
from pcabench.engine.pca.decompose import DEFAULT_SHORTFALL, check_components
from pcabench.engine.project import affine, are_few, project_few, projected
from pcabench.engine.records import Decomposition
from pcabench.errors import InputError
from pcabench.estimators import inputs
from pcabench.estimators.lazy import on_its_device, where_it_is
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.resources import Resources


class _Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _task: Task
    n_components: Any
    tol: float
    backend: str

    @on_its_device
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of `X`, which is never changed. A path is streamed from disk."""
        tol = inputs.positive("tol", self.tol, or_zero=True)
        X = inputs.checked(self, X, fitting=True, sparse=True)
        k, fraction = self._request(X)
        check_components(X.shape, k, centre=self._task == "pca")
        backend, placed = inputs.backend_for(self.backend, X, Resources.current())
        problem = Problem(self._task, X.shape[0], X.shape[1], k, is_sparse(X))
        options = {"tol": tol} if backend.runs_engine else backend.accurate(problem)
        fitted = (backend.fit_pca if self._task == "pca" else backend.fit_svd)(placed, k, options)
        if fraction is not None:
            reached = np.cumsum(fitted.variances, dtype=np.float64)
            fitted = fitted.head(int(np.sum(reached[:-1] <= fraction * fitted.total_variance)) + 1)
        if not fitted.converged:
            message = f"The solver stopped before reaching a variance shortfall of {tol:g}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self.adopt(fitted, X.shape[0], inputs.result_dtype(X), backend.name)

    def _request(self, X: Array) -> tuple[int, float | None]:
        """How many components to fit, and the share of variance to cut them to."""
        asked = self.n_components
        if asked is None:
            return min(X.shape), None
        if isinstance(asked, Integral) and not isinstance(asked, bool):
            return int(asked), None
        if isinstance(asked, Real) and 0 < float(asked) < 1:
            if is_sparse(X):
                raise InputError("With sparse data, n_components must be a count, not a fraction.")
            return min(X.shape), float(asked)
        raise InputError(
            f"n_components must be a count, a fraction between 0 and 1, or None, not {asked!r}."
        )

    def adopt(self, fitted: Decomposition, rows: int, dtype: Any, backend: str) -> Self:
        """Become the fitted estimator of a decomposition that was made elsewhere."""
        self.components_ = fitted.axes.astype(dtype)
        self.explained_variance_ = fitted.variances.astype(dtype)
        self.explained_variance_ratio_ = (fitted.variances / (fitted.total_variance or 1)).astype(
            dtype
        )
        self.singular_values_ = fitted.singular_values.astype(dtype)
        self.n_components_, self.n_features_in_ = fitted.axes.shape
        self.n_samples_ = rows
        self.rank_, self.solver_, self.converged_ = fitted.rank, fitted.solver, fitted.converged
        self.backend_ = backend
        self._fitted = replace(fitted, axes=self.components_, noise=fitted.floor, native=None)
        return self

    @where_it_is
    def transform(self, X: Any) -> Array:
        """The scores of `X`, as an array in the same place as `X`."""
        inputs.need_fitted(self)
        X = inputs.checked(self, X, fitting=False, sparse=True)
        whiten = getattr(self, "whiten", False)
        if are_few(X):
            return project_few(X, self._fitted, whiten=whiten)
        source = inputs.source_for(self.backend, X)
        return inputs.delivered(X, projected(source, self._fitted, whiten=whiten))

    @where_it_is
    def inverse_transform(self, X: Any) -> Array:
        """The nearest points to the original rows that these scores can describe."""
        inputs.need_fitted(self)
        if own_place(X) is None:
            X = check_array(X, ensure_all_finite=False)
        elif is_torch_array(X):
            X = X.detach()
        if X.ndim != 2 or X.shape[1] != self.n_components_:
            raise InputError(
                f"X has {X.shape[-1]} columns, but there are {self.n_components_} scores."
            )
        back: HostArray = self.components_.T
        if getattr(self, "whiten", False):
            back = back * np.sqrt(self._fitted.variances)
        mean = np.zeros(len(back)) if self._fitted.mean is None else self._fitted.mean
        return inputs.beside(X, affine(inputs.source_for(self.backend, X), back, mean))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PCA(_Projection):
    """Principal component analysis, with scikit-learn's attributes and signs.

    Parameters
    ----------
    n_components : int, float or None
        A count, the share of variance to keep (between 0 and 1), or None for all.
    whiten : bool
        Scale each score to unit variance. Scores beyond the numerical rank become zero.
    tol : float
        The variance shortfall to reach: one minus the variance that the axes span over the
        most that so many axes can. 0 asks for a complete eigensolver, and no rounding to 8 bits.
    backend : str
        Library that does the fitting. "auto" is pcabench's engine, on the data's device.

    Attributes
    ----------
    rank_ : int
        How many of the components hold more than rounding error.
    solver_, backend_ : str
        The method and the backend that ran.
    converged_ : bool
        False, with a ConvergenceWarning, if `tol` was not reached.
    """

    _task = "pca"

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        tol: float = DEFAULT_SHORTFALL,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.tol = tol
        self.backend = backend

    def adopt(self, fitted: Decomposition, rows: int, dtype: Any, backend: str) -> Self:
        super().adopt(fitted, rows, dtype, backend)
        self.mean_ = np.asarray(fitted.mean, dtype)
        left_out = min(rows, self.n_features_in_) - self.n_components_
        rest = max(fitted.total_variance - float(fitted.variances.sum()), 0.0)
        self.noise_variance_ = rest / left_out if left_out else 0.0
        return self


class TruncatedSVD(_Projection):
    """The leading singular vectors of dense or sparse data, which is not centred.

    The parameters and extra attributes are those of `PCA`, without `whiten`.
    """

    _task = "svd"

    def __init__(
        self,
        n_components: int | float | None = 2,
        *,
        tol: float = DEFAULT_SHORTFALL,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.backend = backend
