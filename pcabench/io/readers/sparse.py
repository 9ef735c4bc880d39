"""Sparse matrices as text: libsvm (also called svmlight) and Matrix Market."""

import io
import re
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from pcabench.data.limits import MOST_SPARSE_COLUMNS
from pcabench.io.file import File, Text, lines_of
from pcabench.io.numbers import NUMBER
from pcabench.io.table import Table

_PAIR = re.compile(rf"(\d+|qid):({NUMBER.pattern})", re.IGNORECASE)


def _is_libsvm_row(line: str) -> bool:
    label, *pairs = line.partition("#")[0].split() or ["0"]
    return bool(NUMBER.fullmatch(label)) and all(map(_PAIR.fullmatch, pairs))


def is_libsvm(lines: list[str]) -> bool:
    rows = [" ".join(line.split(None, 9)[:9]) for line in lines if not line.startswith("#")]
    rows = [row for row in rows if ":" in row]
    return 2 * sum(map(_is_libsvm_row, rows)) > len(rows)


def read_libsvm(file: File, text: Text) -> Table:
    """Index i is column i, until `aligned` has seen all files."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except ValueError as error:
        odd = (number for number, line in lines_of(text) if not _is_libsvm_row(line))
        place = f"line {number:,}" if (number := next(odd, None)) else "a line"
        raise file.fault(f"{place} is not a label and then index:value pairs ({error})") from None
    return Table(file.name, {"label": y, "features": csr_array(X)}, written=True, open_ended=True)


def aligned(tables: list[Table]) -> list[Table]:
    """The files of one set get one width, and count their indices from 0 if any of them does."""
    parts = [table.columns["features"] for table in tables]
    start = int(all(part.indices.all() for part in parts))
    width = max(part.shape[1] for part in parts) - start
    shifted = (csr_array((X.data, X.indices - start, X.indptr), (X.shape[0], width)) for X in parts)
    return [
        replace(table, columns=table.columns | {"features": X}, remark=f"indices from {start}")
        for table, X in zip(tables, shifted, strict=True)
    ]


def read_matrix_market(file: File, text: Text) -> Table:
    from scipy.io import mminfo, mmread

    data = bytes(text).strip() + b"\n"
    rows, columns, entries = mminfo(io.BytesIO(data))[:3]
    if entries > len(data) or rows > MOST_SPARSE_COLUMNS:  # SciPy would first allocate them
        raise file.fault(f"its header announces {rows:,} x {columns:,} with {entries:,} entries")
    X = mmread(io.BytesIO(data), spmatrix=False)
    return Table(file.name, {"array": X}, written=not np.iscomplexobj(X))
