"""HDF5."""

import io
import math
import sys
from importlib.util import find_spec
from typing import Any

from pcabench.errors import UnavailableError
from pcabench.extras import need
from pcabench.io.file import File
from pcabench.io.kinds import Column
from pcabench.io.readers.npy import array_columns
from pcabench.io.readers.pickled import refusal
from pcabench.io.table import Table, named


def read_hdf5(file: File) -> Table:
    if sys.version_info >= (3, 15) and not find_spec("h5py"):
        raise UnavailableError(
            f"Reading {file.name} needs h5py, which has no build for this Python. Use Python 3.14 "
            "with the extra formats."
        )
    h5py = need("h5py", "formats", f"Reading {file.name}")
    columns: list[tuple[str, Column]] = []

    def visit(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise refusal(file, "pd.read_hdf({}).to_parquet('plain.parquet')")
        if isinstance(item, h5py.Dataset) and item.shape:
            for field, column in array_columns(_array(item, file)).items():
                columns.append((name if field == "array" else f"{name}/{field}", column))

    with h5py.File(file.path if file.is_plain else io.BytesIO(file.read()), "r") as opened:
        opened.visititems(visit)  # it follows no link to another file
    return Table(file.name, named(columns))


def _array(dataset: Any, file: File) -> Column:
    """HDF5 fills in for data that was never written, however much the shape announces."""
    if dataset.chunks:
        needed = math.prod(-(-n // c) for n, c in zip(dataset.shape, dataset.chunks, strict=True))
        whole = dataset.id.get_num_chunks() >= needed
    else:
        whole = dataset.id.get_storage_size() >= dataset.nbytes and not dataset.external
    if whole:
        return dataset[()]
    shape = " x ".join(f"{n:,}" for n in dataset.shape)
    return file.fault(f"{dataset.name} announces {shape} values, but the file does not hold them")
