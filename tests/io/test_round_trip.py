"""The same numbers, saved in any form, come back the same."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse

import pcabench
from pcabench.io.load import load_dense, read_blocks
from tests.io.forms import FORMS, sample, written

LABELS = [
    ("cat", "NA", "007", "7", "null"),
    tuple(range(11)),
    ("<script>", "=1+1", "[red]", "$x^$", 'a "b", c; d', "größer", "日本"),
    ("2024-01-01", "2024-01-02"),
]


def drawn(seed):
    rng = np.random.default_rng(seed)
    X, y = sample(rng.integers(30, 90), rng.integers(2, 40), LABELS[seed % len(LABELS)], seed)
    X *= (10.0 ** rng.integers(-12, 3, X.shape[1])).astype(np.float32)
    return X, y if seed % 3 else np.sort(y)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors_labels_and_fingerprint(form, tmp_path):
    for seed in range(8):
        X, y = drawn(seed)
        (folder := tmp_path / str(seed)).mkdir()
        path, labels = FORMS[form](folder, X, y)
        data = load_dense(path, labels)
        np.testing.assert_array_equal(data.X, X, strict=True, err_msg=f"seed {seed}")
        assert data.y.tolist() == y.tolist(), seed
        assert data.identity().fingerprint == pcabench.load(X, y).identity().fingerprint
        blocks = list(read_blocks(path, rows=16))
        blocks = [block.toarray() if issparse(block) else block for block in blocks]
        assert max(map(len, blocks)) <= 16
        np.testing.assert_array_equal(np.concatenate(blocks), X, strict=True)


@pytest.mark.parametrize("form", ["list.csv", "wide.csv", "a.jsonl", "savetxt.txt", "glove.txt"])
def test_text_keeps_float64_where_float32_would_lose_a_digit(form, tmp_path):
    X, y = sample(600)
    X = X.astype(np.float64)
    X[-1, -1] = 1000.123456
    np.testing.assert_array_equal(pcabench.load(*FORMS[form](tmp_path, X, y)).X, X, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_file_is_refused_or_read_but_never_crashes(form, tmp_path):
    X, y = sample(rows=36)
    path, labels = FORMS[form](tmp_path, X, y)
    victim = max(path.iterdir(), key=lambda inner: inner.stat().st_size) if path.is_dir() else path
    whole, rng, messages = victim.read_bytes(), np.random.default_rng(0), []
    cuts = [whole[:size] for size in (0, 3, 20, len(whole) // 2)]
    flips = [whole[:at] + rng.bytes(1) + whole[at + 1 :] for at in rng.integers(len(whole), size=6)]
    for content in cuts + flips * (form != "a.h5"):  # HDF5 itself may abort on a flipped byte
        victim.unlink()
        victim.write_bytes(content)
        try:
            pcabench.load(path, labels)
        except pcabench.InputError as error:
            messages.append(str(error))
    assert victim.name in messages[0]
    assert len(messages) >= 3
    assert not [message for message in messages if "\n" in message or len(message) > 500]


PIECES = ['"', '""', "'", ",", ";", "|", " ", "\\", "#", "\x0b", "\x0c", "\x85", "\u2028", "é", "7"]


def unquoted_tsv(frame, path):
    written(path, "".join("\t".join(row) + "\n" for row in [frame.columns, *frame.to_numpy()]))


def json_lines(frame, path):
    rows = (json.dumps(row, ensure_ascii=False) for row in frame.to_dict("records"))
    written(path, "\n".join(rows))


TABLES = {
    "a.csv": (pd.DataFrame.to_csv, ["\n", "\t"]),
    "semicolons.csv": (lambda frame, path: frame.to_csv(path, sep=";"), ["\n", "\t"]),
    "quoted.tsv": (lambda frame, path: frame.to_csv(path, sep="\t"), ["\n", "\t"]),
    "one-line.tsv": (lambda frame, path: frame.to_csv(path, sep="\t"), []),
    "unquoted.tsv": (unquoted_tsv, []),
    "a.jsonl": (json_lines, ["\n", "\r", "\t"]),
}


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("seed", range(6))
def test_awkward_texts_keep_their_rows_and_shuffled_labels(form, seed, tmp_path):
    (save, more), rng = TABLES[form], np.random.default_rng(seed)
    rows, pieces = rng.integers(20, 150), PIECES + more
    ends, inner = rng.choice(["", '"'], (rows, 2)), rng.choice(pieces, (rows, 3))
    texts = [f"{a}some{''.join(i)} words{b}" for (a, b), i in zip(ends, inner, strict=True)]
    frame = pd.DataFrame({"text": texts, "doc": [f"d{n}" for n in range(rows)]})
    labels = rng.choice(['"a', 'b"', "c, d"], rows)
    save(frame, tmp_path / form)
    save(
        frame.assign(label=labels)[["label", "doc"]].sample(frac=1, random_state=seed),
        path := tmp_path / f"y-{form}",
    )
    data = pcabench.load(tmp_path / form, path)
    assert (data.texts.tolist(), data.y.tolist()) == (texts, labels.tolist())
