"""Vectors that are spelled out in one cell, and numbers that must not pass for prose."""

import base64

import numpy as np
import pandas as pd
import pytest

import pcabench
from tests.io.forms import encoded, listed, refusal, sample

X, Y = sample(dims=32)


def loaded(*cells, **options):
    return pcabench.load(pd.DataFrame({"v": cells}), **options).X


def test_pgvector_sparse_and_bit_forms():
    rows = loaded("{1:0.5,3:2}/4", "{}/4", None, "{4:-1e-2}/4", drop_nonfinite=True).toarray()
    expected = np.float32([[0.5, 0, 2, 0], [0, 0, 0, 0], [0, 0, 0, -0.01]])
    np.testing.assert_array_equal(rows, expected, strict=True)
    assert loaded("0110" * 4, "1000" * 4).tolist() == [[0, 1, 1, 0] * 4, [1, 0, 0, 0] * 4]


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("{1:0.5}/4", "{0:1}/4", "not in 1 to 4"),
        ("{1:0.5}/4", "{1:1}/5", "5 values where others have 4"),
        ("{1:0.5}/4", "{1:1,2}/4", "is missing"),
        ("{1:0.5}/4", "{1:1,2:", "not a sparse vector"),
        (encoded(X[0]), encoded(X[1])[:-3], "not float32 in base64"),
        (encoded(X[0]), encoded(X[1, :30]), "30 values where others have 32"),
        ("0.5|1.5|2.5", "0.5|x|2.5", '"x" is not a number'),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_cell_is_named(good, bad, cause):
    message = refusal(pd.DataFrame({"v": [good, good, bad]}))
    assert cause in message
    assert 'row 2 (counted from 0), column "v"' in message


UNREAD = {
    "slashes": lambda row: "/".join(map(str, row)),
    "named": lambda row: " ".join(f"d{n}={value}" for n, value in enumerate(row)),
    "float64 in base64": lambda row: base64.b64encode(row.astype("<f8")).decode(),
    "float16 in base64": lambda row: base64.b64encode(np.tile(row, 2).astype("<f2")).decode(),
}


@pytest.mark.parametrize("form", UNREAD)
@pytest.mark.parametrize("name", ["embedding", "beside texts", "text"])
def test_numbers_that_cannot_be_read_are_shown_and_never_taken_for_prose(form, name):
    frame = listed(X, Y, UNREAD[form]).rename(columns={"embedding": name})
    message = refusal(frame.assign(text=Y + " words") if name == "beside texts" else frame)
    assert f'"{name}" holds numbers in a form' in message
    assert UNREAD[form](X[0])[:20] in message
    assert "--using" not in message


def test_ids_dates_and_amounts_beside_texts_are_no_vectors():
    rng = np.random.default_rng(0)
    others = {
        "hash": [rng.bytes(32).hex() for _ in Y],
        "slug": [base64.b64encode(rng.bytes(24)).decode() for _ in Y],
        "when": [f"2024-01-{n + 1:02} 12:00:00.123+00:00" for n in range(24)],
        "amount": [f"1,234,{n:03}" for n in range(24)],
    }
    texts = [f"Sales rose {n}.5 % in 2019" for n in range(24)]
    data = pcabench.load(pd.DataFrame({"text": texts, "label": Y, **others}))
    assert (data.X.shape, data.texts.tolist()) == ((24, 0), texts)


@pytest.mark.parametrize("cell", [encoded, UNREAD["slashes"]])
def test_numbers_become_texts_only_by_name(cell):
    frame = listed(X, Y, cell).rename(columns={"embedding": "text"})
    assert '--texts "text"' in refusal(frame, vectors="none")
    assert pcabench.load(frame, texts="text").texts.tolist() == frame.text.tolist()
