"""The rows that are done so far, on disk, so that an interrupted `embed` goes on from them."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pcabench.io.locking import locked
from pcabench.io.outputs import naming, replacing, write_text
from pcabench.methods.features.protocol import State
from pcabench.runtime.arrays import Array, is_sparse

_TYPES = {"values": np.float32, "columns": np.int32, "lengths": np.int64}


class Checkpoint:
    """Rows are appended to bare files, and count once `done.json` gives the files' new sizes."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / "done.json"
        self.rows, self._sizes = 0, dict[str, int]()
        with suppress(OSError, ValueError, KeyError):  # then nothing is known to be done
            done = json.loads(self._record.read_text())
            if all((folder / name).stat().st_size >= n for name, n in done["sizes"].items()):
                self.rows, self._sizes = done["rows"], done["sizes"]

    def learned(self) -> State | None:
        if not (path := self._folder / "learned.npz").exists():
            self.rows, self._sizes = 0, {}
            return None
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)

    def keep_learned(self, state: State) -> None:
        with replacing(self._folder / "learned.npz") as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **state)

    def append(self, X: Array) -> None:
        parts = (X.data, X.indices, np.diff(X.indptr)) if is_sparse(X) else (X,)
        for name, part in zip(_TYPES, parts, strict=False):
            with naming(path := self._folder / name), path.open("ab") as file:
                size = file.truncate(self._sizes.get(name, 0))
                self._sizes[name] = size + file.write(part.astype(_TYPES[name]).tobytes())
                file.flush()
                os.fsync(file.fileno())
        self.rows += X.shape[0]
        write_text(self._record, json.dumps({"rows": self.rows, "sizes": self._sizes}))

    def matrix(self, dims: int) -> Array:
        """All rows as they were appended. Dense ones stay on disk."""
        if "columns" not in self._sizes:
            return np.memmap(self._folder / "values", np.float32, "r", shape=(self.rows, dims))
        values, columns, lengths = (np.fromfile(self._folder / n, t) for n, t in _TYPES.items())
        starts: Any = np.concatenate([[0], np.cumsum(lengths)])
        starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        return csr_array((values, columns, starts), (self.rows, dims))


@contextmanager
def checkpointed(out: Path, key: str) -> Iterator[Checkpoint]:
    """The checkpoint for `key`, in a hidden folder beside `out`.

    That of another key is not touched until `out` is whole, so a mistyped command costs nothing.
    """
    top = out.with_name(f".{out.name}.unfinished")
    with locked(top, f"Another embed is writing {out}."):
        (top / key).mkdir(exist_ok=True)
        try:
            yield Checkpoint(top / key)
        except BaseException:
            with suppress(OSError):  # these go only if they are empty
                (top / key).rmdir()
                top.rmdir()
            raise
        shutil.rmtree(top)
