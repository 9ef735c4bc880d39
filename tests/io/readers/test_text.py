"""JSON, word vectors and Financial PhraseBank."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import pcabench
from pcabench.io.load import load_dense
from tests.io.forms import listed, refusal, sample, wide, written

X, Y = sample()


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
@pytest.mark.parametrize("shape", [listed, wide])
def test_json_as_pandas_writes_it(shape, orient, tmp_path):
    shape(X, Y).set_axis(np.arange(24)[::-1] * 3).to_json(tmp_path / "a.json", orient=orient)
    data = pcabench.load(tmp_path / "a.json")
    np.testing.assert_allclose(data.X, X, atol=1e-9)
    assert data.y.tolist() == Y.tolist()


def test_json_that_could_be_transposed_is_refused(tmp_path):
    pd.DataFrame(X).to_json(tmp_path / "a.json")
    assert 'orient="records"' in refusal(tmp_path / "a.json")


def test_json_lines_faults_name_their_line(tmp_path):
    lines = listed(X, Y).to_json(orient="records", lines=True)
    assert "line 24 is cut off" in refusal(written(tmp_path / "a.jsonl", lines[:-20]))
    ragged = "[1.5, 2.5]\n[0.5, 1.5]\n[2.5]\n"
    assert "row 2 (counted from 0) has 1 values" in refusal(written(tmp_path / "b.out", ragged))
    assert "c.json cannot be read" in refusal(written(tmp_path / "c.json", "[" * 100_000))


def test_labelled_text_in_json_lines_with_labels_of_mixed_types(tmp_path):
    records = [{"Text": f"row {n}", "label": (1, "other")[n % 2]} for n in range(6)]
    data = pcabench.load(written(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records))))
    assert (data.y.tolist(), data.texts[5]) == (["1", "other"] * 3, "row 5")


def test_a_mapping_from_words_to_vectors_may_hold_the_word_label(tmp_path):
    mapping = dict(zip(["label", "text", "cat"], X[:3].tolist(), strict=True))
    np.testing.assert_array_equal(
        pcabench.load(written(tmp_path / "a.json", json.dumps(mapping))).X, X[:3]
    )


TOKENS = [",", '"', "1999", ". . .", "at name@domain.com", "route 66", "new\xa0york", "label", "#"]
GLOVE = "".join(f"{t} {' '.join(map(str, row))}\n" for t, row in zip(TOKENS, X, strict=False))


@pytest.mark.parametrize("top", ["", "9 5\n"])
def test_tokens_may_be_anything(top, tmp_path):
    data = pcabench.load(written(tmp_path / "a.txt", top + GLOVE))
    np.testing.assert_array_equal(data.X, X[:9])
    assert (data.texts.tolist(), data.y) == (TOKENS, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("400000 5\n" + GLOVE, "announces 400,000 rows, but 9 follow"),
        ("9 300\n" + GLOVE, "line 2 has 5 values where 300"),
        (GLOVE + "cut 0.125 0.25", "line 10 has 2 values where 5"),
        (GLOVE + "long" + " 0.125" * 6, "line 10 has 6 values where 5"),
    ],
)
def test_word_vector_faults(text, cause, tmp_path):
    assert cause in refusal(written(tmp_path / "a.txt", text))


SENTENCES = [
    "Pöyry said sales rose 5 % , to EUR 1,2 mn .",
    'Write to ir@example.com ; `` we are "pleased" , it said .',
    "The plant in Jyväskylä will close .",
    *(f"Profit was EUR {n} mn ." for n in range(3)),
]
SENTIMENTS = ["positive", "neutral", "negative"] * 2


def released(rows=6):
    return "".join(
        f"{s}@{label}\r\n" for s, label in zip(SENTENCES[:rows], SENTIMENTS, strict=False)
    )


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig"])
def test_phrasebank_as_released_and_as_a_csv_copy(encoding, tmp_path):
    copy = pd.DataFrame([SENTIMENTS, SENTENCES]).T.to_csv(
        header=False, index=False, lineterminator="\r"
    )
    for name, text in (("mine.txt", released()), ("all-data.csv", copy)):
        data = pcabench.load(written(tmp_path / name, text, encoding))
        assert (data.texts.tolist(), data.y.tolist()) == (SENTENCES, SENTIMENTS)
    with pytest.raises(pcabench.InputError, match="holds texts but no vectors"):
        load_dense(data)


def test_a_phrasebank_folder_or_zip_needs_an_agreement(tmp_path):
    with zipfile.ZipFile(tmp_path / "bank.zip", "w") as archive:
        archive.writestr("FinancialPhraseBank-v1.0/License.txt", "Terms")
        for level, rows in (("50", 6), ("66", 5), ("75", 4), ("All", 3)):
            name = f"FinancialPhraseBank-v1.0/Sentences_{level}Agree.txt"
            archive.writestr(name, released(rows).encode("latin-1"))
            archive.writestr("__MACOSX/" + name.replace("/", "/._"), b"\0")
        archive.extractall(tmp_path / "bank")
    for path in (tmp_path / "bank", tmp_path / "bank.zip"):
        assert [len(pcabench.load(path, agreement=n).y) for n in (50, 66, 75, 100)] == [6, 5, 4, 3]
        assert "--agreement 50 or 66 or 75 or 100" in refusal(path)
        assert "--agreement 50 or" in refusal(path, agreement=80)
    assert "has none" in refusal(written(tmp_path / "a.txt", released()), agreement=50)
    assert "line 7 does not end" in refusal(written(tmp_path / "a.txt", released() + "Cut o"))


def test_the_real_phrasebank(real_data):
    folder = real_data / "phrasebank"
    sets = [pcabench.load(folder, agreement=level) for level in (50, 66, 75, 100)]
    assert [len(data.y) for data in sets] == [4846, 4217, 3453, 2264]
    lines = (folder / "Sentences_50Agree.txt").read_text("latin-1").rstrip("\n").split("\n")
    assert sets[0].texts.tolist() == [line.rpartition("@")[0].strip() for line in lines]
    for labels in ("labels.txt", "Sentences_50Agree.txt"):
        data = pcabench.load(folder / "bert.npy", folder / labels)
        assert np.bincount(data.codes).tolist() == [604, 2879, 1363]
        assert data.y.tolist() == sets[0].y.tolist()


def test_word_vectors_whose_tokens_are_all_phrases(tmp_path):
    (tmp_path / "w.txt").write_text("2 3\nnew york 0.5 1.5 2.5\nsan jose -0.5 0.25 1.0\n")
    data = pcabench.load(tmp_path / "w.txt")
    assert data.texts.tolist() == ["new york", "san jose"]
    assert data.X.tolist() == [[0.5, 1.5, 2.5], [-0.5, 0.25, 1.0]]
