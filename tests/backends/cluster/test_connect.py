"""Which cluster is used, and that a local one serves only its owner and ends with it."""

import asyncio
import json
import os
import socket
import ssl
import subprocess
import sys

import numpy as np
import psutil
import pytest

from pcabench.backends.registry import get_backend
from pcabench.data.sources.cluster import use_scheduler
from pcabench.errors import InputError, UnavailableError

UNGUARDED = """
import json, sys
import numpy as np, psutil, pcabench

fitted = pcabench.PCA(2, backend="dask").fit(np.random.default_rng(0).random((600, 4)))
print(json.dumps([child.pid for child in psutil.Process().children(True)]), flush=True)
sys.stdin.readline()
"""


@pytest.mark.parametrize("end", ["exits", "is killed"])
def test_a_script_without_a_guard_gets_a_cluster_on_loopback(address, tmp_path, end):
    (tmp_path / "script.py").write_text(UNGUARDED)
    with subprocess.Popen(
        [sys.executable, "-W", "error", tmp_path / "script.py"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as script:
        children = [psutil.Process(pid) for pid in json.loads(script.stdout.readline())]
        sockets = [each for child in children for each in child.net_connections()]
        if end == "is killed":
            script.kill()
        output = script.communicate("\n")
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert output == ("", "")
    alive = psutil.wait_procs(children, timeout=1 if end == "exits" else 5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("key", ["its own", "another", "none", "no TLS"])
def test_every_port_of_the_cluster_answers_only_to_its_key(processes, client, key):
    from distributed import Security
    from distributed.core import rpc

    server = psutil.Process(processes.process.pid)
    ports = [
        each.laddr.port
        for process in (server, *server.children(True))
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    other = Security.temporary()
    changes = {
        "another": {
            "tls_client_cert": other.tls_client_cert,
            "tls_client_key": other.tls_client_key,
        }
    }
    security = Security(**processes.credentials | changes.get(key, {}))
    arguments = security.get_connection_args("client") | {"require_encryption": False}
    if key == "none":
        arguments["ssl_context"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        arguments["ssl_context"].check_hostname = False
        arguments["ssl_context"].load_verify_locations(cadata=security.tls_ca_file)

    async def kind_of_node(port):
        address = f"{'tcp' if key == 'no TLS' else 'tls'}://127.0.0.1:{port}"
        timeout = 60 if key == "its own" else 1
        async with rpc(address, connection_args=arguments, timeout=timeout) as node:
            try:
                return (await node.identity())["type"]
            except OSError:
                return "refused"

    async def ask_all():
        return sorted(await asyncio.gather(*map(kind_of_node, ports)))

    nodes = ["Nanny", "Nanny", "Scheduler", "Worker", "Worker"]  # and so no HTTP server
    assert asyncio.run(ask_all()) == (nodes if key == "its own" else ["refused"] * 5)


def test_the_users_client_is_used_and_handed_on(address):
    from distributed import Client

    with use_scheduler(address):
        ours = get_backend("dask").cluster().client
        assert get_backend("dask").environment == {"PCABENCH_SCHEDULER": address}
    with pytest.raises(ValueError, match="No clients"):  # ours has not become Dask's default
        Client.current()
    with Client(address) as theirs:
        assert get_backend("dask").cluster().client is theirs is not ours
        assert get_backend("dask").environment == {"PCABENCH_SCHEDULER": address}
        with use_scheduler(address):
            assert get_backend("dask").cluster().client is theirs
        backend = get_backend("dask")
        source = backend.upload(np.ones((5, 2)))
    for late in (source.gather, backend.spare_bytes):
        with pytest.raises(UnavailableError, match="has gone"):
            late()


def test_a_wrong_address_is_refused(address, monkeypatch):
    monkeypatch.setattr("pcabench.data.sources.cluster.connect._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for wrong in (f"127.0.0.1:{deaf.getsockname()[1]}", "nonsense://", "127.0.0.1:port"):
            with use_scheduler(wrong), pytest.raises(UnavailableError, match="No Dask scheduler"):
                get_backend("dask").load()
    with pytest.raises(InputError, match="empty"), use_scheduler(""):
        pass


@pytest.mark.parametrize(("version", "has"), [("0.0.1", "pcabench 0.0.1"), (None, "no pcabench")])
def test_a_worker_without_this_version_is_named(backend, client, version, has):
    def pretend(version):
        import sys

        import pcabench

        pcabench.__version__ = version
        sys.real, sys.modules["pcabench"] = pcabench, pcabench if version else None

    def restore(version):
        import sys

        sys.modules["pcabench"], sys.real.__version__ = sys.real, version

    from pcabench import __version__

    worker = min(client.nthreads())
    client.run(pretend, version, workers=[worker])
    try:
        with pytest.raises(UnavailableError, match=f"worker {worker} has {has}. Install"):
            backend.load()
    finally:
        client.run(restore, __version__, workers=[worker])
    assert backend.load() == {"workers": "2", "worker_threads": "2", "gpu_workers": "0"}
