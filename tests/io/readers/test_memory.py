import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import pcabench
from pcabench.io.load import load_dense
from tests.io.forms import listed, refusal, sample, wide

X, Y = sample(60)


def test_an_array_is_not_copied():
    assert np.shares_memory(pcabench.load(X, Y).X, X)


@pytest.mark.parametrize(
    "given",
    [
        (X.tolist(), Y.tolist()),
        (list(X), pd.Series(Y, dtype="category")),
        (pd.Series(list(X)), pd.DataFrame({"kind": Y})),
        (pd.DataFrame(X).astype("Float32"), Y[:, None]),
        (X, np.char.encode(Y)),
        (X, pa.array(Y).dictionary_encode()),
        (wide(X, Y).reset_index(),),
        (wide(X, Y).set_index("label"),),
        (listed(X, Y, np.asarray).rename(columns={"embedding": "key"}),),
        (pa.table(listed(X, Y)),),
        ({"X": X, "y": Y},),
        (np.array(list(zip(X, Y, strict=True)), [("v", "f4", 5), ("label", "U3")]),),
    ],
)
def test_containers(given):
    data = pcabench.load(*given)
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([[1.5, 2.5], [1.5], [0.5, 1.0]], "row 1 (counted from 0)"),
        ([1.5, 2.5], "one vector of numbers a row"),
        ([], "has no rows"),
        (None, "one vector a row"),
        (3.5, "one vector a row"),
        (X.astype(complex), "real numbers"),
        (X.astype(str), "real numbers"),
        (np.ma.masked_greater(X, 2), "missing values"),
        (pd.DataFrame(), "has no rows"),
    ],
)
def test_what_is_no_matrix_is_refused(given, cause):
    assert cause in refusal(given)


@pytest.mark.parametrize("make", [scipy.sparse.coo_array, scipy.sparse.csc_matrix])
def test_sparse_stays_sparse_until_a_study_needs_dense_rows(make):
    values = np.where(X > 0, X, 0)
    values[4], values[9, 1] = 0, np.nan
    data = pcabench.load(make(values), Y, drop_nonfinite=True)
    assert data.X.format == "csr"
    assert f"{(~values.any(axis=1)).sum()} zero row" in data.notes[-1]
    np.testing.assert_array_equal(load_dense(data).X, np.delete(values, 9, 0), strict=True)
    assert pcabench.TruncatedSVD(2).fit_transform(data.X).shape == (59, 2)


def test_a_sparse_matrix_too_large_to_be_dense_is_refused():
    data = pcabench.load(scipy.sparse.eye_array(50_000))
    with pytest.raises(pcabench.InputError, match=r"would take 20.0 GB; the limit is 2 GB"):
        load_dense(data)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_load_and_fit_like_their_values(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True).to(getattr(torch, dtype))
    values, codes = np.array(tensor.tolist(), np.float32), np.unique(Y, return_inverse=True)[1]
    for given in (tensor, list(tensor), {"features": tensor}):
        data = pcabench.load(given, torch.tensor(codes))
        np.testing.assert_array_equal(data.X, values)
        np.testing.assert_array_equal(data.y, codes)
    pca = pcabench.PCA().fit(tensor)
    expected = np.linalg.eigvalsh(np.cov(values.T))[::-1]
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-4)
    scores = pca.transform(tensor).requires_grad_()
    np.testing.assert_allclose(pca.inverse_transform(scores), values, atol=1e-4)
    model = pcabench.LogisticRegression().fit(tensor, torch.tensor(codes))
    same = pcabench.LogisticRegression().fit(values, codes)
    np.testing.assert_allclose(model.predict_proba(tensor), same.predict_proba(values), atol=1e-5)


def test_the_estimators_take_data_frames():
    frame = pd.DataFrame(X).add_prefix("e")
    pca = pcabench.PCA(2).fit(frame)
    assert pca.feature_names_in_.tolist() == frame.columns.tolist()
    np.testing.assert_allclose(pca.transform(frame), pcabench.PCA(2).fit_transform(X), atol=1e-5)
    said = pcabench.LogisticRegression().fit(frame, pd.Series(Y)).predict(frame)
    assert said.tolist() == pcabench.LogisticRegression().fit(X, Y).predict(X).tolist()


@pytest.mark.gpu("cupy")
def test_cupy_arrays_come_to_the_host():
    import cupy
    import cupyx.scipy.sparse

    codes = np.arange(len(X)) % 3
    for given in (cupy.asarray(X), cupyx.scipy.sparse.csr_matrix(cupy.asarray(X))):
        data = load_dense(given, cupy.asarray(codes))
        np.testing.assert_array_equal(data.X, X, strict=True)
        np.testing.assert_array_equal(data.y, codes)


def test_a_text_that_is_not_unicode_is_refused():
    assert "surrogate" in refusal({"text": ["half \ud83d", "whole"]})
