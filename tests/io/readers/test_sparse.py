"""libsvm and Matrix Market."""

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import pcabench
from tests.io.forms import refusal, sample, written

X, Y = sample(labels=(-1, 1))
X[X < 0] = 0


@pytest.mark.parametrize("name", ["a.svm", "a.txt", "a9a"])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_writes_it(name, zero_based, tmp_path):
    dump_svmlight_file(X, Y, str(tmp_path / name), zero_based=zero_based, comment="by me")
    data = pcabench.load(tmp_path / name)
    np.testing.assert_array_equal(data.X.toarray(), X, strict=True)
    assert data.y.tolist() == Y.tolist()
    assert f"indices from {1 - zero_based}" in data.notes[0]


def test_libsvm_files_of_one_set_agree_on_their_columns(tmp_path):
    written(tmp_path / "train.svm", "1 0:0.5 3:2\n0 1:1\n")
    written(tmp_path / "test.svm", "1 qid:4 1:7\n0\n")
    data = pcabench.load(tmp_path)
    assert data.X.toarray().tolist() == [[0.5, 0, 0, 2], [0, 1, 0, 0], [0, 7, 0, 0], [0, 0, 0, 0]]
    assert data.split.tolist() == ["train", "train", "test", "test"]


BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1:0.5\n0 2:1\n1 1:0.5 2\n0 1:3\n", "line 3 is not a label and then index:value"),
        ("1 1:0.5\n0 2:1\n1,2 1:0.5 2:x\n0 1:3\n", "line 3 is not"),
        ("1 1:0.5\n0 2000000000:1\n", "the limit is 100,000,000"),
        (BANNER + "2 2 3\n1 1 0.5\n2 2 1\n", "cut off"),
        (BANNER + "2 2 1\n3 1 0.5\n", "damaged"),
        (BANNER + "2 2 99999999999\n1 1 0.5\n", "announces 2 x 2 with 99,999,999,999"),
        (BANNER + "99999999999 2 1\n1 1 0.5\n", "announces 99,999,999,999 x 2"),
        (BANNER.replace("real", "complex") + "2 2 1\n1 1 0.5 1\n", "real numbers"),
    ],
)
def test_faults_are_named(text, cause, tmp_path):
    assert cause in refusal(written(tmp_path / "a.txt", text))
