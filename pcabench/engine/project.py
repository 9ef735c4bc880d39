"""Apply a fitted projection or classifier, block by block."""

from functools import partial

import numpy as np

from pcabench.data.arrays import Array, HostArray, Place
from pcabench.data.source import Block, Source
from pcabench.engine.kernels import product_into
from pcabench.engine.moments import Frame
from pcabench.engine.records import Decomposition, LinearModel
from pcabench.errors import NotFiniteError

# A mean within this many deviations costs under two digits when subtracted after the product.
_SMALL_MEAN = 16


def project(source: Source, fitted: Decomposition, *, whiten: bool = False) -> Array:
    """The scores of all rows, on the source's device."""
    axes = fitted.axes * fitted.whitening()[:, None] if whiten else fitted.axes
    mean = fitted.mean
    if mean is None:
        return affine(source, axes, np.zeros(len(axes)))
    far = float(mean @ mean) > _SMALL_MEAN**2 * fitted.total_variance
    offset = -np.einsum(
        "kd,d", axes, mean, dtype=np.float64
    )  # too small to wake BLAS's threads for
    return affine(source, axes, offset, mean if far or whiten else None)


def predict(source: Source, model: LinearModel) -> Array:
    """The class code of each row."""
    return class_codes(affine(source, model.coef, model.intercept))


def class_codes(logits: Array) -> Array:
    """From rows x classes logits, or rows x 1 for two classes."""
    xp = Place.of(logits).xp
    if logits.shape[1] == 1:
        return xp.astype(logits[:, 0] > 0, xp.int64)
    return xp.argmax(logits, axis=1)


def affine(
    source: Source, matrix: HostArray, offset: HostArray, origin: HostArray | None = None
) -> Array:
    """`X @ matrix.T + offset`. Rows near a distant `origin` are moved from it first."""
    place = source.place
    dtype = place.work_dtype(source.dtype)
    shift = None
    if origin is not None and not source.sparse:
        rounded: HostArray = origin.astype(np.float32 if dtype == place.xp.float32 else np.float64)
        offset = offset + np.einsum("kd,d", matrix, rounded, dtype=np.float64)
        shift = place.put(rounded)
    out = place.xp.empty((source.shape[0], len(matrix)), dtype=dtype, device=place.device)
    frame, transposed = Frame(place, dtype, shift), place.put(matrix.T, dtype)
    apply = partial(_affine_block, frame, transposed, place.put(offset, dtype), out)
    finite = list(source.map(apply, max(1024, 2**21 // source.shape[1])))
    if not all(map(bool, finite)):  # asked last, so that a device is not waited for in between
        raise NotFiniteError
    return out


def _affine_block(frame: Frame, matrix: Array, offset: Array, out: Array, block: Block) -> Array:
    xp, rows = frame.place.xp, block.X.shape[0]
    if not rows:
        return True
    own = out[block.start : block.start + rows, :]
    with np.errstate(all="ignore"):
        product_into(own, frame.enter(block.X), matrix)
        own += offset
    # NaN or infinity anywhere in a row reaches each of its outputs, so one column tells.
    return xp.all(xp.isfinite(own[:, 0]))
