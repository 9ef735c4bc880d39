"""Tensors in, tensors out, by the code that a card runs."""

import numpy as np
import pytest
from sklearn.decomposition import PCA as ExactPCA

from pcabench import PCA, LogisticRegression
from pcabench.errors import InputError, UnsupportedError
from pcabench.runtime.arrays import to_host
from tests.problems import exact_variances, gap, labels_for, shortfall, vectors
from tests.traffic import StrictBackend

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu("torch"))])
def device(request):
    found = "cpu" if request.param == "cpu" else torch.accelerator.current_accelerator()
    return torch.empty(0, device=found).device


@pytest.mark.parametrize("backend", ["auto", "torch", "sklearn"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_every_answer_is_a_tensor_where_the_rows_are(device, backend, dtype):
    given = torch.tensor(40 * vectors(500, 12, mean=0.3)).to(device, getattr(torch, dtype))
    X = to_host(given.requires_grad_(dtype != "int8")).astype(float)
    y, pca, exact = labels_for(X, 3) * 5, PCA(4, backend=backend), ExactPCA(4).fit(X)
    scores = pca.fit_transform(given)
    model = LogisticRegression(backend=backend).fit(scores, torch.tensor(y, device=device))
    chosen = backend if backend != "auto" else "numpy" if device.type == "cpu" else "torch"
    assert pca.backend_ == model.backend_ == chosen
    back, shares, y_pred = (
        pca.inverse_transform(scores),
        *(method(scores) for method in (model.predict_proba, model.predict)),
    )
    assert {x.device for x in (scores, back, shares, y_pred)} == {device}
    np.testing.assert_allclose(to_host(scores), exact.transform(X), atol=2e-2)
    np.testing.assert_allclose(to_host(back), exact.inverse_transform(to_host(scores)), atol=2e-2)
    assert gap(to_host(scores), y // 5, model.coef_, model.intercept_, 1.0) < 1e-4
    np.testing.assert_array_equal(to_host(y_pred), 5 * to_host(shares).argmax(axis=1))
    assert model.score(scores, y) == np.mean(to_host(y_pred) == y)


def test_labels_that_are_text_come_back_on_the_host(device):
    X = vectors(200, 5)
    y, given = np.array(["no", "yes"])[labels_for(X, 2)], torch.tensor(X, device=device)
    y_pred = LogisticRegression(backend="torch").fit(given, y).predict(given)
    assert np.mean(y_pred == LogisticRegression().fit(X, y).predict(X)) > 0.99


def test_a_training_scripts_low_precision_does_not_reach_the_fit(device):
    X = vectors(6000, 128, mean=0.3)
    given, before = torch.tensor(X, device=device), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device.type, torch.bfloat16):
            scores = (pca := PCA(128, backend="torch")).fit_transform(given)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)
    np.testing.assert_allclose(pca.explained_variance_, exact_variances(X), rtol=3e-5)
    np.testing.assert_allclose(to_host(scores), (X - pca.mean_) @ pca.components_.T, atol=2e-5)


@pytest.mark.parametrize("shape", [(5,), (0, 3), (2, 2, 2)])
def test_what_is_no_matrix_is_refused(device, shape):
    with pytest.raises(InputError, match="matrix"):
        PCA(1).fit(torch.ones(shape, device=device))


def test_float64_rows_reach_a_device_without_float64_only_if_they_keep_their_digits():
    backend, X = StrictBackend("no_float64"), vectors(300, 6, dtype=np.float64)
    X[:, 0] = 1e9  # a constant loses nothing
    assert shortfall(X, backend.fit_pca(backend.upload(X), 3, {}).axes) < 1e-6
    with pytest.raises(UnsupportedError, match="no float64"):
        backend.upload(X + 1e7)
