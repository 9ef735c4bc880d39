"""A source on a cluster does what NumPy's indexing and sums do."""

import gc
import time

import numpy as np
import pytest
from scipy.sparse import csr_array

from pcabench.errors import InputError, UnsupportedError
from pcabench.io.load import open_rows
from tests.backends.conformance import Conformance
from tests.problems import vectors

X = vectors(6000, 12)


class TestOnTwoWorkers(Conformance):
    pass


def unknown_sizes(da):
    padded = da.from_array(np.insert(X, 700, np.full((900, 12), np.nan), axis=0), (400, 5))
    return padded[~da.isnan(padded[:, 0])]


FORMS = {
    "array": lambda da, shards: X,
    "npy": lambda da, shards: open_rows(shards(X)).source,
    "parquet": lambda da, shards: open_rows(shards(X, "parquet")).source,
    "many chunks": lambda da, shards: da.from_array(X, (97, 12)),
    "chunks of columns": lambda da, shards: da.from_array(X, (2500, 5)),
    "empty chunks": lambda da, shards: da.from_array(X, ((0, 3000, 0, 2999, 1, 0), 12)),
    "unknown sizes": lambda da, shards: unknown_sizes(da),
}


@pytest.mark.parametrize(
    ("form", "room"),
    [*((form, 0) for form in FORMS), *((f, 10**9) for f in ("array", "npy", "empty chunks"))],
)
def test_views_pair_each_row_with_its_own_label(backend, da, shards, form, room, monkeypatch):
    monkeypatch.setattr(backend, "has_room", lambda source: bool(room))
    rng = np.random.default_rng(room)
    labels, weights = rng.integers(0, 300, len(X)), rng.random(len(X))
    first = np.flatnonzero(rng.random(len(X)) < 0.7)
    second = np.arange(len(first))[1000:]
    source = backend.upload(FORMS[form](da, shards))
    assert (source.shape, source.dtype, source.remote) == (X.shape, X.dtype, True)
    view = source.labelled(labels, weights).select(first)
    view = view.derive(lambda rows: rows[:, :3] * 2, 3, X.dtype).select(second)
    view, rows = backend.keep(view) if room else view, first[second]

    whole = view.whole()
    np.testing.assert_array_equal(whole.X, X[rows, :3] * 2)
    np.testing.assert_array_equal(whole.labels, labels[rows])
    np.testing.assert_array_equal(whole.weights, weights[rows])
    [total] = view.sum(lambda b: ((b.start + np.arange(len(b.X))) * b.labels @ b.X,), 500)
    np.testing.assert_allclose(total, np.arange(len(rows)) * labels[rows] @ whole.X, rtol=1e-6)
    np.testing.assert_array_equal(source.select(np.array([5999])).gather(), X[-1:])


def test_many_pieces_are_added_on_the_workers(backend, shards, monkeypatch):
    monkeypatch.setattr("pcabench.data.sources.cluster.partition._MAX_BYTES", 1000)
    source = backend.upload(open_rows(shards(X)).source)
    assert len(list(source.map(lambda block: None))) > 16
    [total] = source.sum(lambda block: (block.X.sum(axis=0, dtype=float),))
    np.testing.assert_allclose(total, X.sum(axis=0, dtype=float), rtol=1e-12)
    starts = source.reduce(lambda block: [block.start], lambda parts: [a for p in parts for a in p])
    assert sorted(starts) == list(source.map(lambda block: block.start))


def test_a_chunk_that_has_travelled_gives_the_same_bits(backend, da, client):
    from dask import delayed

    sent = delayed(client.scatter(X, hash=False))
    travelled = backend.upload(da.from_delayed(sent, X.shape, X.dtype))
    assert all(travelled.map(lambda block: block.X.flags.aligned))
    fits = [backend.fit_pca(rows, 3, {}) for rows in (travelled, backend.upload(da.from_array(X)))]
    np.testing.assert_array_equal(fits[0].axes, fits[1].axes)


def test_a_persisted_array_is_read_where_it_lies(backend, da, client):
    made = client.persist(da.from_array(X, (3000, 12)) + 1)
    source = backend.upload(made)
    np.testing.assert_array_equal(backend.download(source), X + 1)
    held = {key for keys in client.has_what().values() for key in keys}
    assert not [key for key in held if "kept" in str(key)]


def test_the_workers_let_go_of_what_is_dropped(backend, client):
    def held():
        return sum(map(len, client.has_what().values()))

    source = backend.keep(backend.upload(X).derive(np.negative, 12, X.dtype))
    source = source.labelled(np.zeros(len(X), int))
    source.sum(lambda block: (block.labels.sum(),))
    assert held()
    del source
    gc.collect()
    for _ in range(200):
        if not held():
            break
        time.sleep(0.05)
    assert not held()


def test_a_chunk_that_is_not_as_promised_is_refused(backend, da):
    lying = da.from_array(X, (3000, 12)).map_blocks(lambda chunk: chunk[1:], meta=X[:0])
    with pytest.raises(InputError, match=r"\(2999, 12\), where the array says \(3000, 12\)"):
        backend.upload(lying)


def test_what_is_no_dense_matrix_is_refused(backend, da):
    for bad in (da.zeros(5), da.zeros((0, 3)), da.zeros((5, 3), dtype=complex)):
        with pytest.raises(InputError, match="real, non-empty matrix"):
            backend.upload(bad)
    for bad in (csr_array(X), da.ma.masked_less(da.from_array(X), 0)):
        with pytest.raises(UnsupportedError, match="dense"):
            backend.upload(bad)


def test_a_worker_must_see_the_clients_files(backend, shards):
    folder = shards(X)
    source = backend.upload(open_rows(folder).source)
    np.save(folder / "part-0.npy", X)
    with pytest.raises(InputError, match=r"has another file at .*part-0\.npy"):
        backend.fit_pca(source, 2, {})
    (folder / "part-0.npy").unlink()
    with pytest.raises(InputError, match=r"has no file at .*part-0\.npy.*same paths"):
        backend.fit_pca(source, 2, {})
