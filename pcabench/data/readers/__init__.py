"""One reader a format. Each turns a file into named columns and gives them no meaning."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from pcabench.data.readers.file import File, Table
from pcabench.data.readers.npy import read_npy, read_npz
from pcabench.data.readers.parquet import parquet_pieces, read_parquet
from pcabench.errors import InputError

BINARY: dict[str, Callable[[File], Table]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
}
TEXT = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".vec")
_LIBRARY_ERRORS = (
    *(ValueError, OSError, EOFError, KeyError, OverflowError, RuntimeError),
    *(pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def read_table(file: File, header: bool | None = None) -> Table:
    with blaming(file):
        if not file.read(1):
            raise InputError(f"{file.name} is empty.")
        if file.suffix not in BINARY:
            raise file.fault("vectors must be in a .npy, .npz or Parquet file")
        return BINARY[file.suffix](file)


def read_pieces(file: File, header: bool | None, rows: int) -> Iterator[Table]:
    """The table in pieces, if its format can be read that way."""
    if BINARY.get(file.suffix) is read_parquet:
        with blaming(file):
            yield from parquet_pieces(file, rows)
    else:
        yield read_table(file, header)


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Turn what a library raises on a damaged file into one line that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except _LIBRARY_ERRORS as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise file.fault(f"it is damaged, cut off or not what its name says ({cause})") from error
