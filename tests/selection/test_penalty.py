import numpy as np
import pytest

import pcabench
from pcabench.selection.folds import Fold
from pcabench.selection.penalty import PenaltyGrid


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("redundant", [False, True])
def test_C_rises_for_a_faint_axis_only_if_it_adds_information(monkeypatch, classes, redundant):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=1500)
    X = rng.standard_normal((1500, 12))
    X[:, :classes] += 8 * redundant * np.eye(classes)[y]
    # The square is no mix of the other columns, so it stays an axis of its own.
    X[:, -1] = 1e-4 * (X[:, 0] ** 2 / 30 if redundant else y + 0.2 * X[:, -1])
    tried, train = set(), Fold._train
    monkeypatch.setattr(Fold, "_train", lambda *a: tried.add(a[2]) or train(*a))
    found = pcabench.sweep(X, y, components=[12])
    assert found.table.accuracy.iloc[-1] > 0.9
    assert (max(tried) < 1e3) == redundant


@pytest.mark.parametrize("deviations", [[30], [1e3], [1e9], [1e2, 1e4, 1e6], [1e3] * 25])
def test_large_useless_columns_do_not_end_the_search(deviations):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 60))
    y = X.sum(axis=1) + rng.logistic(size=400) > 3  # no axis tells much by itself
    X = np.column_stack([X, rng.standard_normal((400, len(deviations))) * deviations])
    searched, fixed = (pcabench.sweep(X, y, components=X.shape[1], C=C) for C in ("auto", 1))
    assert searched.table.accuracy.iloc[-1] > fixed.table.accuracy.iloc[-1] - 0.02 > 0.8


def test_few_real_rows_beside_a_large_useless_column(real_data):
    data = pcabench.load(real_data / "phrasebank/bert.npy", real_data / "phrasebank/labels.txt")
    X, y = data.X[::10], data.y[::10]
    X = np.column_stack([X, np.random.default_rng(0).normal(0, 1000, len(X))]).astype(np.float32)
    searched, fixed = (pcabench.sweep(X, y, components=64, C=C).table for C in ("auto", 1))
    assert (searched.macro_f1 >= fixed.macro_f1 - 0.02).all()
    assert searched.accuracy.iloc[-1] > 0.68


@pytest.mark.parametrize("peak", [-2.5, 0.5, 4])
def test_the_search_walks_to_a_single_peak_and_tries_nothing_twice(peak):
    X, tried = np.random.default_rng(0).standard_normal((200, 5)), []
    grid = PenaltyGrid.of_rows(X, X[:, 0] > 0)
    assert grid.search(5, lambda step: tried.append(step) or (-abs(step - peak),)) == peak
    assert len(tried) == len(set(tried))
