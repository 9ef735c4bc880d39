import numpy as np
import pytest

from pcabench import PCA, InputError, synthetic


def test_a_larger_set_begins_with_a_smaller_one():
    small, large = synthetic(100, 16), synthetic(5000, 16)
    np.testing.assert_array_equal(large.X[:100], small.X)
    np.testing.assert_array_equal(large.y[:100], small.y)
    assert not np.array_equal(synthetic(100, 16, seed=1).X, small.X)


def test_the_generator_changes_only_with_its_version():
    data = synthetic(3000, 8)
    assert data.recipe["generator"] == 1
    np.testing.assert_allclose(data.X[2999, :2], [-1.7557, 0.8603], atol=1e-4)
    assert np.bincount(data.y).tolist() == [1803, 1084, 113]


def test_it_resembles_bert(real_data):
    real, made = np.load(real_data / "phrasebank/bert.npy"), synthetic(4846).X
    kept = [np.cumsum(PCA().fit(X).explained_variance_ratio_) for X in (real, made)]
    assert np.abs(kept[0] - kept[1]).max() < 0.03
    lengths = [np.linalg.norm(X.mean(axis=0)) for X in (real, made)]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.1)


@pytest.mark.parametrize("arguments", [{"rows": 0}, {"classes": 1}, {"dtype": "int8"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        synthetic(**arguments)


def test_pieces_make_up_the_whole():
    whole, piece = synthetic(5000, 8), synthetic(3000, 8, skip=2000)
    np.testing.assert_array_equal(piece.X, whole.X[2000:])
    np.testing.assert_array_equal(piece.y, whole.y[2000:])
    assert piece.identity().fingerprint != synthetic(3000, 8).identity().fingerprint
