import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import pcabench
from pcabench import InputError
from pcabench.data.splits import make_splits
from pcabench.methods.features import Encoder, text_features
from pcabench.studies.embed import file
from tests.studies.texts import labelled_texts, write_vectors

TABLE = labelled_texts()
TABLE.loc[7] = TABLE.loc[3]
TABLE.loc[9, "text"] = 'Café =1+1 "rose"\n<script>'
forms = pytest.mark.parametrize("suffix", [".npz", ".parquet"])


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(Encoder, "step", 50)
    monkeypatch.setattr(file, "_BLOCK_VALUES", 700)
    monkeypatch.setattr(file, "_PIECE_BYTES", 500)


def interrupted(data, using, out, **more):
    def stop(progress):
        if progress.done >= 100:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pcabench.embed(data, using, out, progress=stop, **more)
    assert not out.exists()


@forms
def test_sparse_rows_come_back_sparse_from_a_vocabulary_of_the_training_rows(suffix, tmp_path):
    table = TABLE.assign(group=np.arange(len(TABLE)) // 2)
    done = pcabench.embed(table, "tfidf", tmp_path / f"a{suffix}")
    data = pcabench.load(done.out)
    assert (data.texts.tolist(), data.y.tolist()) == (TABLE.text.tolist(), TABLE.label.tolist())
    assert data.groups.tolist() == table.group.tolist()
    assert (data.split[::2] == data.split[1::2]).all()
    peer = TfidfVectorizer().fit(TABLE.text[data.split == "train"])
    assert scipy.sparse.issparse(data.X)
    np.testing.assert_allclose(data.X.toarray(), peer.transform(TABLE.text).toarray(), rtol=1e-6)
    [(training, validation)] = make_splits(data, seed=5).folds
    assert (len(training), len(validation)) == (done.fitted_rows, done.split["validation"])
    if suffix == ".npz":
        assert (scipy.sparse.load_npz(done.out) != data.X).nnz == 0


@forms
def test_features_that_learn_nothing_leave_the_split_open(suffix, tmp_path):
    using = write_vectors(tmp_path / "v.txt")
    out = tmp_path / f"a{suffix}"
    pcabench.embed(TABLE.text.tolist(), using, out, labels=np.arange(len(TABLE)) % 3)
    data = pcabench.load(out)
    np.testing.assert_array_equal(data.X, text_features(using).fit([]).transform(TABLE.text))
    assert (data.split, data.y[:4].tolist()) == (None, [0, 1, 2, 0])


def test_a_given_split_is_kept_and_texts_that_differ_in_case_stay_together(tmp_path):
    table = pd.concat([TABLE, TABLE.assign(text=TABLE.text.str.upper() + "!")])
    split = pcabench.load(pcabench.embed(table, "bow", tmp_path / "a.npz").out).split
    assert (split[:240] == split[240:]).all()
    given = np.where(np.arange(240) < 200, "train", "test")
    split = pcabench.load(pcabench.embed(TABLE, "bow", tmp_path / "b.npz", split=given).out).split
    assert (set(split[:200]), set(split[200:])) == ({"train", "validation"}, {"test"})


@forms
def test_another_split_of_fitted_features_is_refused(suffix, tmp_path):
    out = pcabench.embed(TABLE, "tfidf", tmp_path / f"a{suffix}").out
    data = pcabench.load(out, split="split")
    for source, split in [(out, "none"), (data, "none"), (data, data.split[::-1])]:
        with pytest.raises(InputError, match="texts that they have seen"):
            pcabench.load(source, split=split)
    assert pcabench.load(data, split=data.split).text_step.name == "tfidf"


@forms
def test_an_earlier_file_lends_its_vocabulary_and_others_do_not_mix(suffix, tmp_path):
    first = pcabench.embed(TABLE, "tfidf:ngrams=2", tmp_path / f"part-1{suffix}").out
    pcabench.embed(TABLE.text[:5], first, tmp_path / f"new{suffix}")
    new = pcabench.load(tmp_path / f"new{suffix}")
    assert (pcabench.load(first).X[:5] != new.X).nnz == 0
    assert (new.split, new.text_step.fitted) == (None, False)
    for number in (1, 2):
        using = write_vectors(tmp_path / "v.txt", number)
        pcabench.embed(TABLE, using, tmp_path / f"shards/{number}{suffix}")
    with pytest.raises(InputError, match="not made with the same features"):
        pcabench.load(tmp_path / "shards")


@forms
@pytest.mark.parametrize("kind", ["tfidf", "glove", "cbow:epochs=2"])
def test_an_interrupted_call_resumes_to_the_same_bytes(kind, suffix, tmp_path):
    if kind.startswith("cbow"):
        pytest.importorskip("fasttext")
    using = write_vectors(tmp_path / "v.txt") if kind == "glove" else kind
    whole, out = tmp_path / f"whole{suffix}", tmp_path / "out" / f"a{suffix}"
    pcabench.embed(TABLE, using, whole)
    interrupted(TABLE, using, out)
    for values in out.parent.glob(".*/*/values"):  # as if killed in the middle of a write
        values.write_bytes(values.read_bytes() + b"half")
    assert pcabench.embed(TABLE, using, out).resumed == 100
    assert out.read_bytes() == whole.read_bytes()
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("change", ["text", "order", "vectors", "seed", "setting", "lost"])
def test_work_on_anything_else_is_never_mixed_in(change, tmp_path):
    out, table, more = tmp_path / "a.npz", TABLE.copy(), {}
    using = "tfidf" if change in ("seed", "setting") else write_vectors(tmp_path / "v.txt")
    interrupted(table, using, out)
    if change == "text":
        table["text"] = table.text.str.replace("word1 ", "word2 ")
    elif change == "order":
        table = table[::-1]
    elif change == "vectors":
        write_vectors(tmp_path / "v.txt", seed=1)
    elif change == "seed":
        more = {"seed": 1}
    elif change == "setting":
        using = "tfidf:min_texts=2"
    else:
        next(tmp_path.glob(".*/*/values")).write_bytes(b"")
    assert pcabench.embed(table, using, out, **more).resumed == 0
    pcabench.embed(table, using, tmp_path / "b.npz", **more)
    assert out.read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_mistaken_call_and_a_second_writer_cost_no_work(tmp_path):
    out = tmp_path / "a.npz"
    interrupted(TABLE, "tfidf", out)
    with pytest.raises(InputError, match="Lower min_texts"):
        pcabench.embed(TABLE, "tfidf:min_texts=999", out)

    def second(progress):
        with pytest.raises(InputError, match="Another embed is writing"):
            pcabench.embed(TABLE, "tfidf", out)

    assert pcabench.embed(TABLE, "tfidf", out, progress=second).resumed == 100


def test_texts_without_known_words_are_counted_or_refused(tmp_path):
    using = write_vectors(tmp_path / "v.txt")
    done = pcabench.embed(["rose", "unheard of", "unheard of"], using, tmp_path / "a.npz")
    assert "Texts without a known word, whose rows are zeros: 2." in done.notes
    with pytest.raises(InputError, match="knows no word"):
        pcabench.embed(["unheard of"], using, tmp_path / "b.npz")
