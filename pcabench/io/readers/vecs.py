"""The bare formats of nearest-neighbour benchmarks: .fvecs and .fbin, and their integer kin."""

import numpy as np

from pcabench.data.limits import check_width
from pcabench.io.file import File
from pcabench.io.table import Table

VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
BIN_TYPES = {".fbin": "<f4", ".f16bin": "<f2", ".ibin": "<i4", ".i8bin": "i1", ".u8bin": "u1"}


def read_vecs(file: File) -> Table:
    """Each row is its length as an int32, and then its values."""
    data = file.mapped()
    dims = int(data[:4].view("<i4")[0])
    if dims < 1:
        raise file.fault(f"its first row announces {dims:,} values")
    check_width(dims, file.name)
    record = np.dtype([("dims", "<i4"), ("values", VECS_TYPES[file.suffix], (dims,))])
    count, extra = divmod(len(data), record.itemsize)
    rows = np.ndarray(count, record, data)
    if len(odd := np.flatnonzero(rows["dims"] != dims)):
        raise file.fault(
            f"row {odd[0]:,} (counted from 0) announces {rows['dims'][odd[0]]:,} values where the "
            f"first has {dims:,}"
        )
    if extra:
        raise file.fault(f"it is cut off in row {count:,} (counted from 0)")
    return Table(file.name, {"array": rows["values"]})


def read_bin(file: File) -> Table:
    """The numbers of rows and of dimensions as uint32, and then all values."""
    data, dtype = file.mapped(), np.dtype(BIN_TYPES[file.suffix])
    rows, dims = map(int, data[:8].view("<u4"))
    if (size := rows * dims * dtype.itemsize) != len(data) - 8:
        raise file.fault(
            f"its header announces {rows:,} x {dims:,} values in {size:,} bytes, but "
            f"{len(data) - 8:,} follow"
        )
    return Table(file.name, {"array": np.ndarray((rows, dims), dtype, data, 8)})
