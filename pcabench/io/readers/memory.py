"""Arrays, data frames, Arrow tables, Hugging Face data sets and dicts that are in memory."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import pandas as pd
import pyarrow as pa

from pcabench.errors import InputError
from pcabench.io.readers.nested import Columns, a_row_a_vector, column_of, columns_in
from pcabench.io.readers.npy import array_columns
from pcabench.io.table import Table, arrow_columns, named


def is_table(given: Any) -> bool:
    if isinstance(given, pd.Series):
        return _has_key(given)
    records = isinstance(given, list) and bool(given) and isinstance(given[0], dict)
    return records or isinstance(given, Mapping) or _is_frame(given)


def _is_frame(given: Any) -> bool:
    arrow = hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")
    return arrow or (hasattr(given, "with_format") and hasattr(given, "num_columns"))


def _has_key(given: Any) -> bool:
    """An index with a name, or of text, may be the labels or an id."""
    return None not in given.index.names or given.index.inferred_type == "string"


def read_memory(given: Any, name: str = "table") -> Table:
    if not is_table(given):
        return Table("array", array_columns(column_of(given)))
    table = Table(name, named(_columns(given)))
    return a_row_a_vector(table) if isinstance(given, dict | list) else table


def _columns(given: Any) -> Columns:
    if isinstance(given, pd.Series):
        given = given.to_frame()
    if isinstance(given, pd.DataFrame):
        if _has_key(given):
            for at, name in enumerate(given.index.names):
                if name not in given:
                    yield name or "", column_of(given.index.get_level_values(at))
        yield from ((name, column_of(values)) for name, values in given.items())
    elif isinstance(given, list):
        yield from columns_in(given, "", _fault)
    elif not isinstance(given, Mapping):
        # Slicing applies what `select`, `shuffle` and `filter` only noted.
        table = given.with_format("arrow")[:] if hasattr(given, "with_format") else pa.table(given)
        yield from arrow_columns(table).items()
    elif _is_document(given):
        yield from columns_in(dict(given), "", _fault)
    else:  # each value is a column, or the table of a split
        for key, value in given.items():
            if _is_frame(value):
                yield from ((f"{key}.{name}", column) for name, column in _columns(value))
            else:
                yield from columns_in(value, str(key), _fault)


def _is_document(given: Mapping[Any, Any]) -> bool:
    """Whether it is nested as JSON is. In Python, a dict of flat lists is one of columns."""
    values = [value for value in given.values() if not isinstance(value, str | Number | None)]
    heads = (value[0] if isinstance(value, list) and value else None for value in values)
    nested = any(isinstance(v, dict) for v in values) or any(isinstance(h, list) for h in heads)
    return nested or not values


def _fault(cause: str) -> InputError:
    return InputError(f"The data cannot be read: {cause}.")
