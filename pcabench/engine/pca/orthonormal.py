"""Gram-Schmidt on columns that are nearly orthogonal, but for some at the end that are noise."""

import numpy as np

from pcabench.engine.ops import ops_for
from pcabench.runtime.arrays import Array, Place

# Within this squared distance of the identity, Cholesky's method loses no digits.
_NEAR_IDENTITY = 0.25
_NUDGE = 1e-4
# Some BLAS libraries add up a whole column in one float32 total, which loses digits from here on.
_LONG = 2**14


def orthonormal(V: Array, place: Place) -> tuple[Array, Array]:
    """The new columns, and the squared lengths of the old ones in float64."""
    xp, ops, count = place.xp, ops_for(place), V.shape[1]
    gram = xp.astype(V.T @ V, xp.float64, copy=False)
    squares = xp.linalg.diagonal(gram)
    if V.shape[0] > _LONG and V.dtype != xp.float64:
        exact = xp.sum(V * V, axis=0, dtype=xp.float64)
        gram, squares = gram + place.eye(count) * (exact - squares), exact
    scaling = 1 / (xp.sqrt(squares) + 1e-300)
    cosines = gram * scaling[:, None] * scaling[None, :]
    errors = xp.tril(cosines) - place.eye(count)
    distances = xp.cumulative_sum(2 * xp.vecdot(errors, errors))
    sound = int(xp.count_nonzero(distances < _NEAR_IDENTITY))
    if not sound:
        return xp.linalg.qr(xp.astype(V, xp.float64) * scaling)[0], squares
    inverse = ops.inverse_factor(cosines[:sound, :sound]).T * scaling[:sound, None]
    basis = ops.product(V[:, :sound], xp.astype(inverse, V.dtype))
    if sound < count:
        rest = xp.astype(V[:, sound:], xp.float64) * scaling[sound:]
        basis = xp.concat([basis, _beyond(basis, xp.astype(rest, V.dtype), place)], axis=1)
    return basis, squares


def _beyond(basis: Array, rest: Array, place: Place) -> Array:
    """Orthonormal columns outside `basis`. Noise gives a direction to those that have none left."""
    noise = np.random.default_rng(0).standard_normal(rest.shape, np.float32)
    rest = rest + place.put(noise * (_NUDGE / rest.shape[0] ** 0.5), rest.dtype)
    for _ in range(3):
        rest = place.xp.linalg.qr(rest - basis @ (basis.T @ rest))[0]
    return rest
