"""Which reader a file needs."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import pyarrow as pa

from pcabench.errors import InputError
from pcabench.io.file import File, Table, first_lines
from pcabench.io.readers.arrow import read_arrow
from pcabench.io.readers.delimited import read_delimited
from pcabench.io.readers.hdf5 import read_hdf5
from pcabench.io.readers.json import JSON_START, read_json
from pcabench.io.readers.lines import is_prose, read_lines
from pcabench.io.readers.npy import read_npy, read_npz
from pcabench.io.readers.parquet import parquet_pieces, read_parquet
from pcabench.io.readers.phrasebank import is_phrasebank, read_phrasebank
from pcabench.io.readers.pickled import CONVERSIONS, refuse_pickle
from pcabench.io.readers.safetensors import read_safetensors
from pcabench.io.readers.vecs import BIN_TYPES, VECS_TYPES, read_bin, read_vecs
from pcabench.io.readers.words import read_words, word_vector_width

Reader = Callable[[File], Table]

BINARY: dict[str, Reader] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".safetensors": read_safetensors,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), read_arrow),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
    **dict.fromkeys(VECS_TYPES, read_vecs),
    **dict.fromkeys(BIN_TYPES, read_bin),
}
_JSON = (".json", ".jsonl", ".ndjson")
_TABULAR = (".csv", ".tsv")
TEXT = (*_TABULAR, ".txt", ".vec", ".out", *_JSON)
_SIGNATURES: dict[bytes, Reader] = {
    b"\x93NUMPY": read_npy,
    b"PAR1": read_parquet,
    b"ARROW1": read_arrow,
    b"\x89HDF": read_hdf5,
    **{bytes([0x80, protocol]): refuse_pickle for protocol in range(2, 6)},
}
_LIBRARY_ERRORS: tuple[type[Exception], ...] = (
    *(ValueError, OSError, EOFError, KeyError, OverflowError, RuntimeError),
    *(pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
with suppress(ImportError):  # a Python without it opens no Zstandard zip
    from compression.zstd import ZstdError

    _LIBRARY_ERRORS += (ZstdError,)


def read_table(file: File, header: bool | None = None) -> Table:
    with blaming(file):
        if reader := reader_of(file):
            return reader(file)
        form = text_format(file, data := file.utf8())
        if form == "json":
            return read_json(file, data)
        if form == "phrasebank":
            return read_phrasebank(file, data)
        if form == "words":
            return read_words(file, data)
        if file.suffix not in _TABULAR and is_prose(first_lines(data)):
            return read_lines(file, data, header)
        return read_delimited(file, data, header)


def reader_of(file: File) -> Reader | None:
    """The reader of a binary format, by the file's first bytes or else by its name."""
    if not (start := file.read(8)):
        raise InputError(f"{file.name} is empty.")
    if file.suffix in CONVERSIONS:
        return refuse_pickle
    signed = (reader for signature, reader in _SIGNATURES.items() if start.startswith(signature))
    # A bare format may begin with any bytes.
    bare = file.suffix in (*VECS_TYPES, *BIN_TYPES, ".safetensors")
    return BINARY[file.suffix] if bare else next(signed, BINARY.get(file.suffix))


def text_format(file: File, data: bytes) -> Literal["json", "phrasebank", "words", "delimited"]:
    if not (lines := first_lines(data)):
        raise InputError(f"{file.name} is empty.")
    tabular = file.suffix in _TABULAR
    if file.suffix in _JSON or (not tabular and JSON_START.match(data)):
        return "json"
    if is_phrasebank(lines):
        return "phrasebank"
    return "words" if not tabular and word_vector_width(lines) else "delimited"


def read_pieces(file: File, header: bool | None, rows: int) -> Iterator[Table]:
    """The table in pieces, if its format can be read that way."""
    with blaming(file):
        if reader_of(file) is read_parquet:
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
