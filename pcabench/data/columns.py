"""One value for each row (labels, splits, groups, texts), from a file of its own."""

import csv
import io
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from pcabench.data.arrays import HostArray
from pcabench.data.npy import read_npy
from pcabench.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_HEADERS = {"label", "labels", "class", "category", "target", "y", "split", "group", "text"}


def read_column(path: Path, rows: int, what: str) -> HostArray:
    """A .npy vector, or text with one value a line and perhaps a header. Text stays text."""
    if path.suffix.lower() == ".npy":
        return np.array(read_npy(path))
    decoded = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path.name} is not a text file or a .npy file.")
    text = io.StringIO(str(decoded), newline=None)
    delimiter = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower())
    values = _only_column(text, delimiter, path) if delimiter else [line.strip() for line in text]
    lines = [number for number, value in enumerate(values, 1) if value]
    filled = [values[number - 1] for number in lines]
    if not filled:
        raise InputError(f"{path.name} is empty.")

    # With a header, a file that is one value short would otherwise fit, shifted by a row.
    alone = filled[0] not in filled[1:]
    named = alone and filled[0].lower() in _HEADERS
    if named or (len(filled) == rows + 1 and (alone or filled[0] == "0") and delimiter):
        filled = filled[1:]
    if len(filled) != rows:
        gaps = sorted(set(range(lines[0], lines[-1])) - set(lines))
        hint = f" Line {gaps[0]} is blank." if gaps and len(filled) < rows else ""
        if len(filled) == rows + 1 and alone:
            hint = f" If the first line, {filled[0][:40]!r}, is a header, remove it."
        raise InputError(
            f"{path.name} has {len(filled):,} {what}, but there are {rows:,} vectors.{hint}"
        )
    return np.array(filled, dtype=object)


def _only_column(text: io.StringIO, delimiter: str, path: Path) -> list[str]:
    try:
        records = [[cell.strip() for cell in row] for row in csv.reader(text, delimiter=delimiter)]
    except csv.Error as error:
        raise InputError(f"{path.name} cannot be read: {error}.") from error
    for number, record in enumerate(records, 1):
        if any(record[1:]):
            raise InputError(
                f"{path.name} has {len(record)} columns in row {number}. Give a file with one."
            )
    return [record[0] if record else "" for record in records]
