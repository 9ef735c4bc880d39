"""One real cluster for these tests: a scheduler and two workers, each a process of its own."""

import numpy as np
import pytest

from pcabench.backends.registry import get_backend
from pcabench.data.cluster import use_scheduler
from pcabench.data.cluster.local import LocalProcesses
from tests.conftest import backend_or_skip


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
    """Writes rows as a folder of uneven .npy or Parquet files."""

    def write(X, suffix="npy"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        folder = tmp_path / suffix
        folder.mkdir()
        for i, part in enumerate(np.split(X, [len(X) // 7, len(X) // 7 + 1, len(X) * 4 // 5])):
            if suffix == "npy":
                np.save(folder / f"part-{i}.npy", part)
            else:
                column = pa.FixedSizeListArray.from_arrays(part.ravel(), X.shape[1])
                table = pa.table({"embedding": column})
                pq.write_table(table, folder / f"part-{i}.parquet", row_group_size=len(X) // 9)
        return folder

    return write
