"""Which methods to compare: those that were named, or a quick subset."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcabench.errors import InputError, listed, quoted
from pcabench.methods.classifiers import CLASSIFIERS, Classifier
from pcabench.methods.reducers import REDUCERS, Reducer
from pcabench.runtime.arrays import is_sparse
from pcabench.studies.alternatives.stages import Inputs
from pcabench.studies.arguments import counts

VECTORS, TEXTS = "vectors", "texts"
_SPARSE_SIZES = (48, 192, 768)
# By default, slow methods run at one size only: the one that is nearest to this.
_SLOW_SIZE = 200
_SLOW_REDUCERS = ("ica", "kernel-pca", "autoencoder")
# Decomposing sparse rows takes seconds for each of these many components.
_MOST_SPARSE_COMPONENTS = 192


@dataclass(frozen=True)
class Candidate:
    features: str
    reducer: Reducer
    size: int | None
    """Bytes a vector, for a reducer that takes a size."""
    classifier: Classifier | None

    @property
    def components(self) -> int | None:
        return self.size and self.size // np.dtype(self.reducer.stored).itemsize

    @property
    def name(self) -> str:
        if self.classifier and (self.classifier.whole or self.classifier.name == "majority"):
            return self.classifier.name
        reducer = "full width" if self.reducer.name == "none" else self.reducer.name
        parts = [self.features] * (self.features != VECTORS)
        parts.append(f"{reducer} k={self.components}" if self.size else reducer)
        return ", ".join(parts + ([self.classifier.name] if self.classifier else []))


def named(
    given: str | Iterable[str] | None, known: Mapping[str, Any], kind: str
) -> list[str] | None:
    if given is None:
        return None
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    for name in names:
        if name not in (*known, "all"):
            choices = listed(list(known), len(known))
            raise InputError(f"There is no {kind} called {quoted(name)}. Use all, or {choices}.")
    return list(known) if "all" in names else names


def checked_sizes(given: Iterable[int] | int | None) -> tuple[int, ...] | None:
    sizes = None if given is None else counts(given, "bytes", 4)
    if any(size % 4 for size in sizes or ()):
        raise InputError("bytes must be multiples of 4, so that float32 values can fill them.")
    return sizes


class Plan:
    """It names the candidates of one kind of features at a time, once their width is known."""

    def __init__(
        self,
        reducers: list[str] | None,
        classifiers: list[str] | None,
        sizes: tuple[int, ...] | None,
        labelled: bool,
    ) -> None:
        self._reducers, self._classifiers, self._sizes = reducers, classifiers, sizes
        self._usual = "logistic" if labelled else None
        self._first, self._asked = True, sizes is not None

    def unreduced(self, features: str) -> Candidate:
        """The candidate that stands for features that could not be made."""
        return _entry(features, "none", None, self._usual)

    def candidates(self, features: str, inputs: Inputs) -> list[Candidate]:
        """In an order that lets neighbours share a reduction."""
        rows, width = (min(pair[0].shape[axis] for pair in inputs.folds) for axis in (0, 1))
        widest, sparse = min(rows - 1, width), is_sparse(inputs.final[0])
        if self._sizes is None:  # the first features set the sizes for all
            self._sizes = _default_sizes(widest, None if sparse else inputs.bytes)

        def sensible(candidate: Candidate) -> bool:
            reducer, k = candidate.reducer, candidate.components
            if sparse:
                most = widest if self._asked else min(widest, _MOST_SPARSE_COMPONENTS)
                return reducer.takes_sparse and (k or 0) <= most
            size = candidate.size or width * np.dtype(reducer.stored).itemsize
            return reducer.name == "none" or ((k or 0) <= widest and size < (inputs.bytes or 0))

        if self._reducers is None and self._classifiers is None:
            candidates = list(filter(sensible, self._default(features, sparse)))
            if self._asked and self._first:  # a size that cannot be had still gets its status
                candidates += [_entry(features, "pca", size, self._usual) for size in self._sizes]
        else:
            candidates = self._product(features)
        # Storage alone has a size of its own, at which PCA must run too.
        rivals = [
            replace(candidate, reducer=REDUCERS["pca"], size=size // 4 * 4)
            for candidate in candidates
            if candidate.reducer.steps is None and candidate.reducer.stored and not sparse
            if (size := width * np.dtype(candidate.reducer.stored).itemsize) >= 4
        ]
        self._first, order = False, list(REDUCERS)
        everything = dict.fromkeys(
            [self.unreduced(features), *candidates, *filter(sensible, rivals)]
        )
        return sorted(everything, key=lambda e: (order.index(e.reducer.name), e.size or 0))

    def _product(self, features: str) -> list[Candidate]:
        """PCA and logistic regression always run, since the others are measured against them."""
        classifiers = [self._usual, *(n for n in self._classifiers or () if n != "majority")]
        return [
            _entry(features, reducer, size, classifier)
            for reducer in ("pca", *(self._reducers or ["none"]))
            for size in self._sizes_of(reducer)
            for classifier in classifiers
        ]

    def _default(self, features: str, sparse: bool) -> list[Candidate]:
        """The first features get every method once or more; further ones get the usual."""
        one = min(self._sizes or (), key=lambda size: abs(math.log(size / _SLOW_SIZE)))
        candidates = [_entry(features, "pca", one, self._usual)]
        if self._first:
            candidates += [
                _entry(features, reducer, size, self._usual)
                for reducer in REDUCERS
                if not (sparse and reducer in _SLOW_REDUCERS)
                for size in ([one] if reducer in _SLOW_REDUCERS else self._sizes_of(reducer))
            ]
        if self._usual and sparse:  # sparse rows are small already, and quick for these
            candidates += [_entry(features, "none", None, name) for name in ("svm", "naive-bayes")]
        elif self._usual and self._first:
            others = (name for name in CLASSIFIERS if name != "majority")
            candidates += [_entry(features, "pca", one, name) for name in others]
        return candidates

    def _sizes_of(self, reducer: str) -> Iterable[int | None]:
        return [None] if REDUCERS[reducer].steps is None else self._sizes or ()


def _default_sizes(widest: int, dense_bytes: float | None) -> tuple[int, ...]:
    """A 64th, a 16th and a quarter of float32 vectors, the last being the size of int8."""
    if dense_bytes is None:
        return tuple(sorted({min(size, 4 * widest) for size in _SPARSE_SIZES}))
    sizes = sorted({4 * max(widest // share, 1) for share in (64, 16, 4)})
    return tuple(size for size in sizes if size < dense_bytes) or (4,)


def _entry(features: str, reducer: str, size: int | None, classifier: str | None) -> Candidate:
    return Candidate(
        features, REDUCERS[reducer], size, CLASSIFIERS[classifier] if classifier else None
    )
