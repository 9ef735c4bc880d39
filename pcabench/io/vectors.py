"""The matrix that the chosen columns of one or more tables make."""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from pcabench.data.limits import MOST_SPARSE_COLUMNS, check_width
from pcabench.data.sources.disk import DiskRows
from pcabench.data.sources.lazy_rows import LazyRows
from pcabench.errors import InputError, listed, quoted
from pcabench.io.cells import Ragged, base64_values, list_values, pgvector_rows
from pcabench.io.kinds import SPARSE_CELL, first_cells, is_base64, is_list, is_text, kind_of
from pcabench.io.numbers import fits_float32, numbers
from pcabench.io.table import Table, check_columns, first
from pcabench.runtime.arrays import HostArray, is_sparse
from pcabench.runtime.threads import ordered_map

_BYTES_AT_ONCE = 1 << 22


def stacked(tables: list[Table], names: list[str], width: int = 0) -> tuple[Any, list[int]]:
    """All rows as one matrix, and how many came from each table."""
    check_columns(tables, names)
    parts = [blocks_of(table, names) for table in tables]
    for table, part in zip(tables, parts, strict=True):
        if not part[0].shape[1]:
            raise InputError(f"{table.name} holds vectors without values.")
        if part[0].shape[1] != (width := width or part[0].shape[1]):
            raise InputError(
                f"{table.name} has {part[0].shape[1]:,} values a row, but the rows before it "
                f"have {width:,}."
            )
    check_width(width, tables[0].name, MOST_SPARSE_COLUMNS)
    sizes = [sum(block.shape[0] for block in part) for part in parts]
    blocks = list(chain.from_iterable(parts))
    dtype = np.result_type(*{block.dtype for block in blocks})
    if all(isinstance(block, DiskRows) for block in blocks):
        return DiskRows([part for block in blocks for part in block.parts], dtype), sizes
    if all(table.written or is_text(table.columns[names[0]]) for table in tables):
        flat = [block.data if is_sparse(block) else block.ravel("K") for block in blocks]
        pieces = [f[at : at + (1 << 16)] for f in flat for at in range(0, len(f), 1 << 16)]
        dtype = np.dtype(np.float32 if all(ordered_map(fits_float32, pieces)) else np.float64)
    if len(blocks) == 1:
        return blocks[0].astype(dtype, copy=False), sizes
    if any(map(is_sparse, blocks)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), "csr", dtype), sizes
    return np.concatenate(blocks, dtype=dtype, casting="unsafe"), sizes


def blocks_of(table: Table, names: list[str]) -> list[Any]:
    """The vectors in one column, or in a column a dimension, as blocks of rows."""
    column = table.column(names[0])
    if len(names) > 1 or (kind_of(column) == "numbers" and getattr(column, "ndim", 1) == 1):
        return [_side_by_side(table, names)]
    if isinstance(column, LazyRows):
        return [column]
    if not isinstance(column, pa.ChunkedArray):
        return [_matrix(column, table.name)]
    if not (is_text(column) or is_list(column.type)):
        raise InputError(f"{table.name}: column {quoted(names[0])} holds no numbers.")
    return _one_a_cell(table, names[0])


def _one_a_cell(table: Table, name: str) -> list[Any]:
    column = table.columns[name]
    head = [cell.strip() for cell in first_cells(column)] if is_text(column) else []
    if any(map(SPARSE_CELL.fullmatch, head)):
        return [pgvector_rows(column, lambda row, cause: table.fault(row, name, cause))]
    values_of = base64_values if is_base64(head) else list_values
    step = 1 + len(column) * _BYTES_AT_ONCE // max(column.nbytes, 1) if head else len(column)
    chunks = [chunk[at : at + step] for chunk in column.chunks for at in range(0, len(chunk), step)]
    starts = np.cumsum([0, *map(len, chunks)])

    def parse(at: int) -> Ragged:
        return values_of(chunks[at], lambda row, cause: table.fault(starts[at] + row, name, cause))

    parsed = list(ordered_map(parse, range(len(chunks))))
    lengths = np.concatenate([part for _, part in parsed])
    if not lengths.any():
        return [np.empty((len(lengths), 0))]
    widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    width = int(widths[counts == counts.max()][-1])
    if (row := first((lengths != width) & (lengths > 0))) is not None:
        raise table.fault(row, name, f"it has {lengths[row]:,} values where others have {width:,}")
    check_width(width, table.name)
    return [_with_gaps(values.reshape(-1, width), part > 0) for values, part in parsed]


def _with_gaps(vectors: HostArray, present: HostArray) -> HostArray:
    """A missing vector becomes a row of NaN, which the data check names or drops."""
    if present.all():
        return vectors
    full = np.full((len(present), vectors.shape[1]), np.nan, np.result_type(vectors, np.float16))
    full[present] = vectors
    return full


def _matrix(array: Any, name: str) -> Any:
    if is_sparse(array) and array.ndim == 2:
        array = array.tocsr()
    else:
        inner = tuple(n for n in array.shape[1:-1] if n != 1)
        if len(shape := array.shape[:1] + inner + array.shape[1:][-1:]) != 2:
            cure = " Pool or flatten each row first." * (len(shape) > 2)
            raise InputError(f"{name} must hold one vector a row, but its shape is {shape}.{cure}")
        check_width(shape[1], name)
        array = np.asarray(array).reshape(shape)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _side_by_side(table: Table, names: list[str]) -> HostArray:
    check_width(len(names), table.name)
    columns = [table.columns[name] for name in names]
    for name, column in zip(names, columns, strict=True):
        if not isinstance(column, pa.ChunkedArray) and kind_of(column) != "numbers":
            raise InputError(f"{table.name}: {quoted(name)} does not hold one number a row.")
        if len(column) != len(columns[0]):
            raise InputError(f"{table.name}: {listed([names[0], name])} differ in length.")
    rows = len(columns[0])

    def parse(start: int, stop: int) -> HostArray:
        if not isinstance(columns[start], pa.ChunkedArray):
            return np.asarray(columns[start]).reshape(1, rows)
        chunks = [chunk for column in columns[start:stop] for chunk in column.chunks]
        values = numbers(
            pa.chunked_array(chunks, columns[start].type),
            lambda at, cause: table.fault(at % rows, names[start + at // rows], cause),
        )
        return values.reshape(stop - start, rows)

    # Text is parsed as a whole, since one column may not show whether its commas are decimal.
    if all(is_text(column) and column.type == columns[0].type for column in columns):
        return np.ascontiguousarray(parse(0, len(names)).T)
    return np.ascontiguousarray(np.concatenate([parse(i, i + 1) for i in range(len(names))]).T)
