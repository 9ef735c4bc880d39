"""The views that need no classifier."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

from pcabench.studies.inspect.clusters import clusters
from pcabench.studies.inspect.extremes import components
from pcabench.studies.inspect.maps import maps
from pcabench.studies.inspect.shape import kurtosis, reconstruction
from tests.problems import vectors
from tests.studies.inspect.spaces import blobs, graded, space_of, without


def maps_of(space, *absent):
    with without(*absent):
        return maps(space, {}, lambda _: None)


@pytest.mark.parametrize(("rows", "dims"), [(400, 20), (30, 50)])
def test_reconstruction_errors_are_those_of_held_out_rows_in_their_own_units(rows, dims):
    X = 1000 * vectors(rows, dims, dtype=np.float64)
    space = space_of(X, k=5)
    peer, held = PCA(5).fit(X[space.training]), X[space.held_out]
    squares = (held - peer.inverse_transform(peer.transform(held))) ** 2
    found = reconstruction(space)
    assert found.rmse == pytest.approx(np.sqrt(squares.mean()))
    assert found.by_row == pytest.approx(np.sqrt(squares.mean(axis=1)))
    assert found.curve[0] == pytest.approx(np.sqrt(np.mean((held - peer.mean_) ** 2)))
    assert found.worst[0].row == space.held_out[squares.sum(axis=1).argmax()]


def test_ica_recovers_the_kurtosis_of_mixed_sources():
    rng = np.random.default_rng(0)
    sources = np.column_stack(
        [rng.laplace(size=20_000), rng.uniform(-2, 2, 20_000), rng.standard_normal(20_000)]
    )
    X = sources @ rng.standard_normal((3, 3))
    space = space_of(X, k=3)
    found, held = kurtosis(space), space.held_out
    assert found.independent == pytest.approx(stats.kurtosis(sources[held]), abs=0.05)
    scores = PCA().fit(X[space.training]).transform(X[held])
    assert found.principal == pytest.approx(stats.kurtosis(scores))
    assert all(abs(sources[example.row, 0]) > 6 for example in found.extremes[0])


def test_ica_is_not_credited_with_what_it_finds_in_gaussian_training_rows():
    found = kurtosis(space_of(graded(1000, 20), k=20))
    assert np.abs(found.independent).mean() < found.noise / 1.5


def test_neighbours_are_counted_as_a_plain_search_counts_them():
    X, y = vectors(300, 12, dtype=np.float64), np.arange(300) % 3
    space = space_of(X, y, k=4)
    found = maps_of(space, "umap")
    rows, held = np.array(found.rows), found.held_out
    assert set(rows[:held]) == set(space.held_out)
    scores = PCA(4).fit(X[space.training]).transform(X[rows])
    before, after = (
        NearestNeighbors(n_neighbors=10).fit(points).kneighbors()[1][:held]
        for points in (X[rows], scores)
    )
    kept = np.mean([np.isin(new, old) for old, new in zip(before, after, strict=True)])
    assert found.reduced.kept == pytest.approx(kept)
    assert found.reduced.same_label == pytest.approx(np.mean(y[rows][:held] == y[rows][after].T))
    assert (found.chance.kept, found.chance.same_label) == pytest.approx((10 / 299, 99 / 299))
    assert np.array(found.drawn["3-D"].points) == pytest.approx(scores[:, :3])


def check_that_it_parts_two_sheets(name):
    X, y = np.random.default_rng(0).uniform(-1, 1, (160, 3)) * [1.2, 1.1, 0.02], np.arange(160) % 2
    X[:, 2] += y  # the first two components see them from above
    drawn = maps_of(space_of(X, y, k=3), *["umap"] * (name != "UMAP")).drawn
    assert drawn["2-D"].neighbourhood.same_label < 0.6
    assert drawn[name].neighbourhood.same_label > 0.95


def test_tsne_parts_the_classes_that_the_scatter_mixes():
    check_that_it_parts_two_sheets("t-SNE")


@pytest.mark.skipif(not find_spec("umap"), reason="umap-learn is not installed")
def test_so_does_umap():
    """Interpreted, since its first import in an environment compiles for most of a minute."""
    script = f"""
import functools, umap
from {__name__} import check_that_it_parts_two_sheets
umap.UMAP = functools.partial(umap.UMAP, n_epochs=30)
check_that_it_parts_two_sheets("UMAP")
"""
    settings = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)


@pytest.mark.parametrize("scale", [1, 1e-12])
def test_both_methods_recover_separate_clusters(scale):
    X, y = blobs(500, 5)
    space = space_of(scale * X, y, k=4)
    found, held = clusters(space), space.held_out
    for method in (found.kmeans, found.dbscan, found.as_classes, found.as_classes_original):
        assert method.clusters == 5
        assert min(method.adjusted_rand, method.adjusted_mutual_information) > 0.97
    assert found.kmeans.silhouette == pytest.approx(silhouette_score(space.points[held], y[held]))
    assert [cluster.purity for cluster in found.kmeans.largest] == [1] * 5
    assert 1 < found.radius / scale < 5


def test_dbscan_follows_a_shape_that_kmeans_cuts_and_leaves_a_stray_row_out():
    rng = np.random.default_rng(0)
    y, along = np.arange(1000) % 2, rng.uniform(-2, 2, 1000)
    X = np.column_stack([along, 2 * y + 0.03 * rng.standard_normal(1000)])
    X[-1] = 0, 9
    found = clusters(space_of(X, y, k=2, split=["train"] * 800 + ["test"] * 200))
    assert found.dbscan.clusters == 2
    assert found.dbscan.on_map[199] == 0
    assert found.dbscan.adjusted_rand > 0.95 > 0.6 > found.kmeans.adjusted_rand


def test_clusters_do_not_agree_with_labels_that_are_unrelated():
    found = clusters(space_of(blobs(600, 4)[0], np.arange(600) // 4 % 3, k=4))
    assert found.kmeans.clusters == 4
    assert abs(found.kmeans.adjusted_mutual_information) < 0.05


def test_the_ends_of_a_component_show_what_was_planted_on_it():
    X = graded(600, 6)
    X[:3, 0], X[3:6, 0] = (-7, -6, -5), (7, 6, 5)
    X[6] = X[3]  # a copy, which is not worth quoting twice
    texts = [f"{row} {'word ' * int(20 + 5 * X[row, 2])}" for row in range(600)]
    y = np.where(X[:, 1] > 0, "up", "down")
    first, second, third, *_, last = components(space_of(X, y, k=6, texts=texts), [5])
    assert [example.row for example in first.low.examples] == [0, 1, 2]
    assert [example.row for example in first.high.examples] == [3, 4, 5]
    assert first.high.examples[0].text == texts[3].strip()
    assert (second.low.label, second.high.label, second.high.columns[0]) == ("down", "up", "1")
    assert second.between_classes == pytest.approx(2 / np.pi, abs=0.08)
    assert third.length_correlation > 0.95 > 0.3 > abs(second.length_correlation)
    assert last.number == 6
