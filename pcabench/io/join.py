"""Match the rows of a second table to the vectors, by a key that both hold."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pcabench.errors import InputError, listed, quoted
from pcabench.io.kinds import Column, kind_of
from pcabench.io.labels import all_values
from pcabench.io.names import COUNTER, NAMELESS, UNNAMED, is_id, plain, role_of
from pcabench.io.table import Table, row_count
from pcabench.runtime.arrays import HostArray

_FILE_NAME = re.compile(r"(.*_)?(file_?name|file|path|url)")


@dataclass(frozen=True, eq=False)
class _Column:
    """One that could be a key, with its values as text."""

    name: str
    values: pd.Index
    numbers: HostArray | None
    measured: bool = False
    """It holds fractions or times, which two files may round or write differently."""

    def rows_in(self, other: "_Column") -> HostArray:
        """Where each value stands in `other`, or -1."""
        return pc.index_in(pa.array(self.values), pa.array(other.values)).fill_null(-1).to_numpy()

    @cached_property
    def unique(self) -> bool:
        return pc.count_distinct(pa.array(self.values)).as_py() == len(self.values)

    @property
    def unnamed(self) -> bool:
        return bool(UNNAMED.fullmatch(plain(self.name)))

    @property
    def nameless(self) -> bool:
        return bool(NAMELESS.fullmatch(self.name))

    @cached_property
    def counts(self) -> bool:
        """Whether it holds the numbers from 0 or 1 up, in any order."""
        ordered = np.sort([-1] if self.numbers is None else self.numbers)
        return ordered[0] in (0, 1) and bool((np.diff(ordered) == 1).all())

    @cached_property
    def counts_rows(self) -> bool:
        return self.counts and bool((np.diff(np.asarray(self.numbers)) == 1).all())

    @property
    def is_position(self) -> bool:
        """Whether it says only where a row stands, or once stood, in its own table."""
        counter = bool(COUNTER.fullmatch(plain(self.name))) and self.numbers is not None
        return counter and (self.unnamed or self.counts_rows)


def match(
    main: list[Table], dims: Collection[str], side: list[Table], wanted: str, source: str
) -> tuple[HostArray, str] | None:
    """The row of `side` for each row of `main`, and words for the key. None if none is shared."""
    both = set(map(plain, main[0].columns.keys() - dims)) & set(map(plain, side[0].columns))
    theirs = _columns(side, [wanted], both)
    pairs = list(product(_columns(main, dims, both), theirs)) if theirs else []
    keys = [(rank, *pair) for pair in pairs if (rank := _rank(*pair)) is not None]
    best = min((rank for rank, *_ in keys), default=None)
    orders = [(a, b, a.rows_in(b)) for rank, a, b in keys if rank == best]
    if not orders:
        for own, other in pairs:
            _check_same_order(own, other, source)
        return None

    own, other, order = max(orders, key=lambda key: (key[2] >= 0).sum())
    for _, second, rival in orders:
        if (differs := (rival != order) & (rival >= 0) & (order >= 0)).any():
            raise InputError(
                f"{source} shares {quoted(other.name)} and {quoted(second.name)} with the vectors, "
                f"but they pair the rows differently, as for {listed(own.values[differs], 3)}. "
                "Remove the column that is no key."
            )
    if (absent := order < 0).any():
        in_place = (
            len(order) == len(other.values) and (order == np.arange(len(order)))[~absent].all()
        )
        if in_place and role_of(own.name) == "texts":  # one file has them shortened or cleaned
            return None
        raise InputError(
            f"{source} has no row for these ids: {listed(own.values[absent])}. "
            f"Its rows are matched to the vectors by {quoted(other.name)}."
        )
    return order, quoted(other.name) + f" and {quoted(own.name)}" * (own.name != other.name)


def _columns(tables: list[Table], without: Collection[str], both: set[str]) -> list[_Column]:
    """Fractions and times count only under a name that `both` tables have."""
    rows = max(row_count(tables[0].columns[name]) for name in without or tables[0].columns)
    found, taken = [], set(without)
    for name, column in tables[0].columns.items():
        if name in taken or row_count(column) != rows or any(name not in t.columns for t in tables):
            continue
        kind, digests = kind_of(column), _holds_digests(column)
        dtype = getattr(column, "type", pa.null())
        measured = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
        if kind not in ("text", "numbers") and not (measured or digests):
            continue
        values, numbers = all_values(tables, name), None
        measured |= kind == "numbers" and not is_id(name) and _has_fractions(values[:100])
        if measured and plain(name) not in both:
            continue
        if digests or isinstance(values.iloc[0], bytes):
            values = values.str.decode("utf-8", "backslashreplace")
        if measured:
            values = values.infer_objects()
        elif kind == "numbers":
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
            whole = (np.floor(numbers) == numbers).all() and np.abs(numbers).max() < 2**53
            if whole and "." in str(values.iloc[0]):
                values = pd.Series(numbers.astype(np.int64))
        cells = values if values.dtype.kind in "iu" else values.astype("str").fillna("")
        texts = pc.utf8_normalize(
            pc.utf8_trim_whitespace(pa.array(cells).cast("large_string")), "NFD"
        )
        candidate = _Column(name, pd.Index(texts.to_pandas()), numbers, measured)
        if not (candidate.counts_rows and (candidate.unnamed or candidate.nameless)):
            found.append(candidate)
    return found


def _holds_digests(column: Column) -> bool:
    """Whether it holds bytes, and few enough for a hash, unlike an image."""
    dtype = getattr(column, "type", pa.null())
    binary = dtype in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(dtype)
    return binary and 0 < (pc.max(pc.binary_length(column)).as_py() or 0) <= 64


def _has_fractions(values: pd.Series) -> bool:
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
    return bool((np.floor(numbers) < numbers).any())


def _same_name(own: _Column, other: _Column) -> bool:
    alike = plain(own.name) == plain(other.name) and not own.nameless
    return alike or (own.unnamed and other.unnamed)


def _rank(own: _Column, other: _Column) -> int | None:
    """None unless these are a key. Numbers meet by chance, so some count only if no other does."""
    if not other.unique:
        return None
    same, shared = _same_name(own, other), own.rows_in(other) >= 0
    if own.measured or other.measured:
        return 2 if same and own.unique and shared.mean() > 0.5 else None
    if not own.unique:  # several vectors of one document, say
        return 1 if same and shared.all() and not own.unnamed else None
    if own.is_position or other.is_position:
        ids = shared.all() and len(shared) == len(other.values) and not own.counts
        return 2 if ids or (same and shared.any()) else None
    if same:
        return 0 if shared.any() else None
    if 2 * shared.sum() <= min(len(own.values), len(other.values)):
        return None
    if own.numbers is None or other.numbers is None:
        return 0
    ids = all(is_id(column.name) or column.nameless for column in (own, other))
    by_chance = (own.counts or other.counts) and not ids
    return None if by_chance or (own.counts_rows and other.counts_rows) else 1


def _check_same_order(own: _Column, other: _Column, source: str) -> None:
    """Before rows are paired by position, nothing that both tables hold may speak against it."""
    name = plain(own.name)
    if not _same_name(own, other) or own.values.equals(other.values):
        return
    if own.measured or other.measured:
        return
    if role_of(name) in ("labels", "split") or (own.unnamed and own.numbers is not None):
        return
    codes = own.unique and other.unique and not own.values.str.contains(" ").any()
    named = is_id(name) or _FILE_NAME.fullmatch(name) or (codes and not role_of(name))
    shared = own.rows_in(other) >= 0
    if named and not shared.any():
        raise InputError(
            f"{source} and the vectors both have {quoted(other.name)}, but no value in common: "
            f"{listed(other.values[:2])} against {listed(own.values[:2])}. To pair the rows by "
            "position, remove that column."
        )
    if len(own.values) == len(other.values) and (own.values == other.values)[shared].all():
        return
    if named or shared.mean() > 0.5:
        place, keys = ("the vectors' file", own) if other.unique else (source, other)
        raise InputError(
            f"By {quoted(other.name)}, {source} and the vectors differ in order, and it is no key: "
            f"{place} has {quoted(keys.values[keys.values.duplicated()][0])} twice."
        )
