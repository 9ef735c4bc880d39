"""Keep each value in fewer bytes. `encode` gives what is stored, `transform` what is read back."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from pcabench.runtime.arrays import HOST, HostArray


class _Storage(TransformerMixin, BaseEstimator):
    def inverse_transform(self, X: HostArray) -> HostArray:
        return X


class Floats(_Storage):
    """Round to a narrower float. A power of two, which costs no digits, puts the data in range."""

    def __init__(self, dtype: str = "float16") -> None:
        self.dtype = dtype

    def fit(self, X: HostArray, y: Any = None) -> Self:
        # The largest training value lands near 2^10, which leaves new rows room to be larger.
        self.exponent_ = 10 - int(np.frexp(max(float(X.max()), -float(X.min())))[1])
        return self

    def encode(self, X: HostArray) -> HostArray:
        most = float(np.finfo(self.dtype).max)
        scaled = np.ldexp(X, self.exponent_, dtype=HOST.work_dtype(X.dtype))
        return scaled.clip(-most, most, out=scaled).astype(self.dtype, copy=False)

    def transform(self, X: HostArray) -> HostArray:
        return np.ldexp(self.encode(X), -self.exponent_, dtype=HOST.work_dtype(X.dtype))


class Int8(_Storage):
    """255 even steps over each column's training range. Values beyond it are clipped."""

    def fit(self, X: HostArray, y: Any = None) -> Self:
        low, high = (end.astype(HOST.work_dtype(X.dtype)) for end in (X.min(0), X.max(0)))
        self.middle_, self.step_ = low / 2 + high / 2, (high - low) / 254
        return self

    def encode(self, X: HostArray) -> HostArray:
        steps = X - self.middle_
        steps /= np.where(self.step_ > 0, self.step_, np.inf)
        return np.rint(steps, out=steps).clip(-127, 127, out=steps).astype(np.int8)

    def transform(self, X: HostArray) -> HostArray:
        return self.encode(X) * self.step_ + self.middle_
