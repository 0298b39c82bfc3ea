"""Stand-in servers on loopback."""

import ssl
from contextlib import asynccontextmanager

from aiohttp import web


def server_tls(sandbox):
    """The sandbox's own certificate, which its authority signed for 127.0.0.1."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sandbox.ca_file.with_name("system.crt"), sandbox.ca_file.with_name("system.key"))
    return context


@asynccontextmanager
async def http_server(handler, *, port=0, tls=None):
    """Gives its port. Unlike under aiohttp's test servers, a handler goes on when its client has left."""
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
