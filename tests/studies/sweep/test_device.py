"""A sweep on a device finds what NumPy's does, and moves little between there and the host."""

import numpy as np
import pytest
from scipy.special import log_softmax

import pcabench
from pcabench.backends.placement import backend_and_place
from pcabench.backends.protocol import Training
from pcabench.backends.registry import usable_backend
from pcabench.backends.torch import TorchBackend
from pcabench.data.scan import scan_rows
from pcabench.data.sources.base import Block
from pcabench.data.sources.lazy_rows import DeviceRows
from pcabench.runtime.arrays import HOST, Place, to_host
from pcabench.selection.logits import codes_and_losses, gradient_sums
from pcabench.selection.neighbours import Recall
from pcabench.studies.sweep import timing
from tests.conftest import on_gpu
from tests.problems import labels_for, vectors
from tests.traffic import StrictBackend, counting, strict_place

X = vectors(1500, 24, mean=0.3)
X[1400:] = X[:100]
Y = labels_for(X, 4, sharpness=4)
ONE_FOLD = np.resize(["train", "train", "validation", "validation", "test"], len(X))
GPUS = [on_gpu("cupy"), on_gpu("torch")]


@pytest.fixture(autouse=True)
def one_timing(monkeypatch):
    monkeypatch.setattr(timing, "_SAMPLES", 1)


def chosen(name, monkeypatch):
    """The backend that a sweep now gets by the name that it has."""
    if name in ("strict", "no_float64"):
        backend = StrictBackend(name.replace("strict", "device1"))
        monkeypatch.setattr("pcabench.backends.placement.usable_backend", lambda *_: backend)
        return backend
    if name == "torch-cpu":
        monkeypatch.setattr(TorchBackend, "place", Place.of(pytest.importorskip("torch").zeros(1)))
    return usable_backend(name.removesuffix("-cpu"))


@pytest.fixture(params=["strict", "no_float64", "torch-cpu", *GPUS])
def backend(request, monkeypatch):
    return chosen(request.param, monkeypatch)


@pytest.fixture
def strict(monkeypatch):
    return chosen("strict", monkeypatch)


def assert_agree(found, expected, within=0.006):
    """On the counts that both tried. A row that changes sides can change the C that wins."""
    ours, theirs = (sweep.table.set_index("k") for sweep in (found, expected))
    ours, theirs = ours.align(theirs, join="inner", axis=0)
    assert len(ours) >= len(expected.table) - 3
    np.testing.assert_allclose(ours[["variance", "rmse"]], theirs[["variance", "rmse"]], atol=1e-4)
    scores = ["bytes", "loss", "loss_bound", found.record.metric]
    np.testing.assert_allclose(ours[scores], theirs[scores], atol=within)
    alike = ours.C.isna() | np.isclose(ours.C, theirs.C, rtol=0.01)
    assert alike.mean() >= 0.5
    np.testing.assert_allclose(
        ours.train_accuracy[alike], theirs.train_accuracy[alike], atol=within
    )
    assert found.record.notes == expected.record.notes


@pytest.mark.parametrize(
    ("given", "y", "how"),
    [
        ("host", Y, {"components": [2, 8], "split": ONE_FOLD}),
        ("device", Y > 1, {"components": [8], "C": 1.0}),
        ("device", None, {"components": [2, 8, 16], "split": ONE_FOLD}),
    ],
    ids=["classes", "binary", "unlabelled"],
)
def test_it_finds_what_numpy_finds(backend, given, y, how):
    expected = pcabench.sweep(X, y, **how)
    rows = X if given == "host" else backend.place.put(X)
    readable = given == "device" and y is not None and backend.name != "strict"
    labels = backend.place.put(y) if readable else y
    found = pcabench.sweep(rows, labels, backend=backend.name, **how)
    assert_agree(found, expected)
    assert (found.record.backend, found.k) == (backend.name, expected.k)
    if y is not None:
        assert np.mean(found.model.predict(X) == expected.model.predict(X)) > 0.98
        ours, theirs = (sweep.record.test.full.accuracy.value for sweep in (found, expected))
        assert ours == pytest.approx(theirs, abs=0.02)
    assert len(found.timings.train_seconds) == (y is not None) * len(found.table)


