"""Which reader a file needs."""

import re
from codecs import BOM_UTF8, BOM_UTF16_LE
from collections.abc import Callable, Iterable

from pcabench.errors import InputError
from pcabench.io.file import File, Text, blaming, first_lines
from pcabench.io.readers import lines, sparse
from pcabench.io.readers.arrow import read_arrow
from pcabench.io.readers.delimited import read_delimited
from pcabench.io.readers.hdf5 import read_hdf5
from pcabench.io.readers.json import read_json
from pcabench.io.readers.npy import read_npy, read_npz
from pcabench.io.readers.parquet import bulky_columns, parquet_pieces, read_parquet
from pcabench.io.readers.pickled import CONVERSIONS, refuse_pickle
from pcabench.io.readers.safetensors import read_safetensors
from pcabench.io.readers.spreadsheet import read_spreadsheet
from pcabench.io.readers.vecs import BIN_TYPES, VECS_TYPES, read_bin, read_vecs
from pcabench.io.readers.words import read_words, word_vector_width
from pcabench.io.table import Table

type Reader = Callable[[File], Table]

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
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
TABULAR = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_SPARSE = (".svm", ".libsvm", ".svmlight", ".mtx")
TEXT = (*TABULAR, *SPREADSHEETS, *_JSON, *_SPARSE, ".txt", ".vec", ".out")
_SIGNATURES: dict[bytes, Reader] = {
    b"\x93NUMPY": read_npy,
    b"PAR1": read_parquet,
    b"ARROW1": read_arrow,
    b"\x89HDF": read_hdf5,
    **{bytes([0x80, protocol]): refuse_pickle for protocol in range(2, 6)},
}
_JSON_START = re.compile(rb'\s*(\{\s*"|\[\s*[\[{"]|\[[^\]\n]*,[^\]\n]*\] *\n)')


def read_table(file: File, header: bool | None = None) -> Table:
    with blaming(file):
        if (reader := reader_of(file)) is read_spreadsheet:
            return read_spreadsheet(file, header)
        if reader:
            return reader(file)
        if parse := text_reader(file, text := file.text()):
            return parse(file, text)
        if file.suffix not in TABULAR and lines.is_prose(first_lines(text)):
            return lines.read_texts(file, text, header)
        return read_delimited(file, text, header)


def reader_of(file: File) -> Reader | None:
    """The reader of a binary format, by the file's first bytes or else by its name."""
    with blaming(file):
        if (start := file.read(8)) in (b"", BOM_UTF8, BOM_UTF16_LE):
            raise InputError(f"{file.name} is empty.")
    if file.suffix in CONVERSIONS:
        return refuse_pickle
    if file.suffix in SPREADSHEETS:
        return read_spreadsheet
    signed = (reader for signature, reader in _SIGNATURES.items() if start.startswith(signature))
    # A bare format may begin with any bytes.
    bare = file.suffix in (*VECS_TYPES, *BIN_TYPES, ".safetensors")
    return BINARY[file.suffix] if bare else next(signed, BINARY.get(file.suffix))


def text_reader(file: File, text: Text) -> Callable[[File, Text], Table] | None:
    """The reader of a text format that has no header. None for a table or plain lines."""
    if not (head := first_lines(text)):
        raise InputError(f"{file.name} is empty.")
    tabular = file.suffix in TABULAR
    if file.suffix in _JSON or (not tabular and _JSON_START.match(text)):
        return read_json
    if file.suffix == ".mtx" or head[0].lstrip().lower().startswith("%%matrixmarket"):
        return sparse.read_matrix_market
    if file.suffix in _SPARSE or sparse.is_libsvm(head):
        return sparse.read_libsvm
    if lines.is_phrasebank(head):
        return lines.read_phrasebank
    if tabular:
        return None
    if word_vector_width(head):
        return read_words
    return lines.read_fasttext if lines.is_fasttext(head) else None


def read_pieces(file: File, header: bool | None, rows: int) -> Iterable[Table]:
    """The table in pieces, if its format can be read that way."""
    parquet = reader_of(file) is read_parquet
    return parquet_pieces(file, rows) if parquet else [read_table(file, header)]


def disk_reader(files: list[File] | None) -> Callable[[File, bool | None], list[Table]]:
    """It leaves vectors on disk where it can. Without `files`, it may read nothing else."""
    parquet = [file for file in files or () if file.is_plain and reader_of(file) is read_parquet]
    unread = None if files is None else bulky_columns(parquet)

    def read(file: File, header: bool | None) -> list[Table]:
        with blaming(file):
            if file.is_plain and reader_of(file) is read_parquet:
                return [read_parquet(file, True, unread)]
            if file.is_plain and reader_of(file) is read_npy:
                return [read_npy(file, True)]
        return [read_table(file, header)]

    return read
