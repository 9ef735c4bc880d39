"""Rows saved as a folder of uneven shards."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FORMS = ["npy", "fortran", "parquet"]


def write_shards(folder, X, form, y=None, rng=None):
    cuts = np.sort((rng or np.random.default_rng(0)).choice(len(X) - 1, 5, replace=False) + 1)
    folder.mkdir(exist_ok=True)
    for number, (start, stop) in enumerate(pairwise([0, *cuts, len(X)])):
        rows = X[start:stop]
        if form != "parquet":
            order = "F" if form == "fortran" else "C"
            np.save(folder / f"part-{number}.npy", np.asarray(rows, order=order))
            continue
        columns = {"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), X.shape[1])}
        columns |= {} if y is None else {"label": y[start:stop]}
        path = folder / f"part-{number}.parquet"
        pq.write_table(pa.table(columns), path, row_group_size=len(X) // 11 + 1)
    if y is not None and form != "parquet":
        np.save(folder / "labels.npy", y)
    return folder
