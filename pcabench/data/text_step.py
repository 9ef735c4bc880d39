"""How rows were made from texts: kept beside them, and in a model, to do the same for new texts."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pcabench.runtime.arrays import HostArray

FORMAT, FORMAT_VERSION = "pcabench-features", 1
STEP_MEMBER = "pcabench.features"
"""Its name in a .npz file."""
REVISION = "revision"
"""The part of a state that says where to fetch a model. It changes with a README, too."""


@dataclass(frozen=True, eq=False)
class TextStep:
    using: str
    """As it was typed, so that a model or a file of word vectors can be found again."""
    name: str
    state: Mapping[str, HostArray] = field(repr=False)
    fitted: bool = False
    """It learned from the training rows of the data that it comes with."""

    @cached_property
    def digest(self) -> str:
        """Equal for steps that give equal rows."""
        digest = hashlib.sha256(self.name.encode(errors="backslashreplace"))
        for key in sorted(self.state.keys() - {REVISION}):
            digest.update(hashlib.sha256(self.state[key].tobytes()).digest())
        return digest.hexdigest()

    def dumps(self) -> bytes:
        state = {
            key: [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]
            for key, array in self.state.items()
        }
        own = {"using": self.using, "name": self.name, "fitted": self.fitted, "state": state}
        return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **own}).encode()

    @classmethod
    def loads(cls, data: bytes) -> "TextStep":
        """Raises ValueError for anything but what `dumps` wrote."""
        try:
            found = json.loads(data)
            if (version := found["format_version"]) != FORMAT_VERSION:
                raise ValueError(f"its features have format version {version!r}; upgrade pcabench")
            state = {
                key: np.frombuffer(base64.b64decode(values), dtype).reshape(shape)
                for key, (dtype, shape, values) in found["state"].items()
            }
            step = cls(found["using"], found["name"], state, found["fitted"])
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("the record of its features is not whole") from error
        typed = (type(step.using), type(step.name), type(step.fitted)) == (str, str, bool)
        numbers = (a.dtype == np.uint8 or a.dtype.kind == "f" for a in state.values())
        if not (typed and all(numbers)):
            raise ValueError("the record of its features has a value of the wrong type")
        return step
