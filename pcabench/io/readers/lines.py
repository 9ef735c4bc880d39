"""Plain text, with one text on each line."""

import re

import pyarrow as pa

from pcabench.io.file import File, Table
from pcabench.io.names import is_id, role_of

# In prose a space follows a comma or a semicolon, and in a table it seldom does.
_BETWEEN_CELLS = [re.compile(mark) for mark in (r"\t", r"\|", r";(?! |$)", r",(?! |$|\d{3}\b)")]


def is_prose(lines: list[str]) -> bool:
    """Whether these first lines are mostly letters, and not the rows of a table."""
    names = re.split(r"\s*[\t|;,]\s*", lines[0].replace('"', ""))
    if len(names) > 1 and all(" " not in n for n in names) and any(map(_is_name, names)):
        return False
    if any(sum(bool(m.search(line)) for line in lines) > 0.8 * len(lines) for m in _BETWEEN_CELLS):
        return False
    wordy = (sum(map(str.isalpha, line)) > sum(map(str.isdigit, line)) for line in lines)
    return 2 * sum(wordy) > len(lines)


def _is_name(cell: str) -> bool:
    return bool(role_of(cell)) or is_id(cell)


def read_lines(file: File, data: bytes, header: bool | None) -> Table:
    lines = [line for line in data.decode().split("\n") if line.strip()]
    titled = role_of(lines[0]) == "texts" if header is None else header
    texts = pa.chunked_array([lines[titled:]], pa.large_string())
    return Table(file.name, {"text": texts}, written=True, skipped="its header" * titled)
