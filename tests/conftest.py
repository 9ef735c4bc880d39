import os
from itertools import product
from pathlib import Path

import pytest

from pcabench.backends.registry import get_backend, usable_backend
from pcabench.errors import UnavailableError
from pcabench.runtime.arrays import HOST, Place
from pcabench.runtime.threads import cpu_count


def pytest_addoption(parser):
    parser.addoption(
        "--gpu",
        metavar="BACKEND",
        help="run only the tests of this GPU backend, and fail if it cannot run",
    )


def pytest_configure(config):
    if name := config.getoption("--gpu"):
        backend = get_backend(name)
        os.environ.update(backend.environment)
        if reason := backend.why_unavailable() or (backend.device != "gpu" and "it finds no GPU"):
            raise pytest.UsageError(f"{name} cannot run its GPU tests here: {reason}.")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """The workers share the cores. Tests of threading ask for more with `threadpool_limits`."""
    share = str(max(1, cpu_count() // len(specs)))
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):  # torch and Arrow follow OMP
        os.environ[f"{library}_NUM_THREADS"] = share


def pytest_collection_modifyitems(config, items):
    """GPU tests run only when asked for, since each GPU backend needs a process to itself."""
    asked, chosen, others = config.getoption("--gpu"), [], []
    for item in items:
        mark = item.get_closest_marker("gpu")
        needed = mark.args[0] if mark else None
        if needed and not asked:
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU and --gpu={needed}"))
        (others if asked and needed != asked else chosen).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = chosen


def on_gpu(name):
    """A backend's name as a test parameter."""
    return pytest.param(name, marks=pytest.mark.gpu(name))


def on_any_device(name):
    """Two parameters for a backend that takes what it finds: one always, one with `--gpu`."""
    return name, pytest.param(name, marks=pytest.mark.gpu(name), id=f"{name}-gpu")


def backend_or_skip(name):
    try:
        return usable_backend(name)
    except UnavailableError as error:
        if get_backend(name).device == "gpu":
            raise
        pytest.skip(str(error))


CPU_DEVICES, GPUS = ("device1", "no_float64", "torch-cpu"), ("cupy", "torch")


def across_places(**choices):
    """Parametrise by `place` and every combination of the `choices`, without the full product.

    Each combination runs on NumPy, on each GPU, and on one of the other devices in turn.
    """
    cases = []
    for numbers in product(*(range(len(values)) for values in choices.values())):
        case = [list(values)[n] for values, n in zip(choices.values(), numbers, strict=True)]
        device = CPU_DEVICES[sum(numbers) % len(CPU_DEVICES)]
        cases += [pytest.param(name, *case) for name in ("numpy", device)]
        cases += [pytest.param(name, *case, marks=pytest.mark.gpu(name)) for name in GPUS]
    return pytest.mark.parametrize(("place", *choices), cases, indirect=["place"])


@pytest.fixture(params=["numpy", *CPU_DEVICES, *map(on_gpu, GPUS)])
def place(request):
    """Where the engine runs. NumPy cannot read arrays on array-api-strict's devices."""
    if request.param in ("device1", "no_float64"):
        xp = pytest.importorskip("array_api_strict")
        return Place.of(xp.zeros(1, device=xp.Device(request.param)))
    if request.param == "torch-cpu":
        return Place.of(pytest.importorskip("torch").zeros(1))
    return HOST if request.param == "numpy" else usable_backend(request.param).place


@pytest.fixture(scope="session")
def real_data():
    """The folder with phrasebank/ and banking77/, which the project may not ship."""
    folder = os.environ.get("PCABENCH_TEST_DATA")
    if not folder:
        pytest.skip("PCABENCH_TEST_DATA does not name a folder with the real data sets")
    return Path(folder).resolve()


@pytest.fixture
def two_cores(monkeypatch):
    """For tests in which two threads must meet, whatever the machine has."""
    monkeypatch.setattr("pcabench.runtime.threads.cpu_count", lambda: 2)


@pytest.fixture
def streaming(monkeypatch):
    """Leave every .npy and Parquet file on disk, however small."""
    monkeypatch.setattr("pcabench.io.load._too_large", lambda files: True)
