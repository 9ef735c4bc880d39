"""Arrays, data frames, Arrow tables and mappings that are already in memory."""

from collections.abc import Mapping
from typing import Any

import array_api_compat
import numpy as np
import pandas as pd
import pyarrow as pa

from pcabench.data.arrays import is_sparse, to_host
from pcabench.io.file import Column, Table, arrow_columns, named
from pcabench.io.readers.npy import array_columns


def read_memory(given: Any) -> Table:
    if isinstance(given, pd.DataFrame) and set(given.index.names).isdisjoint([None, *given]):
        given = given.reset_index()  # an index with a name may be the labels or an id
    if isinstance(given, pd.DataFrame | Mapping):
        return Table("table", named((name, column_of(values)) for name, values in given.items()))
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns"):
        return Table("table", arrow_columns(pa.table(given)))
    return Table("array", array_columns(column_of(given)))


def host_array(values: Any) -> Any:
    """A tensor or a GPU array as NumPy or SciPy, shared where it can be; else `values`."""
    if array_api_compat.is_cupy_array(values.data if is_sparse(values) else values):
        return values.get()
    return to_host(values) if array_api_compat.is_torch_array(values) else values


def column_of(values: Any) -> Column:
    values = host_array(values)
    if is_sparse(values):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        values = values.tolist()  # with None for what is masked
    if not isinstance(values, list | tuple | range):
        values = np.asarray(values)
        if values.dtype != object or not values.ndim:
            return values
        values = values.tolist()
    return cells_column([host_array(cell) if hasattr(cell, "shape") else cell for cell in values])


def cells_column(cells: list[Any]) -> Column:
    """Python values as one Arrow column: as text, if they have no type in common."""
    try:
        return pa.chunked_array([pa.array(cells, from_pandas=True)])
    except (pa.ArrowException, OverflowError, TypeError):
        plain = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
        texts = [None if pd.isna(cell) is True else str(cell) for cell in plain]
        return pa.chunked_array([texts], pa.large_string())
