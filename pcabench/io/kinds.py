"""What a column's cells hold."""

import binascii
import re
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcabench.errors import InputError
from pcabench.io.numbers import NUMBER

type Column = Any
"""An Arrow chunked array, a NumPy or sparse array, or the error that using it would be."""
type Kind = Literal["vectors", "whole vectors", "numbers", "text", "empty", "other"]

WRAPPER = r"(?:np|numpy)\.\w+\(|array\(|tensor\("
SPARSE_CELL = re.compile(r"\{\s*\d+\s*:[^{}]*\}/\d+|\{\}/\d+")
BITS = re.compile(r"[01]{16,}")
_LIST = re.compile(
    rf"(?:{WRAPPER}|[\[({{]\s*)+(?:{NUMBER.pattern}|None|null)\)?[\s,;|]+[-+.\dnNi]", re.IGNORECASE
)
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{11,}={0,2}")
_SAMPLE, _CHARACTERS = 25, 200


def is_list(dtype: Any) -> bool:
    types = pa.types
    return types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)


def is_text(column: Column) -> bool:
    return isinstance(column, pa.ChunkedArray) and column.type in (pa.string(), pa.large_string())


def first_cells(column: Column) -> list[str]:
    """Of a column of text, and not empty."""
    if not isinstance(column, pa.ChunkedArray):
        return list(map(str, column[:_SAMPLE]))
    if not all(column[:_SAMPLE].to_pylist()):
        column = column.filter(pc.greater(pc.binary_length(column), 0))
    return column[:_SAMPLE].to_pylist()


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
        return kind_of_text(first_cells(column))
    dtype = column.type
    while is_list(dtype):
        dtype = dtype.value_type
    whole = pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)
    if whole or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype):
        return "numbers" if not is_list(column.type) else "whole vectors" if whole else "vectors"
    inner = pc.list_flatten(column[:_SAMPLE]) if is_list(column.type) else None
    return "vectors" if is_text(inner) and kind_of(inner) == "numbers" else "other"


def kind_of_text(cells: list[str]) -> Kind:
    """By the majority, so that one bad cell is reported and does not disqualify its column."""
    if not (whole := [text for cell in cells if (text := cell.strip())]):
        return "empty"
    starts = [cell[:_CHARACTERS] for cell in whole]
    if all(map(BITS.fullmatch, starts)):
        return "whole vectors"
    if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in starts) > len(starts):
        return "numbers"
    if 2 * sum(map(_is_list, starts)) >= len(starts):
        return "vectors" if any(re.search(r"\.|\de|;", c) for c in starts) else "whole vectors"
    sparse = 2 * sum(bool(SPARSE_CELL.fullmatch(cell)) for cell in whole) > len(whole)
    return "vectors" if sparse or is_base64(whole) else "text"


def _is_list(start: str) -> bool:
    """Without brackets it takes three fractions or eight numbers, unlike an amount or a date."""
    items = re.split(r"[\s,;|]+", start.strip("|"))[: -1 if len(start) == _CHARACTERS else None]
    fewest = 3 if re.search(r"\.|\d,\d+[;|]", start) else 8
    return bool(_LIST.match(start)) or (len(items) >= fewest and all(map(NUMBER.fullmatch, items)))


def is_base64(cells: list[str]) -> bool:
    """Whether most are float32 in base64. Other bytes show by their wild exponents."""
    starts = [cell[:1024] for cell in cells if len(cell) % 4 == 0 and _BASE64.fullmatch(cell)]
    decoded = [data for data in map(binascii.a2b_base64, starts) if len(data) % 4 == 0]
    if 2 * len(decoded) <= len(cells):
        return False
    sizes = np.abs(np.frombuffer(b"".join(decoded), "<f4"))
    with np.errstate(invalid="ignore"):
        return bool(np.mean((sizes == 0) | ((sizes > 1e-7) & (sizes < 1e5))) > 0.95)


def unread_numbers(column: Column, *, long: bool) -> str | None:
    """A cell, if this is text that is mostly digits, or encoded bytes, and so no prose.

    `long` leaves out what could be a date, an address or an id.
    """
    if kind_of(column) != "text":
        return None

    def is_numeric(cell: str) -> bool:
        if len(cell) > 100 and _BASE64.fullmatch(cell) and re.search(r"[\d+/]", cell):
            return True
        many = len(re.findall(r"\d[.,]\d{2}", cell)) > 2 or len(re.findall(r"\b\d+\b", cell)) > 11
        return 2 * sum(map(str.isdigit, cell)) > sum(map(str.isalnum, cell)) and (many or not long)

    cells = [cell.strip()[:1024] for cell in first_cells(column)]
    numeric = list(filter(is_numeric, cells))
    return numeric[0] if 2 * len(numeric) > len(cells) else None
