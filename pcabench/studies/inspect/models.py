"""The two classifiers on the reduced space: their held-out scores, and what each relies on."""

from typing import Any

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.measure.referee import predictions
from pcabench.measure.referee.predictions import Estimate
from pcabench.methods.classifiers import CLASSIFIERS
from pcabench.methods.scaling import column_moments
from pcabench.studies.inspect.records import ClassUse, Linear, Network, Scores
from pcabench.studies.inspect.space import Space, floats, strongest
from pcabench.studies.sweep_evidence import accuracy_influence, f1_influence
from pcabench.studies.sweep_rule import Pairing, Score

# Each step of training touches every weight, however sparse the rows are.
_MOST_COLUMNS = 8_192
_SHUFFLED_ROWS = 300
_FOR_A_CLASS = 3


def _truth(space: Space) -> HostArray:
    assert space.data.codes is not None
    return space.data.codes[space.held_out]


def _scores(space: Space, said: HostArray) -> Scores:
    assert space.data.classes is not None
    truth, classes = _truth(space), len(space.data.classes)
    return Scores(predictions.accuracy(truth, said), predictions.macro_f1(truth, said, classes))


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

    def record(self) -> Linear:
        space, held, truth = self._space, self._space.held_out, _truth(self._space)
        answers = self.logits[held].argmax(axis=1)
        said, uses = space.fold.present[answers], []
        for position, code in enumerate(space.fold.present):
            if len(own := np.flatnonzero(truth == code)):
                added = self.contributions(held[own], np.array([position])).mean(axis=0)
                top = [at for at in strongest(added, _FOR_A_CLASS) if added[at] > 0]
                signed = tuple(int(np.copysign(at + 1, self._coef[position, at])) for at in top)
                recall = float(np.mean(said[own] == code))
                uses.append(ClassUse(space.class_name(code), len(own), recall, signed))
        importance = np.abs(self.contributions(held, answers)).mean(axis=0)
        return Linear(self._C, _scores(space, said), floats(importance), tuple(uses))


class NetworkClassifier:
    """The small network of `alternatives`, at its default settings."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._model = self._trained(space.points[space.training].astype(np.float32))

    def _trained(self, X: HostArray) -> Any:
        return CLASSIFIERS["network"].fit(X, self._space.fold.labels, self._space.seed)

    def probabilities(self, points: HostArray) -> HostArray:
        """In float64, where a sure answer still leaves the others something."""
        return self._model.predict_proba(points.astype(np.float64, copy=False))

    def log_odds(self, points: HostArray, answers: HostArray | int) -> HostArray:
        """Of each row's answer against all other classes."""
        shares, rows = self.probabilities(points), np.arange(len(points))
        own = shares[rows, answers]
        shares[rows, answers] = 0
        return np.log(own + 1e-15) - np.log(shares.sum(axis=1) + 1e-15)

    def record(self, metric: str) -> Network:
        space, fold = self._space, self._space.fold
        training, held = space.original(space.training), space.original(space.held_out)
        columns = np.sort(strongest(column_moments(training)[1], _MOST_COLUMNS))
        before = self._trained(training.astype(np.float32)[:, columns])
        original = fold.present[before.predict(held[:, columns])]
        reduced = fold.present[self.probabilities(space.points[space.held_out]).argmax(axis=1)]
        commonest = np.full(len(reduced), fold.present[np.bincount(fold.labels).argmax()])
        scores = [_scores(space, said) for said in (original, reduced, commonest)]

        influence = accuracy_influence if metric == "accuracy" else f1_influence
        reference, score = (
            Score(getattr(found, metric).value, influence(_truth(space), said))
            for found, said in zip(scores, (original, reduced), strict=False)
        )
        assert space.data.groups is not None
        loss = Pairing(space.data.groups[space.held_out], 1 / len(reduced)).loss(score, reference)
        half = 1.2 * loss.margin  # from the one-sided 95% bound to the two-sided interval
        interval = Estimate(loss.value, max(loss.value - half, -1), min(loss.value + half, 1))
        return Network(
            scores[0], scores[1], scores[2], len(columns), interval, floats(self._reliance())
        )

    def _reliance(self) -> HostArray:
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
