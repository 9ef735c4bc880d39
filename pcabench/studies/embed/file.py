"""The file that `embed` writes, a block of rows at a time."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcabench.data.dataset import Dataset
from pcabench.data.text_step import STEP_MEMBER, TextStep
from pcabench.io.outputs import replacing
from pcabench.io.readers.embedded import STEP_KEY
from pcabench.io.readers.npy import TEXT_MEMBERS
from pcabench.io.table import SPARSE_FIELDS
from pcabench.runtime.arrays import Array, HostArray, is_sparse

SUFFIXES = (".parquet", ".npz")
_BLOCK_VALUES, _PIECE_BYTES = 2**23, 2**25


def write_features(path: Path, X: Array, places: HostArray, data: Dataset, step: TextStep) -> None:
    """Row i of the file is `X[places[i]]`, with what `data` knows of its row i."""
    known = {"label": data.y, "split": data.split, "group": data.groups}
    columns = {name: values for name, values in known.items() if values is not None}
    assert data.texts is not None
    write = _write_npz if path.suffix.lower() == ".npz" else _write_parquet
    with replacing(path) as scratch:
        write(scratch, X, places, data.texts, columns, step.dumps())


def _blocks(X: Array, rows: int) -> Iterator[slice]:
    size = max(1, _BLOCK_VALUES // (1 + X.nnz // X.shape[0] if is_sparse(X) else X.shape[1]))
    return (slice(start, start + size) for start in range(0, rows, size))


def _write_parquet(
    path: Path, X: Array, places: HostArray, texts: HostArray, columns: dict[str, Any], step: bytes
) -> None:
    def table(rows: slice) -> Any:
        others = {name: values[rows] for name, values in columns.items()}
        text = pa.array(texts[rows], pa.large_string())
        return pa.table({"text": text, **others, "embedding": _cells(X[places[rows]])})

    with pq.ParquetWriter(path, table(slice(1)).schema, use_dictionary=list(columns)) as writer:
        for rows in _blocks(X, len(places)):
            writer.write_table(table(rows))
        pieces = (step[at : at + _PIECE_BYTES] for at in range(0, len(step), _PIECE_BYTES))
        writer.add_key_value_metadata({STEP_KEY.format(n): p for n, p in enumerate(pieces)})


def _cells(X: Array) -> Any:
    if not is_sparse(X):
        return pa.FixedSizeListArray.from_arrays(np.ravel(X), X.shape[1])
    lists = [pa.ListArray.from_arrays(X.indptr, part) for part in (X.indices, X.data)]
    sizes = np.full(X.shape[0], X.shape[1], np.int32)
    return pa.StructArray.from_arrays([sizes, *lists], SPARSE_FIELDS)


def _write_npz(
    path: Path, X: Array, places: HostArray, texts: HostArray, columns: dict[str, Any], step: bytes
) -> None:
    encoded = [text.encode() for text in texts]
    packed = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum(list(map(len, encoded)))
    arrays = {name: v.astype(str) if v.dtype == object else v for name, v in columns.items()}
    arrays |= dict(zip(TEXT_MEMBERS, packed, strict=True))
    arrays[STEP_MEMBER] = np.frombuffer(step, np.uint8)
    if is_sparse(X):  # under the names that scipy.sparse.load_npz looks for
        X = X[places]
        arrays |= {name: getattr(X, name) for name in ("data", "indices", "indptr", "shape")}
        arrays |= {"format": b"csr", "_is_array": True}

    with zipfile.ZipFile(path, "w") as archive:

        def member(name: str) -> IO[bytes]:  # without a date, so that the bytes repeat
            return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)

        for name, array in arrays.items():
            with member(name) as file:
                np.save(file, array, allow_pickle=False)
        if not is_sparse(X):
            with member("embedding") as file:
                shape = len(places), X.shape[1]
                header = {"descr": X.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for rows in _blocks(X, len(places)):
                    file.write(X[places[rows]].tobytes())
