"""What the files of `embed` hold beside their rows: the step that made those from texts."""

import io
import zipfile
from itertools import count, takewhile

import numpy as np
import pyarrow.parquet as pq

from pcabench.data.text_step import STEP_MEMBER, TextStep
from pcabench.errors import InputError
from pcabench.io.file import File, blaming
from pcabench.io.readers.formats import reader_of
from pcabench.io.readers.npy import npz_archive, read_npz
from pcabench.io.readers.parquet import parquet_source, read_parquet

STEP_KEY = "pcabench.features.{}"
"""In Parquet's footer, in numbered pieces, since readers limit the length of one value."""


def read_step(file: File) -> TextStep | None:
    with blaming(file):
        reader, data = reader_of(file), b""
        if reader is read_parquet:
            footer = pq.read_metadata(parquet_source(file)).metadata or {}
            pieces = (footer.get(STEP_KEY.format(number).encode(), b"") for number in count())
            data = b"".join(takewhile(bool, pieces))
        elif reader is read_npz:
            with npz_archive(file) as archive:
                if (member := zipfile.Path(archive, f"{STEP_MEMBER}.npy")).exists():
                    data = np.lib.format.read_array(io.BytesIO(member.read_bytes())).tobytes()
        return TextStep.loads(data) if data else None


def shared_step(files: list[File]) -> TextStep | None:
    """The step of these shards. Columns of two vocabularies or models have nothing in common."""
    if not files or (first := read_step(files[0])) is None:
        return None
    for file in files[1:]:
        if (step := read_step(file)) is None or step.digest != first.digest:
            raise InputError(
                f"{files[0].name} and {file.name} were not made with the same features. Embed "
                f"all texts at once, or the later ones with --using {files[0].name}."
            )
        first = step if step.fitted else first
    return first
