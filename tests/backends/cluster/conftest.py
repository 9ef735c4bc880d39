"""One real cluster for these tests: a scheduler and two workers, each a process of its own."""

import pytest

from pcabench.backends.registry import get_backend
from pcabench.data.sources.cluster import use_scheduler
from pcabench.data.sources.cluster.local import LocalProcesses
from pcabench.runtime.resources import Resources
from tests.conftest import backend_or_skip
from tests.shards import write_shards


@pytest.fixture(scope="package")
def processes():
    backend_or_skip("dask")
    started = LocalProcesses(Resources(memory=None, threads=2, scheduler=None))
    yield started
    started.close()


@pytest.fixture(scope="package")
def address(processes):
    """Its credentials are in Dask's configuration, as those of a user's cluster would be."""
    import dask

    from pcabench.data.sources.cluster.connect import disconnect

    settings = {
        "distributed.comm.tls.ca_file": processes.credentials["tls_ca_file"],
        "distributed.comm.tls.client.cert": processes.credentials["tls_client_cert"],
        "distributed.comm.tls.client.key": processes.credentials["tls_client_key"],
    }
    with dask.config.set(settings), pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():  # for the measuring processes
            patch.setenv(f"DASK_{name.replace('.', '__').upper()}", value)
        yield processes.address
        disconnect()


@pytest.fixture
def backend(address):
    with use_scheduler(address):
        backend = get_backend("dask")
        backend.cluster().client.wait_for_workers(2, timeout=120)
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


@pytest.fixture
def traffic(monkeypatch):
    """Every byte on this process's sockets, unencrypted. The scheduler is in another process."""
    from tornado.iostream import SSLIOStream

    seen = {"in": bytearray(), "out": bytearray()}

    def tapped(method, way):
        def call(self, buffer):
            count = method(self, buffer)
            seen[way] += bytes(memoryview(buffer)[: count or 0])
            return count

        return call

    monkeypatch.setattr(SSLIOStream, "read_from_fd", tapped(SSLIOStream.read_from_fd, "in"))
    monkeypatch.setattr(SSLIOStream, "write_to_fd", tapped(SSLIOStream.write_to_fd, "out"))
    return seen


@pytest.fixture
def on_device(client):
    """Workers like dask-cuda's, but with a device on which any use of NumPy is an error."""
    pytest.importorskip("array_api_strict")

    def move(there):
        import array_api_strict as xp

        from pcabench.data.sources.cluster import devices
        from pcabench.runtime.arrays import Place

        place = Place.of(xp.zeros(1, device=xp.Device("device1")))
        usual = vars(devices).setdefault("usual", devices.worker_place)
        devices.worker_place = (lambda: place) if there else usual

    client.run(move, True)
    yield
    client.run(move, False)
