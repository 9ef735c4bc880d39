"""The columns in nested lists and dicts, each named by its dotted path.

These are pandas' orientations, and what embedding APIs and vector stores return.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import array_api_compat
import numpy as np
import pandas as pd
import pyarrow as pa

from pcabench.errors import InputError, quoted
from pcabench.io.kinds import Column, kind_of, kind_of_text
from pcabench.io.names import SPLITS, is_id, role_of
from pcabench.io.table import Table, holds_records, named, row_count, text_column, unnested
from pcabench.runtime.arrays import is_sparse, to_host

type Columns = Iterator[tuple[str, Column]]
type Refusal = Callable[[str], InputError]

_SCALAR = (str, int, float, type(None))


def _on_host(values: Any) -> Any:
    if array_api_compat.is_cupy_array(values.data if is_sparse(values) else values):
        return values.get()
    return to_host(values) if array_api_compat.is_torch_array(values) else values


def column_of(values: Any) -> Column:
    """An array or a sequence as a column on the host: as text, if cells have no type in common."""
    values = _on_host(values)
    if is_sparse(values) or isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        values = values.tolist()  # with None for what is masked
    if not isinstance(values, list | tuple | range):
        values = np.asarray(values)
        if values.dtype != object or not values.ndim:
            return values
    cells = [_on_host(cell) if hasattr(cell, "shape") else cell for cell in values]
    try:
        return pa.chunked_array([pa.array(cells, from_pandas=True)])
    except UnicodeEncodeError as error:
        raise InputError(f"{quoted(error.object)} holds half of a surrogate pair.") from None
    except (pa.ArrowException, OverflowError, TypeError):
        plain = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
        return text_column([None if pd.isna(cell) is True else str(cell) for cell in plain])


def columns_in(node: Any, path: str, fault: Refusal) -> Columns:
    if isinstance(node, dict):
        yield from _by_key(node, path, fault)
    elif isinstance(node, list):
        yield from _by_row(node, path, fault)
    elif not isinstance(node, _SCALAR):
        yield path, column_of(node)


def _below(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)


def _by_row(rows: list[Any], path: str, fault: Refusal) -> Columns:
    if _all([row for row in rows if row is not None], dict):
        yield from _fields(rows, path)
    elif _all(rows, list) and _is_tuple(rows, path):
        for at, row in enumerate(rows):
            if len(row) != len(rows[0]):
                sizes = f"{len(row):,} values where the first has {len(rows[0]):,}"
                raise fault(f"row {at:,} (counted from 0) has {sizes}")
        for at, cells in enumerate(zip(*rows, strict=True)):
            yield _below(path, at), column_of(cells)
    else:
        nested = [isinstance(row, dict | list) for row in rows]
        if not path and len(set(nested)) > 1:
            at = nested.index(not nested[0])
            raise fault(f"row {at:,} (counted from 0) has another form than the first")
        yield path or "array", column_of(rows)


def _is_tuple(rows: list[list[Any]], path: str) -> bool:
    """Whether each row has a value for each of several columns, such as a text and a label."""
    if _all(rows[0], dict) or not path:
        return not _all(rows[0], dict)
    words = any(isinstance(cell, str) and kind_of_text([cell]) != "numbers" for cell in rows[0][:9])
    mixed = len({isinstance(cell, list | dict) for cell in rows[0]}) > 1
    return (words or mixed) and len(set(map(len, rows))) == 1


def _fields(records: list[Any], path: str) -> Columns:
    """Field by field, so that one of mixed types does not spoil the record around it."""
    for key in dict.fromkeys(key for record in records for key in record or ()):
        cells = [record.get(key) if record else None for record in records]
        column = column_of(cells)
        if not pa.types.is_struct(column.type) and _all([c for c in cells if c is not None], dict):
            yield from _fields(cells, _below(path, key))
        else:
            yield _below(path, key), column


def _by_key(node: dict[Any, Any], path: str, fault: Refusal) -> Columns:
    if _all(node.get("data"), list) and isinstance(node.get("columns"), list):  # orient="split"
        columns = [column for _, column in _by_row(node["data"], "", fault)]
        if "index" in node:
            yield _below(path, "Unnamed: 0"), column_of(node["index"])
        yield from zip((_below(path, name) for name in node["columns"]), columns, strict=True)
        return
    if "schema" in node and _all(node.get("data"), dict):  # orient="table"
        yield from _fields(node["data"], path)
        return
    if _all(node.get("ids"), list) and len(node["ids"]) == 1:  # Chroma's answer to one query
        node = {key: value[0] for key, value in node.items() if _all(value, list)}

    rest = {key: value for key, value in node.items() if not isinstance(value, _SCALAR)}
    alike = _alike(rest)
    if not rest and not path:  # a pandas Series
        yield from _keyed(node, path)
    elif _is_vector_by_id(rest, path):
        yield from _keyed({k: v for k, v in node.items() if k in rest or v is None}, path)
    elif alike and _has_a_row_a_key(list(map(str, alike)), next(iter(alike.values())), fault):
        yield from _keyed({k: v for k, v in node.items() if isinstance(v, dict | None)}, path)
    else:
        rows = list(dict.fromkeys(row for column in alike.values() for row in column))
        if rows:
            yield _below(path, "Unnamed: 0"), column_of(list(map(str, rows)))
        for key, value in rest.items():
            if key in alike:
                yield from _fields([{key: value.get(row)} for row in rows], path)
            else:
                yield from columns_in(value, _below(path, key), fault)


def _keyed(rows: dict[Any, Any], path: str) -> Columns:
    keys = list(map(str, rows))
    yield _below(path, "index" if all(map(str.isdigit, keys)) else "id"), column_of(keys)
    values = list(rows.values())
    if any(isinstance(value, dict) for value in values):
        yield from _fields(values, path)
    else:
        yield path or "value", column_of(values)


def _is_vector_by_id(node: dict[Any, Any], path: str) -> bool:
    """Whether each list is the vector of its key, and not a column with a value for each row."""

    def is_column(key: Any, values: list[Any]) -> bool:
        if any(isinstance(value, list | dict | str) for value in values[:10]):
            return True
        return bool(role_of(str(key)) or is_id(str(key))) and _all(values, int)

    lists = _all(list(node.values()), list) and len(node) > bool(path)
    return lists and not any(map(is_column, node, node.values()))


def _alike(node: dict[Any, Any]) -> dict[Any, dict[Any, Any]]:
    """The dicts that share their keys, if those are the rows or the columns of one table."""
    dicts = {key: value for key, value in node.items() if isinstance(value, dict)}
    largest = max(dicts.values(), key=len, default={})
    alike = {key: value for key, value in dicts.items() if not largest.keys().isdisjoint(value)}
    splits = 2 * len(alike.keys() & SPLITS.keys()) > len(alike)
    return {} if splits or len(alike) < 2 or _holds_vectors(largest) else alike


def _holds_vectors(node: Any, in_list: bool = False) -> bool:
    """Whether there is a list of vectors, or of records with one, anywhere below."""
    if isinstance(node, dict):
        return any(_holds_vectors(value, in_list) for value in islice(node.values(), 20))
    if not isinstance(node, list) or len(node) < 2:
        return False
    return (in_list and isinstance(node[0], float)) or _holds_vectors(node[0], True)


def _has_a_row_a_key(keys: list[str], first: dict[Any, Any], fault: Refusal) -> bool:
    """Tell pandas' orient="index" from its orient="columns"."""
    lists, inner = sum(isinstance(value, list) for value in first.values()), list(map(str, first))
    numbered = [all(map(str.isdigit, names)) for names in (keys, inner)]
    roles = [any(map(role_of, names)) for names in (inner, keys)]
    for by_rows, by_columns in ((0 < lists < len(first), False), roles, numbered):
        if by_rows != by_columns:
            return by_rows
    if any(isinstance(value, list | dict | str) for value in first.values()):
        return len(first) < len(keys)
    raise fault('its keys do not show which are the rows. Save it with orient="records"')


