"""The two classifiers on the reduced space: their held-out scores, and what each relies on."""

from dataclasses import astuple
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pcabench.measure.referee import predictions
from pcabench.measure.referee.predictions import Estimate
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.scaling import column_moments
from pcabench.runtime.arrays import HostArray
from pcabench.selection.significance import PairedTest, Score, classification_score
from pcabench.studies.inspect.records import ClassUse, HeldOutScores, LinearResult, NetworkResult
from pcabench.studies.inspect.space import Space, floats, top_indices

# Two trainings of one network can differ by more than a reduction costs.
RUNS = 3
# Each step of training touches every weight, however sparse the rows are.
_MOST_COLUMNS = 8_192
_SHUFFLED_ROWS = 300
_FOR_A_CLASS = 3


def _y_true(space: Space) -> HostArray:
    assert space.data.codes is not None
    return space.data.codes[space.held_out]


def _scores(space: Space, *runs: HostArray) -> HeldOutScores:
    """The mean over runs, each of which is an answer for every held-out row."""
    assert space.data.classes is not None
    y_true, classes = _y_true(space), len(space.data.classes)
    found = (
        [astuple(predictions.accuracy(y_true, y_pred)) for y_pred in runs],
        [astuple(predictions.macro_f1(y_true, y_pred, classes)) for y_pred in runs],
    )
    return HeldOutScores(*(Estimate(*floats(np.mean(each, axis=0))) for each in found))


def paired_loss(
    space: Space, before: list[HostArray], after: list[HostArray], metric: str
) -> Estimate:
    """The mean loss over runs. Its interval covers the draw of the rows and that of the runs."""
    assert space.data.groups is not None
    y_true, means, variances = _y_true(space), [], []
    for runs in (after, before):
        scores = [classification_score(metric, y_true, y_pred) for y_pred in runs]
        values = [score.value for score in scores]
        influence = np.mean([score.influence for score in scores], axis=0)
        means.append(Score(float(np.mean(values)), influence))
        variances.append(np.var(values, ddof=1) / len(runs))
    loss = PairedTest(space.data.groups[space.held_out]).loss(*means)
    by_runs = stdtrit(len(before) + len(after) - 2, 0.975) * np.sqrt(sum(variances))
    half = float(np.hypot(loss.two_sided_margin, by_runs))
    return Estimate(loss.value, max(loss.value - half, -1.0), min(loss.value + half, 1.0))


class LinearClassifier:
    """Logistic regression, with a row of coefficients for each trained class even if two."""

    def __init__(self, space: Space, C: float) -> None:
        self._space, self._C = space, C
        model = space.fold.model(space.k, C)
        coef, intercept = model.coef.astype(np.float64), model.intercept.astype(np.float64)
        if len(coef) == 1:  # each class's logit is then its log-odds against the other
            coef, intercept = np.vstack([-coef, coef]), np.hstack([-intercept, intercept])
        else:  # what all classes share changes no probability
            coef, intercept = coef - coef.mean(axis=0), intercept - intercept.mean()
        self._coef, self._average = coef, space.scores[space.training].mean(axis=0)
        self.logits = space.scores @ coef.T + intercept
        self.base = coef @ self._average + intercept
        """The logits of the average training row."""

    def contributions(self, rows: HostArray, answers: HostArray) -> HostArray:
        """What each component adds to `base` in the logit of each row's answer."""
        return (self._space.scores[rows] - self._average) * self._coef[answers]

    def record(self) -> LinearResult:
        space, held, y_true = self._space, self._space.held_out, _y_true(self._space)
        answers = self.logits[held].argmax(axis=1)
        y_pred, uses = space.fold.present[answers], []
        for position, code in enumerate(space.fold.present):
            if len(own := np.flatnonzero(y_true == code)):
                added = self.contributions(held[own], np.array([position])).mean(axis=0)
                top = [at for at in top_indices(added, _FOR_A_CLASS) if added[at] > 0]
                signed = tuple(int(np.copysign(at + 1, self._coef[position, at])) for at in top)
                recall = float(np.mean(y_pred[own] == code))
                uses.append(ClassUse(space.class_name(code), len(own), recall, signed))
        importance = np.abs(self.contributions(held, answers)).mean(axis=0)
        return LinearResult(self._C, _scores(space, y_pred), floats(importance), tuple(uses))


class NetworkClassifier:
    """The small network of `alternatives`, at its default settings. The first run is explained."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._model = self._trained(space.points[space.training].astype(np.float32), 0)

    def _trained(self, X: HostArray, run: int) -> Any:
        seed = (self._space.seed + run) % 2**32
        return CLASSIFIERS["network"].fit(X, self._space.fold.labels, seed)

    def probabilities(self, points: HostArray) -> HostArray:
        """In float64, where a sure answer still leaves the others something."""
        return self._model.predict_proba(points.astype(np.float64, copy=False))

    def log_odds(self, points: HostArray, answers: HostArray | int) -> HostArray:
        """Of each row's answer against all other classes."""
        shares, rows = self.probabilities(points), np.arange(len(points))
        own = shares[rows, answers]
        shares[rows, answers] = 0
        return np.log(own + 1e-15) - np.log(shares.sum(axis=1) + 1e-15)

    def record(self, metric: str) -> NetworkResult:
        space, fold = self._space, self._space.fold
        training, held = space.original(space.training), space.original(space.held_out)
        columns = np.sort(top_indices(column_moments(training)[1], _MOST_COLUMNS))
        training, held = training.astype(np.float32)[:, columns], held[:, columns]
        points = space.points[space.training].astype(np.float32)
        after = [self._model, *(self._trained(points, run) for run in range(1, RUNS))]
        original = [fold.present[self._trained(training, run).predict(held)] for run in range(RUNS)]
        reduced = [fold.present[model.predict(space.points[space.held_out])] for model in after]
        commonest = np.full(len(space.held_out), fold.present[np.bincount(fold.labels).argmax()])
        return NetworkResult(
            original=_scores(space, *original),
            reduced=_scores(space, *reduced),
            majority=_scores(space, commonest),
            runs=RUNS,
            columns=len(columns),
            loss=paired_loss(space, original, reduced, metric),
            reliance=floats(self.reliance()),
        )

    def reliance(self) -> HostArray:
        """Each component in turn takes its values from training rows drawn at random."""
        space = self._space
        points = space.points[space.some(space.held_out, _SHUFFLED_ROWS)]
        others = space.points[space.rng().choice(space.training, len(points))]
        answers = self.probabilities(points).argmax(axis=1)
        usual, moved, mixed = self.log_odds(points, answers), np.empty(space.k), points.copy()
        for at in range(space.k):
            mixed[:, at] = others[:, at]
            moved[at] = np.abs(self.log_odds(mixed, answers) - usual).mean()
            mixed[:, at] = points[:, at]
        return moved
