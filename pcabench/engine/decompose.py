"""PCA and truncated SVD, by the method that suits the shape of the data."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pcabench.data.arrays import Array, HostArray, to_host
from pcabench.data.source import ArraySource, Block, Source
from pcabench.data.threads import ordered_map, own_threads
from pcabench.engine.eigen import (
    Eigenpairs,
    Operator,
    leading_eigenpairs,
    orthonormal,
    subspace_iteration,
)
from pcabench.engine.moments import Frame, choose_frame, moments
from pcabench.engine.records import Decomposition, with_standard_signs
from pcabench.errors import InputError, UnsupportedError

DEFAULT_SHORTFALL = 1e-6
# Up to this width a covariance is cheap enough to serve any number of rows.
_ALWAYS_COVARIANCE = 128
# SciPy's sparse product runs on one thread, and is quickest while its operand fits the cache.
_SPARSE_COLUMNS = 32


@dataclass(frozen=True)
class _Solved:
    """Eigenpairs of the (centred or raw) second moment, with each column's mean and variance."""

    pairs: Eigenpairs
    mean: Array
    spread: Array
    route: str


def decompose(
    source: Source, k: int, *, centre: bool = True, tol: float = DEFAULT_SHORTFALL
) -> Decomposition:
    """The `k` leading axes: of the centred rows (PCA), or of the rows as they are (SVD).

    Tall data takes one pass and a look at a sample. Wide and sparse data must be resident.
    """
    rows, width = source.shape
    check_components(source.shape, k, centre=centre)
    if source.sparse and centre:
        raise UnsupportedError("PCA takes dense data. Use TruncatedSVD for sparse data.")
    frame = choose_frame(source)
    if source.sparse:
        solve = _by_products
    else:
        solve = _by_gram if width > max(rows, _ALWAYS_COVARIANCE) else _by_covariance
    solved = solve(source, frame, k, centre, tol)
    with own_threads():
        return _record(solved, source, frame, centre)


def check_components(shape: tuple[int, int], k: int, *, centre: bool) -> None:
    rows, width = shape
    if centre and rows < 2:
        raise InputError(f"PCA needs at least 2 rows, but there is {rows} sample.")
    if not 1 <= k <= min(rows, width):
        raise InputError(
            f"{k} components were asked for, but {rows} x {width} data has "
            f"between 1 and {min(rows, width)}."
        )


def _by_covariance(source: Source, frame: Frame, k: int, centre: bool, tol: float) -> _Solved:
    found = moments(source, frame)
    matrix = found.covariance
    spread = source.place.xp.abs(source.place.xp.linalg.diagonal(matrix))
    if not centre:
        matrix = matrix + found.mean[:, None] * found.mean[None, :]
    return _Solved(
        leading_eigenpairs(matrix, k, tol, source.place, frame.dtype),
        found.mean,
        spread,
        "covariance",
    )


def _by_gram(source: Source, frame: Frame, k: int, centre: bool, tol: float) -> _Solved:
    """Solve the rows x rows problem, reading the transpose in blocks, and map it back."""
    place, xp, rows = source.place, source.place.xp, source.shape[0]
    columns = ArraySource(source.resident().T)
    found = moments(source, frame, diagonal=True)
    # Each block of the transpose holds whole columns, so it can be centred by itself.
    centred = columns.derive(partial(_centre_columns, frame), rows, frame.dtype)
    gram, cross = centred.sum(partial(_gram_part, frame, found.mean), max(4096, 2 * rows))
    if not centre:  # the mean goes back in float64, where it costs no digits
        gram += cross[:, None] + cross[None, :] + xp.sum(xp.square(found.mean))
    pairs = leading_eigenpairs(gram / rows, k, tol, place, frame.dtype)
    left = xp.astype(pairs.vectors, frame.dtype)
    axes = xp.astype(centred.derive(partial(_times, left), k, frame.dtype).gather(), xp.float64)
    if not centre:
        axes += found.mean[:, None] * xp.sum(pairs.vectors, axis=0)[None, :]
    # The length of a mapped vector is its singular value, to twice the digits of the Gram matrix.
    values = xp.minimum(xp.abs(pairs.values), xp.sum(xp.square(axes), axis=0) / rows)
    pairs = replace(pairs, values=values, vectors=orthonormal(axes, place))
    return _Solved(pairs, found.mean, found.covariance, "gram")


