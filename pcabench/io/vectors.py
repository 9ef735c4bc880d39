"""What a column's cells hold, and the matrix that they make."""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcabench.data.arrays import HostArray, is_sparse
from pcabench.data.lazy_rows import LazyRows
from pcabench.data.limits import MOST_CELL_BYTES, check_width
from pcabench.data.threads import ordered_map
from pcabench.errors import InputError
from pcabench.io.file import Column, Table
from pcabench.io.names import listed, quoted
from pcabench.io.numbers import MISSING, NUMBER, numbers

Kind = Literal["vectors", "whole vectors", "numbers", "text", "empty", "other"]

_WRAPPER = r"(?:np|numpy)\.\w+\(|array\(|tensor\("
_LIST = re.compile(
    rf"(?:{_WRAPPER}|[\[({{]\s*)+(?:{NUMBER.pattern}|None|null)\)?[\s,;]+[-+.\dnNi]"
    r"|(?:-?\d*\.\d+(?:e[-+]?\d+)?[\s,;]+){2}-?[\d.]",
    re.IGNORECASE,
)
_DECORATION = rf"{_WRAPPER}|,\s*(?:dtype|device|grad_fn|requires_grad|shape)=[^\]]*$|\)"
_SAMPLE = 25
_BYTES_AT_ONCE = 1 << 22


def is_list(dtype: Any) -> bool:
    types = pa.types
    return types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)


def is_text(column: Column) -> bool:
    return isinstance(column, pa.ChunkedArray) and column.type in (pa.string(), pa.large_string())


def kind_of_text(cells: list[str]) -> Kind:
    """By the majority, so that one bad cell is reported and does not disqualify its column."""
    filled = [text for cell in cells if (text := cell.strip()[:200])]
    if not filled:
        return "empty"
    if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in filled) > len(filled):
        return "numbers"
    if 2 * sum(bool(_LIST.match(cell)) for cell in filled) >= len(filled):
        return "vectors" if any(re.search(r"\.|\de|;", c) for c in filled) else "whole vectors"
    return "text"


def kind_of(column: Column) -> Kind:
    if isinstance(column, InputError):
        return "other"
    if not isinstance(column, pa.ChunkedArray):
        code, shape = column.dtype.kind, column.shape
        if len(shape) > 1 and shape[1:] != (1,):
            return "vectors" if code in "fc" else "whole vectors" if code in "biu" else "other"
        return "other" if not shape else "numbers" if code in "biuf" else "text"
    if column.null_count == len(column):
        return "empty"
    if is_text(column):
        filled = column
        if not all(column[:_SAMPLE].to_pylist()):
            filled = column.filter(pc.greater(pc.binary_length(column), 0))
        return kind_of_text(filled[:_SAMPLE].to_pylist())
    dtype = column.type
    while is_list(dtype):
        dtype = dtype.value_type
    whole = pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)
    if not (whole or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)):
        if dtype is not column.type and dtype in (pa.string(), pa.large_string()):
            first = pc.list_flatten(column[:_SAMPLE])[:_SAMPLE].cast(pa.string(), safe=False)
            return "vectors" if kind_of(first) == "numbers" else "other"
        return "other"
    return "numbers" if not is_list(column.type) else "whole vectors" if whole else "vectors"


def blocks_of(table: Table, names: list[str]) -> list[Any]:
    """The vectors in one column, or in a column a dimension, as blocks of rows."""
    column = table.columns[names[0]]
    if isinstance(column, InputError):
        raise column
    if len(names) > 1 or (kind_of(column) == "numbers" and getattr(column, "ndim", 1) == 1):
        return [_side_by_side(table, names)]
    if isinstance(column, LazyRows):
        return [column]
    if not isinstance(column, pa.ChunkedArray):
        return [_matrix(column, table.name)]
    if not (is_text(column) or is_list(column.type)):
        raise InputError(f"{table.name}: column {quoted(names[0])} holds no numbers.")
    return _lists(table, names[0])


def _lists(table: Table, name: str) -> list[HostArray]:
    column = table.columns[name]
    check_cells(table, name)
    step = 1 + len(column) * _BYTES_AT_ONCE // max(column.nbytes, 1)
    step = step if is_text(column) else len(column)
    chunks = [chunk[at : at + step] for chunk in column.chunks for at in range(0, len(chunk), step)]
    starts = np.cumsum([0, *map(len, chunks)])

    def fault_from(start: int) -> Callable[[int, str], InputError]:
        return lambda row, cause: cell_fault(table, start + row, name, cause)

    parsed = list(
        ordered_map(lambda i: _flat(chunks[i], fault_from(starts[i])), range(len(chunks)))
    )
    lengths = np.concatenate([part for _, part in parsed])
    if not lengths.any():
        return [np.empty((len(lengths), 0))]
    widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    width = int(widths[counts == counts.max()][-1])
    if len(widths) > 1:
        row = int(np.flatnonzero((lengths != width) & (lengths > 0))[0])
        raise fault_from(0)(row, f"it has {lengths[row]:,} values where others have {width:,}")
    check_width(width, table.name)
    return [_with_gaps(values.reshape(-1, width), part > 0) for values, part in parsed]


