"""When the covariance may be multiplied in 8-bit integers, and what that costs the answer.

Dither makes the rounding errors independent noise of a known variance, so their effect follows
from the spectrum by perturbation theory. A few rows' spectrum forecasts it, to save a wasted pass.
The spectrum of all rows then decides.
"""

import numpy as np
import scipy.linalg

from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import FLOAT32_SAFE
from pcabench.engine.ops.blas import int8
from pcabench.engine.pca.lanczos import Eigenpairs
from pcabench.engine.pca.request import Request
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import spare_bytes
from pcabench.runtime.threads import own_threads

MARK = "_int8"
PAST = 8
"""The check needs so many eigenpairs past the k-th."""
# A variance may be off by this share of itself times the root of `tol`: 3e-4 by default.
_VARIANCE_ERROR = 0.3
_DEVIATIONS, _ROUNDED_UP = 4, 1 + 1e-6
# No range is narrower than four standard deviations of a column.
_LEAST_NOISE = (4 / int8.LEVELS) ** 2 / 12
_STEP_ROWS = 1024
# For the total, the eigensolver, and each thread's parts and integers; and for each value of a run.
_BYTES_PER_ENTRY, _BYTES_PER_VALUE = 16, 9


def is_in_reach(request: Request, rows: int, tol: float) -> bool:
    """Whether rounding so many `rows` could keep `tol` and save time, without a look at them."""
    source, k, width = request.source, request.k, request.source.shape[1]
    needed = (_BYTES_PER_ENTRY * width + _BYTES_PER_VALUE * tuned.INT8_RUN_ROWS) * width
    return bool(
        source.place.is_host
        and request.policy.single
        and width >= tuned.MIN_INT8_COLUMNS
        and rows >= tuned.ROWS_PER_PILOT_ROW * _pilot_rows(k)
        and rows * tol > k * _LEAST_NOISE
        and int8.kernel()
        and (request.resources.threads + 1) * needed <= spare_bytes(request.resources)
    )


def _pilot_rows(k: int) -> int:
    """So many show the k-th eigenvalue of embeddings within about a quarter."""
    return 2 * k + 128


def steps_for(request: Request, rows: int, tol: float) -> HostArray | None:
    """The step to round each column to, if that should keep `tol` over so many `rows`."""
    if not is_in_reach(request, rows, tol):
        return None
    source, k, width = request.source, request.k, request.source.shape[1]
    count = max(few := _pilot_rows(k), _STEP_ROWS)
    costly = source.streamed or source.remote  # rows from all over would take a pass
    pilot = (source.select(np.arange(count)) if costly else source.sample(count)).gather()
    with own_threads(), np.errstate(all="ignore"):
        pilot = np.subtract(pilot, pilot[0], dtype=np.float32)
        pilot -= pilot.mean(axis=0)
        scales = np.sqrt(np.einsum("ij,ij->j", pilot, pilot) / count)
        if not FLOAT32_SAFE[0] < scales.max() < FLOAT32_SAFE[1]:  # or NaN, which the pass reports
            return None
        scales = np.maximum(scales, 1e-4 * scales.max())
        found, shrunk = _spectrum(pilot[np.arange(few) * count // few])
        pilot /= scales
        least, most = np.quantile(np.abs(pilot, out=pilot).max(axis=1), tuned.INT8_ROWS_IN_RANGE)
        noise = np.full(width, found.mean() * (least / int8.LEVELS) ** 2 / (12 * rows))
        forecast = (
            _tolerance_kept(shrunk[: k + PAST], noise[: k + PAST], found, noise, k, rows) / tol
        )
    if not forecast <= tuned.MAX_INT8_FORECAST:
        return None
    reach = np.clip(least * np.sqrt(tuned.INT8_AIM / forecast), least, most)
    return (scales * (reach / int8.LEVELS)).astype(np.float32)


def _spectrum(X: HostArray) -> tuple[HostArray, HostArray]:
    """The eigenvalues of a few centred rows' covariance, descending, and a guess at the true ones.

    Sampling spreads them apart, so the guess shrinks the large ones towards their mean.
    """
    rows, width = X.shape
    found = scipy.linalg.eigvalsh(X @ X.T if rows < width else X.T @ X, driver="ev")[::-1]
    values = np.pad(np.maximum(found, 0, dtype=np.float64) / rows, (0, width - len(found)))
    mean = values.mean()
    real = max(1 - mean**2 * width / rows / values.var(), 0)
    return values, np.minimum(values, mean + real * (values - mean))


def is_harmless(
    matrix: HostArray, pairs: Eigenpairs, k: int, steps: HostArray | None, rows: int, tol: float
) -> bool:
    """Whether rounding so many `rows` to `steps` has left the first `k` of `pairs` within `tol`."""
    assert steps is not None
    noise = np.square(steps, dtype=np.float64) / (12 * rows)
    along = np.einsum("dk,dk,d->k", pairs.vectors, pairs.vectors, noise)
    with np.errstate(all="ignore"):
        return _tolerance_kept(pairs.values, along, matrix.diagonal(), noise, k, rows) <= tol


def _tolerance_kept(
    values: HostArray, along: HostArray, diagonal: HostArray, noise: HostArray, k: int, rows: int
) -> float:
    """The least `tol` that the first `k` components surely keep. NaN if one has no variance.

    `noise` is the variance of a column's rounding errors over the number of rows, and `along` the
    same for the axes of the leading `values`. The `diagonal` is that of the whole matrix.
    """
    own, own_noise, gaps = values[:k], along[:k], np.abs(values[:k, None] - values)
    # An error couples two axes with this variance. That turns them into each other, and moves both
    # their values by its square over their gap, or by itself if that is less.
    coupling = np.outer(own, along) + np.outer(own_noise, values)
    moves = coupling / np.sqrt(gaps**2 + coupling)
    np.fill_diagonal(moves, 0)
    # Of the other axes only totals are known, and that their values are under the last one.
    rest = _ROUNDED_UP * diagonal.sum() - values.sum()
    pull = own_noise * rest + (_ROUNDED_UP * noise @ diagonal - along @ values)
    beyond = pull / np.sqrt(gaps[:, -1] ** 2 + pull) + (_ROUNDED_UP * noise.sum() - along.sum())
    across = moves[:, k:]
    shortfall = across.sum() + beyond.sum() + _DEVIATIONS * np.sqrt(2 * np.sum(across**2))
    # Columns that are copies share their errors within a run, up to the dither of each.
    deviations = np.sqrt(4 * own * own_noise + tuned.INT8_RUN_ROWS * rows * own_noise**2 / 4)
    # At the edge of a cluster of equal values, the true move is twice that sum.
    worst = np.max((_DEVIATIONS * deviations + 2 * (moves.sum(axis=1) + beyond)) / own)
    return float(np.maximum(shortfall / own.sum(), (worst / _VARIANCE_ERROR) ** 2))
