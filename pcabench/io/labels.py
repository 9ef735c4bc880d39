"""One value for each row: labels, split names, groups and texts."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pcabench.data.arrays import HostArray, is_sparse
from pcabench.data.limits import MOST_LABEL_CHARACTERS
from pcabench.errors import InputError
from pcabench.io.file import Table
from pcabench.io.names import SPLITS, quoted
from pcabench.io.vectors import cell_fault, check_cells, is_list

# As programs write whole numbers: 7, 7.0 and 7.000000000000000000e+00, but never 007.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0+)?|-?\d\.\d{6,}e\+0\d")


def raw_values(table: Table, name: str) -> HostArray:
    column = table.columns[name]
    if isinstance(column, InputError):
        raise column
    if isinstance(column, pa.ChunkedArray):
        check_cells(table, name)
        if is_list(column.type):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            if len(odd := np.flatnonzero(lengths != 1)):
                raise cell_fault(table, odd[0], name, f"it has {lengths[odd[0]]} values, not one")
            column = pc.list_flatten(column)
        if pa.types.is_nested(column.type):
            raise InputError(f"{table.name}: {quoted(name)} must be one value a row.")
        return column.to_numpy()
    if is_sparse(column) or not column.shape or column.shape[1:] not in ((), (1,)):
        raise InputError(
            f"{table.name}: {quoted(name)} must be one value a row, but has shape {column.shape}."
        )
    return np.asarray(column).reshape(-1)


def role_values(tables: list[Table], name: str, role: str) -> HostArray:
    """The column over all tables. Text stays as typed, less the spaces around it."""
    parts = [raw_values(table, name) for table in tables]
    ends = np.cumsum([len(part) for part in parts])

    def fault(rows: HostArray, cause: str) -> InputError:
        row = int(np.flatnonzero(rows)[0])
        at = int(ends.searchsorted(row, "right"))
        return cell_fault(tables[at], row - ends[at] + len(parts[at]), name, cause)

    if len({part.dtype.kind in "biuf" for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    codes, found = pd.factorize(np.concatenate(parts))
    if found.dtype.kind in "biuf":
        distinct, missing = _narrow_numbers(found), codes < 0
    else:
        distinct = np.array([_text(value) for value in found], object)
        if role != "texts":  # other ways to write the same accent or space
            same = (unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in distinct)
            distinct = np.array(list(same), object)
        missing = np.append(distinct == "", True)[codes]
    if missing.any():
        raise fault(missing, f"the {role.removesuffix('s')} is missing")

    if role == "split":
        names = np.array([SPLITS.get(str(value).lower(), "") for value in distinct])
        if (unknown := (names == "")[codes]).any():
            value = quoted(distinct[codes[unknown][0]])
            cause = f"a split is train, validation or test, not {value}. --split none ignores it"
            raise fault(unknown, cause)
        return names[codes]
    if role == "texts":
        return (
            distinct.astype(str).astype(object)[codes]
            if distinct.dtype != object
            else distinct[codes]
        )
    if distinct.dtype != object:
        return distinct[codes]
    if all(table.written for table in tables) and all(map(_WHOLE.fullmatch, distinct)):
        numbers = np.array([float(value.replace(",", ".")) for value in distinct])
        if len(set(numbers)) == len(set(distinct)) and (numbers == np.rint(numbers)).all():
            return numbers.astype(np.int64)[codes]
    long = np.array([len(value) > MOST_LABEL_CHARACTERS for value in distinct], bool)
    if long.any() and role == "labels":
        raise fault(long[codes], f"a label may have {MOST_LABEL_CHARACTERS} characters at most")
    return (distinct if long.any() else distinct.astype(str))[codes]


def _narrow_numbers(values: HostArray) -> HostArray:
    whole = values.dtype.kind == "f" and (np.abs(values) < 2.0**53).all()
    return values.astype(np.int64) if whole and (values == np.rint(values)).all() else values


def _text(value: Any) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
