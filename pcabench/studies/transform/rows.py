"""The rows that a saved model is applied to: vectors as they are read, or made from texts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pcabench.data.dataset import Dataset
from pcabench.data.text_step import TextStep
from pcabench.errors import InputError
from pcabench.estimators.stored import StoredModel
from pcabench.io.load import read_blocks, unchecked
from pcabench.io.readers.embedded import shared_step
from pcabench.io.shards import exists, find_shards
from pcabench.methods.features import restored
from pcabench.methods.features.protocol import holds_texts
from pcabench.runtime.arrays import Array, HostArray
from pcabench.selection.texts import encoded

_NOT_NEEDED = dict.fromkeys(("labels", "split", "groups"), "none")


def input_blocks(
    stored: StoredModel, data: Any, rows: int, using: str | None, reading: dict[str, Any]
) -> Iterator[Array]:
    """Texts come before the vectors beside them, unless the model's own features made those."""
    step, reading = stored.text_step, dict(reading)
    column = reading.pop("texts", None)
    if step is None and (using or column or holds_texts(data)):
        raise InputError("This model was made from vectors, so it takes no texts.")
    if step is not None and not reading.get("vectors"):
        texts = _texts(data, step, column, reading.get("header"))
        if texts is not None:
            encoder = restored(step, using)
            return (encoded(encoder, texts[at : at + rows]) for at in range(0, len(texts), rows))
    return read_blocks(data, rows=rows, **reading)


def _texts(data: Any, step: TextStep, column: Any, header: bool | None) -> HostArray | None:
    made = data.text_step if isinstance(data, Dataset) else None
    if isinstance(data, str | os.PathLike) and exists(data):
        made = shared_step(find_shards(data).files)
    if made is not None and made.digest == step.digest and column is None:
        return None
    if isinstance(data, Dataset):
        return data.texts
    data = {"text": data} if holds_texts(data) else data
    if made is None and column is None:
        # Beside vectors, only a column that is named for it counts as texts.
        with suppress(InputError):
            return unchecked(data, _NOT_NEEDED, header=header)[0].texts
    return unchecked(data, {**_NOT_NEEDED, "texts": column}, "none", header)[0].texts
