"""Parquet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcabench.data.arrays import HostArray
from pcabench.data.threads import ordered_map
from pcabench.io.file import File, Table, arrow_columns, named
from pcabench.io.vectors import is_list

VALUES_IN_CACHE = 1 << 19
# Left to itself, Arrow holds all of a column's bytes before it decodes any.
STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}


def read_parquet(file: File) -> Table:
    source = parquet_source(file)
    with pq.ParquetFile(source, **STREAMING) as opened:
        names = opened.schema_arrow.names
        found = {field.name: _matrix(source, opened, field) for field in opened.schema_arrow}
        matrices = {name: matrix for name, matrix in found.items() if matrix is not None}
        if not matrices or len(found) < len(names):
            return Table(file.name, arrow_columns(opened.read()))
        rest = opened.read([name for name in names if name not in matrices])
    return Table(file.name, named((n, matrices[n] if n in matrices else rest[n]) for n in names))


def parquet_pieces(file: File, rows: int) -> Iterator[Table]:
    """The file as tables of at most `rows` rows, each read when it is asked for."""
    with pq.ParquetFile(parquet_source(file), **STREAMING) as opened:
        start = 0
        for group in range(opened.num_row_groups):
            for batch in opened.iter_batches(rows, [group]):
                yield Table(file.name, arrow_columns(batch), first_row=start)
                start += len(batch)


def parquet_source(file: File) -> Any:
    return file.path if file.is_plain else pa.py_buffer(file.read())


def _matrix(source: Any, opened: Any, field: Any) -> HostArray | None:
    """A column of equally long lists without gaps, decoded straight into one array.

    Reading it whole takes up to five times its size in memory, and a copy after that.
    """
    meta = opened.metadata
    if not (is_list(field.type) and pa.types.is_floating(field.type.value_type) and meta.num_rows):
        return None
    first = next(opened.iter_batches(1, columns=[field.name]))[0].flatten()
    if not (width := len(first)):
        return None
    out = np.empty((meta.num_rows, width), first.to_numpy(zero_copy_only=False).dtype)
    starts = np.cumsum([0, *(meta.row_group(n).num_rows for n in range(meta.num_row_groups))])

    def fill(group: int) -> bool:
        at, rows = starts[group], max(1, VALUES_IN_CACHE // width)
        with pq.ParquetFile(source, metadata=meta, **STREAMING) as own:
            for batch in own.iter_batches(rows, [group], [field.name], use_threads=False):
                cells = batch[0]
                if cells.null_count or (pc.list_value_length(cells).to_numpy() != width).any():
                    return False
                values = cells.flatten().to_numpy(zero_copy_only=False)
                out[at : at + len(cells)] = values.reshape(-1, width)
                at += len(cells)
        return bool(at == starts[group + 1])

    whole = starts[-1] == len(out) and all(list(ordered_map(fill, range(meta.num_row_groups))))
    return out if whole else None
