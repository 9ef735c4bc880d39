"""Every classifier. An entry in `CLASSIFIERS` is all that a new one needs.

The values to try are worked out from the training rows, so that their units decide nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info

from pcabench.errors import UnsupportedError
from pcabench.estimators.logistic import LogisticRegression
from pcabench.methods.hyperparameters import Hyperparameter, defaults
from pcabench.methods.networks import Network
from pcabench.methods.scaling import Rescale, column_moments
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.budget import readable_size, spare_bytes
from pcabench.runtime.threads import cpu_count

_TREES = 100


@dataclass(frozen=True)
class Classifier:
    name: str
    build: Callable[..., Any]
    """A scikit-learn classifier, from the training rows, a seed and a value for each setting."""
    settings: Callable[[Array, HostArray], tuple[Hyperparameter, ...]] = lambda X, y: ()
    """What is worth trying on these training rows and labels."""
    usual_C: Callable[[Array], float] | None = None
    """For a linear model, whose only setting is C: where the search for it starts."""
    whole: bool = False
    """Whether it is a whole pipeline, which reads the data itself and manages its own threads."""

    def fit(self, X: Array, y: HostArray, seed: int = 0, **chosen: Any) -> Any:
        """Train with a value for each setting, or with the defaults if none is given."""
        if not chosen and self.usual_C is not None:
            chosen = {"C": self.usual_C(X)}
        return self.build(X, seed, **chosen or defaults(self.settings(X, y))).fit(X, y)


def _logistic(X: Array, seed: int, C: float) -> Any:
    return LogisticRegression(C)


def _logistic_C(X: Array) -> float:
    return 3 / (float(column_moments(X)[1].sum()) or 1)


def _svm(X: Array, seed: int, C: float) -> Any:
    """liblinear penalises the intercept, unless its column is as long as a row."""
    machine = LinearSVC(C=C, dual=False, tol=1e-3, intercept_scaling=math.sqrt(X.shape[1]))
    return make_pipeline(Rescale(), machine)


def _svm_C(X: Array) -> float:
    return 0.3 / X.shape[1]


def _bayes(X: Array, seed: int, smoothing: float) -> Any:
    if is_sparse(X):
        return MultinomialNB(alpha=smoothing)
    return make_pipeline(Rescale(), GaussianNB(var_smoothing=smoothing))


def _bayes_settings(X: Array, y: HostArray) -> tuple[Hyperparameter, ...]:
    if not is_sparse(X):
        return (Hyperparameter("smoothing", (1e-12, 1e-9, 1e-6, 1e-3, 0.01, 0.1, 1), (1, 3, 5)),)
    if X.min() < 0:
        raise UnsupportedError("Naive Bayes reads sparse values as counts, and some are negative.")
    count = float(X.sum()) / max(X.nnz, 1) or 1.0
    values = tuple(float(f"{count * 10 ** (step / 2):.3g}") for step in range(-6, 3))
    return (Hyperparameter("smoothing", values, (6, 4)),)


def _forest(X: Array, seed: int, max_features: int) -> Any:
    """The trees compare in float32, and take values within 1e-7 of each other as equal."""
    forest = RandomForestClassifier(_TREES, max_features=max_features, random_state=seed)
    blas = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
    threads = min(min(blas, default=1), cpu_count())  # BLAS ignores a container's quota
    return make_pipeline(Rescale(each=True), forest.set_params(n_jobs=threads))


def _forest_settings(X: Array, y: HostArray) -> tuple[Hyperparameter, ...]:
    # A tree has up to about a node a row, each with a count for every class. Folds overlap.
    needed = 2 * _TREES * len(y) * (64 + 8 * len(np.unique(y)))
    if needed > spare_bytes():
        raise MemoryError(f"The forests could take {readable_size(needed)}. Take fewer rows.")
    width = X.shape[1]
    counts = sorted({min(round(share * math.sqrt(width)), width) for share in (1, 2.5)})
    return (Hyperparameter("max_features", tuple(counts), (0,)),)


def _network(X: Array, seed: int, alpha: float, standardise: bool) -> Any:
    return make_pipeline(Rescale(each=standardise), Network(alpha, seed))


def _network_settings(X: Array, y: HostArray) -> tuple[Hyperparameter, ...]:
    return (
        Hyperparameter("alpha", (1e-4, 0.001, 0.01, 0.1, 0.3, 1, 3, 10), (4,)),
        Hyperparameter("standardise", (False, True), (0,)),
    )


def _majority(X: Array, seed: int) -> Any:
    return DummyClassifier(strategy="most_frequent")


CLASSIFIERS = {
    classifier.name: classifier
    for classifier in (
        Classifier("logistic", _logistic, usual_C=_logistic_C),
        Classifier("svm", _svm, usual_C=_svm_C),
        Classifier("naive-bayes", _bayes, _bayes_settings),
        Classifier("network", _network, _network_settings),
        Classifier("forest", _forest, _forest_settings),
        Classifier("majority", _majority),
    )
}
