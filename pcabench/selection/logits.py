"""Predictions, log losses and gradients from logits of the shape rows x models x outputs.

They run where the logits are. A binary model has one output, and the label -1 is a class that
the model was not trained on.
"""

from pcabench.data.sources.base import Block
from pcabench.engine.project import class_codes
from pcabench.runtime.arrays import Array, HostArray, Place, to_host
from pcabench.selection.scores import column_sums


def _argmax(logits: Array) -> Array:
    """Rows x models."""
    xp, (rows, models, outputs) = Place.of(logits).xp, logits.shape
    return xp.reshape(class_codes(xp.reshape(logits, (-1, outputs))), (rows, models))


def _softmax_terms(logits: Array, codes: Array) -> tuple[Array, Array]:
    """Each class's logit less that at `codes`, the largest, and the log-sum-exp of those."""
    xp = Place.of(logits).xp
    if logits.shape[2] == 1:
        logits = xp.concat([xp.zeros_like(logits), logits], axis=2)
    shifted = logits - xp.take_along_axis(logits, codes[:, :, None], axis=2)
    return shifted, xp.log(xp.sum(xp.exp(shifted), axis=2))


def _download(codes: Array, logits: Array) -> HostArray:
    """In the smallest type that holds them."""
    xp = Place.of(codes).xp
    return to_host(xp.astype(codes, xp.uint8 if logits.shape[2] <= 256 else xp.int32))


def predicted_codes(logits: Array, labels: Array) -> HostArray:
    return _download(_argmax(logits), logits)


def correct_counts(logits: Array, labels: Array) -> HostArray:
    correct = _argmax(logits) == labels[:, None]
    return to_host(column_sums(Place.of(logits).xp.astype(correct, logits.dtype)))


def codes_and_losses(logits: Array, labels: Array) -> tuple[HostArray, HostArray]:
    """Each model's predictions, and its log loss summed over the rows of known classes."""
    xp, codes, known = Place.of(logits).xp, _argmax(logits), labels >= 0
    shifted, losses = _softmax_terms(logits, codes)
    own = xp.where(known, labels, xp.zeros_like(labels))[:, None, None]
    losses -= xp.take_along_axis(shifted, own, axis=2)[:, :, 0]
    losses *= xp.astype(known, losses.dtype)[:, None]
    return _download(codes, logits), to_host(column_sums(losses))


def gradient_sums(coef: Array, intercept: Array, block: Block) -> tuple[Array, Array]:
    """Outputs x columns: the sums of the rows' log-loss gradients, and of their squares."""
    place = Place.of(block.X)
    xp, X = place.xp, place.cast(block.X, place.widest)
    logits = (X @ place.put(coef, X.dtype).T + place.put(intercept, X.dtype))[:, None, :]
    shifted, log_sum = _softmax_terms(logits, _argmax(logits))
    probabilities = xp.exp(shifted[:, 0, :] - log_sum).T
    classes = xp.arange(probabilities.shape[0], device=place.device)
    own = xp.astype(classes[:, None] == block.labels, X.dtype)
    # The own class's residual is minus the sum of the others, which cancels no digits.
    # A row of an unknown class has none.
    others = probabilities * (xp.sum(own, axis=0) - own)
    residuals = (others - own * xp.sum(others, axis=0))[-coef.shape[0] :, :]
    return residuals @ X, (residuals * residuals) @ (X * X)
