import numpy as np
import pytest

import pcabench
from pcabench.io.load import read_blocks
from tests.io.forms import FORMS, listed, refusal, sample

X, Y = sample(36)


@pytest.fixture
def shards(tmp_path):
    return FORMS["npy-shards"](tmp_path, X, Y)[0]


def test_patterns_put_shard_2_before_shard_10(shards):
    data = pcabench.load(shards / "emb_*.npy", shards / "labels_*.npy")
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()
    assert "(12 files, emb_0.npy to emb_11.npy)" in data.notes[0]
    assert str(shards) not in data.name + "".join(data.notes)


def test_shards_whose_label_counts_only_add_up_are_refused(shards):
    np.save(shards / "labels_2.npy", Y[:4])
    np.save(shards / "labels_3.npy", Y[:2])
    assert "labels_2.npy has 4 labels, but emb_2.npy has 3 vectors" in refusal(shards)


def test_a_faulty_shard_is_named(shards):
    np.save(shards / "emb_5.npy", np.where([[0], [1], [0]], np.inf, X[:3]))
    assert "counted from 0: 1 of emb_5.npy." in refusal(shards)
    np.save(shards / "emb_5.npy", X[:3, :4])
    assert "emb_5.npy has 4 values a row, but the rows before it have 5" in refusal(shards)
    with pytest.raises(pcabench.InputError, match=r"emb_5\.npy has 4 values a row"):
        list(read_blocks(shards))


def test_different_sets_in_one_folder_are_not_joined(tmp_path):
    assert "holds no file" in refusal(tmp_path)
    assert "is not there" in refusal(tmp_path / "*.npy")
    for name in ("bert.npy", "minilm.npy"):
        np.save(tmp_path / name, X)
    assert 'not shards of one set: "bert.npy", "minilm.npy"' in refusal(tmp_path)


def test_a_missing_shard_is_pointed_out(shards, tmp_path):
    assert "missing" not in "".join(pcabench.load(shards).notes)
    (shards / "emb_4.npy").unlink()
    assert 'named "emb_..." seem to be missing' in pcabench.load(shards / "emb_*").notes[1]
    for number in range(2):
        np.save(tmp_path / f"part-{number}-of-3.npy", X)
    assert "seem to be missing" in pcabench.load(tmp_path / "part-*").notes[1]


def test_names_give_the_split(tmp_path):
    parts = {"train": slice(20), "val": slice(20, 26), "test": slice(26, 36)}
    arrays = {
        f"{k}_{name}": v[rows] for name, rows in parts.items() for k, v in (("X", X), ("y", Y))
    }
    np.savez(tmp_path / "all.npz", **dict(sorted(arrays.items())))
    for folder in ("arrays", "hub/data"):
        (tmp_path / folder).mkdir(parents=True)
    for name, array in arrays.items():
        np.save(tmp_path / "arrays" / name, array)
    for name, rows in parts.items():
        listed(X[rows], Y[rows]).to_parquet(tmp_path / f"hub/data/{name}-00000-of-00001.parquet")
    for path in ("all.npz", "arrays", "hub"):
        data = pcabench.load(tmp_path / path)
        np.testing.assert_array_equal(data.X, X)
        assert data.y.tolist() == Y.tolist()
        assert data.split.tolist() == ["train"] * 20 + ["validation"] * 6 + ["test"] * 10


def test_partition_folders_give_their_column(tmp_path):
    listed(X, Y).to_parquet(tmp_path / "set", partition_cols=["label"])
    data, order = pcabench.load(tmp_path / "set"), np.lexsort([np.char.lower(Y)])
    np.testing.assert_array_equal(data.X, X[order])
    assert data.y.tolist() == Y[order].tolist()


def test_an_empty_shard_is_passed_over_and_a_missing_column_is_not(tmp_path):
    for number, rows in enumerate((slice(0), slice(20), slice(20, 36))):
        listed(X, Y)[rows].to_parquet(tmp_path / f"part-{number}.parquet")
    np.testing.assert_array_equal(pcabench.load(tmp_path).X, X)
    listed(X, Y)[["embedding"]].to_parquet(tmp_path / "part-3.parquet")
    assert 'part-3.parquet lacks "label"' in refusal(tmp_path)


def test_a_name_with_brackets_is_a_file_before_it_is_a_pattern(tmp_path):
    np.save(tmp_path / "a[1].npy", X)
    np.save(tmp_path / "a1.npy", X[:2])
    assert len(pcabench.load(tmp_path / "a[1].npy").X) == 36
