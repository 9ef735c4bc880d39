"""Labels and the other columns, from files of their own."""

import json

import numpy as np
import pandas as pd
import pytest

import pcabench
from tests.io.forms import listed, refusal, sample, written

X, Y = sample(labels=("label", "NA", "007", "a, b"))
CODES = np.arange(24) % 12
LINES = "".join(f"{label}\n" for label in Y)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("y.txt", LINES, Y),
        ("y", "\ufeff" + LINES.replace("\n", " \r\n\r\n"), Y),
        ("y.txt", "Sentiment\n" + LINES, Y),
        ("y.txt", "animal\n" + LINES, Y),
        ("y.txt", "My labels\n\nclass\n" + LINES, Y),
        ("y.txt", "".join(f"{n}\t{label}\n" for n, label in enumerate(Y)), Y),
        ("y.csv", pd.Series(Y).to_csv(), Y),
        ("y.csv", pd.Series(Y).to_csv(index=False), Y),
        ("y.csv", pd.Series(Y).to_csv(header=False), Y),
        ("y.csv", pd.Series(Y, name="animal").to_csv(index=False), Y),
        ("y.csv", pd.DataFrame({"text": "t", "n": 0.5, "Category": Y}).to_csv(sep=";"), Y),
        ("y.csv", pd.Series(CODES).to_csv(), CODES),
        ("y.csv", pd.Series(CODES).to_csv(index=False), CODES),
        ("y.csv", pd.Series(CODES, dtype=float).to_csv(index=False, header=False), CODES),
        ("y.txt", "".join(f"{code:.18e}\n" for code in CODES), CODES),
        ("y.txt", "1.1\n1.10\n" * 12, ["1.1", "1.10"] * 12),
        ("y.txt", "7\n007\n" * 12, ["7", "007"] * 12),
        (
            "y.txt",
            "caf\xe9 noir\ncafe\u0301\xa0noir\nthé\n" * 8,
            ["café noir", "café noir", "thé"] * 8,
        ),
        ("y.txt", "[red]\n{a}\n" * 12, ["[red]", "{a}"] * 12),
        ("y.txt", "✅\n=1+1\n" * 12, ["✅", "=1+1"] * 12),
        ("y.json", json.dumps(Y.tolist()), Y),
        ("y.json", pd.Series(CODES).to_json(), CODES),
    ],
    ids=lambda value: repr(value[:20]) if isinstance(value, str) else "",
)
def test_a_label_file_with_or_without_a_header(name, text, expected, tmp_path):
    assert (
        pcabench.load(X, written(tmp_path / name, text)).y.tolist() == np.array(expected).tolist()
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("y.txt", "a\nb\n" * 11, "y.txt has 22 labels, but there are 24 vectors"),
        ("y.txt", "a\nb\n" * 12 + "a\n", "y.txt has 25 labels"),
        ("y.csv", "a\nb\n" * 12 + "a\n", "y.csv has 25 labels"),
        ("y.txt", "target\n" + "a\nb\n" * 11 + "a\n", "y.txt has 23 labels"),
        ("y.csv", "grade\n" + "0\n1\n" * 11 + "0\n", "y.csv has 23 labels"),
        ("y.csv", "n,label\n" + "1,a\n2,\n" * 12, 'row 1 (counted from 0), column "label"'),
        ("y.csv", "label,class\n" + "a,b\nb,a\n" * 12, "--labels y.csv:COLUMN"),
        ("y.txt", "a\n" * 23 + "b" * 251, "row 23 (counted from 0)"),
        ("y.txt", "\n", "y.txt is empty"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_labels_are_never_shifted_or_made_up(name, text, cause, tmp_path):
    assert cause in refusal(X, written(tmp_path / name, text))


def test_every_role_from_one_table(tmp_path):
    meta = {"kind": Y, "split": ["train", "test"] * 12, "author": CODES, "text": list("abcdef") * 4}
    pd.DataFrame(meta).to_parquet(path := tmp_path / "meta.parquet")
    data = pcabench.load(X, f"{path}:kind", split=path, groups=f"{path}:author", texts=path)
    for field, column in zip(("y", "split", "groups", "texts"), meta.values(), strict=True):
        assert getattr(data, field).tolist() == list(column)


def test_rows_are_matched_by_an_id_that_both_files_have(tmp_path):
    frame = listed(X, Y).assign(id=np.arange(100, 124))
    vectors, labels = (
        frame[["id", "embedding"]],
        frame[["id", "label"]].sample(frac=1, random_state=0),
    )
    labels.to_csv(path := tmp_path / "y.csv")
    assert pcabench.load(vectors, path).y.tolist() == Y.tolist()
    assert pcabench.load(vectors[5:], path).y.tolist() == Y[5:].tolist()
    labels[labels.id != 107].to_csv(path)
    assert 'no row for these ids: "107"' in refusal(vectors, path)
