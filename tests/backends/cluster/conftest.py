"""One real cluster for these tests: a scheduler and two workers, each a process of its own."""

import pytest

from pcabench.backends.registry import get_backend
from pcabench.data.cluster import use_scheduler
from pcabench.data.cluster.local import LocalProcesses
from tests.conftest import backend_or_skip
from tests.shards import write_shards


@pytest.fixture(scope="package")
def address():
    backend_or_skip("dask")
    from pcabench.data.cluster.connect import disconnect

    processes = LocalProcesses(threads=2, memory=2 * 10**9)
    yield processes.address
    disconnect()
    processes.close()


@pytest.fixture
def backend(address):
    with use_scheduler(address):
        backend = get_backend("dask")
        backend.cluster().client.wait_for_workers(2)
        yield backend


@pytest.fixture
def client(backend):
    return backend.cluster().client


@pytest.fixture
def da(backend):
    return pytest.importorskip("dask.array")


@pytest.fixture
def shards(tmp_path):
    """Writes rows as a folder of uneven files."""
    return lambda X, form="npy": write_shards(tmp_path / form, X, form)
