"""Parquet, whose vectors are decoded a batch at a time: into one array, or when they are needed.

Reading such a column whole takes up to five times its size in memory, and a copy after that.
"""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcabench.data.sources.disk import DiskRows, Part, Piece
from pcabench.errors import InputError, OverBudgetError, quoted
from pcabench.io.file import File, blaming
from pcabench.io.kinds import Column, is_list, kind_of
from pcabench.io.names import is_id, role_of
from pcabench.io.table import Table, arrow_columns, list_lengths, named
from pcabench.io.vectors import blocks_of
from pcabench.runtime.arrays import HostArray
from pcabench.runtime.budget import fits, readable_size
from pcabench.runtime.threads import each

_FIRST_ROWS, _VALUES_IN_CACHE = 64, 1 << 19
# Left to itself, Arrow holds all of a column's bytes before it decodes any.
_STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}
# Of the memory to spare. Text takes several times its stored size once Python holds it.
_COLUMN_SHARE = 1 / 16


def parquet_source(file: File) -> Any:
    return file.path.absolute() if file.is_plain else file.buffer()


def read_parquet(
    file: File, on_disk: bool = False, unread: dict[str, InputError] | None = None
) -> Table:
    """Beside vectors `on_disk`, the `unread` columns are left out, or all others without those."""
    with pq.ParquetFile(source := parquet_source(file), **_STREAMING) as opened:
        names, found = opened.schema_arrow.names, dict[str, Column]()
        for field in opened.schema_arrow:
            with suppress(InputError):  # token ids, say, which are no fault unless they are chosen
                if is_list(field.type) and (parts := _row_groups(file, source, opened, field.name)):
                    rows = DiskRows([*parts], parts[0].dtype)
                    found[field.name] = rows if on_disk else _gathered(parts, opened.metadata)
        if not found or len(set(names)) < len(names):
            return Table(file.name, arrow_columns(opened.read()))
        if on_disk and unread is None:
            return Table(file.name, found)
        found = {name: error for name, error in (unread or {}).items() if name in names} | found
        rest = opened.read([name for name in names if name not in found])
    return Table(file.name, named((n, found[n] if n in found else rest[n]) for n in names))


def parquet_pieces(file: File, rows: int) -> Iterator[Table]:
    """The file as tables of at most `rows` rows, each read when it is asked for."""
    with blaming(file), pq.ParquetFile(parquet_source(file), **_STREAMING) as opened:
        start = 0
        for group in range(opened.num_row_groups):
            for batch in opened.iter_batches(rows, [group]):
                yield Table(file.name, arrow_columns(batch), first_row=start)
                start += len(batch)


def bulky_columns(files: list[File]) -> dict[str, InputError]:
    """Such as documents beside their vectors: too large to hold, and not needed for a fit."""
    sizes = Counter[str]()
    for file in files:
        with blaming(file):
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
class _RowGroup(Part):
    source: Any
    column: str
    group: int
    first_row: int

    def read(self, pieces: list[Piece]) -> Generator[HostArray, None, None]:
        start, batch = 0, np.empty((0, self.width))
        with closing(self.batches()) as batches:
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

    def batches(self, footer: Any = None) -> Generator[HostArray, None, None]:
        file, at = File(self.path, self.name), self.first_row
        with blaming(file):
            footer = footer or _footer(self.path, self.path.stat().st_mtime_ns)
            with pq.ParquetFile(self.source, metadata=footer, **_STREAMING) as opened:
                rows = max(1, _VALUES_IN_CACHE // self.width)
                for batch in opened.iter_batches(rows, [self.group], [self.column], False):
                    yield self._checked(batch[0], at)
                    at += len(batch)
        if at != self.first_row + self.stored_rows:
            raise file.fault("it has fewer rows than its footer says")

    def _checked(self, cells: Any, at: int) -> HostArray:
        flat = cells.flatten()
        if pa.types.is_floating(flat.type) and (list_lengths(cells) == self.width).all():
            return flat.to_numpy(zero_copy_only=False).reshape(-1, self.width)
        table = Table(self.name, {self.column: pa.chunked_array([cells])}, first_row=at)
        [values] = blocks_of(table, [self.column])
        if not values.shape[1]:  # every vector is missing
            values = np.full((len(values), self.width), np.nan)
        if values.shape[1] != self.width:
            cause = f"it has {values.shape[1]:,} values where others have {self.width:,}"
            raise table.fault(0, self.column, cause)
        if self.dtype.kind != "f" and (gaps := np.isnan(values).any(axis=1)).any():
            raise table.fault(int(gaps.argmax()), self.column, "a value is missing")
        return values


@lru_cache(8)
def _footer(path: Path, modified: int) -> Any:
    """Parsing it again for each row group would take time quadratic in their number."""
    return pq.read_metadata(path)


def _row_groups(file: File, source: Any, opened: Any, name: str) -> list[_RowGroup]:
    """Of a column of lists, if its first rows are vectors."""
    batches = (
        pa.chunked_array([b[0]]) for b in opened.iter_batches(_FIRST_ROWS, None, [name], False)
    )
    head = next((cells for cells in batches if cells.null_count < len(cells)), None)
    if head is None or "vectors" not in kind_of(head) or "string" in str(head.type):
        return []
    [first] = blocks_of(Table(file.name, {name: head}), [name])
    sizes = [opened.metadata.row_group(group).num_rows for group in range(opened.num_row_groups)]
    return [
        _RowGroup(
            path=file.path.absolute(),
            name=file.name,
            stored_rows=sizes[group],
            width=first.shape[1],
            dtype=first.dtype,
            seekable=False,
            source=source,
            column=name,
            group=group,
            first_row=start,
        )
        for group, start in enumerate(np.cumsum([0, *sizes[:-1]]).tolist())
        if first.shape[1] > 1
    ]


def _gathered(parts: list[_RowGroup], footer: Any) -> HostArray:
    out = np.empty((sum(part.rows for part in parts), parts[0].width), parts[0].dtype)

    def fill(part: _RowGroup) -> None:
        at = part.first_row
        for batch in part.batches(footer):
            out[at : (at := at + len(batch))] = batch

    each(fill, parts)
    return out
