"""Vectors for each fold and for the timed fit: as given, made from texts, or reduced."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcabench.measure.clock import Clock
from pcabench.methods.features.protocol import Features
from pcabench.methods.hyperparameters import Params
from pcabench.methods.reducers import Reducer
from pcabench.runtime.arrays import HOST, Array, HostArray, is_sparse
from pcabench.runtime.threads import ordered_map
from pcabench.studies.alternatives.rows import Rows
from pcabench.studies.alternatives.timing import Cost, model_bytes, timed

type Pair = tuple[Array, Array]
"""Training rows and held-out rows."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a reducer, or a whole pipeline, starts from."""

    folds: list[Pair]
    final: Pair
    cost: Cost
    bytes: float | None


def as_given(values: Array, rows: Rows, vector_bytes: float | None = None) -> Inputs:
    *folds, final = ((values[fit], values[held]) for fit, held in (*rows.folds, rows.final))
    return Inputs(folds, final, Cost(), vector_bytes)


def vectors(X: Array, rows: Rows) -> Inputs:
    """Integers and float16 are widened here, once, and still count at their stored size."""
    return as_given(HOST.cast(X, HOST.work_dtype(X.dtype)), rows, _vector_bytes(X))


def _vector_bytes(X: Array) -> float:
    if is_sparse(X):  # each value with a 32-bit column number
        return round(X.nnz / X.shape[0] * (X.dtype.itemsize + 4), 1)
    return X.shape[1] * X.dtype.itemsize


def from_texts(features: Features, rows: Rows, seed: int) -> Inputs:
    """Whatever learns from texts learns anew in each fold. Loading a model is not timed."""
    texts = rows.data.texts
    assert texts is not None
    loaded = None if features.learns else features.fit([], seed)

    def made(pair: tuple[HostArray, HostArray], clock: Clock) -> tuple[Any, Pair]:
        training, held = (texts[part] for part in pair)
        with clock.stage("train"):
            encoder = loaded or features.fit(training, seed)
            X = encoder.transform(training)
        with clock.stage("predict"):
            return encoder, (X, encoder.transform(held))

    if loaded is None:
        folds = list(ordered_map(lambda pair: made(pair, Clock(lambda: None))[1], rows.folds))
    else:
        loaded.transform(texts[:8])  # the first call is slower than the rest
    (encoder, final), cost = timed(lambda clock: made(rows.final, clock), both=False)
    if loaded is not None:
        X = np.empty((len(texts), loaded.dims), np.float32)
        X[rows.final[0]], X[rows.final[1]] = final
        if len(rest := np.setdiff1d(np.arange(len(texts)), np.concatenate(rows.final))):
            X[rest] = loaded.transform(texts[rest])
        folds = as_given(X, rows).folds
    return Inputs(folds, final, replace(cost, model_bytes=encoder.nbytes), _vector_bytes(final[0]))


def with_copies(plain: Inputs, features: Features, rows: Rows) -> Inputs:
    """Features that learn nothing, for one fold whose training rows have grown at their end."""
    (known, held), loaded = plain.final, features.fit([])
    copies = np.asarray(rows.data.texts)[rows.final[0][len(known) :]]
    loaded.transform(copies[:8])
    with (clock := Clock(lambda: None)).stage("train"):
        X = np.concatenate([known, loaded.transform(copies)])
    cost = replace(plain.cost, train=plain.cost.train + clock.seconds["train"])
    return Inputs([(X, plain.folds[0][1])], (X, held), cost, plain.bytes)


class Reduced:
    """One reducer at one size and setting, which all classifiers on it share."""

    def __init__(self, inputs: Inputs, reducer: Reducer, k: int, chosen: Params, seed: int) -> None:
        self._inputs, self._reducer = inputs, reducer
        self._k, self._chosen, self._seed = k, chosen, seed

    def _fitted(self, pair: Pair, clock: Clock) -> tuple[Any, Pair]:
        with clock.stage("train"):
            model = self._reducer.make(pair[0], self._k, self._seed, **self._chosen)
            training = model.fit_transform(pair[0])
        with clock.stage("predict"):
            held = model.transform(pair[1])
        return model, (training, held)

    @cached_property
    def folds(self) -> list[Pair]:
        if self._reducer.name == "none":
            return self._inputs.folds
        unwatched = Clock(lambda: None)
        return list(ordered_map(lambda pair: self._fitted(pair, unwatched)[1], self._inputs.folds))

    @cached_property
    def final(self) -> tuple[Pair, Cost]:
        if self._reducer.name == "none":
            return self._inputs.final, Cost()
        (model, pair), cost = timed(lambda clock: self._fitted(self._inputs.final, clock))
        return pair, replace(cost, model_bytes=model_bytes(model))
