"""Keep one broken TLS connection from breaking the others of its process.

After a reset or a broken pipe, Python's `ssl` leaves the error in OpenSSL's queue for the thread,
and the next read of any other socket fails with it (python/cpython#148594). Dask serves all its
connections from one thread, so a cluster would lose healthy workers.
"""

import ssl
from contextlib import suppress
from functools import cache
from typing import Any


@cache
def isolate_tls_errors() -> None:
    """From now on, empty that queue whenever a stream closes, as each does after an error."""
    from tornado.iostream import SSLIOStream

    close, context = SSLIOStream.close_fd, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_and_clear(stream: Any) -> None:
        with suppress(ssl.SSLError):  # `ssl` has no call for it, but does it when this one fails
            context.set_ciphers("no such cipher")
        close(stream)

    SSLIOStream.close_fd = close_and_clear
