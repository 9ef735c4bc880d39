from dataclasses import dataclass

import numpy as np
import pytest

from pcabench.selection.texts import load_texts
from pcabench.studies.alternatives.rows import choose_rows
from tests.disk import full_beyond


@dataclass(frozen=True)
class Record:
    seconds: float


def test_a_model_is_kept_whole_or_not_at_all_and_never_replaced(tmp_path):
    pytest.importorskip("torch")
    from pcabench.studies.alternatives.model_cache import ModelCache

    save_file = pytest.importorskip("safetensors.numpy").save_file

    def fill(folder):
        save_file({"weights": np.ones(1000)}, folder / "model.safetensors")

    data = load_texts([f"text {n}" for n in range(100)], np.arange(100) % 2)
    cache = ModelCache(tmp_path, choose_rows(data, None, 1, 0, by_words=True), 0)
    with full_beyond(1000), pytest.raises(OSError, match="tuned could not be written"):
        cache.put("tuned", Record(1.0), fill)
    assert list(tmp_path.iterdir()) == []
    for seconds in (2.0, 3.0):
        cache.put("tuned", Record(seconds), fill)
    assert cache.find("tuned", Record) == Record(2.0)
    assert [path.name for path in tmp_path.iterdir()] == ["tuned"]
