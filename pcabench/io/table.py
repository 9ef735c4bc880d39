"""The table of named columns that every reader makes. What they mean is decided in `roles`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from pcabench.data.limits import MOST_CELL_BYTES
from pcabench.errors import InputError, listed, quoted
from pcabench.io.kinds import Column, is_list, is_text
from pcabench.runtime.arrays import HostArray, is_sparse

SPARSE_FIELDS = ("size", "indices", "values")
"""Of a sparse row in Arrow and Parquet, as Spark has them."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: dict[str, Column]
    written: bool = False
    """The file is text, so it does not say what type its numbers have."""
    skipped: str = ""
    """What the reader passed over, such as a title."""
    remark: str = ""
    """What else the reader decided."""
    split: str | None = None
    """The split that the name of the file or array gives to all rows."""
    first_row: int = 0
    open_ended: bool = False
    """Its sparse rows show only the columns that they use."""

    def find(self, wanted: str) -> str | None:
        """The column of this name, or the only one with it in any case or at the end of a path."""
        if wanted in self.columns:
            return wanted
        folded = wanted.strip().casefold()
        alike = [name for name in self.columns if name.casefold() == folded]
        alike = alike or [name for name in self.columns if name.casefold().endswith(f".{folded}")]
        return alike[0] if len(alike) == 1 else None

    def fault(self, row: int, name: str, cause: str) -> InputError:
        place = f"{self.name}, row {self.first_row + row:,} (counted from 0)"
        return InputError(f"{place}, column {quoted(name)}: {cause}.")

    def column(self, name: str) -> Column:
        """The column, if it can be used."""
        column = self.columns[name]
        if isinstance(column, InputError):
            raise column
        if is_text(column) and column.nbytes > MOST_CELL_BYTES:
            row = first(pc.greater(pc.binary_length(column), MOST_CELL_BYTES))
            if row is not None:
                raise self.fault(row, name, f"it is over the limit of {MOST_CELL_BYTES:,} bytes")
        return column

    def values(self, name: str) -> HostArray:
        """A column that has one value a row."""
        column = self.column(name)
        if isinstance(column, pa.ChunkedArray):
            if is_list(column.type):
                lengths = list_lengths(column)
                if (row := first(lengths != 1)) is not None:
                    raise self.fault(row, name, f"it has {lengths[row]} values, not one")
                column = pc.list_flatten(column)
            if not pa.types.is_nested(column.type):
                return column.to_numpy()
        elif not is_sparse(column) and column.shape and column.shape[1:] in ((), (1,)):
            if column.dtype.kind == "V":
                raise InputError(f"{self.name}: {quoted(name)} holds records, not single values.")
            return np.asarray(column).reshape(-1)
        shape = f", but has shape {column.shape}" if hasattr(column, "shape") else ""
        raise InputError(f"{self.name}: {quoted(name)} must be one value a row{shape}.")


def check_columns(tables: list[Table], names: list[str]) -> None:
    for table in tables:
        if absent := [name for name in names if name not in table.columns]:
            raise InputError(f"{table.name} lacks {listed(absent)}, which the first shard has.")


def locate(tables: list[Table], sizes: list[int], row: int) -> tuple[Table, int]:
    """The table that has this row of them all, and its number there."""
    at = int(np.cumsum(sizes).searchsorted(row, "right"))
    return tables[at], row - sum(sizes[:at])


def first(flags: Any) -> int | None:
    """The position of the first that is true."""
    if isinstance(flags, np.ndarray):
        flags = pa.array(flags)
    return at if (at := pc.index(flags, True).as_py()) >= 0 else None


def row_count(column: Column) -> int:
    """An error or a single value counts as one row."""
    return len(column) if isinstance(column, pa.ChunkedArray) else (*np.shape(column), 1)[0]


def list_lengths(column: Column) -> HostArray:
    lengths = pc.list_value_length(column)
    return (lengths.fill_null(0) if lengths.null_count else lengths).to_numpy()


def text_column(cells: Any) -> Column:
    return pa.chunked_array([cells], pa.large_string())


def arrow_columns(table: Any) -> dict[str, Column]:
    return named(zip(table.column_names, pa.table(table).columns, strict=True))


def named(pairs: Iterable[tuple[object, Column]]) -> dict[str, Column]:
    """Columns under distinct names that are not empty, with records opened into their fields."""
    columns: dict[str, Column] = {}
    seen = Counter[str]()
    for number, (given, column) in enumerate(pairs):
        name = str(given).strip() or f"Unnamed: {number}"
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        if isinstance(column, pa.ChunkedArray):
            if isinstance(column.type, pa.UuidType):
                column = text_column([value and str(value) for value in column.to_pylist()])
            elif isinstance(column.type, pa.BaseExtensionType):
                chunks = [chunk.storage for chunk in column.chunks]
                column = pa.chunked_array(chunks, column.type.storage_type)
            if holds_records(column) and list_lengths(column).max(initial=0) == 1:
                column = unnested(column)[0]  # as an API answers a request for one text
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            if pa.types.is_string_view(column.type):
                column = column.cast(pa.large_string())
            if pa.types.is_struct(column.type):
                fields = dict(zip(column.type.names, column.flatten(), strict=True))
                if not (parts := _sparse_parts(fields)):
                    columns |= named((f"{name}.{key}", field) for key, field in fields.items())
                    continue
                column = _sparse_rows(*parts)
        columns[name] = column
    return columns


def holds_records(column: Column) -> bool:
    """Whether each cell is a list of records."""
    lists = isinstance(column, pa.ChunkedArray) and is_list(column.type)
    return lists and pa.types.is_struct(column.type.value_type)


def unnested(column: Column) -> tuple[Column, HostArray]:
    """The items of all lists, with a missing one for each empty list, and the row of each."""
    items, lengths = pc.list_flatten(column), list_lengths(column)
    rows = np.repeat(np.arange(len(column)), np.maximum(lengths, 1))
    if (absent := lengths[rows] == 0).any():
        items = items.take(pa.array(np.cumsum(~absent) - 1, mask=absent))
    return items, rows


def _sparse_parts(fields: dict[str, Column]) -> list[Column]:
    parts = [fields[key] for key in SPARSE_FIELDS if key in fields and not fields[key].null_count]
    return parts if len(parts) == len(SPARSE_FIELDS) and len(parts[0]) else []


def _sparse_rows(size: Column, indices: Column, values: Column) -> Any:
    lengths = list_lengths(indices)
    if len(pc.unique(size)) > 1 or not np.array_equal(lengths, list_lengths(values)):
        raise ValueError("its sparse rows differ in size, or lack a value for an index")
    flat = tuple(pc.list_flatten(part).to_numpy().copy() for part in (values, indices))
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32 if len(flat[0]) < 2**31 else int)
    return checked_sparse(csr_array((*flat, starts), (len(size), size[0].as_py())))


def checked_sparse(matrix: Any) -> Any:
    """A matrix made of a file's arrays. SciPy trusts the indices, and reads wherever they point."""
    if matrix.dtype == np.float16:  # SciPy holds it, but has no operations for it
        matrix.data = matrix.data.astype(np.float32)
    if hasattr(matrix, "indptr"):
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # its own check skips an "empty" one
            raise ValueError("the starts of its sparse rows do not ascend")
        matrix.check_format(full_check=True)
    return matrix
