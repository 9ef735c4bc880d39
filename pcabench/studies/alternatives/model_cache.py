"""A cache of trained models and augmented texts, for later runs.

Each has a folder of its own, named by all that it depends on. So none is ever replaced, and a
stored time is never taken for that of another machine.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pcabench import __version__
from pcabench.errors import InputError, WriteError
from pcabench.io.outputs import replacing
from pcabench.measure.machine import describe_machine, versions
from pcabench.measure.typed_json import from_json
from pcabench.methods.features.model_folder import fingerprint, first_line, model_folder
from pcabench.methods.finetuning import hardware
from pcabench.studies.alternatives.rows import Rows

RECORD = "pcabench.json"


class ModelCache:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None, rows: Rows, seed: int) -> None:
        data = rows.data
        assert data.texts is not None
        assert data.y is not None
        parts = [*rows.folds[0], rows.final[1]]
        examples = [(data.texts[part].tolist(), list(map(str, data.y[part]))) for part in parts]
        place = (describe_machine().cpu, hardware.described(), versions(("torch", "transformers")))
        units = [rows.units[part].tolist() for part in parts]
        self._origin = _digest([__version__, seed, examples, units, place])
        self.folder = folder
        self.files = cache(lambda source: fingerprint(model_folder(source, "")).hex())
        """What stands for a model in a name: its contents."""

    def name(self, title: str, *depends_on: Any) -> str:
        return f"{title}-{_digest([self._origin, *depends_on])[:10]}"

    def find[T](self, name: str, kind: type[T]) -> T | None:
        if self.folder is None or not (place := self.folder / name).exists():
            return None
        try:
            stored = json.loads((place / RECORD).read_text(encoding="utf-8"))
            if stored["check"] != _digest(stored["record"]):
                raise ValueError("its record has been changed")
            return from_json(kind, stored["record"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{place} is damaged ({error}). Delete it to make it anew.") from error

    def put(self, name: str, record: Any, fill: Callable[[Path], None] = lambda _: None) -> None:
        """The folder appears whole or not at all."""
        if self.folder is None:
            return
        place, values = self.folder / name, asdict(record)
        try:
            with replacing(place) as scratch:
                scratch.mkdir()
                try:
                    fill(scratch)
                except (OSError, MemoryError):
                    raise
                except Exception as error:  # safetensors has an error of its own for a full disk
                    raise OSError(first_line(error)) from error
                stored = json.dumps({"check": _digest(values), "record": values}, indent=1)
                (scratch / RECORD).write_text(stored, encoding="utf-8")
        except WriteError:
            if not place.exists():  # another run may have made the same
                raise


def _digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
