"""Fits on a cluster: the answer of one process, with no row on the client, whatever worker dies."""

import os
import signal

import numpy as np
import pytest

from pcabench.backends import Training
from pcabench.backends.registry import get_backend
from pcabench.engine import heuristics
from pcabench.engine.ops.blas import int8
from pcabench.errors import NotFiniteError, UnavailableError
from pcabench.io.load import open_rows
from tests.backends.cluster.traffic import rows_within
from tests.problems import exact_variances, gap, labels_for, shortfall, vectors

X = vectors(12_000, 24)
Y = labels_for(X, 3)


def pipeline(backend, rows):
    placed = backend.upload(rows)
    fitted = backend.fit_pca(placed, 8, {})
    scores = backend.project(placed, fitted, {})
    model = backend.fit_logistic(scores, Training(Y, 3, 1.0), {"tol": 1e-6})
    return fitted, model, backend.download(backend.predict(scores, model, {}))


def assert_as_in_one_process(fitted, model, y_pred):
    alone, their_model, their_pred = pipeline(get_backend("numpy"), X)
    np.testing.assert_allclose(fitted.axes, alone.axes, atol=1e-4)
    np.testing.assert_allclose(fitted.variances, alone.variances, rtol=1e-5)
    np.testing.assert_allclose(model.coef, their_model.coef, atol=0.02)
    assert np.mean(y_pred == their_pred) > 0.999
    scores = (X - fitted.mean) @ fitted.axes.T
    assert gap(scores, Y, model.coef, model.intercept, 1.0) < 1e-5


def test_scores_that_do_not_fit_are_computed_on_each_pass(backend, shards, monkeypatch):
    monkeypatch.setattr(backend, "has_room", lambda source: False)
    monkeypatch.setattr(backend, "keep", None)
    assert_as_in_one_process(*pipeline(backend, open_rows(shards(X, "parquet")).source))


def test_pca_reads_each_chunk_once_and_follows_a_drifting_mean(backend, da, monkeypatch, tmp_path):
    def noted(chunk):
        with (tmp_path / "reads").open("a") as file:
            file.write(".")
        return chunk

    drifting = X + np.linspace(1000, 1004, len(X), dtype=np.float32)[:, None]
    lazy = da.from_array(drifting, (1000, 24)).map_blocks(noted, meta=X[:0])
    monkeypatch.setattr(backend, "has_room", lambda source: False)
    fitted = backend.fit_pca(backend.upload(lazy), 24, {})
    assert (tmp_path / "reads").read_text() == "." * 12
    np.testing.assert_allclose(fitted.variances, exact_variances(drifting), rtol=1e-3)


def test_wide_data(backend):
    wide = vectors(40, 300)
    assert shortfall(wide, backend.fit_pca(backend.upload(wide), 5, {}).axes) < 1e-6


def test_a_value_that_is_not_finite_is_found(backend):
    bad = X.copy()
    bad[11_111, 3] = np.inf
    with pytest.raises(NotFiniteError):
        backend.fit_pca(backend.upload(bad), 2, {})


@pytest.mark.parametrize(("form", "share"), [("array", 0.8), ("files", 0.2), ("lazy", 0.6)])
def test_a_killed_worker_changes_no_bit(backend, client, da, shards, monkeypatch, form, share):
    from pcabench.data.sources.cluster.jobs import Cluster

    rows = {"array": X, "files": open_rows(shards(X)).source, "lazy": da.from_array(X, 3000)}[form]
    start, graphs, fatal = Cluster.start, [], None
    pids = set(client.run(os.getpid).values())

    def start_and_kill(self, graph, keys):
        graphs.append(keys)
        if len(graphs) != fatal:
            return start(self, graph, keys)
        # Stopped first, so that it surely dies with this pass's tasks undone.
        os.kill(min(pids), signal.SIGSTOP)
        futures = start(self, graph, keys)
        client.nthreads()
        os.kill(min(pids), signal.SIGKILL)
        return futures

    monkeypatch.setattr(Cluster, "start", start_and_kill)
    calm = pipeline(backend, rows)
    fatal = len(graphs) + max(2, int(share * len(graphs)))
    fitted, model, y_pred = pipeline(backend, rows)

    assert min(pids) not in client.run(os.getpid).values()
    np.testing.assert_array_equal(fitted.axes, calm[0].axes)
    np.testing.assert_array_equal(model.coef, calm[1].coef)
    np.testing.assert_array_equal(y_pred, calm[2])
    assert_as_in_one_process(fitted, model, y_pred)


def test_rows_that_only_the_cluster_had_are_reported_lost(backend, client, da):
    from dask import delayed

    future = client.scatter(X, hash=False)
    source = backend.upload(da.from_delayed(delayed(future), X.shape, X.dtype))
    [holder] = client.who_has([future])[future.key]
    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
    with pytest.raises(UnavailableError, match="lost rows"):
        backend.fit_pca(source, 2, {})


# Each shape leads the solver in one process to a tool that reads a sample of rows.
@pytest.mark.parametrize(("shape", "classes"), [((200_000, 32), 3), ((900, 128), 30)])
def test_no_row_passes_through_the_client(backend, shards, traffic, monkeypatch, shape, classes):
    from pcabench.data.sources.cluster.source import ClusterSource

    rows = vectors(*shape, decay=0.3)
    labels = labels_for(rows, classes, sharpness=6)
    source = backend.upload(open_rows(shards(rows)).source)
    with monkeypatch.context() as only_sums:
        only_sums.setattr(ClusterSource, "map", None)
        for tol in (1e-3, 1e-6):
            fitted = backend.fit_pca(source, 16, {"tol": tol})
        for features in (source, backend.project(source, fitted, {})):
            assert backend.fit_logistic(features, Training(labels, classes, 1.0), {}).converged

    assert rows_within(traffic["in"] + traffic["out"], rows) == 0
    if len(rows) > 10**5:  # labels went once for each of the two fits, at a byte each
        assert len(traffic["in"]) < rows.nbytes / 50
        assert len(traffic["out"]) < 2 * len(rows) + rows.nbytes / 50
    source.sample(100).gather()
    assert rows_within(traffic["in"], rows) == 100


def test_workers_with_a_device_compute_there(backend, on_device):
    kinds = set(backend.upload(X).map(lambda block: type(block.X).__module__.split(".")[0]))
    assert kinds == {"array_api_strict"}
    assert_as_in_one_process(*pipeline(backend, X))


@pytest.mark.skipif(not int8.kernel(), reason="needs the extra fast, and VNNI")
def test_workers_multiply_in_8_bits(backend, monkeypatch):
    monkeypatch.setattr(heuristics, "MIN_INT8_COLUMNS", 0)
    tall = vectors(60_000, 40, decay=0.5)
    fitted = backend.fit_pca(backend.upload(tall), 4, {})
    assert fitted.solver == "covariance_int8+eigh"
    np.testing.assert_allclose(fitted.variances, exact_variances(tall)[:4], rtol=3e-4)
