import numpy as np
import pytest

import pcabench
from pcabench.studies.folds import Fold


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("redundant", [False, True])
def test_a_muted_axis_is_freed_only_if_it_tells_something_new(monkeypatch, classes, redundant):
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
