"""LogisticRegression as a scikit-learn classifier."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from array_api_compat import is_torch_array
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
)

from pcabench.backends.protocol import Problem, Training
from pcabench.engine.logistic.fit import DEFAULT_GAP, MAX_ITERATIONS
from pcabench.engine.project import affine, affine_few, are_few, class_codes, predict
from pcabench.engine.records import LinearModel
from pcabench.errors import InputError
from pcabench.estimators import inputs
from pcabench.estimators.lazy import on_its_device, where_it_is
from pcabench.runtime.arrays import Array, HostArray, Place, is_sparse, to_host
from pcabench.runtime.resources import Resources


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """L2-penalised logistic regression, binary or multinomial, on dense or sparse data.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty, exactly as in scikit-learn.
    tol : float
        The objective gap to reach: the relative excess over the optimum. Unlike
        scikit-learn's tol, it does not depend on the scale of the features.
    class_weight : dict, "balanced" or None
        As in scikit-learn.
    max_iter : int
        The most iterations to spend.
    backend : str
        Library that does the fitting. "auto" is pcabench's engine, on the data's device.

    Attributes
    ----------
    solver_, backend_ : str
        The method and the backend that ran.
    converged_ : bool
        Whether `gap_` is within `tol`. If not, there is a ConvergenceWarning. Without a
        penalty the Newton decrement decides, and with another backend its own rule.
    gap_ : float
        An upper bound on the objective gap of `coef_` and `intercept_`, from a duality gap.
        NaN without a penalty, with another backend, and for a model read from a file.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        tol: float = DEFAULT_GAP,
        class_weight: Any = None,
        max_iter: int = MAX_ITERATIONS,
        backend: str = "auto",
    ) -> None:
        self.C = C
        self.tol = tol
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.backend = backend

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on `X`, which is never changed."""
        C, tol = inputs.positive("C", self.C), inputs.positive("tol", self.tol, or_zero=True)
        if not isinstance(self.max_iter, Integral) or self.max_iter < 0:
            raise InputError(f"max_iter must be a count, not {self.max_iter!r}.")
        X = inputs.checked(self, X, fitting=True, sparse=True)
        if y is None:
            raise InputError(
                "LogisticRegression requires y to be passed, but the target y is None."
            )
        y = column_or_1d(inputs.host_vector(y), warn=True)
        check_consistent_length(range(X.shape[0]), y)
        classes, codes = _encoded(y)
        if len(classes) < 2:
            raise InputError("Logistic regression needs at least 2 classes, but y has 1 class.")
        weights = self._row_weights(y, classes, codes, sample_weight)

        backend, placed = inputs.backend_for(self.backend, X, Resources.current())
        put = backend.place.put
        training = Training(put(codes), len(classes), C, None if weights is None else put(weights))
        problem = Problem("logistic", X.shape[0], X.shape[1], len(classes), is_sparse(X))
        ours = {"tol": tol, "most_iterations": int(self.max_iter)}
        options = ours if backend.runs_engine else backend.accurate(problem)
        model = backend.fit_logistic(placed, training, options)
        if not model.converged:
            warnings.warn(
                f"The solver stopped after {model.iterations} iterations, before proving an "
                f"objective gap of {tol:g}. Raise max_iter or tol, or lower C.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self.adopt(model, classes, inputs.result_dtype(X), backend.name)

    def _row_weights(
        self, y: HostArray, classes: HostArray, codes: HostArray, sample_weight: Any
    ) -> HostArray | None:
        weights = None
        if sample_weight is not None:
            weights = check_array(inputs.host_vector(sample_weight), ensure_2d=False, dtype=float)
            if weights.shape != y.shape:
                raise InputError(f"sample_weight has shape {weights.shape}, not {y.shape}.")
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
            weights = by_class[codes] * (1.0 if weights is None else weights)
        if weights is not None and not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise InputError("The weights must be finite, not negative, and not all zero.")
        return weights

    def adopt(self, model: LinearModel, classes: HostArray, dtype: Any, backend: str) -> Self:
        """Become the fitted estimator of a model that was trained elsewhere."""
        self.classes_ = classes
        self.coef_, self.intercept_ = model.coef.astype(dtype), model.intercept.astype(dtype)
        same = (self.coef_ == model.coef).all() and (self.intercept_ == model.intercept).all()
        if not (same or np.isnan(model.gap)):  # the bound is for these very values
            self.coef_, self.intercept_ = model.coef.copy(), model.intercept.copy()
        self.gap_ = model.gap
        self.n_features_in_ = model.coef.shape[1]
        self.n_iter_ = np.array([model.iterations], np.int32)
        self.solver_, self.converged_, self.backend_ = model.solver, model.converged, backend
        return self

    def _checked(self, X: Any) -> Array:
        inputs.need_fitted(self)
        return inputs.checked(self, X, fitting=False, sparse=True)

    def _logits(self, X: Any) -> Array:
        if are_few(X := self._checked(X)):
            return affine_few(X, self.coef_, self.intercept_)
        source = inputs.source_for(self.backend, X)
        return inputs.beside(X, affine(source, self.coef_, self.intercept_))

    @where_it_is
    def decision_function(self, X: Any) -> Array:
        """Logits: one a class, or for two classes that of the second."""
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    @where_it_is
    def predict(self, X: Any) -> Array:
        """The likeliest label of each row: on the host, but for numeric labels of a tensor."""
        if are_few(X := self._checked(X)):
            return self.classes_[class_codes(affine_few(X, self.coef_, self.intercept_))]
        model = LinearModel(self.coef_, self.intercept_, 0, "")
        labels = self.classes_[to_host(predict(inputs.source_for(self.backend, X), model))]
        numeric = labels.dtype.kind in "biuf"
        return inputs.beside(X, labels) if numeric and is_torch_array(X) else labels

    @where_it_is
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, in the order of `classes_`."""
        logits = self._logits(X)
        xp = Place.of(logits).xp
        if logits.shape[1] == 1:
            logits = xp.concat([xp.zeros_like(logits), logits], axis=1)
        logits -= xp.max(logits, axis=1, keepdims=True)
        return logits - xp.log(xp.sum(xp.exp(logits), axis=1, keepdims=True))

    @where_it_is
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        logs = self.predict_log_proba(X)
        return Place.of(logs).xp.exp(logs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose label is predicted."""
        y_true, y_pred, weights = map(inputs.host_vector, (y, self.predict(X), sample_weight))
        return float(accuracy_score(y_true, y_pred, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _encoded(y: HostArray) -> tuple[HostArray, HostArray]:
    """The classes, and each row's place among them."""
    # Sorting millions of small integers would take longer than the fit.
    if y.dtype.kind in "biu" and len(y) and y.min() >= 0 and y.max() < len(y) // 4:
        codes = y.astype(np.intp, copy=False)
        occurs = np.bincount(codes) > 0
        classes = np.flatnonzero(occurs).astype(y.dtype)
        return classes, codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)
