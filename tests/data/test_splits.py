import numpy as np
import pytest

from pcabench.data.dataset import Dataset
from pcabench.data.duplicates import units
from pcabench.data.splits import make_splits, nested_order, rows_to_validate
from pcabench.errors import InputError
from tests.problems import vectors


def parts_of(splits):
    return [splits.test, *(held_out for _, held_out in splits.folds)]


def test_rows_sorted_by_label_are_shuffled_and_stratified():
    y = np.repeat([0, 1, 2], [600, 300, 100])
    splits = make_splits(Dataset(vectors(1000, 4), y), 0)
    assert sorted(np.concatenate(parts_of(splits))) == list(range(1000))
    for part in parts_of(splits):
        np.testing.assert_allclose(np.bincount(y[part]) / len(part), [0.6, 0.3, 0.1], atol=0.005)
        assert np.ptp(part[y[part] == 0]) > 500
    assert len(splits.test) == 200


def test_the_seed_alone_decides():
    data = Dataset(vectors(200, 4), np.arange(200) % 2)
    first, again, other = (make_splits(data, seed).test.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", range(10))
def test_copies_and_groups_never_straddle_a_split(seed):
    rng = np.random.default_rng(seed)
    origin, groups = rng.integers(0, 400, 500), np.arange(500)
    groups[:100] //= 4
    X, y = vectors(400, 12, seed=seed)[origin], rng.integers(0, 3, 500)
    splits = make_splits(Dataset(X, y, groups=groups), seed)
    for training, held_out in [(splits.development, splits.test), *splits.folds]:
        assert len(held_out)
        assert not set(origin[training]) & set(origin[held_out])
        assert not set(groups[training]) & set(groups[held_out])


def test_a_vector_embedded_twice_and_a_repeated_text_are_copies():
    X = vectors(100, 64)
    X[1] = np.nextafter(X[0], np.inf)
    X[3] = X[2] + 0.01
    texts = np.array([f"text {n}" for n in range(100)], object)
    texts[5] = texts[4]
    unit = units(Dataset(X, texts=texts))
    assert (unit[0] == unit[1], unit[2] == unit[3], unit[4] == unit[5]) == (True, False, True)
    assert len(set(unit)) == 98


def test_the_user_s_split_is_followed_and_its_leak_is_named():
    X, split = vectors(100, 4), np.repeat(["test", "train", "validation"], [10, 70, 20])
    X[0] = X[50]
    splits = make_splits(Dataset(X, np.arange(100) % 2, split=split), 0)
    assert [part.tolist() for part in parts_of(splits)] == [list(range(10)), list(range(80, 100))]
    assert any(" 1 of the held-out rows" in note for note in splits.notes)


def test_validation_rows_come_from_the_user_s_training_rows():
    split = np.repeat(["train", "test"], [70, 30])
    splits = make_splits(Dataset(vectors(100, 4), np.arange(100) % 2, split=split), 0)
    assert sorted(np.concatenate(parts_of(splits)[1:])) == list(range(70))


@pytest.mark.parametrize(("rows", "folds"), [(30_000, 5), (60_000, 3), (130_000, 1)])
def test_folds_stop_once_there_are_enough_validation_rows(rows, folds):
    splits = make_splits(Dataset(vectors(rows, 3), np.arange(rows) % 2), 0)
    assert [len(held_out) for _, held_out in splits.folds] == [0.16 * rows] * folds


@pytest.mark.parametrize("wanted", [3_000, 30_000])
@pytest.mark.parametrize("parts", [None, ["train", "test"], ["train", "validation"]])
def test_the_rows_asked_for_give_the_validation_rows_wanted(wanted, parts):
    def made(more):
        y = np.arange(1000 + more) % 2
        grown = "validation" if parts and "validation" in parts else "train"
        split = parts and np.repeat([*parts, grown], [600, 400, more])
        data = Dataset(vectors(len(y), 3), y, split=split)
        return data, make_splits(data, 0)

    _, splits = made(round(rows_to_validate(wanted, *made(0))))
    assert sum(len(held) for _, held in splits.folds) == pytest.approx(wanted, rel=0.01)


def test_validation_rows_without_a_known_label_are_refused():
    split = np.repeat(["train", "validation"], 50)
    data = Dataset(vectors(100, 3), np.where(split == "train", np.arange(100) % 2, -1), split=split)
    with pytest.raises(InputError, match=r'50 validation rows \("-1"\)'):
        make_splits(data, 0)


def test_one_group_cannot_be_split():
    with pytest.raises(InputError, match="too few distinct rows"):
        make_splits(Dataset(vectors(50, 3), np.arange(50) % 2, groups=np.zeros(50)), 0)


def test_every_prefix_of_the_nested_order_is_stratified():
    y = np.repeat([0, 1, 2], [900, 99, 1])
    order = nested_order(y, np.random.default_rng(0))
    assert sorted(order) == list(range(1000))
    assert set(y[order[:3]]) == {0, 1, 2}
    for count in (50, 333, 800):
        assert abs(np.sum(y[order[:count]] == 1) - 0.099 * count) <= 1.5
