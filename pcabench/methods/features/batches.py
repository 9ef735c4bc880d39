"""Group tokenised texts by length, and pad them. Importing this imports torch."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from pcabench.methods.features.pretrained import device
from pcabench.runtime.arrays import HostArray

type Tokens = Sequence[list[int]]


def lengths(tokens: Tokens) -> HostArray:
    return np.array([len(row) for row in tokens], np.int64)


def by_length(sizes: HostArray, most: int) -> Iterator[HostArray]:
    """Positions in groups of at most this many tokens with their padding, the longest first."""
    left = np.argsort(-sizes, kind="stable")
    while len(left):
        group, left = np.split(left, [max(1, most // max(sizes[left[0]], 1))])
        yield group


def padded(tokens: Tokens, rows: HostArray, padding: int) -> dict[str, Any]:
    """A model's arguments for these rows. Padding on the right leaves each token its position."""
    chosen = [tokens[row] for row in rows]
    sizes = lengths(chosen)
    width = max(int(sizes.max()), 1)
    ids = torch.tensor([row + [padding] * (width - len(row)) for row in chosen], device=device())
    mask = torch.tensor(np.arange(width) < sizes.clip(1)[:, None], device=device())
    return {"input_ids": ids, "attention_mask": mask.long()}
