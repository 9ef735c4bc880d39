"""A file to read, and the table of named columns that every reader makes of one."""

import bz2
import gzip
import lzma
import math
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from pcabench.data.arrays import HostArray
from pcabench.errors import InputError
from pcabench.io.readers.sparse import holds_sparse_rows, sparse_rows

type Column = Any
"""An Arrow chunked array, a NumPy, HDF5 or sparse array, or the error that using it would be."""

_OPENERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pa.input_stream(raw, compression="zstd"),
    ".lz4": lambda raw: pa.input_stream(raw, compression="lz4"),
}
# In order of preference: the library's own ranking goes by language, which labels do not have.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    """Its path below the folder or zip that was given, which is all that messages show."""
    zipped: bool = False

    @property
    def _unpacked(self) -> PurePath:
        name = PurePath(self.name)
        return name.with_suffix("") if name.suffix.lower() in _OPENERS else name

    @property
    def suffix(self) -> str:
        return self._unpacked.suffix.lower()

    @property
    def stem(self) -> str:
        return self._unpacked.with_suffix("").as_posix()

    @property
    def is_plain(self) -> bool:
        """Whether the bytes on disk are the content, so that they can be mapped."""
        return not self.zipped and self._unpacked == PurePath(self.name)

    def read(self, size: int = -1) -> bytes:
        opener = _OPENERS.get(PurePath(self.name).suffix.lower(), lambda raw: raw)
        place = zipfile.Path(self.path, self.name) if self.zipped else self.path
        with place.open("rb") as raw, opener(raw) as stream:
            return stream.read(size) if size >= 0 else stream.read()

    def mapped(self) -> HostArray:
        """The bytes, read-only, and without a copy if the file is plain."""
        if self.is_plain:
            return np.memmap(self.path, np.uint8, "r")
        return np.frombuffer(self.read(), np.uint8)

    def utf8(self) -> bytes:
        """The text, with line feeds for line ends."""
        data = self.read()
        if not data.isascii():
            fits = from_bytes(
                data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
            )
            data = str(min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding))).encode()
        if b"\0" in data:
            raise self.fault("it is neither text nor in a format that pcabench reads")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.name} cannot be read: {cause.rstrip('.')}.")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns as the file has them. What they mean is decided in `layout`."""

    name: str
    columns: dict[str, Column]
    written: bool = False
    """The file is text, so it does not say what type its numbers have."""
    skipped: str = ""
    """What the reader passed over, such as a title."""
    split: str | None = None
    """The split that the name of the file or array gives to all rows."""
    first_row: int = 0


def first_lines(data: bytes) -> list[str]:
    """Enough lines that are not blank to recognise a format by."""
    lines = data[: 1 << 20].decode(errors="ignore").split("\n")
    whole = lines[:-1] if len(data) > 1 << 20 else lines
    return [line for line in whole if line.strip()][:20] or list(filter(str.strip, lines))


def named(pairs: Iterable[tuple[object, Column]]) -> dict[str, Column]:
    """Columns under distinct names that are not empty, with records opened into their fields."""
    columns: dict[str, Column] = {}
    seen = Counter[str]()
    for number, (given, column) in enumerate(pairs):
        name = str(given).strip() or f"Unnamed: {number}"
        seen[name] += 1
        name += f" ({seen[name]})" * (seen[name] > 1)
        if isinstance(column, pa.ChunkedArray):
            if isinstance(column.type, pa.BaseExtensionType):
                chunks = [chunk.storage for chunk in column.chunks]
                column = pa.chunked_array(chunks, column.type.storage_type)
            if _holds_one_record(column):  # as an API answers a request for one text
                column = pc.list_flatten(column)
            if holds_sparse_rows(column):
                columns[name] = sparse_rows(column)
                continue
            if pa.types.is_struct(column.type):
                fields = [f"{name}.{field.name}" for field in column.type]
                columns |= named(zip(fields, column.flatten(), strict=True))
                continue
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            if pa.types.is_string_view(column.type):
                column = column.cast(pa.large_string())
        columns[name] = column
    return columns


def _holds_one_record(column: Column) -> bool:
    records = pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type)
    return records and bool((pc.list_value_length(column).to_numpy() == 1).all())


def arrow_columns(table: Any) -> dict[str, Column]:
    return named(zip(table.column_names, pa.table(table).columns, strict=True))
