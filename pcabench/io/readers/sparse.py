"""Sparse rows in Arrow and Parquet: records of a size, indices and values, as Spark has them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

FIELDS = ("size", "indices", "values")


def holds_sparse_rows(column: Any) -> bool:
    if not (pa.types.is_struct(column.type) and {f.name for f in column.type} >= set(FIELDS)):
        return False
    return len(column) > 0 and not any(pc.struct_field(column, f).null_count for f in FIELDS)


def sparse_rows(column: Any) -> Any:
    size, *lists = (pc.struct_field(column, name) for name in FIELDS)
    lengths = [pc.list_value_length(part).to_numpy() for part in lists]
    if len(pc.unique(size)) > 1 or not np.array_equal(*lengths):
        raise ValueError("its sparse rows differ in size, or lack a value for an index")
    indices, values = (pc.list_flatten(part).to_numpy().copy() for part in lists)
    starts = np.append(0, np.cumsum(lengths[0])).astype(np.int32 if len(values) < 2**31 else int)
    matrix = csr_array((values, indices, starts), (len(column), size[0].as_py()))
    matrix.check_format(full_check=True)  # SciPy trusts the indices unless it is asked
    return matrix
