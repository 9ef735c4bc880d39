from dataclasses import dataclass
from typing import Literal

import pytest

from pcabench.measure.typed_json import from_json

type Status = Literal["ok", "crashed"]
type Count = int | None
type Counts = tuple[Count, ...]


@dataclass(frozen=True)
class Record:
    status: Status | None
    counts: Counts
    limit: str | Count


def test_type_statements_are_read_as_what_they_stand_for():
    stored = {"status": "ok", "counts": [1, None], "limit": 3}
    assert from_json(Record, stored) == Record("ok", (1, None), 3)
    assert from_json(Record, stored | {"limit": None}).limit is None
    with pytest.raises(ValueError, match="status cannot be 'fine'"):
        from_json(Record, stored | {"status": "fine"})