@pytest.mark.parametrize("name", ["torch-cpu", *GPUS])
@pytest.mark.parametrize("labelled", [True, False])
def test_phrasebank_agrees_with_numpy(name, labelled, real_data, monkeypatch):
    backend = chosen(name, monkeypatch)
    data = pcabench.load(real_data / "phrasebank/bert.npy", real_data / "phrasebank/labels.txt")
    y, how = data.y if labelled else None, {"components": [16, 96, 384]}
    found = pcabench.sweep(backend.place.put(data.X), y, backend=backend.name, **how)
    assert_agree(found, pcabench.sweep(data.X, y, **how))


def test_scores_without_room_are_computed_on_each_pass(backend, monkeypatch):
    how = {"components": [2, 8], "C": 1.0, "split": np.resize(["train", "validation"], len(X))}
    expected = pcabench.sweep(X, Y, **how)
    monkeypatch.setattr(type(backend), "spare_bytes", lambda _: 40_000)
    monkeypatch.setattr("pcabench.runtime.budget._NEGLIGIBLE_BYTES", 0)
    for rows in (X, backend.place.put(X)):
        assert_agree(pcabench.sweep(rows, Y, backend=backend.name, **how), expected)


@pytest.mark.parametrize("name", ["torch-cpu", on_gpu("torch")])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8"])
def test_tensors_of_any_type_and_with_gradients(name, dtype, monkeypatch):
    place = chosen(name, monkeypatch).place
    tensor = (place.put(X * 40).requires_grad_() * 1).to(getattr(place.xp, dtype))
    how = {"components": [4], "C": 1e-3, "split": ONE_FOLD}
    found = pcabench.sweep(tensor, Y, backend="torch", **how)
    assert_agree(found, pcabench.sweep(to_host(tensor), Y, **how))


def test_bad_rows_on_a_device_get_the_usual_errors(backend):
    bad = X.copy()
    bad[77, 3] = np.inf
    with pytest.raises(pcabench.InputError, match="in 1 of its 1,500 rows, counted from 0: 77"):
        pcabench.sweep(backend.place.put(bad), Y, backend=backend.name)
    with pytest.raises(pcabench.InputError, match="but 10 values for the labels"):
        pcabench.sweep(backend.place.put(X), Y[:10], backend=backend.name)


@pytest.mark.parametrize("name", GPUS)
def test_auto_takes_the_engine_where_the_array_is(name):
    rows = usable_backend(name).place.put(X)
    assert pcabench.sweep(rows, Y, components=[4], C=1.0).record.backend == name
    assert pcabench.sweep(rows, Y, components=[4], C=1.0, backend="numpy").record.backend == "numpy"


def test_a_tensor_decides_the_device_unless_it_is_on_the_cpu():
    torch = pytest.importorskip("torch")
    assert backend_and_place("auto", torch.zeros(3, 2))[0].name == "numpy"
    elsewhere = torch.zeros(3, 2, device="meta", requires_grad=True)
    for name in ("auto", "torch"):
        backend, place = backend_and_place(name, elsewhere)
        assert backend.name == "torch"
        assert backend.place.device == place.device == elsewhere.device
    assert backend_and_place("numpy", elsewhere)[1] == HOST


def test_a_timed_fit_on_a_device_follows_an_untimed_one(strict, monkeypatch):
    found, fits = pcabench.sweep(X, Y, components=[4], C=1.0, backend="strict"), []
    monkeypatch.setattr(strict, "fit_logistic", lambda rows, *_: fits.append(rows.shape[1]))
    assert list(found.timings.train_seconds) == [4, 24]
    assert fits == [4, 4, 24, 24]