def cell_fault(table: Table, row: int, name: str, cause: str) -> InputError:
    place = f"{table.name}, row {table.first_row + row:,} (counted from 0)"
    return InputError(f"{place}, column {quoted(name)}: {cause}.")


def check_cells(table: Table, name: str) -> None:
    column = table.columns[name]
    if is_text(column) and column.nbytes > MOST_CELL_BYTES:
        row = pc.index(pc.greater(pc.binary_length(column), MOST_CELL_BYTES), True).as_py()
        if row >= 0:
            raise cell_fault(table, row, name, f"it is over the limit of {MOST_CELL_BYTES:,} bytes")


def _matrix(array: Any, name: str) -> Any:
    if is_sparse(array) and array.ndim == 2:
        array = array.tocsr()
    else:
        shape = (
            array.shape[:1] + tuple(n for n in array.shape[1:-1] if n != 1) + array.shape[1:][-1:]
        )
        if len(shape) != 2:
            cure = " Pool or flatten each row first." * (len(shape) > 2)
            raise InputError(f"{name} must hold one vector a row, but its shape is {shape}.{cure}")
        check_width(shape[1], name)
        array = np.asarray(array).reshape(shape)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _with_gaps(vectors: HostArray, present: HostArray) -> HostArray:
    """A missing vector becomes a row of NaN, which the data check names or drops."""
    if present.all():
        return vectors
    full = np.full((len(present), vectors.shape[1]), np.nan, np.result_type(vectors, np.float16))
    full[present] = vectors
    return full


def _flat(cells: Any, fault: Callable[[int, str], InputError]) -> tuple[HostArray, HostArray]:
    """The values of all lists in a row, and the length of each list."""
    if not is_list(cells.type):
        cells = _split(cells, fault)
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    values = cells.flatten()
    if is_list(values.type):  # a batch of one, as a model returns it
        if lengths.max() > 1:
            raise fault(int(np.argmax(lengths > 1)), "it holds several vectors. Pool them first")
        values, inner = _flat(values, fault)
        lengths = lengths.copy()
        lengths[lengths > 0] = inner
        return values, lengths
    ends = np.cumsum(lengths)
    return numbers(values, lambda at, why: fault(int(ends.searchsorted(at, "right")), why)), lengths


def _split(cells: Any, fault: Callable[[int, str], InputError]) -> Any:
    """Lists as Python, NumPy, torch, JSON and SQL print them."""
    if (row := pc.index(pc.match_substring_regex(cells, r"\.\.\."), True).as_py()) >= 0:
        raise fault(
            row,
            'the array was printed with "..." in place of most values, as NumPy and torch do '
            "past 1,000, so they are not in the file. Save it again with .tolist(), or as Parquet",
        )
    cells = pc.ascii_trim_whitespace(cells)
    opened = pc.starts_with(cells, "[")
    if (row := pc.index(pc.and_not(opened, pc.ends_with(cells, "]")), True).as_py()) >= 0:
        raise fault(row, "the list has no closing bracket, so it was cut off")
    if pc.any(pc.match_substring_regex(cells, r"\(")).as_py():
        cells = pc.replace_substring_regex(cells, _DECORATION, "")
    cells = pc.ascii_trim(cells, "[](){}, \t\r\n")
    blank = pc.is_in(pc.ascii_lower(pc.utf8_slice_codeunits(cells, 0, 5)), MISSING)
    cells = pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells
    first = next((cell.as_py() for cell in cells if cell.is_valid), "")
    if ";" in first or "," in first:
        decimal_commas = ", " in first and re.search(r"\d,\d", first) and "." not in first
        return pc.split_pattern(cells, ";" if ";" in first else ", " if decimal_commas else ",")
    return pc.ascii_split_whitespace(cells)


def _side_by_side(table: Table, names: list[str]) -> HostArray:
    check_width(len(names), table.name)
    columns = [table.columns[name] for name in names]
    for name, column in zip(names, columns, strict=True):
        if not isinstance(column, pa.ChunkedArray) and kind_of(column) != "numbers":
            raise InputError(f"{table.name}: {quoted(name)} does not hold one number a row.")
        if len(column) != len(columns[0]):
            raise InputError(f"{table.name}: {listed([names[0], name])} differ in length.")
    rows = len(columns[0])

    def parse(first: int, last: int) -> HostArray:
        if not isinstance(columns[first], pa.ChunkedArray):
            return np.asarray(columns[first]).reshape(1, rows)
        chunks = [chunk for column in columns[first:last] for chunk in column.chunks]
        values = numbers(
            pa.chunked_array(chunks, columns[first].type),
            lambda at, cause: cell_fault(table, at % rows, names[first + at // rows], cause),
        )
        return values.reshape(last - first, rows)

    # Text is parsed as a whole, since one column may not show whether its commas are decimal.
    if all(is_text(column) and column.type == columns[0].type for column in columns):
        return np.ascontiguousarray(parse(0, len(names)).T)
    return np.ascontiguousarray(np.concatenate([parse(i, i + 1) for i in range(len(names))]).T)
