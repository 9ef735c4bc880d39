"""Stored features as the first step of a scikit-learn Pipeline."""

from functools import cached_property
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from pcabench.data.text_step import TextStep
from pcabench.errors import InputError
from pcabench.methods.features.protocol import Encoder, holds_texts
from pcabench.methods.features.registry import restored


class TextsToRows(TransformerMixin, BaseEstimator):
    """Rows of numbers pass as they are, so a model is loaded only once texts come."""

    def __init__(self, step: TextStep, using: str | None = None) -> None:
        self.step, self.using = step, using

    @cached_property
    def encoder(self) -> Encoder:
        return restored(self.step, self.using)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learns nothing: the features stay as they were stored."""
        return self

    def transform(self, X: Any) -> Any:
        if isinstance(X, str):
            raise InputError("Give a list of texts, even for one.")
        if not holds_texts(X):
            return X
        if odd := [row for row, text in enumerate(X) if not isinstance(text, str)]:
            raise InputError(f"Row {odd[0]:,}, counted from 0, is not a text.")
        return self.encoder.transform(list(X))

    def __sklearn_is_fitted__(self) -> bool:
        return True
