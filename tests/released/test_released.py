"""Files that release 0.1.0 wrote open whole, and give what they gave then. See write.py."""

import json
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import pcabench
from pcabench.estimators.stored import read_model
from pcabench.measure.store import read_run
from tests.cli.invoke import invoke
from tests.released import RELEASED

with np.load(RELEASED / "expected.npz") as archive:
    EXPECTED = dict(archive)
TEXTS = EXPECTED["texts"].tolist()
TEXT_MODELS = ["tfidf", "cbow", "glove"]
MODELS = ["dense", "binary", "unreduced", "unlabelled", "sparse", *TEXT_MODELS]
EMBEDDED = ["bow.npz", "tfidf.parquet", "cbow.parquet", "skipgram.npz"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_reduces_and_predicts_as_it_did(tmp_path, name):
    path = RELEASED / f"model-{name}.npz"
    given = TEXTS if name in TEXT_MODELS else EXPECTED["rows"]
    using = f"glove:{RELEASED / 'words.txt'}" if name == "glove" else None
    pcabench.transform(path, given, tmp_path / "scores.npy", using=using)
    scores = np.load(tmp_path / "scores.npy")
    assert_allclose(scores, EXPECTED[f"{name}.scores"], atol=1e-5, strict=True)
    model = pcabench.load_model(path, using=using)
    if name == "unlabelled":
        assert_allclose(model.transform(given), scores, atol=1e-5)
    else:
        assert model.predict(given).tolist() == EXPECTED[f"{name}.labels"].tolist()
        assert_allclose(model.predict_proba(given), EXPECTED[f"{name}.probabilities"], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_is_saved_again_has_lost_nothing(tmp_path, name):
    read_model(path := RELEASED / f"model-{name}.npz").save(tmp_path / "again.npz")
    with np.load(path) as old, np.load(tmp_path / "again.npz") as new:
        header = json.loads(old["header"].item()) | {"pcabench": pcabench.__version__}
        assert_holds(json.loads(new["header"].item()), header)
        for member in old.keys() - {"header"}:
            assert_array_equal(new[member], old[member], strict=True)


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_embed_file_opens_whole_and_embeds_new_texts_as_it_did(tmp_path, name):
    data = pcabench.load(path := RELEASED / f"embed-{name}")
    assert_array_equal(csr_array(data.X).toarray(), EXPECTED[f"{name}.X"], strict=True)
    assert data.y.tolist() == EXPECTED["embedded.y"].tolist()
    assert data.texts.tolist() == EXPECTED["embedded.texts"].tolist()
    assert data.split.tolist() == EXPECTED[f"{name}.split"].tolist()
    pcabench.embed(TEXTS, path, tmp_path / name)
    new = csr_array(pcabench.load(tmp_path / name).X).toarray()
    assert_allclose(new, EXPECTED[f"{name}.new"], atol=1e-6)


def assert_holds(record, stored):
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_holds(getattr(record, name) if is_dataclass(record) else record[name], value)
    elif isinstance(stored, list):
        for item, value in zip(record, stored, strict=True):
            assert_holds(item, value)
    else:
        assert record == stored


def test_a_result_opens_whole_and_gives_the_table_that_it_gave(tmp_path, capfd):
    stored = json.loads((path := RELEASED / "results.json").read_text())
    assert (stored.pop("format"), stored.pop("format_version")) == ("pcabench-run", 1)
    assert_holds(run := read_run(path), stored)
    assert any(cell.processes and cell.classifier.trials for cell in run.cells)
    assert invoke(capfd, "report", path, "--out", tmp_path, "--csv", tmp_path / "a.csv").code == 0
    then = pd.read_csv(RELEASED / "results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv")[then.columns], then)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-9], lambda b: bytes(99) + b[99:]],
    ids=["empty", "half", "no end", "no start"],
)
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("results.json", "report FILE --out out"),
        ("model-tfidf.npz", "transform FILE texts.txt --predictions out"),
        ("embed-bow.npz", "sweep FILE --out out"),
        ("embed-cbow.parquet", "sweep FILE --out out"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, monkeypatch, capfd, name, command, damage):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(damage((RELEASED / name).read_bytes()))
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    assert invoke(capfd, *command.replace("FILE", name).split()).refused(name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new"), [(b'"<f4"', b'"<U1"'), (b"true", b"null"), (b'"state"', b'"other"')]
)
def test_features_with_a_mistyped_or_missing_field_are_refused(tmp_path, old, new):
    with np.load(RELEASED / "model-tfidf.npz") as archive:
        arrays = dict(archive)
    step = arrays["pcabench.features"].tobytes().replace(old, new)
    arrays["pcabench.features"] = np.frombuffer(step, np.uint8)
    np.savez(path := tmp_path / "model.npz", **arrays)
    for use in (pcabench.load_model, lambda _: pcabench.embed(TEXTS, path, tmp_path / "a.npz")):
        with pytest.raises(pcabench.InputError, match="the record of its features"):
            use(path)
