"""The true Hessian in the few directions where a summary of the features misleads most.

Only rows near a class boundary add curvature, and their variance across that boundary is far
less than that of all rows. So steps that rescale or mix the present logits meet much less
curvature than the covariance suggests. There are only classes x classes such steps, and their
Hessian follows from the logits alone.
"""

import numpy as np

from pcabench.engine import heuristics as tuned
from pcabench.runtime.arrays import Array, HostArray, Place

# The true curvature is believed down to this share of the model's, and up to its inverse.
_MIN_RATIO = 0.03


def worthwhile(rows: int, width: int, classes: int) -> bool:
    """Whether it costs less than a pass, and leaves most directions to the model."""
    return rows >= tuned.MIN_ROWS_ALONG_LOGITS and 2 * classes <= width and classes**3 <= 8 * width


def hessian_part(p: Array, logits: Array, weights: Array | None, place: Place) -> Array:
    """The sum over rows of (diag(p) - p p') x z z', where z is 1 and the free logits."""
    wide, (size, rows) = place.wide, p.shape
    xp, z = wide.xp, wide.zeros((size, rows)) + 1
    z[1:, :] = place.widen(
        logits
    )  # in float64, since the result is a small difference of large sums
    if weights is not None:
        z *= xp.sqrt(place.widen(weights))
    khatri_rao = xp.reshape(place.widen(p)[:, None, :] * z[None, :, :], (size**2, rows))
    own = xp.reshape(khatri_rao @ z.T, (size, size, 1, size)) * wide.eye(size)[:, None, :, None]
    return xp.reshape(own, (size**2, size**2)) - khatri_rao @ khatri_rao.T


class Correction:
    """Added to a model's inverse Hessian, it gives the true one along the logits."""

    def __init__(self, along: HostArray, exact: HostArray, model: HostArray) -> None:
        """`along` maps a row to z. Both Hessians are over pairs of a class and an entry of z."""
        self._along = along
        scale = 1 / np.sqrt(np.abs(model.diagonal()) + 1e-100)
        eigenvalues, vectors = np.linalg.eigh(model * scale[:, None] * scale)
        independent = eigenvalues > 1e-6
        whiten = vectors[:, independent] * scale[:, None] / np.sqrt(eigenvalues[independent])
        ratios, vectors = np.linalg.eigh(whiten.T @ exact @ whiten)
        vectors = whiten @ vectors
        gains = 1 / ratios.clip(_MIN_RATIO, 1 / _MIN_RATIO) - 1
        self._matrix = (vectors * gains) @ vectors.T

    def __call__(self, gradient: HostArray) -> HostArray:
        parts = gradient @ self._along.T
        return (self._matrix @ parts.ravel()).reshape(parts.shape) @ self._along
