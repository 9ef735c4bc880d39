import asyncio
import socket
import ssl
from contextlib import closing

import pytest

from pcabench.data.sources.cluster.tls import isolate_tls_errors
from tests.conftest import backend_or_skip


def test_a_broken_connection_leaves_another_one_working():
    backend_or_skip("dask")
    from distributed import Security
    from tornado.iostream import SSLIOStream, StreamClosedError

    isolate_tls_errors()
    security = Security.temporary()
    contexts = {
        True: security.get_listen_args("scheduler")["ssl_context"],
        False: security.get_connection_args("client")["ssl_context"],
    }

    async def connected():
        ends = [
            SSLIOStream(context.wrap_socket(end, serves, do_handshake_on_connect=False))
            for end, (serves, context) in zip(socket.socketpair(), contexts.items(), strict=True)
        ]
        await asyncio.gather(*(end.wait_for_handshake() for end in ends))
        return ends

    async def break_one():
        (broken, gone), (healthy, peer) = await connected(), await connected()
        with closing(healthy), closing(peer):
            gone.close()
            with pytest.raises(StreamClosedError):
                await broken.write(b"anyone?")
            with pytest.raises(ssl.SSLWantReadError):
                healthy.socket.recv(1)

    asyncio.run(break_one())
