"""safetensors."""

from typing import Any

import numpy as np

from pcabench.extras import need
from pcabench.io.file import File
from pcabench.io.kinds import Column
from pcabench.io.table import Table

_TYPES = {
    "BOOL": "?",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


def read_safetensors(file: File) -> Table:
    library = need("safetensors", "formats", f"Reading {file.name}")
    tensors = dict(library.deserialize(file.read()))
    return Table(file.name, {name: _array(tensors[name], file) for name in sorted(tensors)})


def _array(tensor: dict[str, Any], file: File) -> Column:
    data, dtype = tensor["data"], tensor["dtype"]
    if dtype == "BF16":  # the upper half of a float32
        values = np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32).view(np.float32)
        return values.reshape(tensor["shape"])
    if dtype not in _TYPES:
        return file.fault(f"its type is {dtype}. Save the tensor as float16 or float32")
    return np.frombuffer(data, _TYPES[dtype]).reshape(tensor["shape"])
