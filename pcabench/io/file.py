"""A file to read: its bytes, or its text."""

import bz2
import gzip
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from pcabench.errors import InputError
from pcabench.runtime.arrays import HostArray

type Text = Any
"""An Arrow buffer of UTF-8, with line feeds for line ends."""

BLANKS = " \t\r\n"
"""`str.strip` would also take U+0085 and others that can be a token."""

_OPENERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda raw: pa.input_stream(raw, compression="zstd"),
    ".lz4": lambda raw: pa.input_stream(raw, compression="lz4"),
}
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]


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

    def buffer(self) -> Any:
        """The bytes, in memory that Arrow owns, and without a copy if the file is plain."""
        if not self.is_plain:
            return arrow_buffer(self.read())
        with pa.memory_map(os.fsencode(self.path)) as mapped:
            return mapped.read_buffer()

    def mapped(self) -> HostArray:
        return np.frombuffer(self.buffer(), np.uint8)

    def text(self) -> Text:
        data = self.buffer()
        if np.frombuffer(data, np.int8).min(initial=1) > 0 and not count(data, "\r"):
            return data  # ASCII with line feeds is `Text` as it lies
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(bytes(data), user_encodings=_ENCODINGS).unicode_markup or ""
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            cause = "it is neither text nor in a format that pcabench reads"
            raise self.fault(f"{cause} (line {line:,} has a NUL byte)")
        return arrow_buffer(text.replace("\r\n", "\n").replace("\r", "\n").encode())

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.name} cannot be read: {cause.rstrip('.')}.")


def arrow_buffer(data: bytes | memoryview) -> Any:
    """A copy for Arrow's readers, whose threads may be the last to let go of their input.

    To free Python's memory they need the interpreter, and abort the process if it is exiting.
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def pieces(text: Text) -> Iterator[HostArray]:
    """Its bytes, as many at a time as the cache holds."""
    codes, step = np.frombuffer(text, np.uint8), 1 << 18
    return (codes[at : at + step] for at in range(0, len(codes), step))


def count(text: Text, character: str) -> int:
    return sum(int(np.count_nonzero(codes == ord(character))) for codes in pieces(text))


def lines_of(text: Text) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number."""
    lines = enumerate(str(text, "utf-8", "ignore").split("\n"), 1)
    return ((number, line) for number, line in lines if line.strip(BLANKS))


def first_lines(text: Text) -> list[str]:
    """Enough whole lines to recognise a format by, or else the start of the first."""
    lines = [line for _, line in islice(lines_of(text[: 1 << 20]), 21)]
    return lines[: -1 if len(text) > 1 << 20 else 20] or lines


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Turn what a library raises on a damaged file into one line that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise file.fault(str(error.strerror or error)) from error
    except Exception as error:  # no library lists what damage can make it raise
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise file.fault(f"it is damaged, cut off or not what its name says ({cause})") from error
