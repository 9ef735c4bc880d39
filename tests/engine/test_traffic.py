"""What crosses between the host and a device in one fit."""

import pytest

from pcabench.data.sources.base import ArraySource
from pcabench.engine.logistic.fit import fit_logistic
from pcabench.engine.logistic.objective import Objective
from pcabench.engine.pca.decompose import decompose
from pcabench.engine.project import project
from tests.engine.blocks import Blocks
from tests.problems import labels_for, vectors
from tests.traffic import counting, strict_place


@pytest.mark.parametrize(("rows", "blocks"), [(900, 1), (9000, 30)])
@pytest.mark.parametrize("k", [5, 200])
def test_a_tall_fit_waits_three_times_and_a_projection_once(rows, blocks, k):
    source = Blocks(strict_place(), vectors(rows, 300), list(range(0, rows, rows // blocks)))
    with counting() as traffic:
        fitted = decompose(source, k)
    assert (traffic.uploads, traffic.waits) == ([], 3)
    assert sum(traffic.downloads) < 8 * 301 * (k + 3)
    with counting() as traffic:
        project(source, fitted)
    assert traffic.waits == 1
    assert sum(traffic.uploads) <= 4 * 301 * (k + 1)


def test_a_wide_fit_waits_five_times():
    source = ArraySource(strict_place().put(vectors(150, 400)))
    with counting() as traffic:
        decompose(source, 20)
    assert traffic.waits == 5


@pytest.mark.parametrize(("rows", "dims", "classes"), [(40_000, 64, 3), (3000, 200, 20)])
def test_an_evaluation_is_one_upload_and_one_wait(monkeypatch, rows, dims, classes):
    place, X, evaluate, calls = (
        strict_place(),
        vectors(rows, dims, mean=0.3),
        Objective.__call__,
        [],
    )
    monkeypatch.setattr(Objective, "__call__", lambda *given: calls.append(1) or evaluate(*given))
    source, beyond = ArraySource(place.put(X), place.put(labels_for(X, classes))), []
    for most in (1, 3):
        calls.clear()
        with counting() as traffic:
            model = fit_logistic(source, classes, 1.0, tol=1e-6, most_iterations=most)
        assert model.iterations == most
        beyond.append([len(traffic.uploads) - len(calls), traffic.waits - len(calls)])
    assert beyond[0] == beyond[1]
    assert max(beyond[0]) <= 12  # for setting up
