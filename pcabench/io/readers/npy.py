"""NumPy's .npy, opened without a copy, and .npz, which may hold a SciPy sparse matrix."""

import io
import math
import zipfile
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from pcabench.data.arrays import HostArray
from pcabench.data.text_step import STEP_MEMBER
from pcabench.io.file import Column, File, Table, named
from pcabench.io.readers.pickled import refusal

_HEADER_BYTES = 1 << 16
# An array of strings would give each text the room of the longest.
TEXT_MEMBERS = ("text.utf8", "text.ends")
_SPARSE_MEMBERS = {"format", "shape", "data", "indices", "indptr", "_is_array"}
_SPARSE_MEMBERS |= {"row", "col", "coords", "offsets"}


def read_npy(file: File) -> Table:
    return Table(file.name, array_columns(_array(file.mapped(), file)))


def npz_archive(file: File) -> zipfile.ZipFile:
    return zipfile.ZipFile(file.path if file.is_plain else io.BytesIO(file.read()))


def read_npz(file: File) -> Table:
    with npz_archive(file) as archive:
        members = (
            (name, np.frombuffer(archive.read(name), np.uint8)) for name in archive.namelist()
        )
        columns = {
            (key := name.removesuffix(".npy")): _array(data, file, key) for name, data in members
        }
    columns.pop(STEP_MEMBER, None)
    if columns.keys() >= set(TEXT_MEMBERS):
        columns["text"] = _texts(*map(columns.pop, TEXT_MEMBERS))
    if {"format", "shape", "data"} <= columns.keys():
        beside = {name: column for name, column in columns.items() if name not in _SPARSE_MEMBERS}
        columns = beside | {"array": _sparse(file)}
    return Table(file.name, columns)


def _texts(utf8: Column, ends: Column) -> Column:
    starts = pa.py_buffer(np.append(0, ends).astype(np.int64))
    texts = pa.LargeStringArray.from_buffers(len(ends), starts, pa.py_buffer(utf8))
    texts.validate(full=True)
    return pa.chunked_array([texts])


def array_columns(array: Column) -> dict[str, Column]:
    fields = array.dtype.names if isinstance(array, np.ndarray) else None
    return named((name, array[name]) for name in fields) if fields else {"array": array}


def _array(data: HostArray, file: File, key: str | None = None) -> Column:
    """A view of `data`. NumPy's own loader would first allocate whatever the header claims."""
    head, npy = io.BytesIO(data[:_HEADER_BYTES].tobytes()), np.lib.format
    first = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read_header(head)
    except (TokenError, SyntaxError, TypeError) as error:  # NumPy parses the header as Python
        raise ValueError("its header does not parse") from error
    if dtype.hasobject:
        array = "np.load({}, allow_pickle=True)" + (f"[{key!r}]" if key else "")
        return refusal(file, f"np.save('plain.npy', np.array({array}.tolist()))")
    held = len(data) - head.tell()
    if not 0 <= (size := math.prod(shape) * dtype.itemsize) <= held:
        raise file.fault(
            f"its header announces {' x '.join(map(str, shape))} values in {size:,} bytes, but "
            f"only {held:,} follow. It was probably cut off"
        )
    if held > size:
        raise file.fault(
            f"{held - size:,} more bytes follow its array. If several arrays were saved into "
            "it, save each in a file of its own and give the folder"
        )
    return np.ndarray(shape, dtype, data, head.tell(), order="F" if fortran else "C")


def _sparse(file: File) -> Any:
    from scipy.sparse import load_npz

    matrix = load_npz(io.BytesIO(file.read()))
    if hasattr(matrix, "check_format"):  # SciPy trusts the indices unless it is asked
        matrix.check_format(full_check=True)
    return matrix
