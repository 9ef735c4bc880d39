import pickle
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcabench
from pcabench.data.sources.disk import DiskRows
from pcabench.data.sources.staged import StagedSource
from pcabench.data.splits import make_splits
from pcabench.io.load import open_rows
from pcabench.runtime.arrays import to_host
from tests.shards import FORMS, write_shards


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(2))
def test_reading_from_disk_equals_indexing(form, seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = (9 * rng.standard_normal((500, 7))).astype(["f2", "f4", "f8", "i2"][seed])
    rows = pickle.loads(pickle.dumps(open_rows(write_shards(tmp_path, X, form, rng=rng))))
    assert isinstance(rows, DiskRows)
    assert (rows.shape, rows.dtype) == (X.shape, X.dtype)
    some = np.flatnonzero(rng.random(500) < 0.3)
    for index in (slice(None), slice(400, 3, -7), -1, some, [9, 2, 9], X[:, 0] > 0, (some, 2)):
        np.testing.assert_array_equal(rows[index], X[index])
    assert rows[:0].shape == (0, 7)
    chosen = rows.keep(some).source.select(np.arange(5, 100, 2))
    in_order = np.concatenate(list(chosen.map(lambda block: block.X, 6)))
    np.testing.assert_array_equal(in_order, X[some][5:100:2])
    [total] = chosen.sum(lambda block: (block.X.sum(axis=0, dtype=float),), 6)
    np.testing.assert_allclose(total, in_order.sum(axis=0, dtype=float))


@pytest.mark.parametrize("form", FORMS)
def test_data_left_on_disk_is_the_same_data(form, tmp_path, streaming):
    made = pcabench.synthetic(9000, 12)
    X = made.X.copy()
    X[8000], X[4100], X[17], X[5000] = X[3], X[4000] * (1 + 1e-6), 0, np.nan
    folder = write_shards(tmp_path, X, form, made.y)
    found = pcabench.load(folder, drop_nonfinite=True)
    held = pcabench.load(X, made.y, drop_nonfinite=True)
    assert isinstance(found.X, DiskRows)
    np.testing.assert_array_equal(found.X, np.delete(X, 5000, axis=0))
    assert found.identity().fingerprint == held.identity().fingerprint
    assert "1 zero row, 1 duplicate row" in found.notes[-2]
    splits = make_splits(found, 0)
    np.testing.assert_array_equal(splits.test, make_splits(held, 0).test)
    assert (splits.units[[3, 4000]] == splits.units[[7999, 4100]]).all()
    assert len(set(splits.units)) == 8997


@pytest.mark.parametrize(
    ("cell", "kind", "message"),
    [
        ([1, 2], pa.float32(), r"row 150 .* 2 values where others have 3"),
        (None, pa.float32(), r"missing values.*: 150\."),
        ([1, None, 3], pa.int8(), r"row 150 .* missing"),
    ],
)
def test_a_bad_cell_deep_in_a_file_is_named(cell, kind, message, tmp_path, streaming):
    cells = [[row % 99, 1, 2] for row in range(200)]
    cells[150] = cell
    table = pa.table({"embedding": pa.array(cells, pa.list_(kind))})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=70)
    with pytest.raises(pcabench.InputError, match=message):
        pcabench.load(tmp_path / "a.parquet")


def test_a_shard_cut_off_after_opening_is_named_and_leaves_no_thread(tmp_path):
    rows = open_rows(write_shards(tmp_path, np.ones((900, 8)), "npy"))
    shard = tmp_path / "part-1.npy"
    shard.write_bytes(shard.read_bytes()[:200])
    with pytest.raises(pcabench.InputError, match=r"part-1\.npy cannot be read"):
        np.asarray(rows)
    assert not [thread for thread in threading.enumerate() if "read" in thread.name[9:13]]


def test_a_device_reads_rows_that_it_does_not_hold(place, tmp_path):
    X = np.random.default_rng(0).standard_normal((500, 7)).astype(np.float32)
    staged = StagedSource(open_rows(write_shards(tmp_path, X, "parquet")).source, place)
    some = np.arange(3, 500, 4)
    chosen = staged.labelled(place.put(np.arange(500))).select(some)
    np.testing.assert_array_equal(to_host(chosen.gather()), X[some])
    np.testing.assert_array_equal(to_host(chosen.whole().labels), some)


def test_documents_too_large_to_hold_are_left_unread(tmp_path, streaming, monkeypatch):
    made = pcabench.synthetic(3000, 4)
    columns = {"text": [f"{row:4000} words" for row in range(3000)], "embedding": list(made.X)}
    pq.write_table(pa.table({**columns, "label": made.y}), tmp_path / "a.parquet")
    assert len(pcabench.load(tmp_path).texts) == 3000
    monkeypatch.setattr("pcabench.runtime.budget.available_bytes", lambda: 10**8)
    data = pcabench.load(tmp_path)
    assert data.texts is None
    assert 'ignored "text"' in data.notes[0]
    np.testing.assert_array_equal(data.y, made.y)
    with pytest.raises(pcabench.InputError, match='"text" takes 12 MB'):
        pcabench.load(tmp_path, texts="text")
