"""Apply a fitted projection or classifier, block by block."""

import math
from functools import partial

import numpy as np

from pcabench.data.sources.base import Block, Source
from pcabench.data.sources.views import Derived
from pcabench.engine import heuristics as tuned
from pcabench.engine.dtype_policy import SMALL_MEAN, DtypePolicy
from pcabench.engine.ops.blas.scatter import unbuffered
from pcabench.engine.records import Decomposition, LinearModel, mean_along
from pcabench.errors import NotFiniteError
from pcabench.runtime.arrays import Array, HostArray, Place
from pcabench.runtime.threads import block_size_for_cores


class Mapped(Derived):
    """`X @ matrix.T + offset` for the rows of `rows`, computed again on each pass.

    Rows near a distant `origin` are moved from it first. A linear model of these rows is a
    linear model of the parent's, so a solver need not compute them at all.
    """

    def __init__(
        self, rows: Source, matrix: HostArray, offset: HostArray, origin: HostArray | None = None
    ) -> None:
        place, dtype, shift = rows.place, rows.place.work_dtype(rows.dtype), None
        if origin is not None and rows.sparse:  # they cannot be moved, so they need more digits
            dtype = place.xp.float64
        elif origin is not None:
            single = dtype == place.xp.float32
            rounded: HostArray = origin.astype(np.float32 if single else np.float64)
            offset = offset + np.einsum("kd,d", matrix, rounded, dtype=np.float64)
            shift = place.put(rounded)
        self.frame = DtypePolicy(place, dtype, shift)
        # Laying the matrix out by rows repays its copy once there are many rows an output.
        by_rows = rows.sparse or rows.shape[0] > 32 * len(matrix)
        laid_out = np.ascontiguousarray(matrix.T) if by_rows else matrix.T
        self.transposed, self.offset = place.put(laid_out, dtype), place.put(offset, dtype)
        apply = partial(_mapped, self.frame, self.transposed, self.offset)
        super().__init__(rows, apply, len(matrix), dtype)

    @property
    def rows(self) -> Source:
        return self._parent

    def gather(self, rows: int = 0) -> Array:
        """Raises NotFiniteError, so no separate scan is needed."""
        place, (count, width) = self.place, self.rows.shape
        work = count * width * self.shape[1]
        cores = min(work / tuned.MAPPED_PER_CORE, count / tuned.MAPPED_ROWS_PER_CORE)
        rows = block_size_for_cores(count, rows or max(1024, 2**21 // width), cores)
        if self.remote:
            out = super().gather(rows)
            finite = [place.xp.all(place.xp.isfinite(out[:, 0]))]
        else:
            out = place.xp.empty(self.shape, dtype=self.dtype, device=place.device)
            store = partial(_mapped_into, self.frame, self.transposed, self.offset, out)
            finite = list(self.rows.scan(store, rows))
        if not place.xp.all(place.xp.stack(finite)):  # a device is waited for this once
            raise NotFiniteError
        return out


def projected(source: Source, fitted: Decomposition, *, whiten: bool = False) -> Mapped:
    """The scores of the rows, as a source."""
    axes = fitted.axes * fitted.whitening()[:, None] if whiten else fitted.axes
    mean = fitted.mean
    if mean is None:
        return Mapped(source, axes, np.zeros(len(axes)))
    far = float(mean @ mean) > SMALL_MEAN**2 * fitted.total_variance
    offset = -(mean_along(axes, mean) if whiten else fitted.mean_scores)
    return Mapped(source, axes, offset, mean if far or (whiten and not source.sparse) else None)


def project(source: Source, fitted: Decomposition, *, whiten: bool = False) -> Array:
    """The scores of all rows, on the source's device."""
    return projected(source, fitted, whiten=whiten).gather()


def are_few(X: Array) -> bool:
    """Whether setting up a source would take longer than the product with these rows."""
    return type(X) is np.ndarray and X.dtype.char in "fd" and len(X) <= tuned.FEW_ROWS


@np.errstate(all="ignore")
def project_few(X: HostArray, fitted: Decomposition, *, whiten: bool = False) -> HostArray:
    moved = X if fitted.mean is None else (X - fitted.mean).astype(X.dtype, copy=False)
    scores = _finite(moved.dot(fitted.axes.T).astype(X.dtype, copy=False))
    if whiten:
        scores *= fitted.whitening()
    return scores


@np.errstate(all="ignore")
def affine_few(X: HostArray, matrix: HostArray, offset: HostArray) -> HostArray:
    return _finite((X.dot(matrix.T) + offset).astype(X.dtype, copy=False))


def _finite(outputs: HostArray) -> HostArray:
    if not all(map(math.isfinite, outputs[:, 0].tolist())):
        raise NotFiniteError
    return outputs


def predict(source: Source, model: LinearModel) -> Array:
    """The class code of each row."""
    if not source.streamed:
        return class_codes(affine(source, model.coef, model.intercept))
    xp = source.place.xp
    codes = xp.concat(list(Mapped(source, model.coef, model.intercept).map(_checked_codes)))
    if bool(xp.any(codes < 0)):
        raise NotFiniteError
    return codes


def _checked_codes(block: Block) -> Array:
    xp = Place.of(block.X).xp
    return xp.where(xp.isfinite(block.X[:, 0]), class_codes(block.X), -1)


def class_codes(logits: Array) -> Array:
    """From rows x classes logits, or rows x 1 for two classes."""
    xp = Place.of(logits).xp
    if logits.shape[1] == 1:
        return xp.astype(logits[:, 0] > 0, xp.int64)
    return xp.argmax(logits, axis=1)


def affine(source: Source, matrix: HostArray, offset: HostArray) -> Array:
    """`X @ matrix.T + offset` for all rows."""
    return Mapped(source, matrix, offset).gather()


def _mapped(policy: DtypePolicy, matrix: Array, offset: Array, X: Array) -> Array:
    with np.errstate(all="ignore"), policy.place.active():
        out = policy.ops.product(policy.enter(X), matrix)
        out += offset
    return out


@unbuffered
def _mapped_into(
    policy: DtypePolicy, matrix: Array, offset: Array, out: Array, block: Block
) -> Array:
    xp, rows = policy.place.xp, block.X.shape[0]
    if not rows:
        return policy.place.put(True)
    own = out[block.start : block.start + rows, :]
    with np.errstate(all="ignore"), policy.place.active():
        policy.ops.affine_into(own, policy.enter(block.X), matrix, offset)
    # NaN or infinity anywhere in a row reaches each of its outputs, so one column tells.
    return xp.all(xp.isfinite(own[:, 0]))
