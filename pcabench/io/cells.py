"""Cells that each hold a vector: Arrow lists, and the ways that text spells one."""

import binascii
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from pcabench.io.kinds import BITS, SPARSE_CELL, WRAPPER, Column, is_list
from pcabench.io.numbers import MISSING, Fault, numbers
from pcabench.io.table import first, list_lengths
from pcabench.runtime.arrays import HostArray

type Ragged = tuple[HostArray, HostArray]
"""The values of all cells in a row, and how many each cell has."""

_DECORATION = rf"{WRAPPER}|,\s*(?:dtype|device|grad_fn|requires_grad|shape)=[^\]]*$|\)"


def list_values(cells: Any, fault: Fault) -> Ragged:
    if not is_list(cells.type):
        cells = _split(cells, fault)
    lengths, values = list_lengths(cells), cells.flatten()
    if is_list(values.type):  # a batch of one, as a model returns it
        if (row := first(lengths > 1)) is not None:
            raise fault(row, "it holds several vectors. Pool them first")
        lengths = lengths.copy()
        values, lengths[lengths > 0] = list_values(values, fault)
        return values, lengths
    ends = np.cumsum(lengths)
    return numbers(values, lambda at, why: fault(int(ends.searchsorted(at, "right")), why)), lengths


def _split(cells: Any, fault: Fault) -> Any:
    """Lists as Python, NumPy, torch, JSON and SQL print them."""
    if (row := first(pc.match_substring_regex(cells, r"\.\.\."))) is not None:
        raise fault(
            row,
            'the array was printed with "..." in place of most values, as NumPy and torch do '
            "past 1,000, so they are not in the file. Save it again with .tolist(), or as Parquet",
        )
    cells = pc.ascii_trim_whitespace(cells)
    if (row := first(pc.and_not(pc.starts_with(cells, "["), pc.ends_with(cells, "]")))) is not None:
        raise fault(row, "the list has no closing bracket, so it was cut off")
    if pc.any(pc.match_substring_regex(cells, r"\(")).as_py():
        cells = pc.replace_substring_regex(cells, _DECORATION, "")
    cells = _with_nulls(pc.ascii_trim(cells, "[](){},;| \t\r\n"))
    one = next((cell.as_py() for cell in cells if cell.is_valid), "")
    if BITS.fullmatch(one):
        cells = pc.ascii_rtrim_whitespace(pc.replace_substring_regex(cells, "(.)", r"\1 "))
    decimal_commas = ", " in one and re.search(r"\d,\d", one) and "." not in one
    mark = next((mark for mark in (";", "|", ", " if decimal_commas else ",") if mark in one), None)
    return pc.split_pattern(cells, mark) if mark else pc.ascii_split_whitespace(cells)


def _with_nulls(cells: Any) -> Any:
    blank = pc.is_in(pc.ascii_lower(pc.utf8_slice_codeunits(cells, 0, 5)), MISSING)
    return pc.if_else(blank, None, cells) if pc.any(blank).as_py() else cells


def base64_values(cells: Any, fault: Fault) -> Ragged:
    """Little-endian float32, as embedding APIs send it."""
    rows = []
    for row, cell in enumerate(_with_nulls(pc.ascii_trim_whitespace(cells)).to_pylist()):
        try:
            rows.append(np.frombuffer(binascii.a2b_base64(cell or "", strict_mode=True), "<f4"))
        except ValueError:
            raise fault(row, "it is not float32 in base64, as the other cells are") from None
    return np.concatenate(rows), np.array(list(map(len, rows)))


def pgvector_rows(column: Column, fault: Fault) -> Any:
    """pgvector's sparse form, {1:0.5,3:2}/8, whose indices count from 1."""
    cells = _with_nulls(pc.ascii_trim_whitespace(column.cast(pa.large_string()).combine_chunks()))
    whole = pc.match_substring_regex(cells, rf"^({SPARSE_CELL.pattern})$")
    if (row := first(pc.invert(whole))) is not None:
        raise fault(row, "it is not a sparse vector such as {1:0.5,3:2}/8")
    pairs, sizes = pc.extract_regex(cells, r"\{(?P<pairs>.*)\}/(?P<size>\d+)").flatten()
    size = sizes.drop_null()[0]
    if (row := first(pc.not_equal(sizes, size))) is not None:
        raise fault(row, f"it has {sizes[row]} values where others have {size}")
    pairs = _with_nulls(pc.if_else(cells.is_valid(), pairs, "1:nan"))
    paired = pc.match_substring_regex(pairs, r"^(\s*\d{1,9}\s*:[^:,]+(,|$))+$")
    if (row := first(pc.invert(paired))) is not None:
        raise fault(row, "an index or a value is missing")
    items, lengths = list_values(pc.split_pattern_regex(pairs, "[:,]"), fault)
    indices, starts = items[::2].astype(np.int32) - 1, np.append(0, np.cumsum(lengths // 2))
    width = min(int(size.as_py()[:18]), 2**62)
    if (at := first((indices < 0) | (indices >= width))) is not None:
        raise fault(int(starts.searchsorted(at, "right")) - 1, f"an index is not in 1 to {size}")
    return csr_array((items[1::2].copy(), indices, starts), (len(cells), width))
