"""What the components leave out of held-out rows, and how far they are from Gaussian."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pcabench.measure.referee.predictions import Z_95
from pcabench.methods.reducers import REDUCERS
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.studies.inspect.records import Kurtosis, Reconstruction
from pcabench.studies.inspect.space import Space, floats, top_indices

LEAST_FOR_KURTOSIS = 8
_MOST_ICA_COMPONENTS = 32
_EXAMPLES = 3


def reconstruction(space: Space) -> Reconstruction:
    held, dims = space.held_out, space.data.X.shape[1]
    along = np.square(space.all_scores[held], dtype=np.float64)
    squared = along[:, space.k :].sum(axis=1)
    if along.shape[1] < dims:
        squared += np.maximum(_squared_lengths(space) - along.sum(axis=1), 0)
    by_row = np.sqrt(squared / dims)
    curve = np.sqrt(space.fold.squared_errors[: along.shape[1] + 1] / (len(held) * dims))
    worst = space.distinct(held[top_indices(by_row, len(held))], _EXAMPLES)
    return Reconstruction(
        rmse=float(curve[space.k]),
        curve=floats(curve),
        by_row=floats(by_row),
        worst=tuple(map(space.example, worst)),
        worst_rmse=floats(by_row[np.searchsorted(held, worst)]),
    )


def _squared_lengths(space: Space) -> HostArray:
    """Of the held-out rows, from the training mean."""
    X, mean = space.data.X[space.held_out].astype(np.float64), space.fitted.mean
    assert mean is not None
    if not is_sparse(X):
        return np.sum(np.square(X - mean), axis=1)
    return np.ravel(X.multiply(X).sum(axis=1)) - 2 * (X @ mean) + mean @ mean


def kurtosis(space: Space) -> Kurtosis:
    """ICA always finds some structure in the rows that it is fitted on, so others judge it."""
    points, rows = space.points[:, :_MOST_ICA_COMPONENTS], len(space.held_out)
    training, held = points[space.training], points[space.held_out]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Gaussian directions never settle
        ica = REDUCERS["ica"].make(training, points.shape[1], space.seed).fit(training)
    sources = ica.transform(points)
    independent = _excess_kurtosis(sources[space.held_out])
    order = top_indices(np.abs(independent), len(independent))
    leading = sources[:, order[:_EXAMPLES]]
    outward = leading * np.where(np.sum(leading**3, axis=0) < 0, -1, 1)
    extremes = (space.distinct(top_indices(column, len(column)), _EXAMPLES) for column in outward.T)
    return Kurtosis(
        principal=floats(_excess_kurtosis(held)),
        independent=floats(independent[order]),
        noise=float(Z_95 * np.sqrt(24 / rows)),
        extremes=tuple(tuple(map(space.example, far)) for far in extremes),
    )


def _excess_kurtosis(columns: HostArray) -> HostArray:
    """0 for a constant column."""
    squares = np.square(columns - columns.mean(axis=0, dtype=np.float64))
    variances = squares.mean(axis=0)
    varies = np.ptp(columns, axis=0) > 0
    return varies * (np.mean(np.square(squares / np.where(varies, variances, 1)), axis=0) - 3)
