"""Large products as stacks of small ones, for a BLAS that multiplies those where they lie.

A large product first repacks its operands, which costs from a tenth of its time to most of it.
NumPy runs a whole stack in one call, without the interpreter.
"""

import math
from typing import Any

import numpy as np

from pcabench.engine.heuristics import SMALL_PRODUCT
from pcabench.runtime.arrays import HostArray

_LINE = 64
# The kernel holds six rows of four cache lines in registers.
_TILE_ROWS, _PANEL_BYTES = 12, 4 * _LINE
_DEPTH = 640
# A matrix that every row is multiplied with must stay in a core's own cache.
_CACHED_BYTES = 800_000


def aligned(shape: tuple[int, ...], dtype: Any) -> HostArray:
    """Room that starts on a cache line, since a load across two lines takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _LINE, np.uint8)
    return raw[-raw.ctypes.data % _LINE :][:size].view(dtype).reshape(shape)


def multiply_tiles(out: HostArray, X: HostArray, matrix: HostArray) -> int:
    """Put `X @ matrix` in the leading rows of `out` where tiles pay, and return how many."""
    (depth, outputs), panel = matrix.shape, _PANEL_BYTES // X.itemsize
    width = min(outputs, panel)
    tile = min(_TILE_ROWS * (1 + (outputs <= panel)), SMALL_PRODUCT // (depth * width) // 6 * 6)
    suits = outputs <= panel or (matrix.nbytes <= _CACHED_BYTES and len(X) >= 2 * outputs)
    if not (suits and 0 < 4 * tile <= len(X) and X.strides[1] == out.strides[1] == X.itemsize):
        return 0
    done, whole = len(X) // tile * tile, outputs // width * width
    tiles = X[:done].reshape(-1, 1, tile, depth)
    for columns, step in ((slice(whole), width), (slice(whole, None), outputs - whole)):
        if step:
            panels = matrix[:, columns].reshape(depth, -1, step).transpose(1, 0, 2)
            packed = aligned(panels.shape, X.dtype)
            packed[...] = panels
            stack = out[:done, columns].reshape(len(tiles), tile, -1, step).transpose(0, 2, 1, 3)
            np.matmul(tiles, packed, out=stack)
    return done


class TiledScatter:
    """Adds up `X.T @ X` a panel of columns at a time, from the diagonal down."""

    def __init__(self, X: HostArray, dtype: Any) -> None:
        (rows, width), line = X.shape, _LINE // np.dtype(dtype).itemsize
        self.rows = -(-rows // -(-rows // _DEPTH))
        # The last tile runs on into zeros. Rows of an odd number of lines spread over the cache.
        self._space = aligned((self.rows, (-(-(width + _TILE_ROWS) // line) | 1) * line), dtype)
        self._space[:, width:] = 0
        self._width, self._panel = width, _PANEL_BYTES // np.dtype(dtype).itemsize
        self._scratch = aligned(((width + _TILE_ROWS) * self._panel,), dtype)
        self._sums: dict[int, HostArray] = {}

    def room_for(self, X: HostArray) -> HostArray:
        return self._space[: len(X), : self._width]

    def add(self, X: HostArray) -> None:
        """`X` is what `room_for` returned."""
        for left in range(0, self._width, self._panel):
            count, panel = -(-(self._width - left) // _TILE_ROWS), X[:, left : left + self._panel]
            below = self._space[: len(X), left : left + count * _TILE_ROWS]
            tiles = below.reshape(len(X), count, _TILE_ROWS).transpose(1, 2, 0)
            if (total := self._sums.get(left)) is None:
                self._sums[left] = tiles @ panel
            else:
                out = self._scratch[: total.size].reshape(total.shape)
                total += np.matmul(tiles, panel, out=out)

    def result(self) -> HostArray:
        lower = np.zeros((self._width, self._width), self._space.dtype)
        for left, total in self._sums.items():
            panel = total.reshape(-1, total.shape[2])[: self._width - left]
            lower[left:, left : left + self._panel] = panel
        return lower


def add_narrow_scatter(lower: HostArray, X: HostArray) -> int:
    """Add the scatter of the leading rows of a C-ordered `X`, and return how many those were."""
    rows, width = X.shape
    depth = min(512, SMALL_PRODUCT // width**2)
    if width < 3 or depth < 128 or rows < 2 * depth:
        return 0
    tiles = X[: rows // depth * depth].reshape(-1, depth, width)
    # Given the very same operand twice, NumPy would call the symmetric product, which repacks.
    top, side = (width // 4, width // 2) if width >= 8 else (1, 2)
    lower[:top, :side] += (tiles[..., :top].mT @ tiles[..., :side]).sum(axis=0)
    lower[top:] += (tiles[..., top:].mT @ tiles).sum(axis=0)
    return len(tiles) * depth
