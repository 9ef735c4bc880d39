"""A data set, and the record that identifies it in results."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pcabench.data.checks import checked_dtype
from pcabench.data.scan import Scan, scan_rows
from pcabench.data.sources.cluster.rows import SpreadRows
from pcabench.data.sources.disk import DiskRows
from pcabench.data.text_step import TextStep
from pcabench.runtime.arrays import Array, HostArray, is_sparse
from pcabench.runtime.threads import ordered_map

_HASHED_ROWS = 4096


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
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Vectors, one a row, and whatever is known about each row."""

    X: Array
    """A NumPy array, a CSR matrix or `DiskRows`; for labelled text, an array without columns."""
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
    text_step: TextStep | None = None
    """How `embed` made the rows."""
    known_scan: Scan | None = field(default=None, repr=False)
    files: tuple[Path, ...] = field(default=(), repr=False)
    """What it was read from, which no output may replace."""

    @cached_property
    def scan(self) -> Scan:
        known = self.known_scan
        return known if known is not None and known.of is self.X else scan_rows(self.X)

    @cached_property
    def _encoded(self) -> tuple[HostArray, HostArray] | tuple[None, None]:
        if self.y is None:
            return None, None
        classes = np.unique(self.y)  # asking for the inverse would sort every row
        return classes, np.searchsorted(classes, self.y).astype(np.int32)

    @property
    def classes(self) -> HostArray | None:
        """The distinct labels, sorted."""
        return self._encoded[0]

    @property
    def codes(self) -> HostArray | None:
        """Each row's position in `classes`."""
        return self._encoded[1]

    def take(self, rows: HostArray) -> "Dataset":
        """These rows, with all that is known about them. Rows on disk must ascend, and stay."""
        columns = {name: getattr(self, name) for name in ("y", "split", "groups", "texts")}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        X = self.X.keep(rows) if isinstance(self.X, DiskRows | SpreadRows) else self.X[rows]
        return replace(self, X=X, recipe={}, known_scan=None, **taken)

    def astype(self, dtype: str | None) -> "Dataset":
        if dtype is None or self.X.dtype == checked_dtype(dtype):
            return self
        with np.errstate(over="ignore"):  # the check for infinite rows names them
            return replace(self, X=self.X.astype(dtype), known_scan=None)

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
            sparse=is_sparse(self.X),
        )

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.X.shape, self.X.dtype.name)).encode())
        if self.recipe:  # its last bits depend on the machine's BLAS, so the recipe names it
            digest.update(repr(sorted(self.recipe.items())).encode())
            return digest.hexdigest()[:16]

        for part in _block_hashes(self.X):
            digest.update(part)
        if not self.X.shape[1] and self.texts is not None:
            digest.update("\0".join(self.texts).encode(errors="surrogatepass"))
        for column in (self.y, self.split, self.groups):
            digest.update(b"|")
            if column is not None:
                digest.update(np.unique(column, return_inverse=True)[1].astype("<i8").data)
        return digest.hexdigest()[:16]


def _block_hashes(X: Array) -> Iterator[bytes]:
    """Of each `_HASHED_ROWS` rows, however they are cut into shards."""

    def plain(rows: HostArray) -> Any:
        return np.ascontiguousarray(rows, X.dtype.name).data

    if is_sparse(X):
        X = X.sorted_indices()
        yield from (X.indptr.astype("<i8").data, X.indices.astype("<i8").data, plain(X.data))
        return
    if not isinstance(X, DiskRows):
        spans = [X[at : at + _HASHED_ROWS] for at in range(0, len(X), _HASHED_ROWS)]
        yield from ordered_map(lambda rows: hashlib.sha256(plain(rows)).digest(), spans)
        return
    digest, done = hashlib.sha256(), 0
    for part in X.parts:
        for rows in part.read(part.pieces(None, _HASHED_ROWS)):
            for some in filter(len, np.split(rows, [-done % _HASHED_ROWS])):
                digest.update(plain(some))
                done += len(some)
                if done % _HASHED_ROWS == 0 or done == len(X):
                    yield digest.digest()
                    digest = hashlib.sha256()
