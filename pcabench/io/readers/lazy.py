"""Open .npy and Parquet files without reading their vectors."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcabench.data.arrays import HostArray
from pcabench.data.budget import fits, readable_size
from pcabench.data.disk import DiskRows, Part, Piece
from pcabench.errors import InputError, OverBudgetError
from pcabench.io.file import Column, File, Table, named
from pcabench.io.names import is_id, quoted, role_of
from pcabench.io.readers.formats import blaming, read_table, reader_of
from pcabench.io.readers.npy import read_npy
from pcabench.io.readers.parquet import STREAMING, VALUES_IN_CACHE, read_parquet
from pcabench.io.vectors import blocks_of, cell_fault, is_list, kind_of

_FIRST_ROWS = 64
# Of the memory to spare. Text takes several times its stored size once Python holds it.
_COLUMN_SHARE = 1 / 16


def table_opener(
    files: list[File], *, others: bool = True
) -> Callable[[File, bool | None], list[Table]]:
    """A reader that gives `DiskRows` for vectors, and the `others` of the columns if asked."""
    unread = _bulky_columns(files) if others else None

    def open_table(file: File, header: bool | None) -> list[Table]:
        with blaming(file):
            reader = reader_of(file) if file.is_plain else None
            table = _open_parquet(file, unread) if reader is read_parquet else None
            if reader is read_npy:
                table = _open_npy(file)
        return [table or read_table(file, header)]

    return open_table


def _bulky_columns(files: list[File]) -> dict[str, InputError]:
    """Such as documents beside their vectors: too large to hold, and not needed for a fit."""
    sizes = Counter[str]()
    for file in files:
        with blaming(file):
            if file.is_plain and reader_of(file) is read_parquet:
                footer = pq.read_metadata(file.path)
                for group in map(footer.row_group, range(footer.num_row_groups)):
                    for chunk in map(group.column, range(group.num_columns)):
                        sizes[chunk.path_in_schema.split(".")[0]] += chunk.total_uncompressed_size
    return {
        name: OverBudgetError(
            f"The column {quoted(name)} takes {readable_size(size)}, too much to hold within the "
            "memory budget."
        )
        for name, size in sizes.items()
        if role_of(name) in (None, "texts") and not is_id(name) and not fits(size, _COLUMN_SHARE)
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class _NpyRows(Part):
    offset: int
    stored_dtype: np.dtype[Any]
    fortran: bool

    def read(self, pieces: list[Piece]) -> Generator[HostArray, None, None]:
        for piece in pieces:
            with blaming(File(self.path, self.name)), np.errstate(over="ignore"):
                rows = self._stored(piece).astype(self.dtype, copy=False)
            yield rows

    def _stored(self, piece: Piece) -> HostArray:
        dtype, width = self.stored_dtype, self.width
        if isinstance(piece, range) and not self.fortran:
            offset = self.offset + piece.start * width * dtype.itemsize
            values = np.fromfile(self.path, dtype, len(piece) * width, offset=offset)
            return values.reshape(len(piece), width)
        # Mapped for this piece alone, so that the pages read do not pile up in the process.
        shape = self.stored_rows, width
        mapped = np.memmap(self.path, dtype, "r", self.offset, shape, "F" if self.fortran else "C")
        whole = np.asarray(mapped)
        return (
            np.array(whole[piece.start : piece.stop]) if isinstance(piece, range) else whole[piece]
        )


def _open_npy(file: File) -> Table:
    table = read_npy(file)
    array = table.columns.get("array")
    if not (isinstance(array, np.ndarray) and "vectors" in kind_of(array) and array.size):
        return table
    [first] = blocks_of(Table(file.name, {"array": array[:1]}), ["array"])
    part = _NpyRows(
        path=file.path.absolute(),
        name=file.name,
        stored_rows=len(array),
        width=first.shape[1],
        dtype=first.dtype,
        offset=file.path.stat().st_size - array.nbytes,
        stored_dtype=array.dtype,
        fortran=not array.flags.c_contiguous,
    )
    return Table(file.name, {"array": DiskRows([part], first.dtype)})


@dataclass(frozen=True, eq=False, kw_only=True)
class _RowGroup(Part):
    column: str
    group: int
    first_row: int

    def read(self, pieces: list[Piece]) -> Generator[HostArray, None, None]:
        start, batch = 0, np.empty((0, self.width))
        with closing(self._batches()) as batches:
            for piece in pieces:
                rows = np.arange(piece.start, piece.stop) if isinstance(piece, range) else piece
                out, done = np.empty((len(rows), self.width), self.dtype), 0
                while done < len(rows):
                    while rows[done] >= start + len(batch):
                        start, batch = start + len(batch), next(batches)
                    own = rows[done : np.searchsorted(rows, start + len(batch))] - start
                    gapless = own[-1] - own[0] == len(own) - 1
                    with np.errstate(over="ignore"):
                        out[done : done + len(own)] = (
                            batch[own[0] : own[-1] + 1] if gapless else batch[own]
                        )
                    done += len(own)
                yield out

    def _batches(self) -> Generator[HostArray, None, None]:
        file, at = File(self.path, self.name), self.first_row
        with blaming(file):
            footer = _footer(self.path, self.path.stat().st_mtime_ns)
            with pq.ParquetFile(self.path, metadata=footer, **STREAMING) as opened:
                rows = max(1, VALUES_IN_CACHE // self.width)
                for batch in opened.iter_batches(rows, [self.group], [self.column], False):
                    cells = {self.column: pa.chunked_array([batch[0]])}
                    yield self._checked(Table(self.name, cells, first_row=at))
                    at += len(batch)
        raise file.fault("it has fewer rows than its footer says")

    def _checked(self, table: Table) -> HostArray:
        [values] = blocks_of(table, [self.column])
        if not values.shape[1]:  # every vector is missing
            values = np.full((len(values), self.width), np.nan)
        if values.shape[1] != self.width:
            cause = f"it has {values.shape[1]:,} values where others have {self.width:,}"
            raise cell_fault(table, 0, self.column, cause)
        if self.dtype.kind != "f" and (gaps := np.isnan(values).any(axis=1)).any():
            raise cell_fault(table, int(gaps.argmax()), self.column, "a value is missing")
        return values


@lru_cache(8)
def _footer(path: Path, modified: int) -> Any:
    """Parsing it again for each row group would take time quadratic in their number."""
    return pq.read_metadata(path)


def _open_parquet(file: File, unread: dict[str, InputError] | None) -> Table | None:
    """None if it has no column of numeric lists. Without `unread`, only those are opened."""
    with pq.ParquetFile(file.path, **STREAMING) as opened:
        names = opened.schema_arrow.names
        lists = (field.name for field in opened.schema_arrow if is_list(field.type))
        found = {name: rows for name in lists if (rows := _list_column(file, opened, name))}
        if not found or len(set(names)) < len(names):
            return None
        others = [] if unread is None else [name for name in names if name not in found]
        left = {name: unread[name] for name in others if unread and name in unread}
        rest = opened.read([name for name in others if name not in left])
    columns: dict[str, Column] = found | dict(zip(rest.column_names, rest.columns, strict=True))
    return Table(
        file.name, named([*((n, columns[n]) for n in names if n in columns), *left.items()])
    )


def _list_column(file: File, opened: Any, name: str) -> DiskRows | None:
    footer = opened.metadata
    batches = (pa.chunked_array([b[0]]) for b in opened.iter_batches(_FIRST_ROWS, columns=[name]))
    head = next((cells for cells in batches if cells.null_count < len(cells)), None)
    if head is None or "vectors" not in kind_of(head):
        return None
    try:
        [first] = blocks_of(Table(file.name, {name: head}), [name])
    except InputError:  # token ids, say, which are no fault unless they are chosen
        return None
    if first.shape[1] < 2:
        return None
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    parts: list[Part] = [
        _RowGroup(
            path=file.path.absolute(),
            name=file.name,
            stored_rows=sizes[group],
            width=first.shape[1],
            dtype=first.dtype,
            seekable=False,
            column=name,
            group=group,
            first_row=start,
        )
        for group, start in enumerate(np.cumsum([0, *sizes[:-1]]).tolist())
    ]
    return DiskRows(parts, first.dtype)
