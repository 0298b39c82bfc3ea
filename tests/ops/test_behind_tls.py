"""The gateway under its public name, behind a proxy that ends TLS."""

import asyncio
import json
import ssl
from contextlib import suppress

import httpx2
import pytest

from gateway.model.audit import Event
from tests.harness.cluster import configmap
from tests.harness.servers import server_tls
from tests.harness.steps import apply
from tests.harness.users import PASSWORD, Person

PUBLIC_URL = "https://plangate.example"


class ToLoopback(httpx2.AsyncHTTPTransport):
    """Stands in for DNS: whatever name a request has, it goes to the proxy."""

    def __init__(self, port, sandbox):
        super().__init__(verify=ssl.create_default_context(cafile=sandbox.ca_file))
        self._port = port

    async def handle_async_request(self, request):
        url = request.url.copy_with(host="127.0.0.1", port=self._port)
        moved = httpx2.Request(request.method, url, headers=request.headers, stream=request.stream)
        return await super().handle_async_request(moved)


@pytest.fixture
async def gateway(start_gateway):
    return await start_gateway(public_url=PUBLIC_URL)


@pytest.fixture
async def http(gateway, sandbox):
    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", gateway.settings.port)
        await asyncio.gather(pipe(reader, inner_writer), pipe(inner_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=server_tls(sandbox)) as proxy:
        transport = ToLoopback(proxy.sockets[0].getsockname()[1], sandbox)
        headers = {"Origin": PUBLIC_URL, "X-Forwarded-For": "192.0.2.7"}
        async with httpx2.AsyncClient(base_url=PUBLIC_URL, transport=transport, headers=headers, timeout=60) as client:
            yield client


async def test_links_cookies_and_host_checks_follow_the_public_url(gateway, http, namespace):
    _, key = await gateway.key()
    await gateway.store.accounts.users.add("sre", groups=["approvers"], password=PASSWORD)
    approver = Person(PUBLIC_URL, "sre")
    approver.http = http
    arguments = {"description": "Through the proxy", "steps": [apply(configmap("new", namespace))]}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "create_plan", "arguments": arguments},
    }
    as_agent = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}

    plan = json.loads((await http.post("/mcp", json=call, headers=as_agent)).json()["result"]["content"][0]["text"])
    to_login = await http.get(plan["reviewUrl"])
    await approver.sign_in()
    await approver.approve(plan)

    assert plan["reviewUrl"] == f"{PUBLIC_URL}/plans/{plan['planId']}"
    assert str(to_login.next_request.url).startswith(f"{PUBLIC_URL}/login")
    assert {(cookie.secure, cookie.name.startswith("__Host-")) for cookie in http.cookies.jar} == {(True, True)}
    assert "192.0.2.7" in (await gateway.audit(event=Event.SIGN_IN))[0].reasons[0]
    for header, status in (({"Host": "other.example"}, 421), ({"Origin": "http://plangate.example"}, 403)):
        assert (await http.post("/mcp", json=call, headers=as_agent | header)).status_code == status
        assert (await http.post("/logout", headers=header)).status_code == status
