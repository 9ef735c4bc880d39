"""Sizes past which input is refused. Each lies well above real use."""

from pcabench.errors import InputError

MOST_DIMS = 100_000
MOST_SPARSE_COLUMNS = 100_000_000
MOST_NESTING = 100
MOST_CLASSES = 50_000
MOST_LABEL_CHARACTERS = 250
MOST_CELL_BYTES = 8_000_000
MOST_DENSIFIED_BYTES = 2_000_000_000


def check_width(dims: int, name: str, most: int = MOST_DIMS) -> None:
    if dims > most:
        raise InputError(f"{name} has {dims:,} values a row, and the limit is {most:,}.")
