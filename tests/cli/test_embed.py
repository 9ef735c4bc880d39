import json
import sys

import numpy as np
import pytest

import pcabench
from tests.cli.invoke import invoke
from tests.methods.features.tiny import save_model, token_vectors
from tests.studies.texts import labelled_texts


@pytest.fixture
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = {f"score{n}": np.nan if n else 0.5 for n in range(10)}  # not vectors to be checked
    labelled_texts().assign(**noise).to_csv("texts.csv", index=False)
    return "texts.csv"


def test_json_alone_is_on_standard_output_and_nothing_is_overwritten(capfd, texts):
    pcabench.sweep(texts, using="bow", components=1, C=1).save("TF-IDF/model.npz")  # a namesake
    command = ("embed", texts, "--using", "TF-IDF", "--out", "a.parquet")
    ended = invoke(capfd, *command, "--json")
    found = json.loads(ended.out)
    assert (found["using"], found["rows"], found["sparse"]) == ("tfidf", 240, True)
    assert "240 of 240 distinct texts done" in ended.err
    assert invoke(capfd, *command).refused("--overwrite")
    assert f"240 x {found['dims']} sparse float32" in invoke(capfd, *command, "--overwrite").out


def test_a_model_in_a_folder_on_a_text_a_line(capfd, tmp_path):
    folder, lines = save_model(tmp_path / "tiny"), ["sales, a loss", "the net profit rose", "fell"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    out = tmp_path / "a.npz"
    ended = invoke(capfd, "embed", tmp_path / "a.txt", "--using", folder, "--out", out)
    assert "Features: tiny; mean pooling" in ended.out
    expected = [token_vectors(folder, line).mean(axis=0) for line in lines]
    np.testing.assert_allclose(pcabench.load(out).X, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("texts.csv --using tfidf --out a.npy", ".parquet or .npz"),
        ("digits --using tfidf --out a.npz", "has no texts"),
        ("texts.csv --using glove:none.txt --out a.npz", "none.txt is not there"),
        ("texts.csv --using none.npz --out a.npz", "none.npz"),
        ("texts.csv --using cbow --out a.npz", '".[words]"'),
        ("texts.csv --using some/model --out a.npz", '".[models]"'),
        ("texts.csv --using tfidf --out a.npz --seed -1", "seed must be"),
    ],
)
def test_refusals_leave_nothing_behind(capfd, texts, tmp_path, monkeypatch, arguments, cause):
    for module in ("fasttext", "torch"):
        monkeypatch.setitem(sys.modules, module, None)
    assert invoke(capfd, "embed", *arguments.split()).refused(cause)
    assert [path.name for path in tmp_path.iterdir()] == [texts]
