"""A small classifier and an autoencoder, on scikit-learn's multi-layer perceptrons.

Both expect rescaled input. They train for a number of updates, not of epochs, so that a small
data set is learnt as thoroughly as a large one.
"""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.neural_network import MLPClassifier, MLPRegressor

from pcabench.runtime.arrays import Array, HostArray

_BATCH = 128
_LEAST_EPOCHS = 10
_MOST_EPOCHS = 500
_RATE = 0.003
# At unit variance the leading scores saturate tanh, and new rows are rebuilt worse than by PCA.
_INPUT_SCALE = 0.3


def _trained(kind: Any, X: Array, target: Array, updates: int, seed: int, **design: Any) -> Any:
    rows = X.shape[0]
    network = kind(
        batch_size=min(_BATCH, rows),
        learning_rate_init=_RATE,
        random_state=np.random.RandomState(seed),  # a number would repeat one shuffle
        **design,
    )
    known = {"classes": np.unique(target)} if kind is MLPClassifier else {}
    epochs = math.ceil(updates / math.ceil(rows / _BATCH))
    for done in range(min(max(epochs, _LEAST_EPOCHS), _MOST_EPOCHS)):
        network.partial_fit(X, target, **known)
        if len(network.loss_curve_) == done:  # scikit-learn swallows an interrupt
            raise KeyboardInterrupt
    return network


class Network(ClassifierMixin, BaseEstimator):
    """One hidden layer of 128 rectified units, with the weight penalty `alpha`."""

    def __init__(self, alpha: float = 0.1, seed: int = 0) -> None:
        self.alpha = alpha
        self.seed = seed

    def fit(self, X: Array, y: HostArray) -> Self:
        design = {"hidden_layer_sizes": (128,), "alpha": self.alpha}
        self.network_ = _trained(MLPClassifier, X, y, 800, self.seed, **design)
        vars(self.network_).pop("_optimizer", None)  # twice the weights, and of no further use
        self.classes_ = self.network_.classes_
        return self

    def predict(self, X: Array) -> HostArray:
        return self.network_.predict(X)

    def predict_proba(self, X: Array) -> HostArray:
        return self.network_.predict_proba(X)


class Autoencoder(TransformerMixin, BaseEstimator):
    """A code of `k` values between two wider layers, all of them tanh."""

    def __init__(self, k: int = 2, seed: int = 0) -> None:
        self.k = k
        self.seed = seed

    def fit(self, X: HostArray, y: Any = None) -> Self:
        wide = max(64, 2 * self.k)
        design = {"hidden_layer_sizes": (wide, self.k, wide), "activation": "tanh"}
        X = X * _INPUT_SCALE
        network = _trained(MLPRegressor, X, X.squeeze(), 2000, self.seed, **design)
        self.layers_ = list(zip(network.coefs_, network.intercepts_, strict=True))
        return self

    def transform(self, X: HostArray) -> HostArray:
        X = X * _INPUT_SCALE
        for weights, offset in self.layers_[:2]:
            X = np.tanh(X @ weights + offset)
        return X

    def inverse_transform(self, X: HostArray) -> HostArray:
        (weights, offset), (last, shift) = self.layers_[2:]
        return (np.tanh(X @ weights + offset) @ last + shift) / _INPUT_SCALE
