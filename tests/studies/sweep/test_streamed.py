"""A sweep from disk, with little memory to spare, against the same sweep in memory."""

import numpy as np
import pytest

import pcabench
from pcabench.backends.engine import NumpyBackend
from pcabench.data.sources.disk import DiskSource
from tests.shards import write_shards

SETTINGS = {"components": [2, 8, 24]}


@pytest.fixture(scope="module")
def made():
    return pcabench.synthetic(30_000, 32)


@pytest.fixture(scope="module")
def expected(made):
    return pcabench.sweep(made.X, made.y, **SETTINGS)


def spare(monkeypatch, count):
    monkeypatch.setattr(NumpyBackend, "spare_bytes", lambda self: count)


@pytest.mark.parametrize(("form", "room"), [("npy", 0), ("parquet", 10**6), ("npy", 10**9)])
def test_the_budget_changes_no_finding(
    form, room, made, expected, tmp_path, streaming, monkeypatch
):
    spare(monkeypatch, room)
    found = pcabench.sweep(write_shards(tmp_path, made.X, form, made.y), **SETTINGS)
    assert (found.verdict, found.k) == (expected.verdict, expected.k)
    for column, within in {"variance": 1e-5, "rmse": 1e-5, "accuracy": 3e-3}.items():
        np.testing.assert_allclose(found.table[column], expected.table[column], atol=within)
    np.testing.assert_allclose(found.table.train_accuracy, expected.table.train_accuracy, atol=3e-3)
    tests = found.record.test, expected.record.test
    assert tests[0].full.accuracy.value == pytest.approx(tests[1].full.accuracy.value, abs=3e-3)
    assert np.mean(found.model.predict(made.X) == expected.model.predict(made.X)) > 0.99


def test_more_component_counts_take_hardly_more_passes(made, tmp_path, streaming, monkeypatch):
    spare(monkeypatch, 0)
    monkeypatch.setattr("pcabench.engine.heuristics.MOST_HELD", 2**19)
    folder, scan, rows_read = write_shards(tmp_path, made.X, "npy", made.y), DiskSource.scan, []

    def counted(self, *arguments):
        rows_read[-1] += self.shape[0] * (self.shape[0] > 15_000)
        return scan(self, *arguments)

    monkeypatch.setattr(DiskSource, "scan", counted)
    for components in ([16], list(range(8, 28, 4))):
        rows_read.append(0)
        pcabench.sweep(folder, components=components, C=1.0)
    assert 0 < rows_read[1] < 1.6 * rows_read[0]


def test_neighbours_and_timings_come_from_samples(made, tmp_path, streaming, monkeypatch):
    expected = pcabench.sweep(made.X[:3000], components=[4, 16])
    assert expected.timings.rows == 2400
    spare(monkeypatch, 0)
    monkeypatch.setattr("pcabench.studies.sweep.timing.spare_bytes", lambda: 300_000)
    found = pcabench.sweep(write_shards(tmp_path, made.X[:3000], "parquet"), components=[4, 16])
    np.testing.assert_allclose(found.table.recall, expected.table.recall, atol=1e-3)
    assert found.timings.rows == 500


def test_a_library_that_cannot_stream_is_refused_before_it_reads(tmp_path, streaming, monkeypatch):
    data = pcabench.load(write_shards(tmp_path, pcabench.synthetic(60_000, 64).X, "npy"))
    monkeypatch.setattr("pcabench.runtime.budget.available_bytes", lambda: 10**7)
    with pytest.raises(pcabench.InputError, match=r"with sklearn needs 20 MB .* stream them"):
        pcabench.sweep(data, backend="sklearn")
