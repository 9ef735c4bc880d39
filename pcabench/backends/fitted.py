"""Turn estimators with scikit-learn's attribute names into plain records."""

from typing import Any

import numpy as np

from pcabench.engine.records import Decomposition, LinearModel
from pcabench.runtime.arrays import to_host


def decomposition_of(estimator: Any, solver: str, *, centred: bool) -> Decomposition:
    # Solvers that work on a covariance can leave tiny negative variances and their NaN roots.
    variances = np.maximum(to_host(estimator.explained_variance_), 0)
    ratio = float(to_host(estimator.explained_variance_ratio_).sum())
    return Decomposition(
        mean=to_host(estimator.mean_).ravel() if centred else None,
        axes=to_host(estimator.components_),
        variances=variances,
        singular_values=np.nan_to_num(to_host(estimator.singular_values_)),
        total_variance=float(variances.sum()) / ratio if ratio > 0 else 0.0,
        solver=solver,
        native=estimator,
    )


def model_of(estimator: Any, solver: str) -> LinearModel:
    iterations = int(np.max(to_host(estimator.n_iter_)))
    return LinearModel(
        coef=to_host(estimator.coef_),
        intercept=to_host(estimator.intercept_).ravel(),
        iterations=iterations,
        solver=solver,
        converged=iterations < estimator.max_iter,
        native=estimator,
    )
