"""A proxy in front of the sandbox's API server that records requests and injects faults.

async with FaultProxy.start(sandbox, tmp_path) as proxy:  # give the gateway `proxy.kubeconfig`
    fault = proxy.hold_after("PATCH", "/deployments/web", dry_run=False)
    ...
    await fault.reached()
    fault.release()
"""

import asyncio
import json
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from tests.harness.kubeconfigs import kubeconfig, save
from tests.harness.servers import http_server, server_tls

_HOP_BY_HOP = {"host", "connection", "content-length", "transfer-encoding", "keep-alive"}


@dataclass
class Seen:
    """One request. `status` is the API server's, once it has answered.

    `in_flight` counts the writes and dry-runs that the proxy had not answered when this one came, itself included.
    """

    method: str
    path: str
    raw_path: str
    query: dict
    headers: CIMultiDict
    body: bytes
    port: int
    status: int | None = None
    in_flight: int = 0

    @property
    def dry_run(self):
        return "dryRun" in self.query


@dataclass
class Fault:
    """Applies to `times` requests (None: all), after letting `skip` pass, that meet every condition given.

    `path` is any part of the path, and `when` a function of the `Seen`.
    """

    effect: str
    method: str | None = None
    path: str = ""
    dry_run: bool | None = None
    when: object = None
    times: int | None = 1
    skip: int = 0
    response: dict | None = None
    hits: list = field(default_factory=list)
    _reached: asyncio.Event = field(default_factory=asyncio.Event)
    _released: asyncio.Event = field(default_factory=asyncio.Event)
    _cut: bool = False

    async def reached(self, timeout=60):
        """Wait until the fault has struck (a fault "after": once the server has answered). Returns that request."""
        await asyncio.wait_for(self._reached.wait(), timeout)
        return self.hits[0]

    def release(self, *, cut=False):
        """End the fault. Held requests go on, even if their client has left, or with `cut` lose their connection."""
        self.times, self._cut = 0, cut
        self._released.set()

    def _takes(self, seen):
        if self.times == 0 or self.method not in (None, seen.method) or self.path not in seen.path:
            return False
        if self.dry_run not in (None, seen.dry_run) or (self.when and not self.when(seen)):
            return False
        self.skip -= 1
        if self.skip >= 0:
            return False
        self.times = self.times and self.times - 1
        return True

    async def _strike(self, seen):
        """Whether to cut the connection."""
        self.hits.append(seen)
        self._reached.set()
        if self.effect.startswith("hold"):
            await self._released.wait()
            return self._cut
        return self.effect.startswith("cut")


class FaultProxy:
    """Serves TLS with the sandbox's certificate, and passes the client's own token on. Watches are not supported."""

    def __init__(self, sandbox, session, prefix):
        self.requests = []
        self._sandbox, self._session, self._prefix = sandbox, session, prefix
        self._faults = []
        self._in_flight = 0

    @classmethod
    @asynccontextmanager
    async def start(cls, sandbox, folder, *, context="sandbox", prefix=""):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=sandbox.ca_file), limit=0)
        session = aiohttp.ClientSession(connector=connector, auto_decompress=False, max_headers=8192)
        async with session, AsyncExitStack() as stack:
            proxy = cls(sandbox, session, prefix)
            port = await stack.enter_async_context(http_server(proxy._handle, tls=server_tls(sandbox)))
            proxy.url = f"https://127.0.0.1:{port}{prefix}"
            proxy.kubeconfig = save(folder / f"proxy-{port}.kubeconfig", kubeconfig(sandbox, context, server=proxy.url))
            try:
                yield proxy
            finally:
                for fault in proxy._faults:
                    fault.release(cut=True)

    def cut_before(self, method=None, path="", **conditions):
        """Drop the connection; the API server never sees the request."""
        return self._add(Fault("cut before", method, path, **conditions))

    def cut_after(self, method=None, path="", **conditions):
        """Drop the connection once the API server has answered."""
        return self._add(Fault("cut after", method, path, **conditions))

    def hold_before(self, method=None, path="", **conditions):
        return self._add(Fault("hold before", method, path, **conditions))

    def hold_after(self, method=None, path="", **conditions):
        return self._add(Fault("hold after", method, path, **conditions))

    def answer(self, method=None, path="", *, status, body="", headers=None, **conditions):
        """Answer in the API server's place, with text, bytes or a dict as JSON."""
        body = json.dumps(body) if isinstance(body, dict) else body
        response = {"status": status, "body": body.encode() if isinstance(body, str) else body, "headers": headers}
        return self._add(Fault("answer before", method, path, response=response, **conditions))

    def seen(self, method=None, path=""):
        return [seen for seen in self.requests if method in (None, seen.method) and path in seen.path]

    @property
    def writes(self):
        """Requests that could change something."""
        return [seen for seen in self.requests if seen.method != "GET" and not seen.dry_run]

    def _add(self, fault):
        self._faults.append(fault)
        return fault

    async def _handle(self, request):
        if not request.path.startswith(self._prefix + "/"):
            return web.Response(status=404, text="outside the prefix")
        transport, path = request.transport, request.path.removeprefix(self._prefix)
        port = transport.get_extra_info("peername")[1]
        headers = CIMultiDict((key, value) for key, value in request.headers.items() if key.lower() not in _HOP_BY_HOP)
        raw_path, body = request.raw_path.removeprefix(self._prefix), await request.content.read()
        seen = Seen(request.method, path, raw_path, dict(request.query), headers, body, port)
        self.requests.append(seen)
        self._in_flight += seen.method != "GET"
        seen.in_flight = self._in_flight
        try:
            return await self._respond(seen, transport)
        finally:
            self._in_flight -= seen.method != "GET"

    async def _respond(self, seen, transport):
        fault = next((fault for fault in self._faults if fault._takes(seen)), None)
        if fault and fault.effect.endswith("before") and await fault._strike(seen):
            return _cut(transport)
        if fault and fault.response:
            return web.Response(**fault.response)
        response = await self._forward(seen)
        if fault and fault.effect.endswith("after") and await fault._strike(seen):
            return _cut(transport)
        return response

    async def _forward(self, seen):
        url = URL(self._sandbox.url + seen.raw_path, encoded=True)
        options = {"allow_redirects": False, "skip_auto_headers": ("Accept", "Accept-Encoding", "Content-Type")}
        try:
            async with self._session.request(
                seen.method, url, headers=seen.headers, data=seen.body or None, **options
            ) as answer:
                body = await answer.read()
        except aiohttp.ClientError as error:
            return web.Response(status=502, text=str(error))
        seen.status = answer.status
        headers = CIMultiDict((key, value) for key, value in answer.headers.items() if key.lower() not in _HOP_BY_HOP)
        return web.Response(status=answer.status, body=body, headers=headers)


def lasting_proxy(scope):
    """A fixture to use in place of `proxy`, for tests that share a gateway behind it."""

    @pytest.fixture(scope=scope)
    async def proxy(sandbox, tmp_path_factory):
        async with FaultProxy.start(sandbox, tmp_path_factory.mktemp("proxy")) as started:
            yield started

    return proxy


def _cut(transport):
    transport.abort()
    return web.Response()
