import numpy as np
import pytest
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import pcabench
from pcabench.backends.sklearn import penalty
from pcabench.methods.features.counts import Counts
from pcabench.selection.prepared import prepare
from pcabench.studies.run import plan
from tests.cli.invoke import invoke
from tests.measure.in_process import in_process  # noqa: F401
from tests.studies.texts import labelled_texts

TABLE = labelled_texts(400).assign(split=np.where(np.arange(400) < 300, "train", "test"))
TABLE.loc[::4, "label"] = np.random.default_rng(2).permutation(TABLE.label[::4])


@pytest.mark.parametrize(
    ("reducer", "backend", "peer"),
    [("pca", "numpy", PCA(3, random_state=0)), ("svd", "sklearn", TruncatedSVD(3, n_iter=20))],
)
@pytest.mark.usefixtures("in_process")
def test_cells_of_sparse_features_score_as_scikit_learns_pipeline(reducer, backend, peer):
    settings = {"rows": [100, 300], "components": 3, "C": 10, "repeats": 1, "tune": False}
    result = pcabench.run(TABLE, using="tfidf", backends=backend, reducer=reducer, **settings)
    assert result.record.data.name == "table (tfidf)"
    assert set(result.table.status) <= {"ok", "missed_target"}
    for cell, steps in zip(result.record.cells[2:], ([peer], []), strict=True):
        model = make_pipeline(TfidfVectorizer(), *steps, LogisticRegression(**penalty(10)))
        model.fit(TABLE.text[:300], TABLE.label[:300])
        assert cell.status == "ok" or backend == "sklearn"
        expected = model.score(TABLE.text[300:], TABLE.label[300:])
        assert cell.accuracy.value == pytest.approx(expected, abs=0.011)
    assert result.record.data.dims == len(model[0].vocabulary_)


@pytest.mark.parametrize("most", [20_000, 200])
def test_C_is_chosen_with_a_vocabulary_a_fold(most, monkeypatch):
    monkeypatch.setattr(plan, "_ROWS_FOR_C", most)
    seen, fit = [], Counts.fit
    monkeypatch.setattr(Counts, "fit", lambda *given: seen.append(set(given[1])) or fit(*given))
    plan.data_problem(prepare(TABLE, None, "tfidf", 0), None)
    final, *folds = seen
    assert final == set(TABLE.text[:300])
    left_out = [set.union(*folds) - fold for fold in folds]
    assert (len(folds), sum(map(len, left_out))) == (5, min(most, 300))


def test_texts_need_using_and_using_needs_texts(capfd, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv")
    for command in ("run", "sweep"):
        assert invoke(capfd, command, tmp_path / "a.csv").refused("--using tfidf")
        assert invoke(capfd, command, "digits", "--using", "bow").refused("has no texts")
    assert invoke(capfd, "run", "--using", "bow").refused("none were given")
