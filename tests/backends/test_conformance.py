import os
import subprocess
import sys

import pytest

from pcabench.backends.engine import NumpyBackend
from pcabench.backends.registry import backend_names, get_backend
from pcabench.backends.sklearn_cupy import DispatchingSklearn
from pcabench.runtime.arrays import HOST, Place
from tests.backends.conformance import Conformance
from tests.conftest import backend_or_skip, on_any_device, on_gpu


def parameters(name):
    device = type(get_backend(name)).device
    return {"cpu": [name], "gpu": [on_gpu(name)]}.get(device) or on_any_device(name)


# The tests in cluster/ put dask through the suite, on two workers.
NAMES = [each for name in backend_names() if name != "dask" for each in parameters(name)]


class TestRegistered(Conformance):
    @pytest.fixture(scope="class", params=NAMES)
    @staticmethod
    def backend(request):
        backend = backend_or_skip(request.param)
        backend.load()
        return backend


class OnStrictDevice:
    """Runs the code that a GPU backend shares with its CPU twin on a device that is not NumPy."""

    @property
    def place(self):
        xp = pytest.importorskip("array_api_strict")
        return Place.of(xp.zeros(1, device=xp.Device("device1")))

    def upload(self, X):
        return self.place.put(X.astype(HOST.work_dtype(X.dtype)))


class TestEngineOffTheHost(Conformance):
    @pytest.fixture
    def backend(self):
        return type("Engine", (OnStrictDevice, NumpyBackend), {})()


DISPATCHING = os.environ.get("SCIPY_ARRAY_API") == "1"


@pytest.mark.skipif(not DISPATCHING, reason="the test below runs these with SCIPY_ARRAY_API=1")
class TestDispatchOffTheHost(Conformance):
    @pytest.fixture
    def backend(self):
        return type("Dispatch", (OnStrictDevice, DispatchingSklearn), {})()


@pytest.mark.skipif(DISPATCHING, reason="already dispatching")
def test_scikit_learns_dispatch_conforms():
    pytest.importorskip("array_api_strict")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestDispatchOffTheHost"],
        env={**os.environ, "SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    assert " passed" in done.stdout