@pytest.mark.parametrize("outputs", [1, 5, 300])
def test_codes_losses_and_slopes_need_no_float64(outputs):
    place, rng = strict_place("no_float64"), np.random.default_rng(0)
    coef, intercept = rng.standard_normal((outputs, 24)), rng.standard_normal(outputs)
    logits, labels = X @ coef.T + intercept, rng.integers(-1, max(outputs, 2), len(X))
    logs = log_softmax(np.hstack([0 * logits, logits]) if outputs == 1 else logits, axis=1)
    known = labels >= 0

    codes, losses = codes_and_losses(place.put(logits[:, None]), place.put(labels))
    np.testing.assert_array_equal(codes[:, 0], logs.argmax(axis=1))
    assert losses[0] == pytest.approx(-logs[known, labels[known]].sum(), rel=1e-5)

    residuals = (np.exp(logs) - np.eye(logs.shape[1])[labels])[known, -outputs:].T
    found = gradient_sums(coef, intercept, Block(place.put(X), 0, place.put(labels)))
    np.testing.assert_allclose(to_host(found[0]), residuals @ X[known], atol=2e-3)
    np.testing.assert_allclose(to_host(found[1]), residuals**2 @ X[known] ** 2, atol=2e-3)


def test_the_check_and_the_neighbours_need_no_float64():
    place, rows = strict_place("no_float64"), X.copy()
    rows[500] = 0
    found, expected = scan_rows(DeviceRows(place.put(rows), rows.dtype)), scan_rows(rows)
    assert (found.zeros, found.exact_copies) == (expected.zeros, expected.exact_copies) == (1, 100)
    recalls = Recall(place.put(X), 200).of(place.put(X[:, :12]))
    np.testing.assert_allclose(recalls, Recall(X, 200).of(X[:, :12]), atol=0.11)
    assert 0.2 < recalls.mean() < 0.9


def tall(rows):
    made = vectors(rows, 128, mean=0.3)
    return made, labels_for(made, 20), np.resize(["train"] * 3 + ["validation", "test"], rows)


def test_a_fit_uploads_its_rows_once_and_brings_back_nothing_for_each(strict):
    counts = []
    for rows in (3000, 12_000):
        X, y, _ = tall(rows)
        with counting() as pca:
            strict.fit_pca(strict.upload(X), 16, {})
        with counting() as logistic:
            training = Training(strict.place.put(y), 20, 1.0)
            strict.fit_logistic(strict.upload(X), training, {"most_iterations": 3})
        for traffic in (pca, logistic):
            assert X.nbytes <= sum(traffic.uploads) < X.nbytes + 2**20, traffic
            assert sum(traffic.downloads) < 2**19, traffic
        counts.append(pca.waits)
    assert counts[0] == counts[1]


@pytest.mark.parametrize("labelled", [True, False])
def test_the_rows_go_up_once_and_never_come_down(strict, labelled, monkeypatch):
    monkeypatch.setattr("pcabench.studies.sweep.evidence.MOST_QUERIES", 50)
    X, y, split = tall(12_000)
    how = {"components": [4, 16], "C": 1.0, "split": split, "backend": "strict"}
    moved = []
    for rows in (X, strict.place.put(X)):
        with counting() as traffic:
            assert pcabench.sweep(rows, y if labelled else None, **how).timings.rows == 7200
        moved.append(traffic)
        assert max(traffic.downloads) <= X.nbytes / 8, traffic  # the check's 16 values of 128
    fold = X.nbytes / 5
    assert [size for size in moved[0].uploads if size >= fold] == [X.nbytes]
    assert max(moved[1].uploads) < fold


def test_another_count_costs_a_byte_a_validation_row_beside_its_fits(strict, monkeypatch):
    fit = strict.fit_logistic

    def uncounted(*arguments):
        marks = len(traffic.uploads), len(traffic.downloads)
        model = fit(*arguments)
        del traffic.uploads[marks[0] :], traffic.downloads[marks[1] :]
        return model

    monkeypatch.setattr(strict, "fit_logistic", uncounted)
    more, extra = [2, 4, 8, 12], []
    for rows in (3000, 12_000):
        X, y, split = tall(rows)
        split[split == "test"] = "train"
        totals = []
        for components in ([16], [*more, 16]):
            with counting() as traffic:
                pcabench.sweep(X, y, components=components, C=1.0, split=split, backend="strict")
            up, down = traffic.uploads, traffic.downloads
            totals.append(np.array([len(up), sum(up), traffic.waits, sum(down)]))
        extra.append(totals[1] - totals[0])
    assert (extra[1] - extra[0]).tolist() == [0, 0, 0, len(more) * (12_000 - 3000) // 5]
