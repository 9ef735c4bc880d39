import numpy as np
import pytest

import pcabench
from tests.problems import labels_for, vectors


@pytest.mark.parametrize(
    "names",
    [[False, True], np.uint64([1, 4, 9]), np.int8([0, 1, 2]), [-1, 1], [3, 10**12], ["b", "a"]],
    ids=str,
)
def test_labels_come_back_as_they_were_given(names):
    X, names = vectors(200, 5), np.asarray(names)
    codes = labels_for(X, len(names))
    model = pcabench.LogisticRegression().fit(X, names[codes])
    np.testing.assert_array_equal(model.classes_, np.unique(names), strict=True)
    expected = names[
        pcabench.LogisticRegression().fit(X, codes.astype(float)).predict(X).astype(int)
    ]
    np.testing.assert_array_equal(model.predict(X), expected, strict=True)