def a_row_a_vector(table: Table) -> Table:
    """Open the API responses that hold several vectors, and order each by its own index."""
    columns, responses = table.columns, np.zeros((), int)
    for name, column in table.columns.items():
        if holds_records(column) and not _has_vectors(columns):
            records, rows = unnested(column)
            if _has_vectors(inner := named([(name, records)])):
                outer = {n: c for n, c in columns.items() if n != name}
                columns, responses = outer | _taken(outer, len(column), rows) | inner, rows
    for name, column in columns.items():
        path = name.removesuffix("index")
        if path != name and (own := _response(columns, path)):
            pairs = pd.DataFrame({"response": responses, "index": np.asarray(column)}).fillna(0)
            order = pairs.sort_values(["response", "index"]).index
            if not (pairs.duplicated().any() or order.is_monotonic_increasing):
                ordered = columns | _taken(own, len(column), order.to_numpy())
                return replace(table, columns=ordered, remark='rows in the order of "index"')
    return replace(table, columns=columns)


def _has_vectors(columns: dict[str, Column]) -> bool:
    return "vectors" in map(kind_of, columns.values())


def _response(columns: dict[str, Column], path: str) -> dict[str, Column]:
    """Its columns, if this is one. A saved data frame may have an "index" too."""
    own = {name: column for name, column in columns.items() if name.startswith(path)}
    marked = f"{path}object" in own or len(own) == 2 or path.split(".")[-2:] == ["data", ""]
    embeds = marked and f"{path}embedding" in own
    return own if embeds and kind_of(own[f"{path}index"]) == "numbers" else {}


def _taken(columns: dict[str, Column], count: int, rows: Any) -> dict[str, Column]:
    """These rows of each column that has `count`."""
    own = {name: column for name, column in columns.items() if row_count(column) == count}
    return {n: c.take(rows) if isinstance(c, pa.ChunkedArray) else c[rows] for n, c in own.items()}
