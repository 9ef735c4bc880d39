import subprocess
import sys

import numpy as np
import pytest

from pcabench.backends import Training
from pcabench.backends.registry import backend_names, get_backend, usable_backend
from pcabench.errors import InputError, UnavailableError, UnsupportedError
from tests.conftest import backend_or_skip
from tests.problems import labels_for, vectors


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="numpy, sklearn"):
        get_backend("cumll")


def test_an_absent_library_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(type(get_backend("faiss")), "modules", ("no_such_library",))
    with pytest.raises(UnavailableError, match=r"no_such_library is not installed.*\[faiss\]"):
        usable_backend("faiss")


def test_a_library_that_does_not_import_is_unavailable_with_the_reason(monkeypatch, tmp_path):
    (tmp_path / "outdated.py").write_text("raise AttributeError('no such name\\nand more')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(type(get_backend("faiss")), "modules", ("outdated",))
    assert get_backend("faiss").why_missing() is None
    with pytest.raises(UnavailableError, match=r"not import \(AttributeError: no such name\)"):
        usable_backend("faiss")


def test_listing_backends_imports_none_of_their_libraries():
    code = (
        "import sys; from pcabench.backends.registry import *;"
        "[get_backend(name).why_missing() for name in backend_names()];"
        "print(*{'sklearn', 'sklearnex', "
        "'faiss', 'cupy', 'cuml', 'dask', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_each_backend_answers_to_its_name():
    assert [get_backend(name).name for name in backend_names()] == backend_names()


def test_sklearnex_never_becomes_scikit_learn():
    backend, X = backend_or_skip("sklearnex"), vectors(200, 8)
    with pytest.raises(UnsupportedError, match="fall back"):
        backend.fit_logistic(X, Training(labels_for(X, 2), 2, 1.0), {"solver": "saga"})
    with pytest.raises(UnsupportedError, match="fall back"):
        backend.fit_pca(X, 2, {"svd_solver": "randomized"})


def test_peers_get_float16_as_float32():
    assert get_backend("sklearn").upload(np.ones((2, 2), np.float16)).dtype == np.float32
