"""A cluster on this machine, which serves only its owner and ends with it.

Any user of the machine can reach a port on loopback, and Dask runs what it is sent. So every
connection is TLS, with a key that is made for this cluster and that both ends must hold.

It lives in a fresh interpreter. Dask's workers import their parent's main module, so started from
a script without a `__main__` guard they would run that script again.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from pcabench.data.sources.cluster.tls import isolate_tls_errors
from pcabench.errors import UnavailableError
from pcabench.extras import need
from pcabench.runtime.budget import spare_bytes
from pcabench.runtime.resources import Resources

_MODULE = "pcabench.data.sources.cluster.local"
_LOOPBACK = "127.0.0.1"
# The cores are shared out among the workers' own threads, so BLAS must start none.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Dask's own value has the allocator map each block's temporaries afresh, page by page.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Both go by resident memory, which counts the pages of mapped files.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
}


class LocalProcesses:
    """Workers that share the threads and the spare memory of `resources`.

    `credentials` are the arguments of the `distributed.Security` that a client needs.
    """

    def __init__(self, resources: Resources) -> None:
        need("cryptography", "dask", "A local Dask cluster")
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        threads, memory = resources.threads, spare_bytes(resources)
        with tempfile.TemporaryFile("w+") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE, str(threads), str(memory)],
                env=os.environ | resources.variables() | _ONE_THREAD | {"PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # Ctrl-C at a prompt should stop a fit, not the cluster
            )
            assert self.process.stdout
            if not (line := self.process.stdout.readline()):
                self.close()
                log.seek(0)
                cause = "".join(log.read().strip().splitlines()[-1:])
                raise UnavailableError(f"A local Dask cluster did not start: {cause}")
        self.address, self.credentials = json.loads(line)

    def close(self) -> None:
        with self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate("\n", 10)  # a forked child may hold the pipe open
            self.process.kill()


def dask_setup(node: Any) -> None:
    """Dask calls this in the scheduler and each worker, before they connect."""
    isolate_tls_errors()
    node.http_server.stop()  # it would ask for no key


def _serve(threads: int, memory: int) -> None:
    """Print the address and the credentials, and run until a line or the end of input arrives."""
    with os.fdopen(os.dup(1), "w") as owner:
        os.dup2(2, 1)  # nobody reads what the workers print
        import dask
        from distributed import LocalCluster, Security
        from distributed.deploy.utils import nprocesses_nthreads

        dask.config.set(_SETTINGS)
        for role in ("scheduler", "worker"):
            key = f"distributed.{role}.preload"
            dask.config.set({key: [_MODULE, *dask.config.get(key)]})
        security = Security.temporary()
        credentials = {
            name: getattr(security, name)
            for name in ("tls_ca_file", "tls_client_cert", "tls_client_key")
        }
        workers, each = nprocesses_nthreads(threads)
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=each,
            memory_limit=max(memory // workers, 1),
            host=_LOOPBACK,
            protocol="tls://",
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        ) as cluster:
            print(json.dumps([cluster.scheduler_address, credentials]), file=owner, flush=True)
            sys.stdin.readline()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]))
