"""Bytes as text, and whose memory Arrow's threads are given."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

import pcabench
from tests.io.forms import FORMS, refusal, sample, written

WORDS = ["✅", "°C", "É", "Ñ", "é", "±", "½", "Pöyry", "€5", "日本", "“x”"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_few_letters_are_enough_for_the_right_encoding(encoding, end, tmp_path):
    for word in (word for word in WORDS if b"?" not in word.encode(encoding, "replace")):
        path = written(tmp_path / "y.txt", f"{word}{end}cat{end}" * 3, encoding)
        assert pcabench.load(np.eye(6), path).y.tolist() == [word, "cat"] * 3


def test_a_byte_order_mark_alone_is_an_empty_file(tmp_path, caplog):
    assert refusal(written(tmp_path / "a.csv", "\ufeff")) == "a.csv is empty."
    assert not caplog.records


@pytest.mark.parametrize(
    "form", ["list.tsv", "utf16.tsv", "aligned.dat", "a.jsonl", "list.parquet", "a.feather"]
)
def test_arrow_reads_no_memory_of_pythons(form, tmp_path, monkeypatch):
    """A thread of Arrow's that frees such memory while Python exits aborts the process."""
    X, y = sample()
    path, _ = FORMS[form](tmp_path, X, y)
    (packed := tmp_path / f"{form}.gz").write_bytes(gzip.compress(path.read_bytes()))
    reader = pa.BufferReader
    monkeypatch.setattr(pa, "py_buffer", lambda data: pytest.fail("Python's memory"))
    monkeypatch.setattr(pa, "BufferReader", lambda buffer: reader(pa.Buffer.slice(buffer)))
    for given in (path, packed):
        np.testing.assert_array_equal(pcabench.load(given).X, X)
