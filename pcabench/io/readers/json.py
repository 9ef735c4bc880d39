"""JSON, and JSON Lines."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from pcabench.data.limits import MOST_NESTING
from pcabench.io.file import File, Text, pieces
from pcabench.io.readers.nested import a_row_a_vector, columns_in
from pcabench.io.table import Table, arrow_columns, named

_RECORD_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")
_SPACE = re.compile(r"\s*")
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def read_json(file: File, text: Text) -> Table:
    if _depth(text) > MOST_NESTING:  # Arrow would run out of stack
        raise file.fault(f"it is nested more than {MOST_NESTING} levels deep, which is the limit")
    table = _quick_lines(file, text) if _RECORD_LINES.match(text) else None
    if table is not None:
        return a_row_a_vector(table)
    documents = _documents(str(text, "utf-8"), file)
    document = documents[0] if len(documents) == 1 else documents
    if not isinstance(document, dict | list):
        raise file.fault("it holds a single value")
    table = Table(file.name, named(columns_in(document, "", file.fault)), written=True)
    return table if isinstance(document, dict) and "schema" in document else a_row_a_vector(table)


def _depth(text: Text) -> int:
    # Numbers are most of the text, and lie below the brackets. Escapes must stay whole.
    kept = (
        codes[(codes >= ord("[")) | (codes == ord('"')) | (codes == ord("/"))]
        for codes in pieces(text)
    )
    outside = _STRING.sub(b"", b"".join(map(bytes, kept))).translate(None, _ALL_BUT_BRACKETS)
    opens = np.isin(np.frombuffer(outside, np.uint8), list(b"[{"))
    return int(np.cumsum(np.where(opens, 1, -1)).max(initial=0))


def _quick_lines(file: File, text: Text) -> Table | None:
    """Arrow is several times faster, but it names no line and turns some labels into dates."""
    try:
        options = pyarrow.json.ReadOptions(block_size=1 << 24)
        columns = arrow_columns(pyarrow.json.read_json(pa.BufferReader(text), options))
    except pa.ArrowInvalid:
        return None
    dated = any("timestamp" in str(getattr(column, "type", "")) for column in columns.values())
    return None if dated else Table(file.name, columns, written=True)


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