def _centre_columns(frame: Frame, columns: Array) -> Array:
    xp = frame.place.xp
    columns = frame.place.cast(columns, frame.dtype)
    centred = columns - xp.mean(columns, axis=1, keepdims=True)
    centred -= xp.mean(centred, axis=1, keepdims=True)  # what rounding left of a large mean
    return centred


def _gram_part(frame: Frame, mean: Array, block: Block) -> tuple[Array, Array]:
    own = mean[block.start : block.start + block.X.shape[0]]
    return block.X.T @ block.X, frame.place.xp.astype(own, frame.dtype) @ block.X


def _times(right: Array, X: Array) -> Array:
    return X @ right


def _by_products(source: Source, frame: Frame, k: int, centre: bool, tol: float) -> _Solved:
    """Iterate on the shorter side, with sparse products only."""
    place, (rows, width) = source.place, source.shape
    found = moments(source, frame, diagonal=True)
    X = frame.enter(source.resident())
    outer, inner = (X, X.T.tocsr()) if rows < width else (X.T.tocsr(), X)
    xp, length = place.xp, float(place.xp.linalg.vector_norm(X.data)) or 1.0
    rough_outer, rough_inner = ((M / length).astype(xp.float32) for M in (outer, inner))
    operator = Operator(
        size=min(rows, width),
        times=partial(_sparse_times, outer, inner, place.is_host),
        roughly_times=partial(_sparse_times, rough_outer, rough_inner, False),
        scale=length**2,
        columns=_SPARSE_COLUMNS if place.is_host else None,
    )
    pairs = subspace_iteration(operator, k, tol, place)
    vectors = orthonormal(inner @ pairs.vectors, place) if rows < width else pairs.vectors
    pairs = replace(pairs, values=pairs.values / rows, vectors=vectors)
    return _Solved(pairs, found.mean, found.covariance, "sparse")


def _sparse_times(outer: Array, inner: Array, threaded: bool, V: Array) -> Array:
    if not threaded:
        return outer @ (inner @ V)
    parts = np.array_split(V, -(-V.shape[1] // _SPARSE_COLUMNS), axis=1)
    return np.hstack(list(ordered_map(lambda part: outer @ (inner @ part), parts)))


def _record(solved: _Solved, source: Source, frame: Frame, centre: bool) -> Decomposition:
    xp, rows = source.place.xp, source.shape[0]
    axes = with_standard_signs(to_host(solved.pairs.vectors).T)
    mean, spread = to_host(solved.mean), to_host(solved.spread)
    values = np.minimum.accumulate(np.maximum(to_host(solved.pairs.values), 0))
    unbias = rows / (rows - 1) if centre else 1.0
    variances = values if centre else np.maximum(values - (axes @ mean) ** 2, 0)
    stored = source.dtype if xp.isdtype(source.dtype, "real floating") else xp.float64
    noise = _rounding_noise(
        axes, values, mean, spread, float(xp.finfo(frame.dtype).eps), float(xp.finfo(stored).eps)
    )
    return Decomposition(
        mean=mean if centre else None,
        axes=axes,
        variances=variances * unbias,
        singular_values=np.sqrt(values * rows),
        total_variance=float(spread.sum()) * unbias,
        solver=f"{solved.route}+{solved.pairs.solver}",
        noise=noise,
        converged=solved.pairs.converged,
    )


def _rounding_noise(
    axes: HostArray,
    values: HostArray,
    mean: HostArray,
    spread: HostArray,
    work_eps: float,
    stored_eps: float,
) -> HostArray:
    """Variance that rounding can put on each axis: in the products, the data and the solver.

    The first two scale with the columns that an axis draws on, so a column that is merely
    small beside the others is not mistaken for noise.
    """
    width = len(mean)
    by_column = 8 * np.sqrt(width) * work_eps * spread + stored_eps**2 / 4 * (spread + mean**2)
    return axes**2 @ by_column + 8 * np.sqrt(width) * np.finfo(np.float64).eps * values[0]
