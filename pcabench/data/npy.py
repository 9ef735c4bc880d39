"""NumPy's .npy files, opened as read-only memory maps."""

from pathlib import Path

import numpy as np

from pcabench.data.arrays import HostArray
from pcabench.errors import InputError


def read_npy(path: Path) -> HostArray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        if "Python objects" in str(error):
            cause = "it holds Python objects, and loading those runs code. Save a plain array"
        elif "mmap length" in str(error):
            cause = "it is shorter than its header says, so it was probably cut off"
        else:
            cause = f"it is not a NumPy .npy file ({error})"
        raise InputError(f"{path.name} cannot be read: {cause}.") from error
