"""A cluster on this machine, which listens on loopback only and ends with its owner.

It lives in a fresh interpreter. Dask's workers import their parent's main module, so started from
a script without a `__main__` guard they would run that script again.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

from pcabench.errors import UnavailableError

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
    """Workers with `threads` threads and `memory` bytes between them."""

    def __init__(self, threads: int, memory: int) -> None:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with tempfile.TemporaryFile("w+") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(threads), str(memory)],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # Ctrl-C at a prompt should stop a fit, not the cluster
            )
            assert self.process.stdout
            self.address = self.process.stdout.readline().strip()
            if not self.address:
                self.close()
                log.seek(0)
                cause = "".join(log.read().strip().splitlines()[-1:])
                raise UnavailableError(f"A local Dask cluster did not start: {cause}")

    def close(self) -> None:
        with self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate("\n", 10)  # a forked child may hold the pipe open
            self.process.kill()


def _serve(threads: int, memory: int) -> None:
    """Print the address, and run until a line or the end of input arrives."""
    with os.fdopen(os.dup(1), "w") as owner:
        os.dup2(2, 1)  # nobody reads what the workers print
        import dask
        from distributed import LocalCluster
        from distributed.deploy.utils import nprocesses_nthreads

        dask.config.set(_SETTINGS)
        workers, each = nprocesses_nthreads(threads)
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=each,
            memory_limit=max(memory // workers, 1),
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        ) as cluster:
            print(cluster.scheduler_address, file=owner, flush=True)
            sys.stdin.readline()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]))
