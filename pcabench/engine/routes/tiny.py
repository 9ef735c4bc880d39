"""A tiny table: its covariance in float64 at once, in less time than blocks take to set up."""

import math

import numpy as np

from pcabench.data.arrays import HOST
from pcabench.data.source import ArraySource, Source
from pcabench.data.threads import own_threads
from pcabench.engine.eigen import leading_eigenpairs
from pcabench.engine.routes.request import Request, Solved
from pcabench.errors import NotFiniteError

_MOST_MULTIPLICATIONS, _MOST_VALUES, _MOST_COLUMNS = 2**21, 2**16, 96


def is_tiny(source: Source) -> bool:
    if not (isinstance(source, ArraySource) and source.place.is_host):
        return False
    rows, width = source.shape
    most = min(_MOST_VALUES, _MOST_MULTIPLICATIONS // width)
    return width <= _MOST_COLUMNS and rows * width <= most


@own_threads()
@np.errstate(all="ignore")
def by_one_product(request: Request) -> Solved:
    moved = np.array(request.source.resident(), np.float64)
    rows = len(moved)
    mean = (ones := np.ones(rows)).dot(moved) / rows
    moved -= mean
    if request.dtype == np.float64:  # sums of narrower values are exact enough as they are
        moved -= (rest := ones.dot(moved) / rows)
        mean += rest
    matrix = moved.T.dot(moved) / rows
    spread = matrix.diagonal().copy()
    if not math.isfinite(spread.sum()):
        raise NotFiniteError
    if not request.centre:
        matrix += mean[:, None] * mean
    return Solved(
        leading_eigenpairs(matrix, request.k, 0, HOST, np.float64), mean, spread, "covariance"
    )
