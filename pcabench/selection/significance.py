"""The paired test between two scores on the same rows, and the test against chance."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from pcabench.measure.referee.predictions import class_counts, macro_f1_value
from pcabench.runtime.arrays import HostArray

Metric = Literal["accuracy", "macro_f1"]

# The best of many classifiers is compared with chance, so the level is 0.0005, one-sided.
_Z_AGAINST_CHANCE = 3.3


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    influence: HostArray
    """Each row's first-order share of the error of `value` (Hampel 1974)."""


def mean_score(values: HostArray) -> Score:
    """Of one value a row."""
    mean = float(values.mean())
    return Score(mean, (values - mean) / len(values))


def classification_score(metric: str, y_true: HostArray, y_pred: HostArray) -> Score:
    if metric == "accuracy":
        return mean_score(y_true == y_pred)
    # A row enters the F1 of its true class and that of its predicted class.
    classes = int(max(y_true.max(), y_pred.max())) + 1
    hits, support, predicted = class_counts(y_true, y_pred, classes)
    weight = (support > 0) / np.maximum(support + predicted, 1)
    slope = 2 * hits * weight**2
    influence = 2 * (y_true == y_pred) * weight[y_true] - slope[y_true] - slope[y_pred]
    return Score(macro_f1_value(y_true, y_pred, classes), influence / np.sum(support > 0))


@dataclass(frozen=True)
class Loss:
    """How far one score lies below another, and the margin of the one-sided 95% bound."""

    value: float
    margin: float

    @property
    def bound(self) -> float:
        return self.value + self.margin

    @property
    def two_sided_margin(self) -> float:
        return 1.2 * self.margin  # 1.96 / 1.645

    def is_significant(self) -> bool:
        return abs(self.value) > self.two_sided_margin


class PairedTest:
    """A paired t-test with cluster-robust variance (Liang and Zeger 1986).

    Rows with the same unit, which are duplicates or members of a group, form one cluster.
    """

    def __init__(self, units: HostArray, step: float | None = None) -> None:
        """`step` is how much one row can move a score. The default is that of a mean."""
        self._members = np.unique(units, return_inverse=True)[1]
        self._count = int(self._members.max()) + 1
        # Agreement on every row does not prove a loss of zero: this is the rule of three.
        self._floor = 3 * (1 / len(units) if step is None else step) ** 2

    @classmethod
    def of_metric(cls, metric: Metric, y_true: HostArray, units: HostArray) -> "PairedTest":
        if metric == "accuracy":
            return cls(units)
        sizes = np.bincount(y_true)
        steps = 1 / (sizes[y_true] * np.count_nonzero(sizes))
        return cls(units, float(np.sqrt(np.mean(steps**2))))

    def loss(self, score: Score, reference: Score) -> Loss:
        if score is reference:
            return Loss(0.0, 0.0)
        value, freedom = reference.value - score.value, self._count - 1
        if not freedom:
            return Loss(value, 1.0)
        by_unit = np.bincount(self._members, reference.influence - score.influence)
        variance = float(by_unit @ by_unit) * self._count / freedom + self._floor
        return Loss(value, min(float(stdtrit(freedom, 0.95)) * math.sqrt(variance), 1.0))


def beats_chance(y_true: HostArray, y_pred: HostArray, units: HostArray) -> bool:
    """Cohen's kappa against zero, with the null variance of Fleiss, Cohen and Everitt (1969)."""
    classes = int(max(y_true.max(), y_pred.max())) + 1
    true, predicted = (np.bincount(y, minlength=classes) / len(y) for y in (y_true, y_pred))
    chance = true @ predicted
    variance = abs(float(chance + chance**2 - (true * predicted) @ (true + predicted)))
    # Rows of one group may well be independent, so only those with the same label are merged.
    count = len(np.unique(units * classes + y_true))
    lead = np.mean(y_true == y_pred) - chance
    return bool(lead > _Z_AGAINST_CHANCE * np.sqrt(variance / count) + 1e-12)
