import json
from contextlib import AsyncExitStack

import pytest

from gateway.kube.reader import Reader
from gateway.model.decision import Area, Scope
from gateway.model.errors import Failure
from gateway.tools.registry import cluster_tools
from gateway.tools.results import MAX_BYTES, render
from tests.harness.kubeconfigs import opened
from tests.harness.prometheus import Prometheus
from tests.harness.servers import http_server
from tests.prometheus import samples


class Caller:
    """Calls the Prometheus tools with arguments as an agent sends them."""

    def __init__(self, cluster, namespaces=None, aggregates="scope", identity=None):
        area = Area(namespaces=("*",) if namespaces is None else namespaces, cluster_objects=namespaces is None)
        scope = Scope(clusters=(cluster.id,), read=area, propose=area, reveal=area, closed=(), aggregates=aggregates)
        self.cluster, self._reader = cluster, Reader(cluster, identity, area, scope)

    def replace(self, *args, **options):
        return Caller(self.cluster, *args, **options)

    async def call(self, name, **arguments):
        tool = cluster_tools()[f"prometheus_{name}"]
        parsed = tool.signature.parse({"clusterId": self.cluster.id, **arguments})
        del parsed["cluster_id"]
        result = await tool.function(self._reader, **parsed)
        text = render(result)
        assert len(text.encode()) <= MAX_BYTES
        assert json.loads(text) == result
        return result

    async def query(self, query, **arguments):
        return await self.call("query", query=query, **{"time": samples.END, **arguments})

    async def refusal(self, name, **arguments):
        with pytest.raises(Failure) as caught:
            await self.call(name, **arguments)
        return caught.value


@pytest.fixture(scope="session")
async def prometheus(tmp_path_factory):
    flags = ["--query.max-samples=2000000"]
    async with Prometheus.start(tmp_path_factory.mktemp("prometheus"), flags=flags) as started:
        await started.backfill(samples.everything())
        yield started


@pytest.fixture
async def stack():
    async with AsyncExitStack() as entered:
        yield entered


@pytest.fixture
def connect(sandbox, stack):
    """A caller with every grant, on a gateway that has these settings for its Prometheus, or none."""

    async def open_gateway(kubeconfig=sandbox.kubeconfig, **settings):
        configured = {"sandbox": settings} if settings else {}
        return Caller(await stack.enter_async_context(opened(kubeconfig, prometheus=configured)))

    return open_gateway


@pytest.fixture
async def sre(connect, prometheus):
    return await connect(url=prometheus.url)


@pytest.fixture
def serve(stack):
    """Starts a server that stands in front of Prometheus, or misbehaves in its place, and gives its URL."""

    async def start(handler, tls=None):
        port = await stack.enter_async_context(http_server(handler, tls=tls))
        return f"{'https' if tls else 'http'}://127.0.0.1:{port}"

    return start
