"""A data set in memory, and the record that identifies it in results."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.data.checks import checked_dtype
from pcabench.data.threads import ordered_map


@dataclass(frozen=True)
class DataIdentity:
    """Which data a result was measured on. Equal fingerprints mean equal data."""

    name: str
    fingerprint: str
    rows: int
    dims: int
    dtype: str
    classes: int | None
    synthetic: bool
    recipe: dict[str, int | str] = field(default_factory=dict)
    """Generator version, parameters and seed of synthetic data."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Vectors, one a row, and whatever is known about each row."""

    X: HostArray
    """Also a SciPy CSR matrix, and for labelled text an array without columns."""
    y: HostArray | None = None
    name: str = "array"
    split: HostArray | None = None
    """"train", "validation" or "test"."""
    groups: HostArray | None = None
    """Rows of one group stay on one side of every split."""
    texts: HostArray | None = None
    recipe: dict[str, int | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was taken from the files, and what the data check found."""

    @cached_property
    def _encoded(self) -> tuple[HostArray, HostArray] | tuple[None, None]:
        if self.y is None:
            return None, None
        classes, codes = np.unique(self.y, return_inverse=True)
        return classes, codes.astype(np.int32)

    @property
    def classes(self) -> HostArray | None:
        """The distinct labels, sorted."""
        return self._encoded[0]

    @property
    def codes(self) -> HostArray | None:
        """Each row's position in `classes`."""
        return self._encoded[1]

    def take(self, rows: HostArray) -> "Dataset":
        """A copy of these rows, with all that is known about them."""
        columns = {name: getattr(self, name) for name in ("X", "y", "split", "groups", "texts")}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, recipe={}, **taken)

    def astype(self, dtype: str | None) -> "Dataset":
        if dtype is None or self.X.dtype == checked_dtype(dtype):
            return self
        with np.errstate(over="ignore"):  # the check for infinite rows names them
            return replace(self, X=self.X.astype(dtype))

    def identity(self) -> DataIdentity:
        return DataIdentity(
            name=self.name,
            fingerprint=self._fingerprint(),
            rows=self.X.shape[0],
            dims=self.X.shape[1],
            dtype=self.X.dtype.name,
            classes=None if self.classes is None else len(self.classes),
            synthetic=bool(self.recipe),
            recipe=self.recipe,
        )

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.X.shape, self.X.dtype.name)).encode())
        if self.recipe:  # its last bits depend on the machine's BLAS, so the recipe names it
            digest.update(repr(sorted(self.recipe.items())).encode())
            return digest.hexdigest()[:16]

        def hash_block(start: int) -> bytes:
            block = np.ascontiguousarray(self.X[start : start + 4096], self.X.dtype.name)
            return hashlib.sha256(block.data).digest()

        for part in ordered_map(hash_block, range(0, len(self.X), 4096)):
            digest.update(part)
        for column in (self.y, self.split, self.groups):
            digest.update(b"|")
            if column is not None:
                digest.update(np.unique(column, return_inverse=True)[1].astype("<i8").data)
        return digest.hexdigest()[:16]
