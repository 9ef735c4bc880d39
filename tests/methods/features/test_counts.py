import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from pcabench.errors import InputError
from pcabench.methods.features import text_features

TRAINING = [
    "Profit rose, and profit rose again",
    "Sales fell",
    "Café sales rose",
    "Net\nprofit fell",
]
NEW = ["profit fell sharply", "nothing known", "CAFÉ"]


@pytest.mark.parametrize(
    ("using", "peer"),
    [
        ("bow", CountVectorizer()),
        ("tfidf", TfidfVectorizer()),
        ("tfidf:ngrams=2,min_texts=2", TfidfVectorizer(ngram_range=(1, 2), min_df=2)),
        ("bow:unit=char,ngrams=3", CountVectorizer(analyzer="char_wb", ngram_range=(1, 3))),
    ],
)
def test_rows_are_scikit_learns_also_after_restoring(using, peer):
    features = text_features(using)
    encoder = features.fit(TRAINING)
    expected = peer.fit(TRAINING).transform(TRAINING + NEW).toarray()
    for each in (encoder, text_features(features.using).restore(encoder.state())):
        X = each.transform(TRAINING + NEW)
        assert (X.format, X.dtype, each.dims) == ("csr", np.float32, expected.shape[1])
        np.testing.assert_allclose(X.toarray(), expected, rtol=1e-6)


def test_an_accent_counts_the_same_however_it_is_written():
    assert text_features("bow").fit(["caf\xe9"]).transform(["cafe\u0301"]).toarray() == [[1]]


def test_the_limit_keeps_the_terms_in_most_texts_and_then_goes_by_alphabet():
    assert text_features("bow:terms=2").fit(["aa aa aa zz", "zz cc bb", "zz cc bb"]).terms == [
        "bb",
        "zz",
    ]


@pytest.mark.parametrize(
    ("using", "texts", "cause"),
    [
        ("tfidf", ["a", "?"], "unit=char"),
        ("tfidf:min_texts=9", TRAINING, "Lower min_texts"),
        ("tfidf:ngrams=0", TRAINING, "whole number above 0"),
        ("tfidf:ngrams=99", TRAINING, "limits"),
        ("tfidf:unit=line", TRAINING, "word or char"),
        ("bow:min_df=2", TRAINING, 'no setting "min_df". It has "ngrams"'),
    ],
)
def test_refusals_name_the_cause(using, texts, cause):
    with pytest.raises(InputError, match=cause):
        text_features(using).fit(texts)
