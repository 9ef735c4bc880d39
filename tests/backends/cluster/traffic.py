"""Look for rows in the bytes that crossed a socket."""

import numpy as np


def rows_within(data, rows):
    """How many of the rows' first two float32 values stand anywhere in `data`."""
    pairs = np.ascontiguousarray(rows[:, :2]).view(np.uint64)
    data = bytes(data)
    words = [np.frombuffer(data, np.uint64, (len(data) - at) // 8, at) for at in range(8)]
    return np.count_nonzero(np.isin(pairs, np.concatenate(words)))
