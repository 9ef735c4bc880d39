"""Score predicted classes: accuracy and macro-F1, each with a 95% interval."""

from dataclasses import dataclass

import numpy as np

from pcabench.runtime.arrays import HostArray

Z_95 = 1.959964
_RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def accuracy(truth: HostArray, predicted: HostArray) -> Estimate:
    """With Wilson's interval, which stays honest near 0 and 1."""
    rows, share = len(truth), float(np.mean(truth == predicted))
    pull = Z_95**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    half = float(np.sqrt(pull * share * (1 - share) + pull**2 / 4)) / (1 + pull)
    return Estimate(share, max(centre - half, 0.0), min(centre + half, 1.0))


def mean_share(shares: HostArray) -> Estimate:
    """The mean of values between 0 and 1, with the normal interval."""
    mean, half = float(shares.mean()), float(Z_95 * shares.std() / np.sqrt(len(shares)))
    return Estimate(mean, max(mean - half, 0.0), min(mean + half, 1.0))


def class_counts(
    truth: HostArray, predicted: HostArray, classes: int, weights: HostArray | None = None
) -> tuple[HostArray, HostArray, HostArray]:
    """For each class: rows rightly given to it, rows that belong to it, rows given to it."""
    right = (truth == predicted) * (1.0 if weights is None else weights)
    return (
        np.bincount(truth, right, classes),
        np.bincount(truth, weights, classes),
        np.bincount(predicted, weights, classes),
    )


def macro_f1_value(
    truth: HostArray, predicted: HostArray, classes: int, weights: HostArray | None = None
) -> float:
    """The mean F1 of the classes that occur in `truth`."""
    right, belong, given = class_counts(truth, predicted, classes, weights)
    return float(np.mean(2 * right[belong > 0] / (belong + given)[belong > 0]))


def macro_f1(truth: HostArray, predicted: HostArray, classes: int) -> Estimate:
    """With a percentile bootstrap, drawn over the cells of the confusion matrix."""
    cells, counts = np.unique(truth.astype(np.int64) * classes + predicted, return_counts=True)
    true, y_pred = np.divmod(cells, classes)
    draws = np.random.default_rng(0).multinomial(len(truth), counts / len(truth), _RESAMPLES)
    low, high = np.quantile(
        [macro_f1_value(true, y_pred, classes, d) for d in draws], [0.025, 0.975]
    )
    value = macro_f1_value(true, y_pred, classes, counts)
    return Estimate(value, min(float(low), value), max(float(high), value))
