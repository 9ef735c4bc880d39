"""NumPy's .npy, opened without a copy, and .npz, which may hold a SciPy sparse matrix."""

import io
import math
import zipfile
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pcabench.data.sources.disk import DiskRows, Part, Piece
from pcabench.data.text_step import STEP_MEMBER
from pcabench.io.file import File, blaming
from pcabench.io.kinds import Column, kind_of
from pcabench.io.readers.pickled import refusal
from pcabench.io.table import Table, checked_sparse, named
from pcabench.io.vectors import blocks_of
from pcabench.runtime.arrays import HostArray

_HEADER_BYTES = 1 << 16
# An array of strings would give each text the room of the longest.
TEXT_MEMBERS = ("text.utf8", "text.ends")
_POSITION_MEMBERS = ["shape", "indices", "indptr", "row", "col", "coords", "offsets"]
_SPARSE_MEMBERS = {"format", "data", "_is_array", *_POSITION_MEMBERS}


def read_npy(file: File, on_disk: bool = False) -> Table:
    array = _array(file.mapped(), file)
    if on_disk and "vectors" in kind_of(array) and array.size:
        array = _on_disk(array, file)
    return Table(file.name, array_columns(array))


def npz_archive(file: File) -> zipfile.ZipFile:
    return zipfile.ZipFile(file.path if file.is_plain else io.BytesIO(file.read()))


def read_npz(file: File) -> Table:
    with npz_archive(file) as archive:
        columns = {
            name.removesuffix(".npy"): _array(
                np.frombuffer(archive.read(name), np.uint8), file, name
            )
            for name in archive.namelist()
        }
    columns.pop(STEP_MEMBER, None)
    if columns.keys() >= set(TEXT_MEMBERS):
        _check_types(columns, file, ["text.utf8"], np.uint8)
        _check_types(columns, file, ["text.ends"], np.integer)
        columns["text"] = _texts(*map(columns.pop, TEXT_MEMBERS))
    if {"format", "shape", "data"} <= columns.keys():
        _check_types(columns, file, _POSITION_MEMBERS, np.integer)
        beside = {name: column for name, column in columns.items() if name not in _SPARSE_MEMBERS}
        columns = beside | {"array": _sparse(file)}
    return Table(file.name, columns)


def _check_types(columns: dict[str, Column], file: File, names: list[str], kind: Any) -> None:
    """SciPy and Arrow would cast them, or take their bytes as they lie."""
    for name in filter(columns.__contains__, names):
        if not np.issubdtype(dtype := getattr(columns[name], "dtype", "object"), kind):
            raise file.fault(f"its array {name} must be of type {kind.__name__}, not {dtype}")


def _texts(utf8: Column, ends: Column) -> Column:
    starts = pa.py_buffer(np.append(0, ends).astype(np.int64))
    texts = pa.LargeStringArray.from_buffers(len(ends), starts, pa.py_buffer(utf8))
    texts.validate(full=True)
    return pa.chunked_array([texts])


def array_columns(array: Column) -> dict[str, Column]:
    fields = array.dtype.names if isinstance(array, np.ndarray) else None
    return named((name, array[name]) for name in fields) if fields else {"array": array}


def _array(data: HostArray, file: File, member: str = "") -> Column:
    """A view of `data`. NumPy's own loader would first allocate whatever the header claims."""
    head, npy = io.BytesIO(data[:_HEADER_BYTES].tobytes()), np.lib.format
    first = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(head)
    if dtype.hasobject:
        array = "np.load({}, allow_pickle=True)" + f"[{member!r}]" * bool(member)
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

    return checked_sparse(load_npz(io.BytesIO(file.read())))


@dataclass(frozen=True, eq=False, kw_only=True)
class _NpyRows(Part):
    offset: int
    stored_dtype: np.dtype[Any]
    fortran: bool

    def read(self, pieces: list[Piece]) -> Generator[HostArray, None, None]:
        for piece in pieces:
            with blaming(File(self.path, self.name)), np.errstate(over="ignore"):
                rows = self._stored(piece).astype(self.dtype, copy=False)
            yield rows

    def _stored(self, piece: Piece) -> HostArray:
        dtype, width = self.stored_dtype, self.width
        if isinstance(piece, range) and not self.fortran:
            offset = self.offset + piece.start * width * dtype.itemsize
            values = np.fromfile(self.path, dtype, len(piece) * width, offset=offset)
            return values.reshape(len(piece), width)
        # Mapped for this piece alone, so that the pages read do not pile up in the process.
        shape = self.stored_rows, width
        mapped = np.memmap(self.path, dtype, "r", self.offset, shape, "F" if self.fortran else "C")
        whole = np.asarray(mapped)
        return (
            np.array(whole[piece.start : piece.stop]) if isinstance(piece, range) else whole[piece]
        )


def _on_disk(array: HostArray, file: File) -> DiskRows:
    [first] = blocks_of(Table(file.name, {"array": array[:1]}), ["array"])
    part = _NpyRows(
        path=file.path.absolute(),
        name=file.name,
        stored_rows=len(array),
        width=first.shape[1],
        dtype=first.dtype,
        offset=file.path.stat().st_size - array.nbytes,
        stored_dtype=array.dtype,
        fortran=not array.flags.c_contiguous,
    )
    return DiskRows([part], first.dtype)
