"""Which cells of a run take turns, and in what order."""

from collections.abc import Mapping, Sequence

from pcabench.backends.registry import get_backend
from pcabench.measure.problem import RunProblem
from pcabench.measure.records import BackendInfo, Cell
from pcabench.runtime import budget
from pcabench.runtime.arrays import is_sparse

# A worker that waits holds its libraries, its rows, and what its allocator kept of the last pass.
_LIBRARY_BYTES, _COPIES = 300_000_000, 3
# Of the memory to spare. The rest is for the one that works, and for the referee.
_WAITING_SHARE = 0.5


def schedule(
    cells: Sequence[Cell], problem: RunProblem, infos: Mapping[str, BackendInfo]
) -> list[list[Cell]]:
    """Groups of cells at one size and k. Only the workers of one group need to be alive.

    Backends share a group where their workers fit in memory together. The others follow alone.
    """
    names = list(dict.fromkeys(cell.backend for cell in cells))
    # A library's pool keeps a GPU's memory from the next, and a cluster cannot be suspended.
    local = [name for name in names if not get_backend(name).remote]
    on_gpu = [name for name in local if infos[name].device == "gpu"]
    together = [name for name in local if name not in on_gpu[1:]]
    # A budget that the user set is each worker's to use in full.
    room = _WAITING_SHARE * budget.spare_bytes() if budget.given() is None else 0

    def place(cell: Cell) -> tuple[int, int, bool, int]:
        fits = len(together) * _worker_bytes(problem, cell.rows) <= room
        team = -1 if fits and cell.backend in together else names.index(cell.backend)
        return team, cell.rows, cell.reducer == "none", cell.components

    places = [place(cell) for cell in cells]
    return [
        [cell for cell, own in zip(cells, places, strict=True) if own == shared]
        for shared in sorted(set(places))
    ]


def _worker_bytes(problem: RunProblem, rows: int) -> float:
    X = problem.X
    values = 2 * X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]  # a sparse one has an index
    size = (rows + len(problem.test)) * values * max(X.dtype.itemsize, 4)
    return _LIBRARY_BYTES + _COPIES * size
