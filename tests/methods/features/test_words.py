import gzip

import numpy as np
import pytest

from pcabench.errors import InputError
from pcabench.methods.features import text_features

LINES = ["Apple 0 4 0", "at home 9 9 9", "at 1 0 0", "apple 0 2 0", "café 0 0 3", "2008 1 1 1"]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("v.txt", lambda text: text.encode()),
        ("v.txt", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("v.vec", lambda text: ("6 3\n" + text.replace("\n", " \n")).encode()),
        ("v.txt.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_text_is_the_mean_of_its_known_words(tmp_path, name, write):
    (tmp_path / name).write_bytes(write("\n".join(LINES) + "\n"))
    texts = ["At Apple, at last", "APPLE cafe\u0301 2008", "nothing known"]
    for using in (f"glove:{tmp_path / name}", tmp_path / name):
        features = text_features(using)
        encoder = features.fit([])
        expected = [[2 / 3, 4 / 3, 0], [1 / 3, 1, 4 / 3], [0, 0, 0]]
        np.testing.assert_allclose(encoder.transform(texts), expected, rtol=1e-6)
        assert encoder.notes(texts) == ["33.3% of the words have no vector."]
        assert (features.name, features.learns) == (f"glove:{name}", False)
    assert not encoder.transform(["nothing known"]).any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a 1 2 3\nb 1 2 3\nc 1 2 3\nat 1 2", "line 4 has 2 values where 3"),
        (b"a 1 2 3\nat 1 nan 3\n", 'line 2, for "at", is not 3 finite'),
        (b"a 1 2 3\nat 1 x 3\n", 'line 2, for "at"'),
        (b"5 3\nat 1 2 3\n", "announces 5 rows"),
        (b"1 2\nat \0\0\x80?\0\0\x80?", "word vectors are text"),
        (b"", "word vectors are text"),
    ],
)
def test_a_faulty_file_of_vectors_is_refused(tmp_path, content, cause):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        text_features(f"glove:{tmp_path}/v.txt").fit([]).transform(["at"])


def test_glove_asks_for_its_file():
    with pytest.raises(InputError, match="glove:vectors"):
        text_features("GloVe")


@pytest.mark.parametrize("kind", ["cbow", "skipgram"])
def test_words_of_one_topic_come_together_and_a_seed_repeats(kind):
    pytest.importorskip("fasttext")
    rng = np.random.default_rng(0)
    topics = [[f"{topic}{n}" for n in range(30)] for topic in "ab"]
    texts = [" ".join(rng.choice(topics[n % 2], 10)) for n in range(400)]
    features = text_features(f"{kind}:dims=16,epochs=15")
    encoder = features.fit(texts, seed=1)
    X = encoder.transform(topics[0] + topics[1])
    distances = np.linalg.norm(X[:, None] - X, axis=2) + np.diag([np.inf] * 60)
    assert (distances.argmin(axis=1) // 30 == np.arange(60) // 30).all()
    for again in (features.fit(texts, seed=1), features.restore(encoder.state())):
        np.testing.assert_array_equal(again.transform(texts), encoder.transform(texts))
    assert not np.array_equal(features.fit(texts, seed=2).transform(topics[0]), X[:30])
    with pytest.raises(InputError, match="No word occurs 2 times"):
        features.fit(["all words differ"])


def test_any_word_is_learned_and_the_commonest_are_kept(monkeypatch):
    pytest.importorskip("fasttext")
    monkeypatch.setattr("pcabench.methods.features.word2vec.MOST_WORDS", 3)
    texts = ["__label__x Café 0 rare", "", "0 café __label__x rare", "0 café __label__x"]
    encoder = text_features("cbow:dims=4,epochs=1").fit(texts)
    rows = encoder.transform(["__label__x", "café", "0", "rare"])
    assert rows.all(axis=1).tolist() == [True, True, True, False]
