"""What a table's columns are taken to mean."""

import numpy as np
import pandas as pd
import pytest

import pcabench
from tests.io.forms import listed, refusal, sample, wide

X, Y = sample(40)
CODES = np.unique(Y, return_inverse=True)[1]
IDS = np.random.default_rng(0).choice(10**6, 40, replace=False)
SPLIT = ["train"] * 30 + ["test"] * 10


def test_one_line_says_what_was_taken_and_ignored():
    frame = listed(X, Y).assign(Split=SPLIT, score=0.5, text=IDS.astype(str).astype(object) + " a")
    assert pcabench.load(frame.assign(input_ids=[[1, 2]] * 40)).notes[0] == (
        'Read table: vectors from "embedding", labels from "label", split from "Split", '
        'texts from "text"; ignored "score", "input_ids".'
    )


@pytest.mark.parametrize(
    "columns",
    [(CODES, X), (X, CODES), (np.arange(40), X, CODES), (IDS, CODES, X), (X, CODES, IDS)],
)
@pytest.mark.parametrize("header", [False, True])
def test_an_unnamed_index_id_or_label_never_becomes_a_feature(columns, header, tmp_path):
    pd.DataFrame(np.column_stack(columns)).to_csv(tmp_path / "a.csv", header=header, index=False)
    data = pcabench.load(tmp_path / "a.csv")
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, CODES, strict=True)


def test_quantised_vectors_lose_their_index_and_label_too(tmp_path):
    quantised = (40 * X).astype(np.int8)
    np.savetxt(tmp_path / "a.csv", np.column_stack([np.arange(40), quantised, CODES]), "%d", ",")
    data = pcabench.load(tmp_path / "a.csv")
    np.testing.assert_array_equal(data.X, quantised)
    np.testing.assert_array_equal(data.y, CODES)


def test_dead_dimensions_at_the_edge_are_kept():
    dead = np.column_stack([np.zeros(40), X, np.zeros(40)])
    np.testing.assert_array_equal(pcabench.load(pd.DataFrame(dead)).X, dead)


def test_features_with_names_of_their_own():
    frame = pd.DataFrame(X, columns=["height", "width", "mass", "hue", "tilt"])
    data = pcabench.load(frame.assign(UserId=IDS, n=np.arange(40), species=Y))
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()
    assert '"grade", which may be labels, ids or dimensions' in refusal(frame.assign(grade=CODES))
    assert pcabench.load(frame.assign(grade=CODES), "grade").X.shape == (40, 5)
    assert pcabench.load(frame.assign(grade=CODES), vectors="height:grade").X.shape == (40, 6)


@pytest.mark.parametrize(
    ("frame", "option", "choice"),
    [
        (listed(X, Y).assign(other=list(X + 1)), "vectors", "EMBEDDING"),
        (wide(X, Y, "a_").join(pd.DataFrame(X + 1).add_prefix("b_")), "vectors", "a_*"),
        (listed(X, Y).assign(category=Y[::-1]), "labels", "label"),
        (pd.concat([listed(X, Y), pd.Series(Y[::-1], name="label")], axis=1), "labels", "label"),
    ],
)
def test_several_readings_name_the_option_that_settles_them(frame, option, choice):
    assert f"with --{option}." in refusal(frame)
    data = pcabench.load(frame, **{option: choice})
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()


def test_vectors_by_range_list_and_pattern_never_include_the_labels():
    frame = wide(X, CODES, "d")
    for choice, columns in (("d1:d3", [1, 2, 3]), ("d4,d0", [4, 0]), ("*", range(5)), ("d2", [2])):
        np.testing.assert_array_equal(pcabench.load(frame, vectors=choice).X, X[:, columns])
    assert pcabench.load(frame, "label", vectors="d0:label").X.shape == (40, 5)
    assert pcabench.load(frame, vectors="d0:label").X.shape == (40, 5)
    assert 'no column "emb"' in refusal(frame, vectors="emb")
    assert 'among the columns "d0"' in refusal(frame, "kind")


def test_metadata_is_not_taken_for_labels_unless_nothing_else_could_be():
    frame = listed(X, Y).rename(columns={"label": "animal"})
    assert pcabench.load(frame.assign(model="minilm", score=X[:, 0])).y.tolist() == Y.tolist()
    unsure = pcabench.load(frame.assign(source=Y[::-1]))
    assert unsure.y is None
    assert 'no labels; ignored "animal", "source"' in unsure.notes[0]


def test_columns_that_only_mention_a_split_do_not_make_one():
    data = pcabench.load(wide(X, Y).assign(train_loss=0.5, test_loss=0.25))
    assert (data.X.shape, data.split) == ((40, 5), None)


def test_none_switches_a_role_off():
    frame = listed(X, IDS).assign(split=CODES, group=CODES)
    assert "--split none" in refusal(frame, "none")
    data = pcabench.load(frame, "none", split="none")
    assert (data.y, data.split, data.groups.tolist()) == (None, None, CODES.tolist())


def test_a_split_is_recognised_by_its_values_in_any_spelling():
    data = pcabench.load(listed(X, Y).assign(part=[" Train", "dev", "TEST", "training"] * 10))
    assert data.split[:4].tolist() == ["train", "validation", "test", "train"]


def test_texts_with_gaps_are_passed_over_beside_vectors():
    assert pcabench.load(listed(X, Y).assign(text=["some words", None] * 20)).texts is None
