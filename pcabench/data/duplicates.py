"""Find the rows that must stay on one side of a split."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pcabench.data.dataset import Dataset
from pcabench.data.scan import repeats
from pcabench.runtime.arrays import HostArray


def units(data: Dataset) -> HostArray:
    """A number for each row, shared by copies of a vector or a text and within a group."""
    rows, columns = data.X.shape[0], (data.groups, data.texts)
    pairs = [repeats(pd.factorize(column)[0]) for column in columns if column is not None]
    ends = np.hstack([data.scan.copies, *pairs])
    links = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(rows, rows))
    return connected_components(links, directed=False)[1]
