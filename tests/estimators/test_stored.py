import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from pcabench import InputError, load_model, sweep
from tests.released import RELEASED
from tests.studies.sweep.test_study import planted

VERSION_1 = RELEASED / "model-dense.npz"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, y = planted(1500, 12)
    found = sweep(X, np.array(["007", "NA", "é=<b>"], object)[y], C=1.0)
    found.save(path := tmp_path_factory.mktemp("model") / "model.npz")
    return found, path, X


def test_a_model_comes_back_as_a_fitted_pipeline(saved):
    found, path, X = saved
    model = load_model(path.parent)
    check_is_fitted(model)
    assert model.classes_.tolist() == ["007", "NA", "é=<b>"]
    np.testing.assert_array_equal(model.predict_proba(X), found.model.predict_proba(X))
    assert clone(model).fit(X, model.predict(X))[0].n_components_ == found.k < 12


def test_the_arrays_alone_reproduce_the_model(saved):
    found, path, X = saved
    with np.load(path, allow_pickle=False) as m:
        logits = (X - m["mean"]) @ m["axes"].T @ m["coef"].T + m["intercept"]
        np.testing.assert_array_equal(m["classes"][logits.argmax(axis=1)], found.model.predict(X))


def test_a_file_is_replaced_only_on_request(saved):
    found, path, _ = saved
    with pytest.raises(InputError, match="exists"):
        found.save(path)
    found.save(path, overwrite=True)


def header(**changes):
    return lambda old: json.dumps({**json.loads(old.item()), **changes})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("header", header(format_version=2), "Upgrade"),
        ("header", header(format="other"), "not a model"),
        ("header", lambda _: "[", "damaged"),
        ("axes", lambda old: old[:, :2], "axes must be 4 x 8"),
        ("mean", lambda old: old * np.nan, "mean must be"),
        ("classes", lambda old: old.astype(object), "damaged"),
        ("coef", None, "coef is missing"),
        ("classes", lambda old: old[0], "classes must be a list"),
        ("header", lambda _: "[" * 10**5, "damaged"),
        ("header", header(format_version="1"), "format_version cannot be '1'"),
        ("header", header(dims=float("inf")), "dims cannot be inf"),
        ("header", header(projection=None), "projection cannot be None"),
        ("header", header(classifier={}), "C is missing"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, name, change, message):
    with np.load(VERSION_1) as stored:
        arrays = dict(stored)
    old = arrays.pop(name)
    np.savez(tmp_path / "model.npz", **arrays, **({name: change(old)} if change else {}))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_a_file_that_was_cut_off_is_refused(tmp_path):
    (tmp_path / "model.npz").write_bytes(VERSION_1.read_bytes()[:900])
    with pytest.raises(InputError, match="cut off"):
        load_model(tmp_path)


def test_a_changed_byte_is_refused_unless_it_changes_no_prediction(tmp_path):
    whole, X = VERSION_1.read_bytes(), np.eye(8)
    expected, refused = load_model(VERSION_1).predict_proba(X), 0
    for at in [*range(0, len(whole), 7), whole.rindex(b"mean.npy")]:
        (tmp_path / "model.npz").write_bytes(
            whole[:at] + bytes([whole[at] ^ 129]) + whole[at + 1 :]
        )
        try:
            np.testing.assert_array_equal(load_model(tmp_path).predict_proba(X), expected)
        except InputError:
            refused += 1
    assert refused > len(whole) / 14
