"""JSON in each of pandas' orientations or as an API returns it, and JSON Lines."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.json

from pcabench.io.file import Column, File, Table, arrow_columns, named
from pcabench.io.names import is_id, role_of
from pcabench.io.readers.memory import cells_column

JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[\[{"]|\[[^\]\n]*,[^\]\n]*\] *\n)')
_RECORD_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")
_SPACE = re.compile(r"\s*")


def read_json(file: File, data: bytes) -> Table:
    columns = _quick_lines(data) if _RECORD_LINES.match(data) else None
    if columns is None:
        documents = _documents(data.decode(), file)
        cells = _cells(documents[0] if len(documents) == 1 else documents, file)
        columns = named((name, cells_column(values)) for name, values in cells)
    return Table(file.name, columns, written=True)


def _quick_lines(data: bytes) -> dict[str, Column] | None:
    """Arrow is several times faster, but it names no line and turns some labels into dates."""
    try:
        options = pyarrow.json.ReadOptions(block_size=1 << 24)
        columns = arrow_columns(pyarrow.json.read_json(pa.BufferReader(data), options))
    except pa.ArrowInvalid:
        return None
    return None if any(pa.types.is_timestamp(c.type) for c in columns.values()) else columns


def _documents(text: str, file: File) -> list[Any]:
    decoder, documents, at = json.JSONDecoder(), [], 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            document, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            cause = f"line {error.lineno:,} is cut off or not JSON, at character {error.colno:,}"
            raise file.fault(f"{cause} ({error.msg})") from None
        documents.append(document)
    return documents


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)


def _cells(document: Any, file: File) -> list[tuple[Any, list[Any]]]:
    """Each column's name and values."""
    if isinstance(document, dict):
        return _cells_by_key(document, file)
    if not isinstance(document, list):
        raise file.fault("it holds a single value")
    for row, item in enumerate(document):
        for kind in (dict, list):
            if isinstance(item, kind) != isinstance(document[0], kind):
                raise file.fault(f"row {row:,} (counted from 0) has another form than the first")
        if isinstance(item, list) and len(item) != len(document[0]):
            raise file.fault(
                f"row {row:,} (counted from 0) has {len(item):,} values where the first has "
                f"{len(document[0]):,}"
            )
    if _all(document, dict):
        names = dict.fromkeys(name for record in document for name in record)
        return [(name, [record.get(name) for record in document]) for name in names]
    if _all(document, list):
        return list(enumerate(map(list, zip(*document, strict=True))))
    return [("array", document)]


def _cells_by_key(document: dict[str, Any], file: File) -> list[tuple[Any, list[Any]]]:
    keys, values = list(document), list(document.values())
    if _all(document.get("data"), list) and isinstance(document.get("columns"), list):
        columns = [cells for _, cells in _cells(document["data"], file)]
        return list(zip(document["columns"], columns, strict=True))
    if len(records := [value for value in values if _all(value, dict)]) == 1:
        return _cells(records[0], file)
    index = "index" if all(map(str.isdigit, keys)) else "id"
    if _all(values, dict):
        if _has_a_row_a_key(keys, values[0], file):
            return [(index, keys), *_cells(values, file)]
        rows = dict.fromkeys(row for column in values for row in column)
        return [(key, [column.get(row) for row in rows]) for key, column in document.items()]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if not lists or (_all(values, list) and not any(map(_is_column, keys, values))):
        return [(index, keys), ("value", values)]
    return list(lists.items())


def _is_column(key: str, values: list[Any]) -> bool:
    """Whether this list is a value for each row, and not the vector of the word or id `key`."""
    if any(isinstance(value, list | str) for value in values[:10]):
        return True
    return bool(role_of(key) or is_id(key)) and _all(values, int)


def _has_a_row_a_key(keys: list[str], first: dict[str, Any], file: File) -> bool:
    """Tell pandas' orient="index" from its orient="columns"."""
    lists = sum(isinstance(value, list) for value in first.values())
    numbered = [all(map(str.isdigit, names)) for names in (keys, first)]
    roles = [any(map(role_of, names)) for names in (first, keys)]
    for by_rows, by_columns in ((0 < lists < len(first), False), roles, numbered):
        if by_rows != by_columns:
            return by_rows
    if any(isinstance(value, list | str) for value in first.values()):
        return len(first) < len(keys)
    raise file.fault('its keys do not show which are the rows. Save it with orient="records"')
