"""Seeded synthetic embeddings of any size.

The constants were fitted to mean-pooled BERT vectors of Financial PhraseBank: its spectrum,
its large mean with one rogue dimension, its class sizes, and how its accuracy grows with k.
"""

import numpy as np

from pcabench.data.checks import checked_dtype
from pcabench.data.dataset import Dataset
from pcabench.errors import InputError
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.threads import each

GENERATOR_VERSION = 1
"""Raise this with any change to the numbers, since results name the data by it."""
_BLOCK = 2048
_MEAN_SQUARE_OVER_VARIANCE = 1.8
_LOGIT_SCALE = 2.75


def synthetic(
    rows: int = 20_000,
    dims: int = 768,
    classes: int = 3,
    dtype: str = "float32",
    seed: int = 0,
    *,
    skip: int = 0,
) -> Dataset:
    """Labelled vectors that resemble sentence embeddings. `classes=0` leaves the labels out.

    A larger set with the same other arguments starts with the rows of a smaller one, so
    a set too large to hold can be made in pieces that each `skip` the rows before them.
    """
    if rows < 1 or dims < 1 or classes == 1 or min(classes, seed, skip) < 0:
        raise InputError(
            "Synthetic data needs at least 1 row and 1 dimension, 0 or at least 2 classes, "
            "and a seed and a skip of 0 or more."
        )
    checked_dtype(dtype)
    rng = np.random.default_rng([GENERATOR_VERSION, seed, dims])
    variances = _spectrum(dims)
    mixing = (np.sqrt(variances)[:, None] * _rotation(dims, rng)).astype(np.float32)
    mean = _mean(variances, rng).astype(np.float32)
    teacher, bias = _teacher(variances, max(classes, 2), rng)
    X, y = np.empty((rows, dims), dtype), np.empty(rows, np.int64)

    def fill(start: int) -> None:
        own = np.random.default_rng([GENERATOR_VERSION, seed, dims, 1 + start // _BLOCK])
        latent = own.standard_normal((_BLOCK, dims), np.float32)
        latent *= own.lognormal(-0.02, 0.15, (_BLOCK, 1)).astype(np.float32)  # heavier tails
        logits = latent @ teacher + bias + own.gumbel(size=(_BLOCK, len(bias)))
        first, last = max(start, skip), min(start + _BLOCK, skip + rows)
        taken, placed = slice(first - start, last - start), slice(first - skip, last - skip)
        X[placed], y[placed] = (latent @ mixing + mean)[taken], logits.argmax(axis=1)[taken]

    each(fill, range(skip - skip % _BLOCK, skip + rows, _BLOCK))
    recipe: dict[str, int | str] = {
        "generator": GENERATOR_VERSION,
        "rows": rows,
        "dims": dims,
        "classes": classes,
        "dtype": dtype,
        "seed": seed,
    }
    recipe |= {"skip": skip} if skip else {}
    return Dataset(X, y if classes else None, "synthetic", recipe=recipe)


def _spectrum(dims: int) -> HostArray:
    """A power law that steepens about a ninth of the way along."""
    order = np.arange(1, dims + 1)
    return 3.0 * order**-0.72 / (1 + (order / (0.115 * dims)) ** 1.25)


def _rotation(dims: int, rng: np.random.Generator) -> HostArray:
    q, r = np.linalg.qr(rng.standard_normal((dims, dims)))
    return q * np.sign(np.diag(r))  # the signs make it independent of the LAPACK build


def _mean(variances: HostArray, rng: np.random.Generator) -> HostArray:
    mean = rng.standard_normal(len(variances))
    mean[rng.integers(len(mean))] = -0.53 * np.sqrt(len(mean))
    return mean * np.sqrt(_MEAN_SQUARE_OVER_VARIANCE * variances.sum() / (mean @ mean))


def _teacher(
    variances: HostArray, classes: int, rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Class directions that lean on the strong axes, and biases that unbalance the classes."""
    directions = rng.standard_normal((len(variances), classes))
    directions -= directions.mean(axis=1, keepdims=True)
    # Each axis gets a fixed share of the signal, so the accuracy curve hardly depends on the seed.
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    share = variances**1.15 / np.sum(variances**1.15)
    teacher = directions * np.sqrt(share * (classes - 1))[:, None] * _LOGIT_SCALE
    return teacher.astype(np.float32), np.linspace(1.75, -1.75, classes)
