"""PCA and truncated SVD, by the route that suits the shape and the place of the data."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from pcabench.data.sources.base import Source
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import FLOAT32_SAFE, DtypePolicy
from pcabench.engine.pca.covariance import by_covariance
from pcabench.engine.pca.deflation import hides_components, with_weak_components
from pcabench.engine.pca.gram import by_gram
from pcabench.engine.pca.passes import by_costly_passes, by_few_passes
from pcabench.engine.pca.request import Request, Solved
from pcabench.engine.pca.sampled import by_sample
from pcabench.engine.pca.sparse import by_sparse_products
from pcabench.engine.records import Decomposition, with_standard_signs
from pcabench.errors import InputError, NotFiniteError, UnsupportedError
from pcabench.runtime.arrays import HostArray, epsilon, fetch, to_host
from pcabench.runtime.budget import readable_size, spare_bytes
from pcabench.runtime.resources import Resources

DEFAULT_SHORTFALL = 1e-6
_VARIANCE_ERROR = 1e-4
# A sum of equal values, such as signs, can be off by so many epsilons.
_GROWTH = 5
# For the float64 total and the eigensolver's copies, and for each thread's parts that wait.
_BYTES_PER_ENTRY, _BYTES_PER_THREAD = 16, 8


def decompose(
    source: Source,
    k: int,
    *,
    centre: bool = True,
    tol: float = DEFAULT_SHORTFALL,
    resources: Resources | None = None,
) -> Decomposition:
    """The `k` leading axes: of the centred rows (PCA), or of the rows as they are (SVD).

    A streamed source is read once, unless it needs float64 or its covariance would not fit.
    """
    check_components(source.shape, k, centre=centre)
    resources = resources or Resources.current()
    if source.fits_float32:
        request = _request(source, k, centre, tol, resources, single=True)
        # What float32 cannot hold or resolve shows in the result, so no scan looks for it first.
        with suppress(NotFiniteError):
            found = _record(request)
            large = found.fitted.total_variance > FLOAT32_SAFE[0] ** 2 * source.shape[1]
            sound = source.sparse or (found.resolved and large)
            if sound and not hides_components(source, found.fitted, found.column_variances):
                return found.fitted
    return _in_float64(source, k, None, centre=centre, tol=tol, resources=resources)


def _in_float64(
    source: Source,
    k: int,
    inherited: HostArray | None,
    *,
    centre: bool,
    tol: float,
    resources: Resources,
) -> Decomposition:
    """`inherited` is the rounding error in each column of rows that have been deflated.

    Each deflation removes a component or more, and ends at that error.
    """
    found = _record(_request(source, k, centre, tol, resources, single=False), inherited)
    if found.fitted.rank and hides_components(source, found.fitted, found.column_variances):
        again = partial(
            _in_float64, centre=centre, tol=min(tol, DEFAULT_SHORTFALL), resources=resources
        )
        return with_weak_components(source, found.fitted, found.stored_noise, again)
    return found.fitted


def _request(
    source: Source, k: int, centre: bool, tol: float, resources: Resources, *, single: bool
) -> Request:
    policy = DtypePolicy.of(source.place, single)
    return Request(policy.rows(source), k, centre, tol, policy, resources)


def check_components(shape: tuple[int, int], k: int, *, centre: bool) -> None:
    rows, width = shape
    if centre and rows < 2:
        raise InputError(f"PCA needs at least 2 rows, but there is {rows} sample.")
    if not 1 <= k <= min(rows, width):
        raise InputError(
            f"{k} components were asked for, but {rows} x {width} data has "
            f"between 1 and {min(rows, width)}."
        )


def _solve(request: Request) -> Solved:
    """The one place where a decomposition asks what and where its rows are."""
    source, (rows, width) = request.source, request.source.shape
    if source.sparse:
        return by_sparse_products(request)
    if source.streamed or source.remote:
        return _solve_streamed(request)
    may_save = source.place.is_host and request.tol > 0
    if may_save and (solved := by_few_passes(request) or by_sample(request)):
        return solved
    # Mapping many axes back from the Gram matrix costs more than a slightly larger eigenproblem.
    if width > max(rows + min(request.k // 3, tuned.MAX_EXTRA_COLUMNS), tuned.ALWAYS_COVARIANCE):
        return by_gram(request, source.whole().X)
    return by_covariance(request)


def _solve_streamed(request: Request) -> Solved:
    source, resources, (rows, width) = request.source, request.resources, request.source.shape
    parts = resources.threads if source.place.is_host and not source.remote else 2
    needed = (_BYTES_PER_ENTRY + _BYTES_PER_THREAD * max(parts, 2)) * width**2
    fits = width <= 1024 or needed <= spare_bytes(resources)
    too_wide = not fits or width > max(rows, tuned.STREAMED_COVARIANCE)
    if too_wide and (solved := by_costly_passes(request, spare_bytes(resources))):
        return solved
    if not fits:
        raise UnsupportedError(
            f"{request.k:,} components of {width:,} streamed columns need {readable_size(needed)} "
            "of memory. Ask for fewer components or threads, or allow more memory."
        )
    return by_covariance(request)


class _Found(NamedTuple):
    fitted: Decomposition
    resolved: bool
    """Whether the precision of the products sufficed for each variance."""
    column_variances: HostArray
    stored_noise: HostArray
    """The variance that rounding to their type has left in each column."""


def _record(request: Request, inherited: HostArray | None = None) -> _Found:
    source, centre = request.source, request.centre
    with request.policy.place.active():
        solved = _solve(request)
        axes = with_standard_signs(to_host(solved.pairs.vectors).T)
        mean, column_variances, values = fetch(
            [solved.mean, solved.column_variances, solved.pairs.values]
        )
    xp, rows = source.place.xp, source.shape[0]
    # By Cauchy's interlacing, the n-th smallest value is at most the n smallest columns' together.
    # So a constant column's axis gets none of the variance that rounding mixes into it.
    squares = np.sort(column_variances if centre else column_variances + mean * mean)
    values = np.minimum.accumulate(np.clip(values, 0, squares.cumsum()[::-1][: len(values)]))
    unbias = rows / (rows - 1) if centre else 1.0
    # einsum leaves BLAS's threads asleep.
    variances = values if centre else np.maximum(values - np.einsum("kd,d", axes, mean) ** 2, 0)
    work_eps = epsilon(xp, request.policy.dtype)
    stored = epsilon(xp, source.dtype) ** 2 / 4 * (column_variances + mean * mean)
    stored = stored if inherited is None else stored + inherited
    # A covariance is rounded by the size of each column, and a Gram matrix by that of the rows.
    sizes = (
        values[0] / rows**0.5
        if solved.route == "gram"
        else _GROWTH * np.einsum("kd,kd,d->k", axes, axes, column_variances)
    )
    # The weakest tenth may truly be zero, so those are held to the size of the next.
    allowed = max(_VARIANCE_ERROR, request.tol) * np.maximum(values, values[-1 - len(values) // 10])
    fitted = Decomposition(
        mean=mean if centre else None,
        axes=axes,
        variances=variances * unbias,
        singular_values=np.sqrt(values * rows),
        total_variance=float(column_variances.sum()) * unbias,
        solver=f"{solved.route}+{solved.pairs.solver}",
        noise=_rounding_noise(axes, values, column_variances, stored, work_eps),
    )
    return _Found(fitted, bool(np.all(work_eps * sizes <= allowed)), column_variances, stored)


def _rounding_noise(
    axes: HostArray,
    values: HostArray,
    column_variances: HostArray,
    stored: HostArray,
    work_eps: float,
) -> HostArray:
    """Variance that rounding can put on each axis: in the products, the data and the solver.

    The first two scale with the columns that an axis draws on, so a column that is merely
    small beside the others is not mistaken for noise.
    """
    growth = 8 * math.sqrt(len(column_variances))
    along = np.einsum("kd,d", np.square(axes), growth * work_eps * column_variances + stored)
    return along + growth * epsilon(np, np.float64) * values[0]
